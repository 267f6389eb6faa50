"""`improve`: a model edits the text, and the best edit is tested on cases that it never met."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from liftcheck import registry
from liftcheck.authoring.experiment import Experiment, error_notices
from liftcheck.authoring.improve import halves, next_step
from liftcheck.authoring.improve.editor import Editor
from liftcheck.authoring.improve.final_test import FinalTest
from liftcheck.authoring.improve.fresh_cases import MOST_DRAFTING_CALLS
from liftcheck.authoring.improve.search import EditSearch
from liftcheck.authoring.improve.target import EditedSubject
from liftcheck.authoring.improve.versions import Sampler, StoppedError
from liftcheck.authoring.writer import Writer
from liftcheck.diagnostics import UsageError
from liftcheck.display.wording import count, names
from liftcheck.engine.plan import forecast
from liftcheck.engine.plan.prices import guessed_price
from liftcheck.engine.progress import Progress
from liftcheck.engine.runner import open_runner
from liftcheck.formats import locate
from liftcheck.model.authoring import Improvement, ImprovementCalls
from liftcheck.model.result import Forecast, Notice, Range, total
from liftcheck.model.sampling import Sampling
from liftcheck.model.totals import Spent
from liftcheck.options import AnyPath
from liftcheck.reports import improvement as reports

_LIKELY_EDITS = 4
_FAILURES_CHARACTERS = 8000


async def improve(
    path: AnyPath,
    overrides: Mapping[str, Any],
    *,
    write: bool,
    file: str | None,
    progress: Progress | None = None,
) -> Improvement | Forecast:
    """Searches for an edit and tests it. A dry run gives the forecast instead."""
    async with open_runner(path, overrides, progress) as runner:
        runner.results.claim(reports.OUT_FILES)
        experiment = await Experiment.of(runner, "improve")
        suite, siblings = experiment.suite, runner.options.siblings
        # A description that is tuned alone may win by taking its neighbours' requests.
        if overrides.get("siblings") is None and all(c.only_triggers for c in experiment.cases):
            siblings = siblings or bool(locate.neighbours(suite.subject, suite.root)[1:])
        tuned = experiment._replace(runner=runner.with_options(siblings=siblings, shard=None))
        command = _Improver(tuned, file, next_step.to_draft(suite, overrides), write=write)
        if runner.options.dry_run:
            return await command.forecast()
        await forecast.ask_if_dear(runner, command.likely_usd)
        result = await command.run()
        step = next_step.after(result, suite, path, overrides, file)
        # With a key in it masked, the command would not run.
        step = step if runner.masker.mask(step) == step else None
        result = runner.masker.mask(replace(result, next=step))
        runner.results.write_out(lambda: reports.files(result))
        return result


class _Improver:
    """One command. It refuses what it can before any call, then searches, tests and writes."""

    def __init__(
        self, experiment: Experiment, file: str | None, to_draft: str, *, write: bool
    ) -> None:
        self._experiment, self._runner, self._write = experiment, experiment.runner, write
        runner = experiment.runner
        editor = registry.editor_spec(runner.options, registry.agent_specs(runner.options)[0])
        self._editor_name = registry.label(editor)
        whole = experiment.plan(None, experiment.original, Sampling())
        self._spec, siblings = whole.spec, whole.sides["candidate"].grading.siblings
        for notice in () if self._spec.plan.cases else self._spec.notices:
            if notice.code == "unscored-checks":
                raise UsageError(notice.message, "use a coding agent, such as claude")
        self._split = halves.split(experiment.suite, self._spec.plan.cases, to_draft)
        train, test = (
            [case for case in experiment.cases if case.id in side]
            for side in map(set, (self._split.train, self._split.test))
        )
        self._target = EditedSubject(experiment, train, file)
        if write:
            self._target.require_writable()
        self._writer = Writer(runner, editor, "editor")
        self._editor = Editor(self._writer, self._target, siblings)
        self._sampler = Sampler(runner)
        training = experiment._replace(cases=train)
        self._search = EditSearch(training, self._target, self._editor, self._sampler)
        self._final = FinalTest(experiment._replace(cases=test), self._sampler)

    async def forecast(self) -> Forecast:
        runner, train = self._runner, len(self._split.train)
        edits = Range(0, runner.options.edits + MOST_DRAFTING_CALLS)
        likely_edits = min(_LIKELY_EDITS, runner.options.edits)
        likely_in_test, most_in_test = self._final.calls()
        most_in_search = runner.options.edits * self._search.most_calls_an_edit()
        then = likely_edits * train + likely_in_test, most_in_search + most_in_test
        of_trials = await forecast.of_comparison(runner, self._search.opening, then)
        characters = len(self._editor.prompt(self._search.brief())) + _FAILURES_CHARACTERS
        price = await guessed_price(runner, self._writer.agent, characters, trial=False)
        cost, usual, high = None, None, None
        if of_trials.cost_usd and price is not None:
            cost = Range(of_trials.cost_usd.least, of_trials.cost_usd.most + edits.most * price)
            usual = total([of_trials.likely.cost_usd, likely_edits * price])
            high = total([of_trials.nine_in_ten.cost_usd, runner.options.edits * price])
        return runner.masker.mask(
            replace(
                of_trials,
                baseline="the original",
                candidate="the best edit",
                cases=self._spec.plan.cases,
                likely=replace(of_trials.likely, cost_usd=usual, editor_calls=likely_edits),
                nine_in_ten=replace(
                    of_trials.nine_in_ten, cost_usd=high, editor_calls=runner.options.edits
                ),
                calls=replace(of_trials.calls, editor=edits),
                cost_usd=cost,
                cost_from="prompt-sizes" if cost else None,
                warnings=self._spec.notices,
            )
        )

    async def likely_usd(self) -> float | None:
        return (await self.forecast()).likely.cost_usd

    async def run(self) -> Improvement:
        search, final, target = self._search, self._final, self._target
        # An editor with no key should come to light before the agent is paid.
        await self._writer.agent.start()
        self._runner.progress.say(
            f"{self._spec.suite}: editing {names(target.paths(target.texts), 3)}, with "
            f"{count(len(self._split.train), 'training case')} and "
            f"{len(self._split.test):,} held out"
        )
        try:
            why_not = await self._find_and_test()
            complete = final.result.status == "complete" if final.result else not search.unscored
        except StoppedError as why:
            step = "test of the best edit" if final.result else "search"
            why_not, complete = f"the {step} stopped early: {str(why).rstrip('.')}", False
        test, notices = final.result, self._warnings()
        written = self._write and not why_not
        if written and (obstacle := target.write(search.best.texts)):
            message = f"Nothing was written: {obstacle}. Apply the patch yourself."
            notices.insert(0, Notice("not-written", message))
            written = complete = False
        (own, _), (edits, _) = self._sampler.bill.settle(), self._writer.bill.settle()
        trials = Spent.on([own, test] if test else [own])
        calls, spent = trials.calls, Spent.on([trials, edits])
        files = target.paths(target.edited(search.best.texts))
        patch = target.patch(search.best.texts)
        return Improvement(
            status="complete" if complete else "incomplete",
            headline=reports.headline(test, why_not),
            suite=self._spec.suite,
            agent=self._spec.agent.name,
            model=self._spec.agent.model,
            editor=self._editor_name,
            file=(files or target.paths(target.texts))[0],
            files=tuple(files),
            accepted=not why_not,
            written=written,
            patch=None if why_not else patch,
            unproven_patch=(why_not and patch) or None,
            split=self._split,
            drafted=tuple(final.drafted),
            train_score=search.score(search.original),
            tried=tuple(search.tried),
            held_out=test,
            try_number=final.try_number,
            # The budget counts any call that is no trial as a judge's.
            calls=ImprovementCalls(calls.agent, calls.judge, edits.calls.judge, calls.user),
            cost_usd=spent.cost_usd,
            priced_usd=spent.priced_usd,
            warnings=tuple(notices),
        )

    async def _find_and_test(self) -> str | None:
        """Searches for an edit and tests it. Returns why none is accepted, if none is."""
        search, final = self._search, self._final
        await search.run_original()
        if search.score(search.original) is None:
            return "no training case could be scored"
        failures = search.brief().failures
        if failures and not await final.prepare(search.original, failures, self._writer):
            failing = names([case.id for case, _ in failures], 3)
            why_not = (
                f"no edit was asked for, as none could be proved. The text fails {failing}, but no "
                "held-out case like that, and none was drafted"
            )
            return ". ".join([why_not, *final.drafting_notes[:1]]).rstrip(".")
        await search.try_edits()
        if not search.tried:
            return "every training case passes already, so there is nothing to learn from"
        if search.best is search.original:
            return "no edit did better on the training cases"
        return await final.run(search.original, search.best)

    def _warnings(self) -> list[Notice]:
        notices = []
        if (number := self._final.try_number or 0) > 1:
            message = (
                f"This is try {number} on these test cases. The tries share one risk, so each "
                "needs more evidence than the last. New test cases start again."
            )
            notices.append(Notice("repeated-tries", message))
        notices += error_notices(self._sampler.errors)
        scored = set(self._spec.plan.cases).difference(self._search.unscored)
        if left_out := [case.id for case in self._experiment.cases if case.id not in scored]:
            message = f"Left out, as they have no score: {names(left_out)}."
            notices.append(Notice("not-run", message))
        return notices
