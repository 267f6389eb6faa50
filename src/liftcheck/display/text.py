"""Text from users and models, made fit to show."""

import re

# Controls but for tab and line feed, direction overrides, and what UTF-8 or XML cannot hold.
_HIDDEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def visible(text: str) -> str:
    r"""Spells out, as in `\x1b`, each character that would act on a terminal or a page."""
    return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 300) -> str:
    """Visible, on one line, and ending in an ellipsis where it had over `limit` characters."""
    line = " ".join(visible(text).split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def clipped(text: str, limit: int) -> str:
    """Visible, and saying how much is left out where it had over `limit` characters."""
    if len(text) <= limit:
        return visible(text)
    return f"{visible(text[:limit])}\n[{len(text) - limit:,} more characters not shown]"
