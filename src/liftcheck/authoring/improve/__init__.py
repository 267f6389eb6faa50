"""`improve`: a model edits the text, and the best edit is tested on cases that it never met."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from liftcheck import limits, registry
from liftcheck.authoring.experiment import Experiment
from liftcheck.authoring.improve.editor import Editor
from liftcheck.authoring.improve.search import EditSearch
from liftcheck.authoring.improve.target import EditedFile
from liftcheck.diagnostics import UsageError, shown
from liftcheck.display import wording
from liftcheck.display.wording import count
from liftcheck.engine import keys
from liftcheck.engine.compare import PlannedComparison, compare
from liftcheck.engine.plan import forecast
from liftcheck.engine.plan.comparison import checks_hash
from liftcheck.engine.plan.prices import guessed_price
from liftcheck.engine.progress import Progress
from liftcheck.engine.roles import new_writer
from liftcheck.engine.runner import open_runner
from liftcheck.formats import locate
from liftcheck.lint.copying import copied_case
from liftcheck.model import gates
from liftcheck.model.authoring import CaseSplit, Improvement, ImprovementCalls
from liftcheck.model.content import digest
from liftcheck.model.result import CallCounts, Comparison, Forecast, Notice, Range, total
from liftcheck.model.sampling import RISK, Sampling
from liftcheck.model.subject import Arm
from liftcheck.model.suite import Case, Split, Suite
from liftcheck.options import AnyPath
from liftcheck.reports import improvement as reports
from liftcheck.verdict import call_range, likely_calls

_LIKELY_EDITS = 4
_FAILURES_CHARACTERS = 8000

_FEWEST: dict[Split, int] = {
    "train": limits.FEWEST_TRAINING_CASES,
    "test": limits.FEWEST_TEST_CASES,
}
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})", re.DOTALL)


async def improve(
    path: AnyPath,
    overrides: Mapping[str, Any],
    *,
    write: bool,
    file: str | None,
    progress: Progress | None = None,
) -> Improvement | Forecast:
    async with open_runner(path, overrides, progress) as runner:
        runner.results.claim(reports.OUT_FILES)
        experiment = await Experiment.of(runner, "improve")
        siblings = runner.options.siblings
        # A description that is tuned alone may win by taking its neighbours' requests.
        if overrides.get("siblings") is None and all(
            case.only_triggers for case in experiment.cases
        ):
            siblings = siblings or bool(
                locate.neighbours(experiment.suite.subject, experiment.suite.root)[1:]
            )
        tuned = experiment._replace(runner=runner.with_options(siblings=siblings, shard=None))
        command = _Improver(tuned, file, write=write)
        if runner.options.dry_run:
            return await command.forecast()
        await forecast.ask_if_dear(runner, command.likely_usd)
        result = runner.masker.mask(await command.run())
        runner.results.write_out(lambda: reports.files(result))
        return result


def _risk_of_try(number: int) -> float:
    """The risk of a try's test.

    A false `better` takes half of it, so all tries together accept falsely at most RISK.
    """
    return 2 * RISK / (number * (number + 1))


class _Improver:
    def __init__(self, experiment: Experiment, file: str | None, *, write: bool) -> None:
        self._experiment, self._runner, self._write = experiment, experiment.runner, write
        runner, suite, cases, _, original, _ = experiment
        editor = registry.editor_spec(runner.options, registry.agent_specs(runner.options)[0])
        self._editor_name = registry.label(editor)
        whole = experiment.plan(None, original, Sampling())
        self._spec, siblings = whole.spec, whole.sides["candidate"].grading.siblings
        for notice in () if self._spec.plan.cases else self._spec.notices:
            if notice.code == "unscored-checks":
                raise UsageError(notice.message, "use a coding agent, such as claude")
        self._split = split(suite, self._spec.plan.cases)
        train, self._test_cases = (
            [case for case in cases if case.id in side]
            for side in map(set, (self._split.train, self._split.test))
        )
        self._target = EditedFile(experiment, train, file)
        if write:
            self._target.require_writable()
        self._editor = Editor(runner, new_writer(runner, editor, "editor"), self._target, siblings)
        self._search = EditSearch(experiment._replace(cases=train), self._target, self._editor)
        self._try_number: int | None = None

    async def forecast(self) -> Forecast:
        runner, train = self._runner, len(self._split.train)
        test = self._test_of(self._experiment.original, RISK).spec.plan
        edits = Range(0, runner.options.edits)
        likely_edits = min(_LIKELY_EDITS, edits.most)
        an_edit = self._search.most_calls_an_edit()
        then = likely_edits * train + likely_calls(test), edits.most * an_edit + call_range(test)[1]
        of_trials = await forecast.of_comparison(runner, self._search.opening, then)
        characters = len(self._editor.prompt(self._search.brief())) + _FAILURES_CHARACTERS
        price = await guessed_price(runner, self._editor.agent, characters, trial=False)
        cost, usual, high = None, None, None
        if of_trials.cost_usd and price is not None:
            cost = Range(of_trials.cost_usd.least, of_trials.cost_usd.most + edits.most * price)
            usual = total([of_trials.likely.cost_usd, likely_edits * price])
            high = total([of_trials.nine_in_ten.cost_usd, edits.most * price])
        return runner.masker.mask(
            replace(
                of_trials,
                baseline="the original",
                candidate="the best edit",
                cases=self._spec.plan.cases,
                likely=replace(of_trials.likely, cost_usd=usual, editor_calls=likely_edits),
                nine_in_ten=replace(of_trials.nine_in_ten, cost_usd=high, editor_calls=edits.most),
                calls=replace(of_trials.calls, editor=edits),
                cost_usd=cost,
                cost_from="prompt-sizes" if cost else None,
                warnings=self._spec.notices,
            )
        )

    async def likely_usd(self) -> float | None:
        return (await self.forecast()).likely.cost_usd

    async def run(self) -> Improvement:
        search, sides = self._search, self._split
        # An editor with no key should come to light before the agent is paid.
        await self._editor.agent.start()
        self._runner.progress.say(
            f"{self._spec.suite}: editing {self._target.name}, with "
            f"{wording.count(len(sides.train), 'training case')} and {len(sides.test):,} held out"
        )
        await search.run()
        test = None
        if not (why_not := self._why_untested()):
            test = await self._test()
            why_not = _why_refused(test) or await self._why_unsafe()
        complete = not search.stopped and (
            test.status == "complete" if test else not search.unscored
        )
        notices = self._warnings()
        written = self._write and not why_not
        if written and (obstacle := self._target.write(search.best.text)):
            message = (
                f"{self._target.name} was not written, as {obstacle}. Apply the patch yourself."
            )
            notices.insert(0, Notice("not-written", message))
            written = complete = False
        own, usd, _ = search.bill.settle()
        edits, editor_usd, _ = self._editor.bill.settle()
        calls = CallCounts.total([own, *([test.calls] if test else [])])
        return Improvement(
            status="complete" if complete else "incomplete",
            headline=reports.headline(test, why_not),
            suite=self._spec.suite,
            agent=self._spec.agent.name,
            model=self._spec.agent.model,
            editor=self._editor_name,
            file=self._target.name,
            accepted=not why_not,
            written=written,
            patch=None if why_not else self._target.patch(search.best.text),
            split=sides,
            train_score=search.score(search.original),
            tried=tuple(search.tried),
            held_out=test,
            try_number=self._try_number,
            # The budget counts any call that is no trial as a judge's.
            calls=ImprovementCalls(calls.agent, calls.judge, edits.judge, calls.user),
            cost_usd=total([usd, editor_usd, test.cost_usd if test else 0.0]),
            warnings=tuple(notices),
        )

    def _why_untested(self) -> str | None:
        search = self._search
        if search.stopped:
            return f"the search stopped early: {search.stopped.rstrip('.')}"
        if search.score(search.original) is None:
            return "no training case could be scored"
        if not search.tried:
            return "every training case passes already, so there is nothing to learn from"
        if search.best is search.original:
            return "no edit did better on the training cases"
        # The editor may know a test case from elsewhere. This can only refuse, and never choose.
        old, new = map(self._target.subject, (search.original.text, search.best.text))
        if copied := copied_case(self._experiment.suite, old, new):
            return f"the best edit copies from case {copied[0]}"
        return None

    async def _why_unsafe(self) -> str | None:
        """Looks for a lost test case, which a verdict on the mean can come too early to show."""
        if lost := await self._search.lost_by_best(self._split.test):
            return f"the best edit breaks {wording.names(lost, 3)}"
        if stopped := self._search.stopped:
            return f"the test of the best edit stopped early: {stopped.rstrip('.')}"
        return None

    async def _test(self) -> Comparison:
        """Counts a try, and compares the best edit with the original on the test cases."""
        runner, edit = self._runner, self._search.best.arm
        spec, sides, *_ = self._test_of(edit, RISK)
        called = [identity for identity in (spec.agent, spec.judge, spec.user) if identity]
        called += spec.judges.values()
        options = runner.options
        inputs = [digest(case.agent_input) for case in self._test_cases]
        checks = checks_hash(self._experiment.suite, self._test_cases)
        self._try_number = runner.store.tries.number(
            spec.suite_path,
            keys.held_out_test(
                spec, sides["candidate"].grading.isolation, inputs, (checks, options.judge_together)
            ),
            inputs,
            anew=options.fresh or any(identity.version is None for identity in called),
        )
        (record,) = await compare(runner, self._test_of(edit, _risk_of_try(self._try_number)))
        return record.result

    def _test_of(self, edit: Arm, risk: float) -> PlannedComparison:
        # Only half of the suite is here, and to give up on a good edit wastes the whole search.
        # No margin, since to show `same` would cost many calls and change nothing.
        sampling = self._runner.options.sampling
        sampling = replace(sampling, risk=risk, confirm=True, quick=False, margin=0.0, patience=2)
        original = replace(self._experiment.original, label="the original")
        return self._experiment.plan(original, edit, sampling, self._test_cases)

    def _warnings(self) -> list[Notice]:
        search, notices = self._search, []
        if (number := self._try_number or 0) > 1:
            message = (
                f"This is try {number} on these test cases. The tries share one risk, so each "
                "needs more evidence than the last. New test cases start again."
            )
            notices.append(Notice("repeated-tries", message))
        if search.errors:
            trials = wording.count(len(search.errors), "training trial")
            notices.append(
                Notice("errors", f"{trials} had no score. The first: {search.errors[0]}")
            )
        scored = set(self._spec.plan.cases).difference(search.unscored)
        if left_out := [case.id for case in self._experiment.cases if case.id not in scored]:
            message = f"Left out, as they have no score: {wording.names(left_out)}."
            notices.append(Notice("not-run", message))
        return notices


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


def split(suite: Suite, usable: Sequence[str]) -> CaseSplit:
    """Divides the usable cases into training and test cases.

    The whole suite is divided, so that choosing some cases moves none to the other side.
    """
    sides = _sides([case for case in suite.cases if case.checks and not case.unfilled])
    train, test = (tuple(case for case in usable if sides[case] == side) for side in _FEWEST)
    if len(train) < _FEWEST["train"] or len(test) < _FEWEST["test"]:
        raise UsageError(
            f"{suite.name} has too few cases to improve on: {count(len(train), 'training case')} "
            f"and {count(len(test), 'test case')} can be scored, and it takes at least "
            f"{_FEWEST['train']} and {_FEWEST['test']} with different prompts",
            f"draft more with `liftcheck init {shown(suite.root)} --cases 20 --agent NAME`; "
            "`split: train` or `split: test` on a case chooses its side",
        )
    return CaseSplit(train, test)


def _sides(cases: Sequence[Case]) -> dict[str, Split]:
    # To show the editor one of two cases with the same input is to show it both.
    by_input: dict[str, list[Case]] = {}
    for case in sorted(cases, key=lambda case: case.id):
        by_input.setdefault(digest(case.agent_input), []).append(case)
    sides: dict[str, Split] = {}
    movable = []
    for twins in by_input.values():
        ids, marked = [case.id for case in twins], {case.split for case in twins}
        if marked == {None}:
            movable.append(ids)
        side = "test" if "test" in marked else "train" if "train" in marked else _by_id(ids[0])
        sides |= dict.fromkeys(ids, side)
    # In a small suite, the ids may leave one side short.
    for side, fewest in _FEWEST.items():
        for ids in sorted(movable, key=digest):
            if list(sides.values()).count(side) >= fewest:
                break
            sides |= dict.fromkeys(ids, side)
    return sides


def _by_id(case_id: str) -> Split:
    """The side for an id, as good as at random. Of `a-1` and `a-2`, one goes to each."""
    numbered = _NUMBERED.fullmatch(case_id)
    stem, number = (numbered[1], int(numbered[2])) if numbered else (case_id, 0)
    return "test" if (int(digest(stem, (number + 1) // 2), 16) + number) % 2 else "train"
