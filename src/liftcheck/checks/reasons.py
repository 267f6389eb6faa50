"""The pieces of which a check's reason is made."""

from collections.abc import Sequence

_LISTED = 5


def shortened(text: str, length: int) -> str:
    """The text on one line, cut to this length.

    The middle goes, since what tells two paths or URLs apart is often at the end.
    """
    if len(text) > length:
        text = f"{text[: length // 2]}…{text[-(length // 2) :]}"
    return text.replace("\r", "").replace("\n", "⏎")


def quoted(text: str) -> str:
    return f'"{shortened(text, 160)}"'


def listed(items: Sequence[str], separator: str = ", ") -> str:
    more = f"{separator}and {len(items) - _LISTED} more" if len(items) > _LISTED else ""
    return separator.join(items[:_LISTED]) + more


def bounds(least: int, most: int | None) -> str:
    if most is None:
        return f"at least {least}"
    if least == most:
        return f"exactly {least}" if least else "none"
    return f"{least} to {most}" if least else f"at most {most}"
