"""Where a command works: its repository, settings, variables, store and suites."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from liftcheck import formats, registry, subjects
from liftcheck.access import Access, refuse_overreach
from liftcheck.diagnostics import UsageError, closest
from liftcheck.formats import locate
from liftcheck.masking import Masker
from liftcheck.model.agent import Isolation
from liftcheck.model.subject import Subject
from liftcheck.model.suite import Case, Loaded, Suite
from liftcheck.options import IN_MEMORY, AnyPath, Options, resolve
from liftcheck.store import FOLDER_NAME, Store
from liftcheck.subjects.tree import Tree
from liftcheck.system import dotenv
from liftcheck.system.variables import Variables

DEMO = Path(__file__).resolve().parent / "demo" / "commit-subjects"


class Project:
    """`overrides` holds a command's flags or keyword arguments, by the names of `Options`."""

    def __init__(self, path: AnyPath = ".", overrides: Mapping[str, Any] | None = None) -> None:
        self._overrides = overrides or {}
        self.path = locate.as_on_disk(Path(path).expanduser().resolve())
        if not self.path.exists():
            raise UsageError(
                f"{path} does not exist",
                "name a skill, a plugin, an evals folder, a suite file or a repository",
            )
        here = Path.cwd()
        folder = self.path if self.path.is_dir() else self.path.parent
        # The store goes by where the command is typed, so that `runs` and `report` find it.
        self._home = subjects.repository_top(here) or here
        self.top = subjects.repository_top(folder) or (
            here if folder.is_relative_to(here) else folder
        )
        if self.path == DEMO:
            # It may be installed inside a repository whose settings are for other suites.
            self.top = DEMO
        self._folder = folder
        self.settings = formats.read_settings(folder, self.top)
        self._inherited = dotenv.inherited()
        self._private: dict[Path, tuple[Path, ...]] = {}

    @cached_property
    def options(self) -> Options:
        options = resolve(self._overrides, self.settings.options)
        refuse_overreach(self._only_in_settings(options), self.top)
        return options

    def settings_files(self) -> list[Path]:
        """Lists where in the repository the settings may lie."""
        folders = locate.upwards(self._folder)
        return [folder / name for folder in folders for name in formats.SETTINGS_FILES]

    def options_in(self, old: Tree) -> Options:
        """Gives the options that this command would have with an old version's settings."""
        settings = formats.read_settings(old.at(self._folder), old.at(self.top)).options
        as_today = {
            name: str(old.working / Path(value).relative_to(old.folder))
            for name, value in settings.items()
            if isinstance(value, str) and Path(value).is_relative_to(old.folder)
        }
        return resolve(self._overrides, settings | as_today)

    @cached_property
    def access(self) -> Access:
        in_settings = self._only_in_settings(self.options)
        return Access(self._variables, self.options, in_settings, formats.read_env(self.top))

    @cached_property
    def isolation(self) -> Isolation:
        """How the repository's code is run. A dry run hands it no key, and hides `.env`."""
        options = self.options
        return Isolation(
            hidden_paths=tuple(str(top / ".env") for top in (self._home, self.top)),
            confinement=options.confinement,
            is_dry_run=options.dry_run,
            network=not options.no_network,
            env=self._variables.without_secrets() if options.dry_run else self.env,
            passed_variables=self._variables.agreed(),
        )

    @property
    def dotenv(self) -> dict[str, str]:
        """What the run takes from `.env`. A variable that is set already wins."""
        return self._variables.dotenv

    @property
    def env(self) -> dict[str, str]:
        return self._variables.env

    @cached_property
    def masker(self) -> Masker:
        # A program may read `.env` by itself, so what the run does not take is masked too.
        return Masker(self._variables.listed | self.env, self._variables.passed)

    @cached_property
    def _variables(self) -> Variables:
        files = [formats.read_env(top) for top in dict.fromkeys((self._home, self.top))]
        typed = self.options.pass_env if self._overrides.get("pass_env") else ()
        return Variables(self._inherited, files, typed, self.settings.options.get("pass_env", ()))

    def _only_in_settings(self, options: Options) -> dict[str, Any]:
        """Picks the settings that are in force, and that no flag repeats."""
        return {
            name: value
            for name, value in self.settings.options.items()
            if not self._overrides.get(name) and getattr(options, name) == value
        }

    def store(self, chosen: AnyPath | None = None) -> Store:
        if not chosen:
            chosen = self.settings.options.get("store")
            refuse_overreach({"store": chosen}, self.top)
        chosen = chosen or self._home / FOLDER_NAME
        return Store(None if chosen == IN_MEMORY else Path(chosen).expanduser().resolve())

    def load(self, paths: Sequence[Path] = ()) -> Loaded:
        return formats.load(
            paths or [self.path],
            require_tag=self.settings.require_tag,
            custom_keys=registry.check_keys(),
            readers=registry.formats(),
        )

    def siblings(
        self,
        suite: Suite,
        wanted: str | bool | None,
        *versions: Subject | None,
        but: Sequence[Path] = (),
    ) -> subjects.Siblings:
        """Reads what `--siblings` loads. `versions` are the subject's, and are left out."""
        if not wanted:
            return subjects.Siblings()
        if wanted is True:
            folders = locate.neighbours(suite.subject, suite.root)
        else:
            folders = _skills_in(wanted)
        passed = {path.resolve() for path in but}
        folders = [f for f in folders if passed.isdisjoint((f.resolve(), f.resolve() / "SKILL.md"))]
        shelves = dict.fromkeys(folder.parent.resolve() for folder in folders)
        private = (path for shelf in shelves for path in self._suite_files(shelf))
        suite = replace(suite, private=(*suite.private, *private))
        return self._sibling_reader.read(suite, folders, versions)

    @cached_property
    def _sibling_reader(self) -> subjects.SiblingReader:
        return subjects.SiblingReader(self.env)

    def _suite_files(self, folder: Path) -> tuple[Path, ...]:
        """Lists the files of every suite under the folder, even of one too broken to run."""
        if folder not in self._private:
            loaded = self.load([folder])
            sound = (path for suite in loaded.suites for path in (suite.path, *suite.private))
            faulty = (Path(p.file).resolve() for p in loaded.problems if p.severity == "error")
            self._private[folder] = (*sound, *(path for path in faulty if path.is_file()))
        return self._private[folder]

    def relative(self, path: Path) -> str:
        return path.relative_to(self.top).as_posix() if path.is_relative_to(self.top) else str(path)


def _skills_in(typed: str) -> list[Path]:
    folder = Path(typed).expanduser().absolute()
    if locate.is_skill(folder):
        raise UsageError(
            f"--siblings {typed} is one skill, and not a folder of skills",
            "if it is the subject, put it before --siblings",
        )
    if not (skills := locate.skills_on(folder) or locate.outermost_skills(folder)):
        fault = "holds no skill" if folder.exists() else "does not exist"
        raise UsageError(f"--siblings {typed} {fault}", "name a folder that holds NAME/SKILL.md")
    return skills


def select(
    suites: Sequence[Suite], options: Options, written: Sequence[Path | None]
) -> list[tuple[Suite, tuple[Case, ...]]]:
    """Pairs each suite with the cases that the options choose. `written` are the run's folders."""
    suites = [_with_subject(suite, options.subject, filter(None, written)) for suite in suites]
    chosen = _cases(suites, options.case, options.tag)
    return [(suite, cases) for suite, cases in zip(suites, chosen, strict=True) if cases]


def _with_subject(suite: Suite, named: str | None, written: Iterable[Path]) -> Suite:
    if named:
        subject = locate.as_on_disk(Path(named).expanduser().resolve())
        if not subject.exists():
            raise UsageError(
                f"--subject {named} does not exist", "name a skill, a plugin or an instruction file"
            )
        subject = subject.parent if subject.name == "SKILL.md" else subject
        suite = replace(suite, subject=subject, instructions=None)
    # What a run writes inside the subject's folder is no part of the subject.
    text = suite.subject or suite.root
    outputs = [folder for folder in written if not text.is_relative_to(folder)]
    return replace(suite, private=(*suite.private, *outputs))


def _cases(
    suites: Sequence[Suite], patterns: Sequence[str], tags: Sequence[str]
) -> list[tuple[Case, ...]]:
    """Picks each suite's cases that match any of the patterns and have any of the tags."""
    every = [case for suite in suites for case in suite.cases]
    ids = {name for case in every for name in (case.id, case.name) if name}
    wanted_ids = _matching(ids, patterns, "case")
    wanted_tags = _matching({tag for case in every for tag in case.tags}, tags, "tag")
    chosen = [
        tuple(
            case
            for case in suite.cases
            if (not patterns or case.id in wanted_ids or case.name in wanted_ids)
            and (not tags or wanted_tags.intersection(case.tags))
        )
        for suite in suites
    ]
    if not any(chosen):
        raise UsageError("no case matches both --case and --tag", "drop one of them")
    return chosen


def _matching(names: set[str], patterns: Sequence[str], noun: str) -> set[str]:
    matched: set[str] = set()
    for pattern in patterns:
        matches = {name for name in names if name == pattern or fnmatchcase(name, pattern)}
        if not matches:
            nearest = closest(pattern, names, slips=None)
            hint = f'the nearest is "{nearest}"' if nearest else f"no case has a {noun}"
            raise UsageError(f'--{noun} "{pattern}" matches no {noun}', hint)
        matched |= matches
    return matched
