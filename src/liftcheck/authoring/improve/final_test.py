"""The held-out cases: whether they can show a fix, fresh ones if not, and the test of an edit."""

from math import ceil

from msgspec.structs import replace

from liftcheck.authoring.experiment import Experiment
from liftcheck.authoring.improve.fresh_cases import MOST_DRAFTS, Failures, draft_fresh_cases
from liftcheck.authoring.improve.versions import Sampler, Version
from liftcheck.authoring.init.rules import cited_by
from liftcheck.authoring.writer import Writer
from liftcheck.diagnostics import UsageError
from liftcheck.display import wording
from liftcheck.engine import keys
from liftcheck.engine.compare import PlannedComparison, compare
from liftcheck.engine.plan.comparison import checks_hash
from liftcheck.engine.roles import roles_for
from liftcheck.lint.copying import copied_case
from liftcheck.model import gates
from liftcheck.model.content import Json, digest
from liftcheck.model.result import Comparison
from liftcheck.model.sampling import RISK, Sampling
from liftcheck.model.subject import Arm
from liftcheck.model.suite import Case
from liftcheck.subjects.sections import rule_key
from liftcheck.verdict import losses
from liftcheck.verdict.calls import expected_calls

# Cases that pass in both arms dilute a lift, so this share has to fail, or this many.
_FAILING_SHARE, _ENOUGH_FAILING = 1 / 3, 6
_SCREENING_SAMPLES = 2
# To give up on a good edit wastes the whole search, and a few flaky cases need many rounds.
_PATIENCE, _PATIENCE_WITH_MANY, _MANY_CASES = 4, 2, 16


def sampling_of(options: Sampling, cases: int, try_number: int = 1) -> Sampling:
    """Says how a try is sampled.

    A false `better` takes half of its risk, so all tries together accept falsely at most RISK.
    There is no margin, since to show `same` would cost many calls and change nothing.
    """
    risk = 2 * RISK / (try_number * (try_number + 1))
    patience = _PATIENCE if cases < _MANY_CASES else _PATIENCE_WITH_MANY
    return replace(options, risk=risk, confirm=True, quick=False, margin=0.0, patience=patience)


class FinalTest:
    def __init__(self, held_out: Experiment, sampler: Sampler) -> None:
        self._experiment, self._runner, self._sampler = held_out, held_out.runner, sampler
        # The series whose trials chose the cases, and so cannot be evidence.
        self._avoid: list[str] = []
        # The fresh cases, as they would stand in a suite, and why there are no more of them.
        self.drafted: list[Json] = []
        self.drafting_notes: list[str] = []
        self.result: Comparison | None = None
        self.try_number: int | None = None

    def calls(self) -> tuple[int, int]:
        """Foretells the likely and the most agent calls."""
        plan = self._plan(self._experiment.original).spec.plan
        most_cases = len(plan.cases) + MOST_DRAFTS
        grown = (
            replace(plan, cases=tuple(map(str, range(size))))
            for size in range(len(plan.cases), most_cases + 1)
        )
        beside = most_cases * (_SCREENING_SAMPLES + 2 * losses.MOST_SAMPLES)
        most = beside + max(expected_calls(sized).most for sized in grown)
        return expected_calls(plan).likely + _SCREENING_SAMPLES * len(plan.cases), most

    async def prepare(self, original: Version, failures: Failures, editor: Writer) -> bool:
        """Has cases drafted if too few fail as the training cases do. Returns whether any does."""
        cases = self._experiment.cases

        def testing_alike(failed: Failures) -> list[str]:
            return [c.id for c in cases if any(_may_test_alike(c, other) for other, _ in failed)]

        alike = testing_alike(failures)
        screened = original.anew(original.side)
        self._avoid = original.side.series_names
        await self._sampler.sample([screened], alike, 1)
        await self._sampler.sample([screened], list(screened.failures), _SCREENING_SAMPLES)
        # A single slip says little about what an edit will mend.
        steady = [pair for pair in failures if original.never_passes(pair[0].id)] or failures
        showing = sum(map(screened.never_passes, testing_alike(steady)))
        if showing < min(_ENOUGH_FAILING, ceil(_FAILING_SHARE * len(cases))):
            await self._add_fresh_cases(original, steady, editor)
        if not (self.drafted or screened.failures):
            await self._sampler.sample([screened], alike, _SCREENING_SAMPLES)
        return bool(self.drafted or screened.failures)

    async def run(self, original: Version, edit: Version) -> str | None:
        """Tests the edit, and returns why it is refused, if it is."""
        # The editor may know a test case from elsewhere. This can only refuse, and never choose.
        old, new = original.arm.subject, edit.arm.subject
        if old and new and (copied := copied_case(self._experiment.suite, old, new)):
            return f"the best edit copies from case {copied[0]}"
        self.try_number = self._count_try(edit.arm)
        planned = self._plan(edit.arm, self.try_number)
        (record,) = await compare(self._runner, planned)
        self.result = record.result
        if why_not := _why_refused(record.result):
            return why_not
        # On the test's own sides, whose trials are paid for.
        original = original.anew(planned.sides["baseline"])
        edit = edit.anew(planned.sides["candidate"])
        await self._sampler.sample([original, edit], planned.spec.plan.cases, 1)
        lost = await self._sampler.lost(original, edit, planned.spec.plan.cases)
        return f"the best edit breaks {wording.names(lost, 3)}" if lost else None

    async def _add_fresh_cases(self, original: Version, failures: Failures, editor: Writer) -> None:
        """Adds, for this command only, those drafts that the original fails."""
        held_out, roles = self._experiment, self._experiment.roles
        drafts = await draft_fresh_cases(held_out, failures, editor, self.drafting_notes)
        fresh = [case for case, _ in drafts]
        if lacks_role := [
            case
            for case in fresh
            if (case.judged and not roles.judge) or (case.agent_input.user and not roles.user)
        ]:
            try:
                roles = roles_for(self._runner, roles.agent, [*held_out.cases, *fresh])
            except UsageError as error:
                self.drafting_notes.append(f"A draft was left out: {error.message}.")
                fresh = [case for case in fresh if case not in lacks_role]

        def with_added(cases: list[Case]) -> Experiment:
            suite = replace(held_out.suite, cases=(*held_out.suite.cases, *cases))
            return held_out._replace(suite=suite, cases=[*held_out.cases, *cases], roles=roles)

        screened = original.anew(with_added(fresh).side(original.arm, original.side.grading))
        await self._sampler.sample([screened], [case.id for case in fresh], _SCREENING_SAMPLES)
        failing = [case for case in fresh if case.id in screened.failures]
        if fresh and not failing:
            self.drafting_notes.append("The original fails none of the drafts.")
        self.drafted = [entry for case, entry in drafts if case in failing]
        self._avoid, self._experiment = screened.side.series_names, with_added(failing)

    def _count_try(self, edit: Arm) -> int:
        """Notes this try in the store, and gives its number on these cases."""
        runner, suite, cases = self._runner, self._experiment.suite, self._experiment.cases
        spec, sides, *_ = self._plan(edit)
        called = [identity for identity in (spec.agent, spec.judge, spec.user) if identity]
        called += spec.judges.values()
        inputs = [digest(case.agent_input) for case in cases]
        grading = checks_hash(suite, cases), runner.options.judge_together
        return runner.store.tries.number(
            spec.suite_path,
            keys.held_out_test(spec, sides["candidate"].grading.isolation, inputs, grading),
            inputs,
            anew=runner.options.fresh or any(identity.version is None for identity in called),
        )

    def _plan(self, edit: Arm, try_number: int = 1) -> PlannedComparison:
        original = replace(self._experiment.original, label="the original")
        sampling = sampling_of(
            self._runner.options.sampling, len(self._experiment.cases), try_number
        )
        return self._experiment.plan(original, edit, sampling, avoid=self._avoid)


def _may_test_alike(first: Case, second: Case) -> bool:
    """Whether the two may test one rule. A case that names none may test any."""
    if cited_by(first) and cited_by(second):
        return cited_by(first) == cited_by(second)
    ours, theirs = (set(map(rule_key, case.rules)) for case in (first, second))
    return not (ours and theirs) or bool(ours & theirs)


def _why_refused(test: Comparison) -> str | None:
    if test.regressions:
        return f"the best edit breaks {wording.names(test.regressions, 3)}"
    if test.status == "incomplete":
        return "errors or a limit kept the test of the best edit from finishing"
    if test.verdict == "worse":
        return "the best edit is worse than the original"
    if test.verdict == "better":
        return None
    if gates.too_dear(test):
        return f"the best edit is no better, and takes {wording.takes(test.usage)}"
    if test.usage.finding != "cheaper":
        return "the best edit was not shown to be better"
    lost = [case.id for case in test.cases if case.standing in ("suspect", "declined")]
    return f"the best edit is cheaper, but loses on {wording.names(lost, 3)}" if lost else None
