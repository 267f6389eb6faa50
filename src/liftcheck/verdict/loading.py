"""Whether the agent loads a skill by itself and, if it seldom does, what the author should edit."""

from liftcheck.display.wording import count, percent
from liftcheck.model.checks import QUIET
from liftcheck.model.record import ComparisonSpec, Trial
from liftcheck.model.result import Comparison, Loading
from liftcheck.model.subject import Subject
from liftcheck.model.transcript import Transcript
from liftcheck.text import frontmatter_fields
from liftcheck.verdict.idle import LEAN

# With any of these, a plugin does its work whether or not its skill is loaded.
_OTHER_PARTS = ("hooks/", "agents/", "commands/", ".mcp.json")


def lone_skill(subject: Subject | None) -> str | None:
    """The name of the skill that is all there is to the subject, if there is one."""
    if subject is None or len(subject.skills) != 1:
        return None
    has_more = any(file.path.startswith(_OTHER_PARTS) for file in subject.files)
    return None if subject.kind == "plugin" and has_more else subject.skills[0]


class LoadCount:
    """Counts the candidate's trials that should have loaded the skill, and those that did."""

    def __init__(self, spec: ComparisonSpec) -> None:
        controls = {case.id for case in spec.cases if case.role == "control"}
        self._compared = set(spec.plan.cases) - controls
        self._subject = spec.candidate.subject if lone_skill(spec.candidate.subject) else None
        self._loaded = self._trials = 0
        # Those that the counted trials belong to.
        self.cases: set[str] = set()

    def add(self, trial: Trial) -> None:
        outcome, checks = trial.outcome, trial.grade.checks if trial.grade else ()
        if not (self._subject and isinstance(outcome, Transcript) and outcome.skills is not None):
            return
        counts = trial.arm == "candidate" and trial.case in self._compared and not trial.confirming
        if counts and not any(check.expected == QUIET for check in checks):
            self.cases.add(trial.case)
            self._trials += 1
            self._loaded += any(map(self._subject.has_skill, outcome.skills))

    def result(self) -> Loading | None:
        return Loading(self._loaded, self._trials) if self._trials else None


def is_not_loaded(result: Comparison) -> bool:
    """Whether the skill was seldom loaded, and the score has no verdict that says more."""
    is_open = result.verdict in ("same", "unclear") and not result.regressions
    return bool(is_open and result.loading and result.loading.is_rare)


def diagnosis(loading: Loading, subject: Subject) -> str:
    """Says how seldom the skill was loaded, and whether to edit its description or its body."""
    facts = f"The agent loaded it in {loading.loaded:,} of {count(loading.trials, 'trial')}"
    if subject.kind == "skill" and frontmatter_fields(subject.page).get("disable-model-invocation"):
        return f"{facts}, as only a user may. Begin the cases' prompts with /{subject.skills[0]}"
    forced, without = loading.forced_score, loading.score_without
    if forced is None or without is None:
        return f"{facts}, so edit the description"
    facts += f". Forced to load, it scored {percent(forced)} against {percent(without)} without"
    if round(forced - without, 9) >= LEAN:
        return f"{facts}, so edit the description"
    if round(1 - without, 9) < LEAN:
        return f"{facts}, so remove it, or add cases that need it"
    return f"{facts}, so edit the body first"
