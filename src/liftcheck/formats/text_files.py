"""Prompts and expectations that a suite keeps in files beside it."""

import os
import re
from pathlib import Path

from msgspec import Struct

from liftcheck.diagnostics import Problem
from liftcheck.formats import locate
from liftcheck.formats.documents import read_text
from liftcheck.formats.fixtures import FIXTURE_FOLDERS
from liftcheck.formats.nodes import Node, quoted

_PATH = re.compile(r"[\w./\\-]{1,250}\.\w+")


class TextFiles(Struct):
    """Reads the files that values name from any of `bases`, and that lie in the folder `home`."""

    home: Path
    bases: tuple[Path, ...]
    # Those that were read.
    paths: dict[Path, None] = {}

    def resolve(self, node: Node, problems: list[Problem]) -> Node:
        """Gives the file's text for a value that is only a file's path, and else the value."""
        if node.items is not None:
            # A bare name in a list is a word to look for.
            items = [self.resolve(i, problems) if "/" in (i.text or "") else i for i in node.items]
            return Node(items, node.file, node.line)
        typed = (node.text or "").strip()
        if not _PATH.fullmatch(typed) or typed in ("README.md", Path(node.file).name):
            return node
        paths = (Path(os.path.normpath(base / typed.replace("\\", "/"))) for base in self.bases)
        beside = [path for path in paths if self._is_beside_suite(path)]
        if path := next(filter(os.path.isfile, beside), None):
            self.paths[path] = None
            text = read_text(path, problems)
            return node if text is None else Node.of_text(text.strip(), node.place)
        folders = [path.parent for path in beside if path.parent not in (self.home, *self.bases)]
        if any(os.path.isdir(f) and f.name not in FIXTURE_FOLDERS for f in folders):  # noqa: PTH112
            message = f"{quoted(typed, 200)} names a file that does not exist"
            problems.append(node.place.error("missing-file", message, "add it, or fix the path"))
        return node

    def _is_beside_suite(self, path: Path) -> bool:
        home = self.home
        is_inside = Path(os.path.realpath(path)).is_relative_to(home.resolve())
        if not is_inside or home not in path.parents:
            return False
        first, *below = path.relative_to(home).parts
        if locate.is_skill_or_plugin(home) or locate.exists(home, ".git"):
            # The project's own files lie there too, and an answer may be the name of one.
            return bool(re.match("prompt|expect|eval|rubric|golden", first) and below)
        return not any(step.startswith(".") for step in (first, *below))
