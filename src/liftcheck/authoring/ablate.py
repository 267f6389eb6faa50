"""`ablate`: which parts of a text earn their place, and the text without those that do not."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from msgspec.structs import replace

from liftcheck.authoring.contrasts import Contrasts
from liftcheck.authoring.experiment import Experiment, error_notices, patch, why_unscored
from liftcheck.diagnostics import UsageError
from liftcheck.display.wording import names
from liftcheck.engine.budget import Bill
from liftcheck.engine.compare import PlannedComparison, compare, feed
from liftcheck.engine.plan import arms, forecast
from liftcheck.engine.progress import Progress
from liftcheck.engine.runner import open_runner
from liftcheck.engine.side import Side
from liftcheck.engine.trial import run_trials
from liftcheck.model.authoring import AblationRecord, AblationResult, SectionResult, Trimmed
from liftcheck.model.record import Trial
from liftcheck.model.result import Comparison, Forecast, Notice
from liftcheck.model.sampling import RISK, Observation, Sampling, Slot
from liftcheck.model.suite import Suite
from liftcheck.model.totals import Spent
from liftcheck.options import AnyPath
from liftcheck.reports import ablation as reports
from liftcheck.subjects.parts import Divisible, Hunks, Sections
from liftcheck.verdict import ablation
from liftcheck.verdict.ablation import WHOLE, Cut, PartResult, Passes, Probe
from liftcheck.verdict.ablation_effort import EffortSearch, effort_calls
from liftcheck.verdict.summary import observed

# The risk of each test of a trimmed text. Only an interval's lower end is used, which is wrong with
# half of it, so together they are wrong at most as often as one verdict.
_TRIM_RISKS = (RISK, RISK / 2, RISK / 2)
# Where a few cases take far more, the total shows it and the typical ratio does not.
_DEARER_IN_TOTAL = 1.25


async def ablate(
    path: AnyPath, overrides: Mapping[str, Any], *, trim: bool, progress: Progress | None = None
) -> AblationRecord | Forecast:
    """Finds what each part of the text does. A dry run gives the forecast instead."""
    async with open_runner(path, overrides, progress) as runner:
        runner.results.claim(reports.OUT_FILES)
        experiment = await Experiment.of(runner, "ablate")
        # The settings' `against` is for `run`.
        against = runner.options.against if overrides.get("against") else None
        search = _Ablater(experiment, await _parts(experiment, against, trim=trim), trim=trim)
        if runner.options.dry_run:
            return await search.forecast()
        await forecast.ask_if_dear(runner, search.likely_usd)
        record = runner.masker.mask(await search.run(against))
        runner.results.write_out(lambda: reports.files(record))
        runner.store.keep_ablation(record)
        return record


async def _parts(experiment: Experiment, against: str | None, *, trim: bool) -> Divisible:
    """Divides the text into its sections or, against an old version, into the edit's hunks."""
    suite, original = experiment.suite, experiment.original
    parts: Divisible
    if against in ("none", "self"):
        raise UsageError(
            f"ablate has no old text to compare with under --against {against}",
            "name a git ref or a folder",
        )
    if against in (None, "without"):
        parts = Sections(suite, original)
    elif trim:
        raise UsageError(
            "--trim cannot go with --against, which tests your edits and not sections",
            "drop one of them",
        )
    else:
        # Only the text is taken apart, so every arm runs today's command.
        abilities = replace(experiment.agent.abilities, command_files=None)
        pairing = await arms.pair(experiment.runner, suite, experiment.cases, against, abilities)
        if (old := pairing.baseline) is None or (original.subject and not old.subject):
            message = f"the subject is new since {against}, so there are no edits to test"
            raise UsageError(message, "leave out --against to search its sections")
        parts = Hunks(suite, old, original)
    if not parts.parts:
        raise UsageError(f"{suite.name} has no text to take apart", "write its body first")
    if trim and not parts.paths:
        message = "--trim needs a text that is in a file, and this one comes from code"
        raise UsageError(message, "leave out --trim, and cut it there yourself")
    return parts


def _is_dearer(test: Comparison) -> bool:
    ratios = filter(None, (test.usage.tokens, test.usage.cost))
    return any(
        ratio.verdict == "dearer" or ratio.candidate_total > _DEARER_IN_TOTAL * ratio.baseline_total
        for ratio in ratios
    )


def _passes(trial: Trial, suite: Suite) -> Passes:
    """Says whether the trial passed or, with partial credit, whether each of its checks did."""
    if why_unscored(trial) or not (grade := trial.grade):
        return {}
    if suite.scoring != "share":
        return {"": grade.passed}
    return {
        str(position): check.status == "pass" and bool(grade.score)
        for position, check in enumerate(grade.checks)
        if check.counted and check.status != "unknown"
    }


class _Ablater:
    def __init__(self, experiment: Experiment, parts: Divisible, *, trim: bool) -> None:
        self._experiment, self._parts, self._runner = experiment, parts, experiment.runner
        self._trims, self._arm = trim, cache(parts.without)
        self._sides: dict[tuple[Cut, Cut | None], Side] = {}
        self._bill = Bill()
        self._seen: dict[Probe, Observation] = {}
        self._contrasts = Contrasts()
        self._comparisons: list[Comparison] = []
        self._reused = 0
        self._errors: list[str] = []
        self._why_not_trimmed: str | None = None
        # With the description in every version, a case about triggers cannot move.
        cases = [c for c in experiment.cases if isinstance(parts, Hunks) or not c.only_triggers]
        nothing = self._arm(frozenset(range(len(parts.parts))))
        sampling = Sampling(runs=ablation.OPENING_SAMPLES)
        self._opening = experiment.plan(nothing, experiment.original, sampling, cases)
        self._cases = self._opening.spec.plan.cases
        if not self._cases:
            raise UsageError(
                f"no case of {experiment.suite.name} can notice a missing section",
                "add cases with checks on the reply; `liftcheck improve` tunes a description",
            )
        self._method = ablation.Ablation(len(parts.parts), self._cases)

    async def forecast(self) -> Forecast:
        graded = [case for case in self._experiment.cases if case.id in self._cases]
        shares = self._experiment.suite.scoring == "share"
        checks = max(len(case.checks) for case in graded) if shares else 1
        likely, most = ablation.further_calls(len(self._parts.parts), len(graded), checks)
        likely_for_effort, most_for_effort = effort_calls(len(self._parts.parts))
        likely += likely_for_effort if self._experiment.agent.abilities.priced else 0
        most += most_for_effort
        if self._trims:
            test = await forecast.of_comparison(self._runner, self._trim_test(WHOLE, RISK))
            likely += test.likely.agent_calls
            most += test.calls.agent.most * len(_TRIM_RISKS)
        whole = await forecast.of_comparison(self._runner, self._opening, then=(likely, most))
        change = "hunks undone" if isinstance(self._parts, Hunks) else "sections cut"
        return replace(whole, baseline=f"the text with {change}")

    async def likely_usd(self) -> float | None:
        return (await self.forecast()).likely.cost_usd

    async def run(self, against: str | None) -> AblationRecord:
        findings = await self._with_effort(await feed(self._method.run(), self._draw))
        trimmed = await self._trim(findings) if self._trims and self._method.complete else None
        return self._record(findings, trimmed, against)

    async def _draw(self, probes: Sequence[Probe]) -> list[Passes | None]:
        """Runs the trials, and gives the checks that each passed. None for one that was not run."""
        wanted = [
            (self._side(p.cut, p.partner), Slot(p.case, "candidate", p.sample)) for p in probes
        ]
        trials = await run_trials(self._runner, wanted, self._bill)
        for probe, trial in zip(probes, trials, strict=True):
            self._seen[probe] = observed(trial) if trial else "skipped"
            if trial:
                self._contrasts.add(probe, trial)
                self._reused += trial.reused
                self._errors += filter(None, [why_unscored(trial)])
        return [_passes(trial, self._experiment.suite) if trial else None for trial in trials]

    async def _with_effort(self, findings: Sequence[PartResult]) -> list[PartResult]:
        """Finds which of the parts that no score noticed save or waste tokens."""
        unnoticed = {
            index: part.tokens
            for index, part in enumerate(self._parts.parts)
            if findings[index].finding == "unnoticed"
        }

        async def measure(probes: Sequence[Probe]) -> list[Observation]:
            await self._draw([probe for probe in probes if probe not in self._seen])
            return [self._seen[probe] for probe in probes]

        search = EffortSearch(unnoticed, self._cases)
        by_effort = await feed(search.run(), measure) if unnoticed else {}
        self._method.complete &= search.complete
        return [by_effort.get(index, finding) for index, finding in enumerate(findings)]

    async def _trim(self, findings: Sequence[PartResult]) -> Trimmed | None:
        """Tests all cuts together, and puts back what a case then misses."""
        parts = self._parts
        assert isinstance(parts, Sections)
        in_files = [index for index, part in enumerate(parts.parts) if part.file]
        harmful = frozenset(index for index in in_files if findings[index].finding == "harms")
        unnoticed = [index for index in in_files if findings[index].finding == "unnoticed"]
        wasteful = [index for index in in_files if findings[index].finding == "wastes"]
        first = cut = parts.trimmable([*unnoticed, *wasteful], harmful)
        why = "no section that can be cut was found to be harmful or unneeded"
        for risk in _TRIM_RISKS:
            if not cut:
                break
            (record,) = await compare(self._runner, self._trim_test(cut, risk))
            self._comparisons.append(test := record.result)
            if test.status == "incomplete" or test.lift is None:
                self._method.complete = False
                why = "the test of the shorter text did not finish"
                break
            fallen = [*test.regressions, *test.suspects]
            if not fallen and test.verdict != "worse":
                if not _is_dearer(test):
                    return self._trimmed(parts, cut, first - cut, test, max(0.0, -test.lift.low))
                cut -= cut.intersection(unnoticed) or cut
                why = "the shorter text made trials dearer"
                continue
            rule = self._method.missed(fallen or self._cases, cut, spared=harmful & cut)
            # Where no one section is to blame, all that were not shown to harm go back.
            cut -= await feed(rule, self._draw) or cut - harmful or cut
            why = "each shorter text did worse on some case"
        self._why_not_trimmed = why
        return None

    def _record(
        self, findings: Sequence[PartResult], trimmed: Trimmed | None, against: str | None
    ) -> AblationRecord:
        parts, spec = self._parts, self._opening.spec
        sections = tuple(
            SectionResult(p.id, p.heading, p.file and self._named(p.file), p.lines, p.tokens, *row)
            for p, row in zip(parts.parts, findings, strict=True)
        )
        rules: dict[str, tuple[str, ...]] = {}
        for part, (finding, cases, *_) in zip(parts.parts, findings, strict=True):
            for case in cases if finding in ("helps", "saves") and part.rule else ():
                rules[case] = tuple(dict.fromkeys((*rules.get(case, ()), str(part.rule))))
        own, _ = self._bill.settle()
        own = replace(own, calls=replace(own.calls, reused=self._reused))
        spent = Spent.on([own, *self._comparisons])
        is_edit = isinstance(parts, Hunks)
        result = AblationResult(
            status="complete" if self._method.complete else "incomplete",
            headline=reports.headline(spec.suite, sections, "hunk" if is_edit else "section"),
            suite=spec.suite,
            agent=spec.agent.name,
            model=spec.agent.model,
            against=against if is_edit else None,
            sections=sections,
            trimmed=trimmed,
            rules={case: rules[case] for case in self._cases if case in rules},
            calls=spent.calls,
            cost_usd=spent.cost_usd,
            priced_usd=spent.priced_usd,
            warnings=tuple(self._warnings()),
        )
        return AblationRecord(
            result,
            {self._named(name): text for name, text in parts.texts.items()},
            {part.id: part.text for part in parts.parts if part.file is None},
            {case.id: case.prompt for case in spec.cases},
            {
                section.id: self._contrasts.of(index, section.cases)
                for index, section in enumerate(sections)
            },
        )

    def _side(self, cut: Cut, partner: Cut | None) -> Side:
        if (cut, partner) not in self._sides:
            grading = self._opening.sides["candidate"].grading
            self._sides[cut, partner] = (
                self._experiment.side(self._arm(cut), grading)
                if partner is None
                else self._side(cut, None).paired_with(self._side(partner, None))
            )
        return self._sides[cut, partner]

    def _trim_test(self, cut: Cut, risk: float) -> PlannedComparison:
        sampling = self._runner.options.sampling
        sampling = replace(sampling, every_check=True, risk=risk, confirm=True, quick=False)
        searched = {name for side in self._sides.values() for name in side.series_names}
        whole = replace(self._experiment.original, label="the whole text")
        return self._experiment.plan(whole, self._arm(cut), sampling, avoid=searched)

    def _trimmed(
        self, parts: Sections, cut: Cut, put_back: Cut, test: Comparison, most_lost: float
    ) -> Trimmed:
        edited = sorted(parts.edited(cut).items())
        return Trimmed(
            patch="".join(patch(self._named(name), parts.texts[name], new) for name, new in edited),
            tokens_saved=sum(parts.parts[index].tokens for index in cut),
            comparison=test,
            cut=tuple(parts.parts[index].id for index in sorted(cut)),
            put_back=tuple(parts.parts[index].id for index in sorted(put_back)),
            most_lost=most_lost,
        )

    def _named(self, file: str) -> str:
        path = self._parts.paths.get(file)
        return self._runner.project.relative(path.resolve()) if path else file

    def _warnings(self) -> Iterator[Notice]:
        if stopped := self._bill.stopped:
            message = f"The search stopped early: {stopped}. The same command resumes it."
            yield Notice("stopped", message)
        yield from error_notices(self._errors)
        if not stopped and (unscored := self._method.unscored):
            yield Notice(
                "errors",
                f"No section can be called unnoticed, as {names(unscored)} had no score. Fix "
                "that, or choose the other cases with --case.",
            )
        if left_out := [case.id for case in self._experiment.cases if case.id not in self._cases]:
            why = "since cutting a section cannot change their score"
            yield Notice("not-run", f"These cases were left out, {why}: {names(left_out)}.")
        if self._why_not_trimmed:
            yield Notice("not-trimmed", f"Nothing was trimmed: {self._why_not_trimmed}.")
