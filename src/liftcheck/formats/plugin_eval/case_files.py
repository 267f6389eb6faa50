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
from liftcheck.formats.values import Fields
from liftcheck.model.content import File
from liftcheck.model.suite import Scaffold

_USUAL_SCAFFOLD = "scaffold.sh"
_GRADING = frozenset({*CASE_FILES, "graders", "mocks"})


class CaseFiles:
    """The files of one case. `root` is the folder that holds its eval folder."""

    def __init__(self, folder: Path, root: Path, fixtures: Fixtures) -> None:
        self.folder = folder
        self.names = locate.entries(folder)
        self.check_only: list[Problem] = []
        self._root = root
        self._fixtures = fixtures
        self._transcripts: set[Path] = set()

    def text(self, typed: str, place: Place, problems: list[Problem]) -> str | None:
        path = self._find(typed, place, problems)
        if path is None:
            return None
        self._transcripts.add(path)
        return read_text(path, problems)

    def added(self, fields: Fields) -> tuple[File, ...]:
        files: list[File] = []
        for node in fields.words("add_dirs"):
            path = self._find(node.text or "", node.place, fields.problems)
            if path == self.folder or (
                path and path.parent == self.folder and path.name in _GRADING
            ):
                message = f"the added folder {node.describe()} would show the agent its graders"
                hint = "name a folder of fixtures inside the case's folder"
                fields.problems.append(node.place.error("suite-as-fixture", message, hint))
            elif path:
                destination = path.relative_to(self.folder).as_posix()
                files += self._fixtures.read(path, destination, node.place, fields.problems) or ()
        return tuple(files)

    def scaffold(self, fields: Fields) -> Scaffold | None:
        """Reads the scaffold. Call it after `text`, or it is handed the recorded transcripts."""
        typed, place = fields.text("scaffold_script"), fields.place("scaffold_script")
        path = self._find(typed, place, fields.problems) if typed else None
        if path is None:
            if "scaffold_script" not in fields or typed == "":
                self._report_unnamed(None, fields.problems)
            return None
        if not self._require_runnable(path, place, fields.problems):
            return None
        self._report_unnamed(path, fields.problems)
        reader = ScaffoldReader(self._fixtures, self._root, self.folder.parent, self._holds_answers)
        return reader.read(path, place, fields.problems)

    def _holds_answers(self, path: Path) -> bool:
        in_case = any(locate.exists(path.parent, name) for name in CASE_FILES)
        return path in self._transcripts or (in_case and path.name in _GRADING)

    def _require_runnable(self, path: Path, named_at: Place, problems: list[Problem]) -> bool:
        mode, place = path.lstat().st_mode, Place(shown(path))
        scaffold = f"the scaffold that {Path(named_at.file).name} names"
        if not stat.S_ISREG(mode):
            message = f"{scaffold} is {'a link' if stat.S_ISLNK(mode) else 'not a regular file'}"
            problems.append(place.error("missing-file", message, "put the script itself there"))
        elif not mode & stat.S_IXUSR:
            # Bash is given the script's path, so a run need not stop for this.
            message = f"{scaffold} is not executable"
            self.check_only.append(place.error("missing-file", message, "run chmod +x on it"))
        return stat.S_ISREG(mode)

    def _find(self, typed: str, place: Place, problems: list[Problem]) -> Path | None:
        path = Path(os.path.normpath(self.folder / typed))
        inside = path.is_relative_to(self.folder)
        if inside and not os.path.lexists(path):
            hint = "add it, or fix the path, which starts from the case's folder"
            problems.append(place.error("missing-fixture", f"{quoted(typed)} does not exist", hint))
        elif not inside or not Path(os.path.realpath(path)).is_relative_to(self.folder.resolve()):
            message = f"{quoted(typed)} leads outside the case's folder"
            problems.append(place.error("fixture-outside", message, "put a copy of it there"))
        else:
            return path
        return None

    def _report_unnamed(self, named: Path | None, problems: list[Problem]) -> None:
        usual = self.folder / _USUAL_SCAFFOLD
        if _USUAL_SCAFFOLD not in self.names or named == usual:
            return
        if named and _USUAL_SCAFFOLD in (read_text(named, []) or ""):
            return
        message = f"{_USUAL_SCAFFOLD} never runs: its case does not name it"
        hint = f"add `context: {{scaffold_script: {_USUAL_SCAFFOLD}}}` to case.yaml, or delete it"
        problems.append(Place(shown(usual)).error("missing-key", message, hint))
