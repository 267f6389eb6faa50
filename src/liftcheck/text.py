"""Bytes to text and back, and the frontmatter and code fences of Markdown."""

import functools
import re
import unicodedata
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from markdown_it.token import Token

_OPENING = re.compile(r"\s*+---[ \t]*\r?\n")
_CLOSING = re.compile(r"^---[ \t]*\r?$\n?", re.MULTILINE)
_ONE_LINE_FIELD = re.compile(r"""^([\w-]++):[ \t]*+(["']?)(.*\S)\2[ \t\r]*+$""", re.MULTILINE)


def decode_strict(content: bytes) -> str:
    """Reads a user's file as UTF-8, less any byte order mark. Raises UnicodeDecodeError."""
    return content.decode("utf-8-sig")


def decode_lossy(content: bytes) -> str:
    """Reads a process's output as UTF-8, less any byte order mark. A bad byte becomes U+FFFD."""
    return content.decode("utf-8-sig", errors="replace")


def encode_lossy(text: str) -> bytes:
    """Writes text as UTF-8. Half of a surrogate pair, which JSON can hold, becomes `?`."""
    return text.encode(errors="replace")


def well_formed(text: str) -> str:
    """Drops a byte order mark, and writes `?` for half of a surrogate pair."""
    return decode_lossy(encode_lossy(text))


def folded(name: str) -> str:
    """Spells a file's name so that two are equal if any disk takes them for the same."""
    return unicodedata.normalize("NFC", name).casefold()


class Frontmatter(NamedTuple):
    """The YAML between the two lines of `---` that open a page."""

    yaml: str
    # The offset in the page of what follows them.
    body_start: int


def opens_frontmatter(page: str) -> bool:
    """Tells whether the page starts with a line of `---`, be it closed or not."""
    return _OPENING.match(page) is not None


def find_frontmatter(page: str) -> Frontmatter | None:
    """Finds the page's frontmatter. One that is never closed is none."""
    opening = _OPENING.match(page)
    closing = opening and _CLOSING.search(page, opening.end())
    if not (opening and closing):
        return None
    return Frontmatter(page[opening.end() : closing.start()], closing.end())


def split_frontmatter(page: str) -> tuple[str, str]:
    """Splits a page into its frontmatter, with both lines of `---`, and its body."""
    front = find_frontmatter(page)
    return (page[: front.body_start], page[front.body_start :]) if front else ("", page)


def frontmatter_fields(page: str) -> Mapping[str, Any]:
    """Reads the frontmatter's keys and values as an agent does, which forgives invalid YAML."""
    front = find_frontmatter(page)
    return _fields(front.yaml) if front else {}


@functools.lru_cache(maxsize=1024)
def _fields(yaml: str) -> Mapping[str, Any]:
    from ruamel.yaml import YAML

    try:
        # The C loader would overflow its stack on deep nesting.
        fields = YAML(typ="safe", pure=True).load(yaml)
    except Exception:
        # Many skills have a description with a colon in it. Odder values raise errors of any type.
        return {key: value for key, _, value in _ONE_LINE_FIELD.findall(yaml)}
    return fields if isinstance(fields, dict) else {}


class CodeFence(NamedTuple):
    """A fenced block of code."""

    # What follows the opening marks, such as `json`.
    info: str
    code: str
    # Indexes into `text.split("\n")`, the marks included.
    lines: range


def markdown_tokens(text: str) -> list["Token"]:
    """Parses Markdown into its blocks. Their line numbers index `text.split("\\n")`."""
    from markdown_it import MarkdownIt

    # Prompts put headings straight after tags such as <rules>, where HTML would swallow them.
    parser = MarkdownIt("commonmark", {"html": False}).disable("inline")
    # The parser would count a lone carriage return as a line.
    return parser.parse(text.replace("\r\n", "\n").replace("\r", " "))


def code_fences(text: str) -> list[CodeFence]:
    """Lists the fenced blocks of code. One that is never closed runs to the end."""
    tokens = markdown_tokens(text) if "```" in text or "~~~" in text else ()
    return [
        CodeFence(token.info.strip(), token.content, range(*token.map))
        for token in tokens
        if token.type == "fence" and token.map
    ]


def without_code_fences(text: str) -> str:
    """Returns the text with empty lines in place of its fenced blocks of code."""
    lines = text.split("\n")
    for fence in code_fences(text):
        lines[fence.lines.start : fence.lines.stop] = [""] * len(fence.lines)
    return "\n".join(lines)
