"""The files that a case names: its scaffold, added folders and recorded transcripts."""

import os
import stat
from pathlib import Path

from liftcheck.diagnostics import Place, Problem, shown
from liftcheck.formats import locate
from liftcheck.formats.documents import read_text
from liftcheck.formats.fixtures import Fixtures
from liftcheck.formats.nodes import quoted
from liftcheck.formats.plugin_eval.folders import CASE_FILES
from liftcheck.formats.scaffolds import ScaffoldReader
from liftcheck.formats.values import Value, required
from liftcheck.model.content import File
from liftcheck.model.suite import Scaffold

_USUAL_SCAFFOLD = "scaffold.sh"
_GRADING = frozenset({*CASE_FILES, "graders", "mocks"})


class CaseFiles:
    def __init__(self, folder: Path, fixtures: Fixtures) -> None:
        self.folder = folder
        self.fixtures = fixtures
        self.log = fixtures.log
        self.names = locate.entries(folder)
        self.check_only: list[Problem] = []
        self._transcripts: set[Path] = set()

    def transcript(self, value: Value) -> str:
        self._transcripts.add(path := self._find(value))
        return required(read_text(path, self.log))

    def added(self, value: Value) -> tuple[File, ...]:
        return tuple(file for files in value.each(self._added_folder) for file in files)

    def scaffold(self, value: Value) -> Scaffold | None:
        """Reads the scaffold. Call it after `transcript`, or it is handed the recorded ones."""
        if value.node.value in (None, ""):
            self._report_unnamed(None)
            return None
        return value.read(self._named_scaffold)

    def _added_folder(self, value: Value) -> list[File]:
        path = self._find(value)
        if path == self.folder or (path.parent == self.folder and path.name in _GRADING):
            message = f"the added folder {value.node.describe()} would show the agent its graders"
            hint = "name a folder of fixtures inside the case's folder"
            raise value.error("suite-as-fixture", message, hint)
        return self.fixtures.read(path, path.relative_to(self.folder).as_posix(), value.place)

    def _named_scaffold(self, value: Value) -> Scaffold:
        path = self._find(value)
        mode, place = path.lstat().st_mode, Place(shown(path))
        scaffold = f"the scaffold that {Path(value.place.file).name} names"
        if not stat.S_ISREG(mode):
            message = f"{scaffold} is {'a link' if stat.S_ISLNK(mode) else 'not a regular file'}"
            raise self.log.error(place, "missing-file", message, "put the script itself there")
        if not mode & stat.S_IXUSR:
            # Bash is given the script's path, so a run need not stop for this.
            message = f"{scaffold} is not executable"
            self.check_only.append(place.error("missing-file", message, "run chmod +x on it"))
        self._report_unnamed(path)
        reader = ScaffoldReader(self.fixtures, self.folder.parent, self._holds_answers)
        return reader.read(path, value.place)

    def _holds_answers(self, path: Path) -> bool:
        in_case = any(locate.exists(path.parent, name) for name in CASE_FILES)
        return path in self._transcripts or (in_case and path.name in _GRADING)

    def _find(self, value: Value) -> Path:
        path = Path(os.path.normpath(self.folder / (typed := value.text())))
        inside = path.is_relative_to(self.folder)
        if inside and not os.path.lexists(path):
            hint = "add it, or fix the path, which starts from the case's folder"
            raise value.error("missing-fixture", f"{quoted(typed)} does not exist", hint)
        if not inside or not Path(os.path.realpath(path)).is_relative_to(self.folder.resolve()):
            message = f"{quoted(typed)} leads outside the case's folder"
            raise value.error("fixture-outside", message, "put a copy of it there")
        return path

    def _report_unnamed(self, named: Path | None) -> None:
        usual = self.folder / _USUAL_SCAFFOLD
        if _USUAL_SCAFFOLD not in self.names or named == usual:
            return
        if named and _USUAL_SCAFFOLD in (read_text(named, []) or ""):
            return
        message = f"{_USUAL_SCAFFOLD} never runs: its case does not name it"
        hint = f"add `context: {{scaffold_script: {_USUAL_SCAFFOLD}}}` to case.yaml, or delete it"
        self.log.error(Place(shown(usual)), "missing-key", message, hint)
