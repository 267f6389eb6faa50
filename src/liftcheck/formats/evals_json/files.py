"""The fixtures of `evals.json` cases, wherever a suite names them."""

import re
from pathlib import Path

from msgspec import structs

from liftcheck.diagnostics import Problem
from liftcheck.display.wording import count
from liftcheck.formats.evals_json.unused import Unused
from liftcheck.formats.fixtures import Fixtures, NamedFixture, Staged, fixture_folders, inner_path
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.reader import children
from liftcheck.formats.values import Fields, Value
from liftcheck.model.content import File

_KEYS = re.compile(r"((input|context|setup|fixture)_)?files?|fixtures?(_dir|_path)?|attachments")
_FOLDER_KEYS = ("fixtures_dir", "fixture_dir", "fixtures_path", "files_dir", "fixtures")


class CaseFixtures:
    """Stages the fixtures of a suite's cases. A path may start from any of `bases`."""

    def __init__(
        self,
        fixtures: Fixtures,
        bases: tuple[Path, ...],
        subject: Path | None,
        suite_file: Path,
        unused: Unused,
    ) -> None:
        self._suite_file = suite_file
        self._fixtures = fixtures
        in_evals = (base for base in bases if "evals" in base.parts[-2:])
        self._bases = (*bases, *(folder for base in in_evals for folder in fixture_folders(base)))
        self._subject = subject
        self._unused = unused
        self._folder: Path | None = None
        self._for_every_case: list[NamedFixture] = []
        self._own_pages: list[NamedFixture] = []
        self.sources: list[Path] = []

    def read_shared(self, top: Fields, items: list[Node]) -> None:
        """Reads the suite's folder of fixtures. Where no case draws on it, each gets it all."""
        key = top.first(*_FOLDER_KEYS)
        node = top.node.get(key)
        folder = self._fixtures.find(node.text, self._bases) if node and node.text else None
        if node is None or folder is None or not folder.is_dir():
            return
        top.take(key)
        self._folder, self._bases = folder, (*self._bases, folder)
        for item in items:
            fields = Fields(item, [])
            texts = " ".join(value.text or "" for value in (item.mapping or {}).values())
            named = self._fixtures.named_in(texts, item.place, self._bases, folder)
            if named or any(_KEYS.fullmatch(key) for key in fields.unused()):
                return
        self._for_every_case = [NamedFixture(node.text or "", node.place)]

    def stage(self, fields: Fields, prompt: str) -> Staged | None:
        entries = [*self._of_setup(fields), *self._listed(fields)]
        wanted = self._for_every_case + [e for e in entries if isinstance(e, NamedFixture)]
        own = [fixture for fixture in wanted if self._is_own_page(fixture)]
        self._own_pages += own[:1]
        wanted = [fixture for fixture in wanted if fixture not in own]
        wanted += self._fixtures.named_in(
            prompt, fields.node.place, self._bases, self._folder, wanted
        )
        staged = self._fixtures.stage(wanted, self._bases, fields.problems)
        if staged is None:
            return None
        self.sources += staged.sources
        files = {file.path: file for file in (*staged.files, *entries) if isinstance(file, File)}
        return structs.replace(staged, files=tuple(files.values()))

    def _listed(self, fields: Fields) -> list[NamedFixture | File]:
        return [entry for key in fields if _KEYS.fullmatch(key) for entry in self._of(fields, key)]

    def _of_setup(self, case: Fields) -> list[NamedFixture | File]:
        """Reads `setup`, whose `copy_test_files` asks for all that lies beside the suite."""
        node = case.node.get("setup")
        if node is None or node.mapping is None:
            return []
        setup, entries = case.section("setup"), list[NamedFixture | File]()
        if setup.read("copy_test_files", Value.flag):
            beside = (
                path for path in children(self._suite_file.parent) if path != self._suite_file
            )
            entries += (NamedFixture(str(path), node.place, path.name) for path in beside)
        entries += self._listed(setup)
        self._unused.add_rest(setup, "setup")
        return entries

    def _of(self, fields: Fields, key: str) -> list[NamedFixture | File]:
        node = fields.node.get(key)
        if node is None:
            return []
        if node.mapping is not None and "path" not in node.mapping:
            if not all(
                inner_path(name) and content.text is not None
                for name, content in node.mapping.items()
            ):
                return []
            fields.take(key)
            return [
                self._named(inner_path(name) or "", content)
                for name, content in node.mapping.items()
            ]
        items = [item for item in node.items or [node] if item.value not in (None, "", [])]
        # Under the less usual keys, a name may be one that only the author's runner knows.
        if key != "files" and any(item.text and not self._exists(item.text) for item in items):
            return []
        fields.take(key)
        to = fields.text("workspace_dir") if len(items) == 1 and key != "files" else None
        return [entry for item in items if (entry := self._entry(item, to, fields.problems))]

    def _named(self, name: str, node: Node) -> NamedFixture | File:
        """Reads `new/path: its content`, or `new/path: the file to copy`."""
        text = node.text or ""
        if re.fullmatch(r"[\w-]*+[./][\w./-]++", text) and self._exists(text):
            return NamedFixture(text, node.place, name)
        return File(name, text.encode())

    def _entry(
        self, item: Node, to: str | None, problems: list[Problem]
    ) -> NamedFixture | File | None:
        if item.text is not None:
            return NamedFixture(item.text, item.place, to and inner_path(to))
        fields = Fields(item, problems)
        source = fields.text(fields.first("source", "src", "from"))
        path = fields.text(fields.first("path", "name", "filename"))
        target = fields.text(fields.first("dest", "to", "target"))
        content = fields.text("content")
        self._unused.add_rest(fields, "fixture")
        destination = inner_path(target or path or "")
        if content is not None and destination:
            return File(destination, content.encode())
        if content is None and (source or path) and (destination or not target):
            return NamedFixture(
                source or path or "", item.place, destination if source or target else None
            )
        message = f"a fixture is {item.describe()} that gives no path inside the trial's folder"
        hint = 'write a path, or {"path": "a.txt", "content": "..."}'
        problems.append(item.place.error("bad-value", message, hint))
        return None

    def _exists(self, typed: str) -> bool:
        return self._fixtures.find(typed, self._bases) is not None

    def _is_own_page(self, wanted: NamedFixture) -> bool:
        path = self._fixtures.find(wanted.typed, self._bases)
        if path is None or self._subject is None or not path.is_relative_to(self._subject):
            return False
        parts = path.relative_to(self._subject).parts
        if parts[:1] == ("skills",):
            parts = parts[2:]
        return not parts or parts[0] in ("SKILL.md", "references", "reference")

    def warn_of_own_pages(self, problems: list[Problem]) -> None:
        if not self._own_pages:
            return
        first, others = self._own_pages[0], len(self._own_pages) - 1
        also = f", here and in {count(others, 'more case')}" if others else ""
        message = (
            f'"files" names the skill\'s own page {quoted(first.typed)}{also}, which would give '
            "the skill to the baseline"
        )
        hint = "such pages are not copied to the trial's folder, so remove them from the list"
        problems.append(first.place.warning("skill-as-fixture", message, hint))


def naming_files(prompt: str, staged: Staged) -> str:
    """Adds to a prompt the fixtures that it does not name, as these suites' runners do."""
    words = set(re.findall(r"[^\s`'\"(),;:<>]+", prompt))
    names = {word.removeprefix("./").rstrip("./?!") for word in words}
    unnamed = [
        file.path
        for file in staged.files
        if file.path not in prompt and names.isdisjoint(map(str, Path(file.path).parents))
    ]
    return f"{prompt}\n\nInput files: {', '.join(unnamed)}" if unnamed else prompt
