"""The files that a case names: its scaffold, added folders and recorded transcripts."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from liftcheck.diagnostics import Place, Problem, shown
from liftcheck.formats import locate
from liftcheck.formats.documents import quoted, read_text
from liftcheck.formats.fixtures import Fixtures
from liftcheck.formats.plugin_eval.folders import CASE_FILES
from liftcheck.formats.values import Fields
from liftcheck.model.content import File
from liftcheck.model.suite import Scaffold

_USUAL_SCAFFOLD = "scaffold.sh"
_GRADING = frozenset({*CASE_FILES, "graders", "mocks"})
# What follows `../`, `$DIR/` or `$(...)/` in a script.
_PATH_IN_SCRIPT = re.compile(r"""(?:\.\.|\$\w++|[})])"?/(?:\.\./)*+([\w.-]++(?:/[\w.-]++)*+)""")
_PLAIN_PATH = re.compile(r"(?<![\w./-])(?:\./)?([\w.-]++(?:/[\w.-]++)++)")
_ASKS_FOR_TOP = re.compile(r"--show-(toplevel|cdup)")
# The least that git takes for a repository. It has no history to give away.
_EMPTY_REPOSITORY = (
    File(".git/HEAD", b"ref: refs/heads/main\n"),
    File(".git/objects/.keep", b""),
    File(".git/refs/.keep", b""),
)


class CaseFiles:
    """The files of one case. A scaffold may take shared ones from as high as `reach`."""

    def __init__(self, folder: Path, reach: Path, fixtures: Fixtures) -> None:
        self.folder = folder
        self.names = locate.entries(folder)
        self.check_only: list[Problem] = []
        self._reach = reach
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
        sources = [
            self.folder / name
            for name in self.names
            if name not in _GRADING and self.folder / name not in self._transcripts
        ]
        self._report_unnamed(path, fields.problems)
        shared, top = self._shared(path, sources)
        sources += shared
        base = top or Path(
            os.path.commonpath([self.folder, *(source.parent for source in sources)])
        )
        files = {
            file.path: file
            for source in sources
            for file in self._read(source, base, place, fields.problems)
        }
        script = files.pop(path.relative_to(base).as_posix(), None)
        beside = (*files.values(), *(_EMPTY_REPOSITORY if top else ()))
        return Scaffold(script, beside) if script else None

    def _require_runnable(self, path: Path, named_at: Place, problems: list[Problem]) -> bool:
        mode, place = path.lstat().st_mode, Place(shown(path))
        scaffold = f"the scaffold that {Path(named_at.file).name} names"
        if not stat.S_ISREG(mode):
            message = f"{scaffold} is {'a link' if stat.S_ISLNK(mode) else 'not a regular file'}"
            problems.append(place.error("bad-scaffold", message, "put the script itself there"))
        elif not mode & stat.S_IXUSR:
            # Bash is given the script's path, so a run need not stop for this.
            message = f"{scaffold} is not executable"
            self.check_only.append(place.error("bad-scaffold", message, "run chmod +x on it"))
        return stat.S_ISREG(mode)

    def _read(
        self, path: Path, base: Path, place: Place, problems: list[Problem]
    ) -> tuple[File, ...]:
        return self._fixtures.read(path, path.relative_to(base).as_posix(), place, problems) or ()

    def _find(self, typed: str, place: Place, problems: list[Problem]) -> Path | None:
        path = Path(os.path.normpath(self.folder / typed))
        inside = path.is_relative_to(self.folder)
        if inside and not os.path.lexists(path):
            hint = "add it, or mend the path, which starts from the case's folder"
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
        problems.append(Place(shown(usual)).error("unnamed-scaffold", message, hint))

    def _shared(self, script: Path, own: list[Path]) -> tuple[list[Path], Path | None]:
        """Finds what the script reaches through `..`, or from the repository's top if it asks.

        Only that is copied, since a trial runs a copy.
        """
        shared: list[Path] = []
        top = None
        named = (path for path in own if path.name in (read_text(script, []) or ""))
        scripts = [script, *(path for path in named if _asks_for_top(path) and path != script)]
        for current in scripts:
            if _asks_for_top(current):
                top = next((up for up in current.parents if locate.exists(up, ".git")), None)
            for path in self._mentioned(current, top, climbs_only=current == script and not top):
                if path not in shared:
                    shared.append(path)
                    within = sorted(path.rglob("*")) if top and path.is_dir() else [path]
                    scripts += [file for file in within if file.suffix in (".sh", ".bash")]
        return shared, top

    def _mentioned(self, script: Path, top: Path | None, climbs_only: bool) -> Iterator[Path]:
        text = read_text(script, []) or ""
        if climbs_only and ".." not in text:
            return
        reach = top or self._reach
        folders = [folder for folder in script.parents if folder.is_relative_to(reach)]
        names = _PATH_IN_SCRIPT.findall(text)
        if top:
            # As after `cd "$ROOT"`.
            names += [name for name in _PLAIN_PATH.findall(text) if os.path.isfile(top / name)]  # noqa: PTH113
        for name in dict.fromkeys(names):
            # `$ROOT/lib` is not the `lib` beside the script, but `$HERE/lib` may be.
            homes = [folder for folder in folders if locate.exists(folder, name)]
            for folder in dict.fromkeys((*homes[:1], *(homes[-1:] if top else ()))):
                path = Path(os.path.normpath(folder / name))
                apart = not path.is_relative_to(self.folder) and path not in self.folder.parents
                is_git = bool(top) and ".git" in path.parts[len(reach.parts) :]
                if apart and path.is_relative_to(reach) and not is_git:
                    yield path


def _asks_for_top(script: Path) -> bool:
    return script.is_file() and bool(_ASKS_FOR_TOP.search(read_text(script, []) or ""))
