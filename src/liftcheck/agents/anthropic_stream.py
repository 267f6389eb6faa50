"""Puts a streamed reply of the Messages API together as the body of an unstreamed one."""

import json
from collections import defaultdict
from contextlib import suppress

from liftcheck.model.content import Json
from liftcheck.text import decode_lossy, encode_lossy

_GROWING_FIELDS = ("text", "thinking", "signature", "partial_json")


def assembled(stream: bytes) -> bytes:
    """Returns the message, or the error that ended the stream. Raises ValueError on half of one."""
    message: Json = {}
    blocks: dict[int, Json] = {}
    pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    for line in stream.splitlines():
        if not line.startswith(b"data:"):
            continue
        match json.loads(decode_lossy(line.removeprefix(b"data:"))):
            case {"type": "error"}:
                return line.removeprefix(b"data:")
            case {"type": "message_start", "message": dict(opening)}:
                message = opening
            case {"type": "content_block_start", "index": int(index), "content_block": dict(block)}:
                blocks[index] = block
            case {"type": "content_block_delta", "index": int(index), "delta": dict(delta)}:
                for field in delta.keys() & _GROWING_FIELDS:
                    pieces[index, field].append(str(delta[field]))
            case {"type": "message_delta", "delta": dict(delta)} as event:
                # Its counts are totals, and leave out those that have not changed.
                counts = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
                message |= {**delta, "usage": (message.get("usage") or {}) | counts}
            case {"type": "message_stop"}:
                message["content"] = [_whole(blocks[index], index, pieces) for index in blocks]
                return encode_lossy(json.dumps(message, ensure_ascii=False))
    raise ValueError("the stream ended early")


def _whole(block: Json, index: int, pieces: dict[tuple[int, str], list[str]]) -> Json:
    block |= {f: "".join(pieces[index, f]) for f in _GROWING_FIELDS if (index, f) in pieces}
    if arguments := block.pop("partial_json", ""):
        block["input"] = arguments
        with suppress(ValueError):
            block["input"] = json.loads(arguments)
    return block
