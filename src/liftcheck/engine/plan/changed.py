"""What `--changed` has to know of a command, beside its suites and their subjects."""

from functools import cached_property
from pathlib import Path

from liftcheck import registry, subjects
from liftcheck.diagnostics import LiftcheckError
from liftcheck.engine.roles import new_agent
from liftcheck.engine.runner import Runner
from liftcheck.formats import locate
from liftcheck.model.suite import Loaded, Suite
from liftcheck.options import DECLARED
from liftcheck.subjects.tree import Tree

_SHAPING_TRIALS = (
    *(
        name
        for name, flag in DECLARED.items()
        if flag.panel in ("Agent", "Judge", "Simulated user")
    ),
    *("subject", "siblings", "timeout", "no_network"),
)


class ChangeFinder:
    """Chooses cases for a command that has `suite_count` suites."""

    def __init__(self, runner: Runner, suite_count: int) -> None:
        self._runner, self._project = runner, runner.project
        self.suite_count = suite_count
        self._settings: dict[Path, list[str]] = {}

    async def changes(self, suite: Suite) -> subjects.Changes:
        ref = str(self._runner.options.changed)
        return await subjects.changes(suite, ref, self._runner.versions, self)

    def load(self, path: Path) -> Loaded:
        return self._project.load([path])

    def changed_settings(self, old: Tree) -> list[str]:
        if old.folder not in self._settings:
            self._settings[old.folder] = self._compare_settings(old)
        return self._settings[old.folder]

    def _compare_settings(self, old: Tree) -> list[str]:
        now, files = self._project.options, self._project.settings_files()
        old.fetch(*map(old.at, files))
        try:
            before = self._project.options_in(old)
        except LiftcheckError:
            names = ["what could not be read"]
        else:
            names = [n for n in _SHAPING_TRIALS if getattr(before, n) != getattr(now, n)]
        # No commit has the settings that git ignores.
        is_edited = names and not self._runner.versions.differences(old).files.isdisjoint(files)
        return names if is_edited else []

    def changed_siblings(self, suite: Suite, old: Tree) -> list[Path]:
        if not (wanted := self._runner.options.siblings):
            return []
        relisted = self._runner.versions.differences(old).relisted_skills
        others = [skill for skill in relisted if suite.subject not in (skill, *skill.parents)]
        if wanted is not True:
            return [s for s in others if s.is_relative_to(Path(wanted).expanduser().resolve())]
        neighbours = locate.neighbours(suite.subject, suite.root) if others else []
        shelves = {skill.parent.resolve() for skill in neighbours}
        linked = {skill.resolve() for skill in neighbours}
        return [skill for skill in others if skill.parent in shelves or skill in linked]

    @cached_property
    def program_files(self) -> set[Path]:
        options = self._runner.options
        specs = registry.agent_specs(options) if options.agent or options.cmd else []
        agents = (new_agent(self._runner, spec) for spec in specs)
        return {Path(file).resolve() for agent in agents for file in agent.abilities.program.files}
