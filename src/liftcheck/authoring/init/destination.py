"""The suite that `init` writes or adds to. What a user has written in it is only ever added to."""

import io
import json
import re
import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import structs
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.scalarstring import LiteralScalarString

from liftcheck import lint, subjects
from liftcheck.authoring.init import templates
from liftcheck.authoring.init.target import SuiteHome
from liftcheck.diagnostics import Place, SuiteError, UsageError, shown
from liftcheck.formats import locate
from liftcheck.formats.documents import parse_json, parse_yaml, read_data, read_text
from liftcheck.model.content import Json
from liftcheck.model.subject import Arm
from liftcheck.model.suite import Case, Source, Suite
from liftcheck.project import Project
from liftcheck.system import saving
from liftcheck.text import encode_lossy, well_formed

# These say how any case of the suite runs. Other defaults were written for the author's cases.
_INHERITED = ("tags", "mocks", "shell", "play_shell", "timeout", "allowed_tools", "system")

# White space at either end of the text or at the end of a line is safer in quotes.
_FITS_A_BLOCK = re.compile(r"(?!.*[^\S\n]$)\S[^\n]*\n.*\S\n?", re.DOTALL | re.MULTILINE)
_ROLES = {
    "fix": "A fix fails without the text, or on its old version, and passes with it.",
    "guard": "A guard keeps a good result from getting lost.",
    "control": "A control is ordinary work, which shows whether a fix overcorrects.",
}


def existing_suite(project: Project, root: Path) -> Suite | None:
    if not (root / "evals").is_dir():
        return None
    loaded = project.load([root / "evals"])
    suite = next((s for s in loaded.suites if s.format == "native" and s.root == root), None)
    faults = [p for p in loaded.problems if p.severity == "error" and p.code != "no-cases"]
    if suite and faults:
        raise SuiteError(faults)
    return suite


class Destination:
    def __init__(self, project: Project, target: SuiteHome) -> None:
        self._project = project
        existing = existing_suite(project, target.root)
        self.exists = existing is not None
        self.suite = existing or _unwritten(target)
        self.header = _header(existing.path) if existing else target.header
        # The subject and tools as they are now. Whoever starts a server for that sets it.
        self.arm = Arm("")
        evals = target.root / "evals"
        beside = project.load([evals]).suites if evals.is_dir() else ()
        # Of any format, since `run` takes them all.
        self.cases = [case for suite in beside for case in suite.cases if not case.unfilled]

    def template(self) -> list[Json]:
        cases = templates.for_suite(self.suite, self.arm)
        if any(case.only_triggers for case in self.cases):
            cases = [case for case in cases if "triggers" not in case]
        return [self.fitted(case) for case in cases]

    def fitted(self, case: Json, page: str = "") -> Json:
        """The case with the tag that the settings require, and free of defaults that change it."""
        required = self._project.settings.require_tag
        if required is True:
            skills = locate.skills_in(self.suite.subject) if self.suite.subject else ()
            required = tuple(skill.name for skill in skills) or (self.suite.name,)
        if required:
            tag = next((tag for tag in required if tag in page.split("/")), required[0])
            case = case | {"tags": list(dict.fromkeys((*case.get("tags", ()), tag)))}
        defaults = self.header.get("defaults") or {}
        return case | {key: None for key in defaults if key not in (*case, *_INHERITED)}

    def read(self, case: Json, *, strict: bool = True) -> Case | str:
        """The case as `run` will read it, or else what `check --strict` has against it."""
        # Beside the suite's file, so that the paths in its header mean the same.
        folder = self.suite.path.parent if self.exists else self.suite.root
        text = _suite_text(self._full_header(), [case])
        try:
            with tempfile.NamedTemporaryFile(dir=folder, prefix=".draft-", suffix=".yaml") as file:
                file.write(encode_lossy(text))
                file.flush()
                loaded = self._project.load([Path(file.name)])
        except OSError as error:
            message = f"cannot write in {shown(folder)}: {error.strerror}"
            raise UsageError(message, "check the folder's permissions") from None
        problems, cases = list(loaded.problems), loaded.suites[0].cases[:1] if loaded.suites else ()
        if cases:
            alone = structs.replace(self.suite, cases=cases)
            problems += lint.problems(alone, self.arm.subject)
            problems += lint.free_lifts(alone, self.arm.subject) if self.arm.subject else ()
            problems += subjects.mock_problems(alone, self.arm)
        first_line = text.count("\n", 0, text.index("\ncases:\n"))
        own = [
            problem
            for problem in problems
            if Path(problem.file).name == Path(file.name).name
            and (problem.line > first_line or not cases)
            and (problem.severity == "error" or (strict and problem.code != "unfilled"))
        ]
        if cases and not own:
            return cases[0]
        messages = (re.sub(r'^case ".*?": ', "", f"{fault.message}; {fault.hint}") for fault in own)
        return ". ".join(dict.fromkeys(messages)) or "it cannot be read as a case"

    def require_writable(self) -> None:
        """Refuses a suite that drafts could be neither checked beside nor added to."""
        with _writing(self.suite.path):
            saving.require_writable(self.suite.path)
        self.read(templates.blank_fix("can-be-written", None))

    def free_id(self, wanted: str, taken: set[str]) -> str:
        """Takes an id like `wanted` that no case has, and adds it to `taken`."""
        stem = re.sub(r"[\W_]+", "-", wanted.lower())[:50].strip("-")
        used = taken | {case.id.lower() for case in (*self.suite.cases, *self.cases)}
        names = (f"{stem}-{number}" if number > 1 else stem for number in range(1, len(used) + 2))
        taken.add(name := next(name for name in names if name not in used))
        return name

    def write(
        self, cases: list[Json], introduction: str, *, replacing: bool
    ) -> dict[str, list[str]]:
        """Saves the cases, and returns the ids that each file got.

        With `replacing`, an untouched template gives way.
        """
        path = self.suite.path
        if self.exists and not (replacing and self._is_template()):
            written: dict[str, list[str]] = {}
            for case in cases:
                written.setdefault(shown(_add(path, case)), []).append(case["id"])
            return written
        text = introduction + _suite_text(self._full_header(), cases)
        _save(path, text, overwrite=self.exists)
        return {shown(path): [case["id"] for case in cases]}

    def _is_template(self) -> bool:
        untouched = templates.INTRODUCTION + _suite_text(self.header, self.template())
        return self.suite.path.is_file() and read_text(self.suite.path, []) == untouched

    def _full_header(self) -> Json:
        if self.exists or not self.arm.toolset:
            return self.header
        return self.header | {"mocks": templates.mocks(self.arm.toolset)}


def _header(path: Path) -> Json:
    document = read_data(path, []) if path.is_file() else None
    keys = (document.mapping or {}) if document else {}
    return {} if "id" in keys else {key: keys[key].plain() for key in keys if key != "cases"}


def _unwritten(home: SuiteHome) -> Suite:
    """The suite as it will be once it has been written."""
    root, place = home.root, Place(shown(home.root))
    suite = Suite(root.name, "native", root / "evals/cases.yaml", root, (), root)
    suite = structs.replace(suite, private=(root / "evals",))
    if name := home.header.get("subject"):
        return structs.replace(suite, subject=root / name)
    if text := home.header.get("instructions"):
        return structs.replace(
            suite, subject=None, instructions=Source("file", text["file"], place)
        )
    if tools := home.header.get("tools"):
        key, value = next(iter(tools.items()))
        subject = root if locate.is_skill_or_plugin(root) else None
        source = Source(key, value, place, tools.get("name"))
        return structs.replace(suite, subject=subject, tools=source)
    return suite


def _suite_text(header: Json, cases: list[Json]) -> str:
    first_of_role = {case.get("role"): case for case in reversed(cases)}
    comments = {id(first_of_role.get(role)): f"# {comment}\n" for role, comment in _ROLES.items()}
    entries = "\n".join(comments.get(id(case), "") + _yaml([case]) for case in cases)
    opening = f"{_yaml(header)}\n" if header else ""
    return f"\n{opening}cases:\n{textwrap.indent(entries, '  ')}"


@contextmanager
def _writing(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "check its permissions, and the room on the disk"
        if isinstance(error, FileExistsError):
            hint = "init never overwrites a file, so move it"
        raise UsageError(f"cannot write {shown(file)}: {error.strerror}", hint) from None


def _save(file: Path, text: str, *, overwrite: bool = False) -> Path:
    with _writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        (saving.replace if overwrite else saving.create)(file, encode_lossy(text))
    return file


def _add(suite_path: Path, case: Json) -> Path:
    """Adds the case at the end of the suite's file if its layout allows, or else in a new file."""
    if suite_path.is_file():
        old = suite_path.read_bytes().decode()
        newline = "\r\n" if "\r\n" in old else "\n"
        new = (_with_json if suite_path.suffix == ".json" else _with_yaml)(old, case, newline)
        if _cases(new, suite_path) == [*_cases(old, suite_path), case]:
            return _save(suite_path, new, overwrite=True)
    name = re.sub(r"[^\w-]+", "-", case["id"])[:100]
    folder = suite_path if suite_path.is_dir() else suite_path.with_name("cases")
    return _save(folder / f"{name}.yaml", _yaml(case))


def _with_yaml(old: str, case: Json, newline: str) -> str:
    indents = re.findall(r"^( *)- +(?:\{ *)?id:", old, re.MULTILINE)
    entry = textwrap.indent(_yaml([case]), indents[0] if indents else "")
    gap = "\n" if old.endswith("\n") else "\n\n"
    return old + (gap + entry).replace("\n", newline)


def _with_json(old: str, case: Json, newline: str) -> str:
    before, _, after = old.rpartition("]")
    entry = textwrap.indent(json.dumps(case, ensure_ascii=False, indent=2), "  ")
    comma = "" if before.rstrip().endswith("[") else ","
    return before.rstrip() + f"{comma}\n{entry}\n]".replace("\n", newline) + after


def _cases(text: str, file: Path) -> list[object]:
    parse = parse_json if file.suffix == ".json" else parse_yaml
    document = parse(well_formed(text).replace("\r\n", "\n"), file.name, [])
    listed = document and (document.get("cases") or document).items
    return [node.plain() for node in listed or ()]


def _yaml(data: object) -> str:
    yaml = YAML()
    yaml.width = 1_000_000
    written = io.StringIO()
    yaml.dump(_laid_out(data), written)
    return written.getvalue()


def _laid_out(data: object) -> object:
    """The data styled for YAML: lists of words on one line, and long texts as blocks."""
    if (
        isinstance(data, str)
        and _FITS_A_BLOCK.fullmatch(data)
        and data.replace("\n", "").isprintable()
    ):
        return LiteralScalarString(data)
    if isinstance(data, dict):
        return {key: _laid_out(value) for key, value in data.items()}
    if not isinstance(data, list):
        return data
    listed = CommentedSeq(map(_laid_out, data))
    if all(isinstance(item, str) and "\n" not in item for item in data) and len(str(data)) < 70:
        listed.fa.set_flow_style()
    return listed
