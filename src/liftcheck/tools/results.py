"""A tool's result as MCP carries it, and the result that a value in a suite stands for."""

import json
from typing import Any

from msgspec import Struct

from liftcheck.model.content import Json

_RESULT_KEYS = {"content", "structuredContent", "isError", "_meta"}
_BLOCK_FIELDS: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "image": {"data": str, "mimeType": str},
    "audio": {"data": str, "mimeType": str},
    "resource": {"resource": dict},
    "resource_link": {"uri": str, "name": str},
}


class ToolResult(Struct, frozen=True):
    """A tool's answer. `content` holds MCP content blocks, with their keys as on the wire."""

    content: tuple[Json, ...] = ()
    structured: Any = None
    is_error: bool = False

    @property
    def text(self) -> str:
        """Gives all of it as text."""
        return "\n".join([*map(block_text, self.content), *filter(None, [self.structured_text])])

    @property
    def structured_text(self) -> str | None:
        """Gives the structured content as JSON, unless a text block already says the same."""
        texts = (block["text"] for block in self.content if block["type"] == "text")
        if self.structured is None or any(_is_json_of(text, self.structured) for text in texts):
            return None
        return _as_json(self.structured)


def text_result(text: str, is_error: bool = False) -> ToolResult:
    return ToolResult(({"type": "text", "text": text},), is_error=is_error)


def from_value(value: Any, is_error: bool = False) -> ToolResult:
    """Makes a mock's result: text is text, MCP's own forms pass unchanged, the rest is JSON."""
    if isinstance(value, str):
        return text_result(value, is_error)
    if isinstance(value, list) and value and all(map(_is_block, value)):
        return ToolResult(tuple(value), is_error=is_error)
    if isinstance(value, dict) and value and value.keys() <= _RESULT_KEYS:
        blocks = value.get("content", [])
        if isinstance(blocks, list) and all(map(_is_block, blocks)):
            failed = is_error or bool(value.get("isError"))
            return ToolResult(tuple(blocks), value.get("structuredContent"), failed)
    return text_result(_as_json(value), is_error)


def block_text(block: Json) -> str:
    """Gives a content block's text, or else a note of what it holds."""
    match block:
        case {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"resource": {"uri": uri}} | {"uri": uri}:
            return f"[resource {uri}]"
    return f"[{block.get('mimeType', block['type'])}]"


def _is_block(value: Any) -> bool:
    fields = _BLOCK_FIELDS.get(str(value.get("type"))) if isinstance(value, dict) else None
    return bool(fields and all(isinstance(value.get(key), kind) for key, kind in fields.items()))


def _is_json_of(text: str, structured: Any) -> bool:
    # The Python SDK wraps whatever is not an object in `result`.
    if structured == {"result": text}:
        return True
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return False
    return structured in (value, {"result": value})


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
