"""The suite that `init` writes or adds to. What a user has written in it is only ever added to."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from liftcheck import lint
from liftcheck.authoring.init import suite_text, target, templates
from liftcheck.authoring.init.result import SuiteResult
from liftcheck.diagnostics import SuiteError, UsageError, shown
from liftcheck.engine.runner import Runner
from liftcheck.formats import locate
from liftcheck.formats.documents import read_data, read_text
from liftcheck.model.content import Json
from liftcheck.model.subject import Arm
from liftcheck.model.suite import Case, Loaded
from liftcheck.system import saving
from liftcheck.text import encode_lossy

# These say how any case of the suite runs. Other defaults were written for the author's cases.
_INHERITED = ("tags", "mocks", "shell", "play_shell", "timeout", "allowed_tools", "system")


def destinations(runner: Runner, tools: str | None) -> list["Destination"]:
    """Finds the suite that the command's path has, or else one for each text under the path."""
    path = runner.project.path
    if (own := Destination(runner, target.SuiteHome(locate.root_of(path)))).exists:
        target.refuse_other_text(path, own.suite)
        return [own]
    return [Destination(runner, home) for home in target.find(path, tools)]


class Destination:
    """One suite, written or not. `result` tells what became of it."""

    def __init__(self, runner: Runner, home: target.SuiteHome) -> None:
        self.runner, self._home = runner, home
        self.load()
        self._header = _header_of(self.suite.path) if self.exists else home.header
        self.result = SuiteResult(shown(self.suite.path))
        # The subject and tools as they are now. Reading them may start a server, so that waits.
        self.arm = Arm("")

    def load(self) -> None:
        """Reads the suite as it now stands on the disk. Raises SuiteError if it is invalid."""
        root = self._home.root
        evals = root / "evals"
        loaded = self.runner.project.load([evals]) if evals.is_dir() else Loaded()
        own = next((s for s in loaded.suites if s.format == "native" and s.root == root), None)
        faults = [p for p in loaded.problems if p.severity == "error" and p.code != "no-cases"]
        if own and faults:
            raise SuiteError(faults)
        self.exists = own is not None
        self.suite = own or self._home.empty_suite()
        # Of any format, since `run` takes them all.
        self.cases = [case for suite in loaded.suites for case in suite.cases if not case.unfilled]

    async def read_subject(self) -> None:
        """Reads the subject and the tools. A new suite gets a mock for each tool."""
        self.arm = await self.runner.versions.working(self.suite)
        if self.arm.toolset and not self.exists:
            mocks = {tool.name: {"ok": True} for tool in self.arm.toolset.tools}
            self._header = self._header | {"mocks": mocks}

    def template(self) -> list[Json]:
        cases = templates.for_suite(self.suite, self.arm)
        if any(case.only_triggers for case in self.cases):
            cases = [case for case in cases if "triggers" not in case]
        return [self.fitted(case) for case in cases]

    def fitted(self, case: Json, page: str = "") -> Json:
        """Gives the case the tag that the settings require, and undoes defaults that change it."""
        required = self.runner.project.settings.require_tag
        if required is True:
            skills = locate.skills_in(self.suite.subject) if self.suite.subject else ()
            required = tuple(skill.name for skill in skills) or (self.suite.name,)
        if required:
            tag = next((tag for tag in required if tag in page.split("/")), required[0])
            case = case | {"tags": list(dict.fromkeys((*case.get("tags", ()), tag)))}
        defaults = self._header.get("defaults") or {}
        return case | {key: None for key in defaults if key not in (*case, *_INHERITED)}

    def read(self, case: Json, *, strict: bool = True) -> Case | str:
        """Reads the case as `run` will, or else says what `check --strict` has against it."""
        text = suite_text.whole(self._header, [case])
        with self._scratch_file() as file:
            file.write_bytes(encode_lossy(text))
            loaded = self.runner.project.load([file])
        problems, cases = list(loaded.problems), loaded.suites[0].cases[:1] if loaded.suites else ()
        if cases:
            alone = replace(self.suite, cases=cases)
            problems += lint.problems(alone, self.arm.subject)
            problems += lint.mock_problems(alone, self.arm)
        first_line = text.count("\n", 0, text.index("\ncases:\n"))
        own = [
            problem
            for problem in problems
            if Path(problem.file).name == file.name
            and (problem.line > first_line or not cases)
            and (problem.severity == "error" or (strict and problem.code != "unfilled"))
        ]
        if cases and not own:
            return cases[0]
        messages = (re.sub(r'^case ".*?": ', "", f"{fault.message}; {fault.hint}") for fault in own)
        return ". ".join(dict.fromkeys(messages)) or "it cannot be read as a case"

    def require_writable(self) -> None:
        """Refuses a suite that drafts could be neither checked beside nor added to."""
        with self._scratch_file(), writing(self.suite.path):
            saving.require_writable(self.suite.path)

    def free_id(self, wanted: str, taken: set[str]) -> str:
        """Takes an id like `wanted` that no case has, and adds it to `taken`."""
        stem = re.sub(r"[\W_]+", "-", wanted.lower())[:50].strip("-")
        used = taken | {case.id.lower() for case in (*self.suite.cases, *self.cases)}
        names = (f"{stem}-{number}" if number > 1 else stem for number in range(1, len(used) + 2))
        taken.add(name := next(name for name in names if name not in used))
        return name

    def write(self, cases: list[Json], introduction: str, *, replacing: bool = True) -> None:
        """Saves the cases, unless this is a dry run. An untouched template may give way to them."""
        if self.runner.options.dry_run:
            self._note_written(self.suite.path, cases)
        elif self.exists and not (replacing and self._is_template()):
            self._append(cases)
        else:
            text = introduction + suite_text.whole(self._header, cases)
            self._save(self.suite.path, text, cases, overwrite=self.exists)

    def _append(self, cases: list[Json]) -> None:
        """Adds the cases to the suite's file if its layout allows, or else gives each a file."""
        path = self.suite.path
        if path.is_file() and (text := suite_text.appended(path, cases)):
            self._save(path, text, cases, overwrite=True)
            return
        folder = path if path.is_dir() else path.with_name("cases")
        for case in cases:
            name = re.sub(r"[^\w-]+", "-", case["id"])[:100]
            self._save(folder / f"{name}.yaml", suite_text.as_yaml(case), [case], overwrite=False)

    def _save(self, file: Path, text: str, cases: list[Json], *, overwrite: bool) -> None:
        with writing(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            (saving.replace if overwrite else saving.create)(file, encode_lossy(text))
        self._note_written(file, cases)

    def _note_written(self, file: Path, cases: list[Json]) -> None:
        self.result.written.setdefault(shown(file), []).extend(case["id"] for case in cases)

    def _is_template(self) -> bool:
        text = (self.suite.path.is_file() and read_text(self.suite.path, [])) or ""
        if not text.startswith(templates.INTRODUCTION):
            return False
        return text == templates.INTRODUCTION + suite_text.whole(self._header, self.template())

    @contextmanager
    def _scratch_file(self) -> Iterator[Path]:
        # Beside the suite's file, so that the paths in its header mean the same.
        folder = self.suite.path.parent if self.exists else self.suite.root
        with (
            writing(folder),
            tempfile.NamedTemporaryFile(dir=folder, prefix=".draft-", suffix=".yaml") as file,
        ):
            yield Path(file.name)


def _header_of(path: Path) -> Json:
    """Reads a suite's keys, but for its cases."""
    document = read_data(path, []) if path.is_file() else None
    keys = (document.mapping or {}) if document else {}
    return {} if "id" in keys else {key: keys[key].plain() for key in keys if key != "cases"}


@contextmanager
def writing(file: Path) -> Iterator[None]:
    """Turns a failure to write the file or folder into a UsageError."""
    try:
        yield
    except OSError as error:
        hint = "check its permissions, and the room on the disk"
        if isinstance(error, FileExistsError):
            hint = "init never overwrites a file, so move it"
        raise UsageError(f"cannot write {shown(file)}: {error.strerror}", hint) from None
