"""The fixtures of `evals.json` cases, wherever a suite names them."""

import re
from pathlib import Path

from msgspec import structs

from liftcheck.display.wording import count
from liftcheck.formats import fixtures
from liftcheck.formats.evals_json import unused
from liftcheck.formats.fixtures import Fixtures, NamedFixture, Staged, inner_path
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.reader import children
from liftcheck.formats.values import Fields, Log, Value
from liftcheck.model.content import File

_KEYS = re.compile(r"((input|context|setup|fixture)_)?files?|fixtures?(_dir|_path)?|attachments")
_FOLDER_KEYS = ("fixtures_dir", "fixture_dir", "fixtures_path", "files_dir", "fixtures")


class CaseFixtures(Fixtures):
    """Stages the fixtures of the cases in `file` that are about `subject`."""

    def __init__(
        self, file: Path, subject: Path | None, root: Path, top: Path, log: Log, bases: list[Path]
    ) -> None:
        in_evals = [base for base in bases if "evals" in base.parts[-2:]]
        folders = [folder for base in in_evals for folder in fixtures.fixture_folders(base)]
        super().__init__(root, top, log, bases + folders, [file])
        self.subject = subject
        self._suite_file = file
        self._folder: Path | None = None
        self._for_every_case: list[NamedFixture] = []
        self._own_pages: list[NamedFixture] = []

    def read_shared(self, top: Fields, items: list[Node]) -> None:
        """Reads the suite's folder of fixtures. Where no case draws on it, each gets it all."""
        value = top.first(*_FOLDER_KEYS)
        folder = self.find(typed) if (typed := value.node.text or "") else None
        if folder is None or not folder.is_dir():
            return
        top.take(value.key)
        self._folder = folder
        self.bases.append(folder)
        for fields in (Fields(Value(item, "", self.log)) for item in items):
            texts = " ".join(inner.node.text or "" for inner in fields.values())
            lists_some = any(map(_KEYS.fullmatch, fields.unused()))
            if lists_some or self.named_in(texts, value.place, folder):
                return
        self._for_every_case = [NamedFixture(typed, value.node.place)]

    def for_case(self, fields: Fields, prompt: str) -> Staged:
        entries = [*self._of_setup(fields), *self._listed(fields)]
        wanted = self._for_every_case + [e for e in entries if isinstance(e, NamedFixture)]
        own = [fixture for fixture in wanted if self._is_own_page(fixture)]
        self._own_pages += own[:1]
        wanted = [fixture for fixture in wanted if fixture not in own]
        wanted += self.named_in(prompt, fields.whole.place, self._folder, wanted)
        staged = self.log.attempt(self.stage, wanted) or Staged()
        files = {file.path: file for file in (*staged.files, *entries) if isinstance(file, File)}
        return structs.replace(staged, files=tuple(files.values()))

    def _listed(self, fields: Fields) -> list[NamedFixture | File]:
        return [entry for key in fields if _KEYS.fullmatch(key) for entry in self._of(fields, key)]

    def _of_setup(self, case: Fields) -> list[NamedFixture | File]:
        """Reads `setup`, whose `copy_test_files` asks for all that lies beside the suite."""
        if case["setup"].node.mapping is None:
            return []
        setup, file = Fields(case.take("setup")), self._suite_file
        beside = children(file.parent) if setup.take("copy_test_files").read(Value.flag) else []
        place = setup.whole.node.place
        copies = [NamedFixture(str(path), place, path.name) for path in beside if path != file]
        listed = self._listed(setup)
        unused.note_rest(setup, "setup")
        return [*copies, *listed]

    def _of(self, fields: Fields, key: str) -> list[NamedFixture | File]:
        node = fields[key].node
        if node.mapping is not None and "path" not in node.mapping:
            paths = [(inner_path(name) or "", content) for name, content in node.mapping.items()]
            if not all(path and content.text is not None for path, content in paths):
                return []
            fields.take(key)
            return [self._named(path, content) for path, content in paths]
        items = [item for item in node.listed if item.value not in (None, "", [])]
        # Under the less usual keys, a name may be one that only the author's runner knows.
        if key != "files" and any(item.text and not self.find(item.text) for item in items):
            return []
        fields.take(key)
        to = fields.text("workspace_dir") if len(items) == 1 and key != "files" else None
        return [entry for item in items if (entry := Value(item, key, self.log).read(_entry, to))]

    def _named(self, name: str, node: Node) -> NamedFixture | File:
        """Reads `new/path: its content`, or `new/path: the file to copy`."""
        text = node.text or ""
        if fixtures.BARE_PATH.fullmatch(text) and self.find(text):
            return NamedFixture(text, node.place, name)
        return File(name, text.encode())

    def _is_own_page(self, wanted: NamedFixture) -> bool:
        path = self.find(wanted.typed)
        if path is None or self.subject is None or not path.is_relative_to(self.subject):
            return False
        parts = path.relative_to(self.subject).parts
        if parts[:1] == ("skills",):
            parts = parts[2:]
        return not parts or parts[0] in ("SKILL.md", "references", "reference")

    def warn_of_own_pages(self) -> None:
        if not self._own_pages:
            return
        first, others = self._own_pages[0], len(self._own_pages) - 1
        also = f", here and in {count(others, 'more case')}" if others else ""
        message = (
            f'"files" names the skill\'s own page {quoted(first.typed)}{also}, which would give '
            "the skill to the baseline"
        )
        hint = "such pages are not copied to the trial's folder, so remove them from the list"
        self.log.warn(first.place, "skill-as-fixture", message, hint)


def _entry(item: Value, to: str | None) -> NamedFixture | File:
    if item.node.text is not None:
        return NamedFixture(item.node.text, item.place, to and inner_path(to))
    fields = Fields(item)
    source, path = fields.text("source", "src", "from"), fields.text("path", "name", "filename")
    target, content = fields.text("dest", "to", "target"), fields.text("content")
    unused.note_rest(fields, "fixture")
    destination = inner_path(target or path or "")
    if content is not None and destination:
        return File(destination, content.encode())
    if content is None and (typed := source or path) and (destination or not target):
        return NamedFixture(typed, item.place, destination if source or target else None)
    message = f"a fixture is {item.node.describe()} that gives no path inside the trial's folder"
    raise item.error("bad-value", message, 'write a path, or {"path": "a.txt", "content": "..."}')


def naming_files(prompt: str, staged: Staged) -> str:
    """Rewrites a prompt's paths, and lists the other fixtures, as these suites' runners do."""
    prompt = staged.rewrite(prompt)
    words = set(re.findall(r"[^\s`'\"(),;:<>]+", prompt))
    names = {word.removeprefix("./").rstrip("./?!") for word in words}
    unnamed = [
        file.path
        for file in staged.files
        if file.path not in prompt and names.isdisjoint(map(str, Path(file.path).parents))
    ]
    return f"{prompt}\n\nInput files: {', '.join(unnamed)}" if unnamed else prompt
