"""The public functions and their results. Each imports its machinery on use, to start quickly."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from liftcheck.diagnostics import Problem, UsageError
from liftcheck.model import gates
from liftcheck.model.audit import AuditRecord
from liftcheck.model.authoring import AblationRecord, Improvement
from liftcheck.model.record import Run
from liftcheck.model.result import Forecast, plain
from liftcheck.model.sampling import Verdict
from liftcheck.options import AnyPath, Outputs

if TYPE_CHECKING:
    from liftcheck.authoring.init.result import InitResult


class Result:
    """What `run`, `grade`, `prove` and `load_run` return."""

    def __init__(self, run: Run) -> None:
        self._run = run

    @property
    def id(self) -> str | None:
        """The run's id, for `load_run` and `baseline=`. None if nothing was run."""
        return self._run.id

    @property
    def verdict(self) -> Verdict | None:
        """The verdict. Of several: `worse` if any is, else the one they share, else `unclear`."""
        verdicts = {record.result.verdict for record in self._run.records}
        if len(verdicts) > 1:
            return "worse" if "worse" in verdicts else "unclear"
        return verdicts.pop() if verdicts else None

    @property
    def exit_code(self) -> int:
        """As the command line would exit: 0 fine, 1 a gate failed, 3 incomplete."""
        return gates.exit_code(self._run.records)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return self._run.to_dict()

    def trials(self) -> list[dict[str, Any]]:
        """The lines of `results.jsonl`."""
        from liftcheck.store import exported

        return [row for record in self._run.records for row in exported.rows(record)]

    def report(self, format: str = "html") -> str:
        """What `liftcheck report --format` writes."""
        from liftcheck import reports

        return reports.render(format, self._run.records)

    def __repr__(self) -> str:
        headlines = " ".join(record.result.headline for record in self._run.records)
        return f"<Result {self.id}: {headlines}>" if headlines else "<Result with no trials>"


@dataclass(frozen=True)
class CheckResult:
    """What `check` returns. The counts include invalid suites and cases."""

    suites: int
    cases: int
    problems: tuple[Problem, ...]
    exit_code: int

    def to_dict(self) -> dict[str, Any]:
        """What `check --json` prints."""
        return plain({"suites": self.suites, "cases": self.cases, "problems": self.problems})


class AblateResult:
    """What `ablate` returns."""

    def __init__(self, outcome: AblationRecord | Forecast) -> None:
        self._outcome = outcome

    @property
    def exit_code(self) -> int:
        """0, or 3 where errors or a limit left the search incomplete."""
        return gates.INCOMPLETE if self.to_dict().get("status") == "incomplete" else gates.FINE

    def to_dict(self) -> dict[str, Any]:
        """What `ablate --json` prints."""
        return plain(self._outcome if isinstance(self._outcome, Forecast) else self._outcome.result)

    def report(self) -> str:
        """The page that shows the text, with each section coloured by its finding."""
        from liftcheck.reports import ablation

        if isinstance(self._outcome, Forecast):
            raise UsageError("a dry run has no report", "leave out dry_run")
        return ablation.html(self._outcome)

    def __repr__(self) -> str:
        return f"<AblateResult: {self.to_dict().get('headline', 'a dry run')}>"


class ImproveResult:
    """What `improve` returns."""

    def __init__(self, outcome: Improvement | Forecast) -> None:
        self._outcome = outcome

    @property
    def accepted(self) -> bool:
        return self.patch is not None

    @property
    def patch(self) -> str | None:
        """The accepted edit, for `git apply`."""
        return self._outcome.patch if isinstance(self._outcome, Improvement) else None

    @property
    def exit_code(self) -> int:
        """0 whether or not an edit was accepted, or 3 where it could not go on to its end."""
        return gates.INCOMPLETE if self.to_dict().get("status") == "incomplete" else gates.FINE

    def to_dict(self) -> dict[str, Any]:
        """What `improve --json` prints."""
        return plain(self._outcome)

    def __repr__(self) -> str:
        return f"<ImproveResult: {self.to_dict().get('headline', 'a dry run')}>"


class AuditResult:
    """What `audit` returns."""

    def __init__(self, outcome: AuditRecord | Run) -> None:
        self._outcome = outcome

    @property
    def exit_code(self) -> int:
        """0 whatever was found, or 3 where errors or a limit left a row incomplete."""
        return gates.INCOMPLETE if self.to_dict().get("status") == "incomplete" else gates.FINE

    def to_dict(self) -> dict[str, Any]:
        """What `audit --json` prints."""
        outcome = self._outcome
        return outcome.to_dict() if isinstance(outcome, Run) else plain(outcome.result)

    def report(self, format: str = "html") -> str:
        """The audit as `html`, `md` or `json`."""
        from liftcheck.reports import audit

        if isinstance(self._outcome, Run):
            raise UsageError("a dry run has no report", "leave out dry_run")
        return audit.render(format, self._outcome)

    def __repr__(self) -> str:
        return f"<AuditResult: {self.to_dict().get('headline', 'a dry run')}>"


def run(path: AnyPath = ".", **options: Any) -> Result:
    """Runs the cases with and without the text, or old against new, and gives the verdict.

    Keyword arguments mirror the flags of `liftcheck run`. `agent` and `judge` may also be
    functions, sync or async, that take a `Request` and return the reply.
    """
    from liftcheck.system.threads import complete

    return complete(arun(path, **options))


async def arun(path: AnyPath = ".", **options: Any) -> Result:
    """`run` on the caller's event loop, where an async agent or judge is called too."""
    from liftcheck.engine.plan import commands

    return Result(await commands.run(path, options))


def init(path: AnyPath = ".", **options: Any) -> "InitResult":
    """Starts a suite, or adds to one. Keyword arguments mirror the flags of `liftcheck init`."""
    from liftcheck.authoring import init as command
    from liftcheck.system.threads import complete

    own = {name: options.pop(name) for name in command.Wanted._fields if name in options}
    if (logs := own.pop("from_history", False)) not in (False, None):
        own["from_history"] = "" if logs is True else str(logs)
    if "case" in options:
        own["case_id"] = options.pop("case")
    return complete(command.init(path, command.Wanted(**own), options))


def ablate(path: AnyPath = ".", *, trim: bool = False, **options: Any) -> AblateResult:
    """Finds which sections of the text help, which harm, and which no case notices.

    It takes the options of `run`. With `against`, it searches the hunks of the edit instead.
    """
    from liftcheck.authoring import ablate as command
    from liftcheck.system.threads import complete

    return AblateResult(complete(command.ablate(path, options, trim=trim)))


def improve(
    path: AnyPath = ".", *, write: bool = False, file: AnyPath | None = None, **options: Any
) -> ImproveResult:
    """Has `editor` propose edits, and tests the best on cases that had no part in the choice.

    It takes the options of `run`. Like `agent`, `editor` may be a function.
    """
    from liftcheck.authoring import improve as command
    from liftcheck.system.threads import complete

    named = None if file is None else str(file)
    return ImproveResult(complete(command.improve(path, options, write=write, file=named)))


def audit(path: AnyPath = ".", **options: Any) -> AuditResult:
    """Finds, for each skill under the path, whether it helps, saves, harms or is idle.

    It takes the options of `run`, but for those that choose a baseline or a gate.
    """
    from liftcheck.authoring import audit as command
    from liftcheck.system.threads import complete

    return AuditResult(complete(command.audit(path, options)))


def prove(path: AnyPath = ".", **options: Any) -> Result:
    """Tests that the chosen cases fail on the old text and pass now: `exit_code` is then 0."""
    from liftcheck.engine.plan import commands
    from liftcheck.system.threads import complete

    return Result(complete(commands.prove(path, options)))


def grade(
    path: AnyPath, outputs: Outputs, baseline: Outputs | None = None, **options: Any
) -> Result:
    """Grades replies made elsewhere: a file, a mapping of case id to texts, or a list of those.

    It takes those options of `run` that select, judge and store.
    """
    from liftcheck.engine.plan import recorded
    from liftcheck.system.threads import complete

    return Result(complete(recorded.grade(path, outputs, baseline, options)))


def check(*paths: AnyPath, strict: bool = False) -> CheckResult:
    """Finds every suite and all of its problems. Runs no model and no suite code."""
    from liftcheck.lint import check_paths

    suites, cases, problems = check_paths(paths or ["."])
    failing = any(strict or problem.severity == "error" for problem in problems)
    return CheckResult(suites, cases, problems, gates.BAD_USAGE if failing else gates.FINE)


def load_run(run: AnyPath | None = None, *, store: AnyPath | None = None) -> Result:
    """An earlier run, by its id or its `out` folder. By default the latest."""
    from liftcheck.project import Project

    return Result(Run(Project().store(store).load(run).records))
