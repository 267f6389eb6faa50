"""Reads the JSON that programs print and log, which may be cut off or mixed with other text."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from liftcheck.model.content import Json
from liftcheck.text import decode_lossy


def decoded(line: str) -> Json | None:
    """Reads a JSON object. None for all else, such as a warning or a line that was cut off."""
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(line, type=Json)
    return None


def json_lines(text: str) -> Iterator[Json]:
    return filter(None, map(decoded, text.split("\n")))


def time_of(entry: Json) -> float | None:
    """When the program says that an event or a line of its log was made."""
    with suppress(KeyError, TypeError, ValueError):
        return datetime.fromisoformat(entry["timestamp"]).timestamp()
    return None


def text_of(content: object) -> str:
    """A tool's result, given as a string or as content blocks."""
    if isinstance(content, list):
        blocks = (block for block in content if isinstance(block, dict))
        return "\n".join(block.get("text", f"[{block.get('type')}]") for block in blocks)
    return "" if content is None else str(content)


def read_log(file: Path) -> str:
    return decode_lossy(file.read_bytes()) if file.exists() else ""


class Tail:
    """Reads the whole lines that a program has added to a log since the last look."""

    def __init__(self) -> None:
        self._seen: dict[Path, int] = {}

    def read(self, file: Path) -> str:
        start = self._seen.get(file, 0)
        with file.open("rb") as log:
            log.seek(start)
            whole, newline, _ = log.read().rpartition(b"\n")
        self._seen[file] = start + len(whole) + len(newline)
        return decode_lossy(whole)
