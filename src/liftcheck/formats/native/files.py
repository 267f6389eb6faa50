"""The keys of a case that name files: `files`, `scaffold`, and those that hold answers."""

import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

from msgspec import structs

from liftcheck import limits
from liftcheck.diagnostics import Place, shown
from liftcheck.formats.documents import read_data, read_text
from liftcheck.formats.fixtures import BARE_PATH, Fixtures, NamedFixture, Staged, inner_path
from liftcheck.formats.native.layout import Layout
from liftcheck.formats.nodes import quoted
from liftcheck.formats.scaffolds import ScaffoldReader
from liftcheck.formats.text_files import TextFiles
from liftcheck.formats.values import InvalidError, Log, Value, every, required
from liftcheck.model.content import File
from liftcheck.model.suite import Scaffold

_ENTRY_KEYS = ("from", "to", "path", "content")
_ENTRY_MISNOMERS = {"src": "from", "source": "from", "dest": "to", "as": "to", "name": "path"}
_SCRIPT_PATH = re.compile(r"(?:(?:ba)?sh +)?(\S+)")
# Stands for `/` while fixtures are read, so that no File ever has an absolute path.
_ROOT = "<root>"
_COMMAND_WORD = re.compile(r"""[^\s"'=;|&<>]+""")


class SuiteFiles(Fixtures):
    """What one suite reads beside its own files."""

    def __init__(self, layout: Layout, top: Path, log: Log) -> None:
        reach, home = layout.outer_root or layout.root, layout.home
        self._own_files = (*layout.files, home / "evals.json")
        top = top if reach.is_relative_to(top) else reach
        super().__init__(layout.root, top, log, layout.bases, self._own_files)
        self._outer_root = layout.outer_root
        self.texts = TextFiles(home.parent if layout.outer_root else home, layout.bases, self.used)
        self._scaffold_folders: set[Path] = set()

    @property
    def read_from(self) -> tuple[Path, ...]:
        return (*self.used, *sorted(self._scaffold_folders))

    def files(self, value: Value) -> Staged:
        as_one_entry = value.node.mapping is None or value.node.mapping.keys() <= set(_ENTRY_KEYS)
        entries = value.each(self._entry) if as_one_entry else every(value.pairs(), self._named)
        staged = self.stage([entry for entry in entries if isinstance(entry, NamedFixture)])
        files = staged.files + tuple(entry for entry in entries if isinstance(entry, File))
        if clash := _clash([file.path for file in files]):
            message = f"two fixtures have the path {quoted(clash.removeprefix(_ROOT))}"
            raise value.error("duplicate-id", message, "move one with {from: ..., to: ...}")
        return _with_absolute_apart(structs.replace(staged, files=files))

    def with_named(self, staged: Staged, prompt: str, place: Place) -> Staged:
        """Adds the fixtures that only the prompt names."""
        named = self.named_in(staged.rewrite(prompt), place)
        more = self.log.attempt(self.stage, named) or Staged()
        files = {file.path: file for file in (*more.files, *staged.files)}
        return structs.replace(staged, files=tuple(files.values()), moves=more.moves | staged.moves)

    def scaffold(self, value: Value) -> Scaffold:
        script = value.stripped()
        named = _SCRIPT_PATH.fullmatch(script)
        if named is None and not self.find(script):
            return Scaffold(File("scaffold.sh", f"{script}\n".encode(), executable=True))
        reader = ScaffoldReader(self, self.root / "evals", self._own_files.__contains__)
        scaffold = reader.read(self._existing(value, named[1] if named else script), value.place)
        self._scaffold_folders.add((self.root / (scaffold.base or "")).resolve())
        return scaffold

    def own_script(self, command: str) -> str | None:
        """Reads the suite's shell script that the command only runs, as no trial has the file."""
        named = _SCRIPT_PATH.fullmatch(command)
        path = named and named[1].endswith(".sh") and self.find(named[1])
        if not path or not path.is_file() or not path.is_relative_to(self.root / "evals"):
            return None
        self.used[path] = None
        return (read_text(path, []) or "").strip() or None

    def text(self, value: Value) -> tuple[str, str]:
        """Reads the text of the file that `value` names, and that file's name."""
        path = self._readable(value)
        return required(read_text(path, self.log, limits.FIXTURE_BYTES)), shown(path)

    def document(self, value: Value) -> Value:
        """Reads the YAML or JSON in the file that `value` names."""
        return Value(required(read_data(self._readable(value), self.log)), value.key, self.log)

    def script_root(self, script: str) -> Path:
        """Finds the folder that a script check runs in, and hides its files from the arms."""
        root = self.root
        module = script.partition(":")[0].replace(".", "/") + ".py"
        for word in (module, *_COMMAND_WORD.findall(script)):
            with suppress(OSError):
                if (path := self.find(word)) and path.is_file():
                    self.used[path] = None
                    root = root if (self.root / word).exists() else self._outer_root or root
        return root

    def _existing(self, value: Value, typed: str) -> Path:
        path = self.find(typed)
        if path is None or path.is_dir():
            message = f"{quoted(value.key)} names {quoted(typed, 200)}, which is not a file"
            hint = "add it, or fix the path, which starts from the folder that holds evals/"
            raise value.error("missing-file", message, hint)
        self.used[path] = None
        return path

    def _readable(self, value: Value) -> Path:
        """Finds the file that `value` names, which has to meet the rules for a fixture."""
        path = self._existing(value, value.word())
        if not self.read(path, path.name, value.place):
            raise InvalidError
        return path

    def _entry(self, value: Value) -> NamedFixture | File:
        if value.node.mapping is None:
            return NamedFixture(value.word(), value.place)
        pairs = value.pairs()
        if len(pairs) == 1 and pairs[0].key not in (*_ENTRY_KEYS, *_ENTRY_MISNOMERS):
            return self._named(pairs[0])
        fields = value.fields(_ENTRY_KEYS, _ENTRY_MISNOMERS)
        source, to = fields.first("from", "path"), fields.first("to", "path")
        if "content" in fields and to:
            return File(_target(to, to.word()), fields["content"].text().encode())
        if "content" in fields or not source:
            raise value.lacks("path", "{path: notes.txt, content: ...} or {from: ..., to: ...}")
        target = _target(to, to.word(), folder=True) if to and to is not source else None
        return NamedFixture(source.word(), source.place, target)

    def _named(self, pair: Value) -> NamedFixture | File:
        """Reads `new/path: its content`, or `new/path: the file to copy`."""
        if pair.node.mapping is not None:
            fields = pair.fields(("from", "content"), {"file": "from", "path": "from"})
            if "from" in fields:
                target = _target(pair, pair.key, folder=True)
                return NamedFixture(fields["from"].word(), pair.place, target)
            if "content" not in fields:
                raise pair.lacks("content", "notes.txt: {from: evals/fixtures/a.txt}")
            return File(_target(pair, pair.key), fields["content"].text().encode())
        text = pair.text() if pair else ""
        if BARE_PATH.fullmatch(text) and (text.startswith(("evals/", "../")) or self.find(text)):
            return NamedFixture(text, pair.place, _target(pair, pair.key, folder=True))
        return File(_target(pair, pair.key), text.encode())


def _target(value: Value, typed: str, *, folder: bool = False) -> str:
    path = inner_path(typed.lstrip("/"))
    if path is None or not (path or folder):
        message = f"{quoted(typed)} is not a path inside the trial's folder"
        raise value.error("fixture-outside", message, 'give a relative path without ".."')
    return f"{_ROOT}/{path}".rstrip("/") if typed.startswith("/") else path


def _with_absolute_apart(staged: Staged) -> Staged:
    prefix = f"{_ROOT}/"
    return structs.replace(
        staged,
        files=tuple(file for file in staged.files if not file.path.startswith(prefix)),
        absolute=tuple(
            structs.replace(file, path=file.path.removeprefix(prefix))
            for file in staged.files
            if file.path.startswith(prefix)
        ),
        moves={old: new.removeprefix(_ROOT) or "/" for old, new in staged.moves.items()},
    )


def _clash(paths: list[str]) -> str | None:
    """Finds a path that is used twice, or for both a file and a folder."""
    seen: set[str] = set()
    folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents}
    for path in paths:
        if path in seen or path in folders:
            return path
        seen.add(path)
    return None
