"""One file that `improve` may edit: what of it may change, and how it is saved."""

import json
import re
from pathlib import Path

from liftcheck.authoring.improve.proposals import RefusedError
from liftcheck.formats.documents import parse_markdown
from liftcheck.text import split_frontmatter, well_formed

# The Agent Skills specification's limit.
DESCRIPTION_CHARACTERS = 1024
# An edit that takes away this much, and half of the file, has more likely lost it than cut it.
_LARGE_CUT = 1000
_DESCRIPTION = re.compile(r"^description:(.*(?:\n+[ \t].*)*)", re.MULTILINE)


class EditablePage:
    """Its texts have line feeds alone. What is saved gets the file's own endings again."""

    def __init__(
        self, path: Path, saved: str, *, keeps_frontmatter: bool, body: bool, description: bool
    ) -> None:
        """`body` and `description` say which parts the cases test. The others stay as they are."""
        self.path, self.saved = path, saved
        self.text = well_formed(saved).replace("\r\n", "\n")
        self.frontmatter = split_frontmatter(self.text)[0] if keeps_frontmatter else ""
        self.may_edit_body = body
        self.may_edit_description = description and bool(_DESCRIPTION.search(self.frontmatter))

    def allowed(self, proposed: str, current: str) -> str:
        """Gives `current` with those parts of the proposal that may change."""
        proposed = well_formed(proposed)
        if "\0" in proposed:
            raise RefusedError("it holds a NUL character")
        front, body = self._divided(current)
        new_front, new_body = self._divided(proposed)
        # For a description alone, an editor may send only its line.
        description = _DESCRIPTION.search(new_front if self.may_edit_body else proposed)
        if description and self.may_edit_description:
            entry = _valid_description(description[0])
            front = _DESCRIPTION.sub(lambda _: entry, front, count=1)
        if self.may_edit_body and new_body.strip() != body.strip():
            size = len(self.text) - len(self.frontmatter)
            if size - len(new_body) > max(_LARGE_CUT, size // 2) or not new_body.strip():
                raise RefusedError(f"it deletes most of {self.path.name}")
            blank_lines = body[: len(body) - len(body.lstrip("\n"))]
            ending = self.text[len(self.text.rstrip("\n")) :]
            body = blank_lines + new_body.lstrip("\n").rstrip() + ending
        return front + body

    def as_saved(self, text: str) -> str:
        if 2 * self.saved.count("\r\n") > self.saved.count("\n"):
            text = text.replace("\n", "\r\n")
        byte_order_mark = self.saved.removesuffix(well_formed(self.saved))
        return byte_order_mark + text

    def is_untouched(self) -> bool:
        """Whether the file on disk is still the one that was read."""
        return self.path.resolve() == self.path and self.path.read_bytes() == self.saved.encode()

    def _divided(self, text: str) -> tuple[str, str]:
        return split_frontmatter(text) if self.frontmatter else ("", text)


def description_of(text: str) -> str | None:
    page = parse_markdown(text, "", [])
    node = page and page.front and page.front.get("description")
    return node.text if node else None


def _valid_description(entry: str) -> str:
    """Quotes the entry if a model wrote a colon into plain YAML. Refuses a wrong length."""
    description = description_of(f"---\n{entry}\n---\n")
    if description is None:
        description = " ".join(entry.removeprefix("description:").split())
        entry = f"description: {json.dumps(description, ensure_ascii=False)}"
    if not 0 < len(description.strip()) <= DESCRIPTION_CHARACTERS:
        raise RefusedError(f"a description has from 1 to {DESCRIPTION_CHARACTERS:,} characters")
    return entry
