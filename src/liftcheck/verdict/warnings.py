"""What the number does not say. The codes are public: docs/reference/codes.md lists them."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from liftcheck.display.wording import case_ids, count, names, percent
from liftcheck.model.checks import GATES
from liftcheck.model.record import ComparisonSpec
from liftcheck.model.result import ArmResult, CaseTally, Comparison, Notice
from liftcheck.model.sampling import SamplingPlan, Score
from liftcheck.verdict import decide
from liftcheck.verdict.diagnostics import TrialDiagnostics
from liftcheck.verdict.replay import replay

_REVISIONS_WORTH_A_WARNING = 3
_ALL_BROKEN = {"baseline": Score(1.0, True), "candidate": Score(0.0, False)}
_CASES_ENOUGH_TO_FAIL = 50

Warnings = Iterator[tuple[str, str]]


class Context(NamedTuple):
    result: Comparison
    spec: ComparisonSpec
    diagnostics: TrialDiagnostics
    stopped: str | None
    versions_tried: int
    # What the run had to do about its stored trials.
    notices: Sequence[Notice]

    def pairs(self) -> Iterator[tuple[str, CaseTally, CaseTally]]:
        """The cases that have a score in both arms."""
        for case in self.result.cases:
            if case.baseline and case.baseline.scored and case.candidate.scored:
                yield case.id, case.baseline, case.candidate


def of(context: Context) -> tuple[Notice, ...]:
    """All of a comparison's warnings, the most urgent first."""

    def gather(*sources: Callable[[Context], Warnings]) -> list[Notice]:
        return [Notice(*warning) for source in sources for warning in source(context)]

    urgent = [
        *gather(_contamination, _silence, _errors),
        *context.notices,
        *gather(_trials, _identity),
    ]
    # The cases of a proof were chosen to differ, and a shard has only some of the suite's.
    if context.spec.plan.sampling.prove or context.spec.shard:
        return (*urgent, *context.spec.notices, *gather(_reuse))
    about_lift = gather(_harm, _worked_examples)
    return (*urgent, *about_lift, *context.spec.notices, *gather(_revisions, _reuse))


def idle_gates(fail_on: Sequence[str], plan: SamplingPlan) -> list[Notice]:
    """Warns of gates that were asked for, and would not fire even if every case broke."""
    if not (asked := [gate for gate in fail_on if gate in ("worse", "regression")]):
        return []
    remedy = "add `failing` to --fail-on"
    if plan.two_arms and plan.cases:
        rule = decide(replace(plan, cases=plan.cases[:_CASES_ENOUGH_TO_FAIL]))
        worst = replay(rule, lambda slot: _ALL_BROKEN[slot.arm])
        assert not isinstance(worst, list)
        fired = {"worse": worst.verdict == "worse", "regression": worst.regressions}
        asked = [gate for gate in asked if not fired[gate]]
        remedy = "`worse` needs more runs or cases, and `regression` needs fresh pairs"
    why = "with these options" if plan.two_arms else "with one arm"
    message = f"--fail-on {' and '.join(asked)} cannot fire {why}, whatever breaks; {remedy}."
    return [Notice("idle-gate", message)] if asked else []


def _contamination(context: Context) -> Warnings:
    if leaks := sorted(context.diagnostics.leaks):
        yield (
            "contaminated",
            f"CONTAMINATED: the agent loaded {'; '.join(leaks[:5])}. Remove it and run again.",
        )
    if cases := sorted(context.diagnostics.quoting_subject):
        yield (
            "subject-in-baseline",
            f"THE BASELINE MAY HAVE SEEN THE SUBJECT: it quotes a line of it in {case_ids(cases)}. "
            "Look for a copy in the fixtures or where the agent is installed.",
        )


def _silence(context: Context) -> Warnings:
    silent, graded = context.diagnostics.scored_silent, context.diagnostics.graded
    old, new = (silent[arm] / max(1, graded[arm]) for arm in ("baseline", "candidate"))
    if old != new:
        trials = " and ".join(count(n, f"{arm} trial") for arm, n in sorted(silent.items()) if n)
        yield (
            "empty-replies",
            f"EMPTY REPLIES SCORED: in {trials} the agent said and did nothing, which passes any "
            "check that only forbids. Add a check that needs an answer, such as must_have_any; "
            'where no answer is right, say so with equals: "".',
        )


def _errors(context: Context) -> Warnings:
    result = context.result
    before, after = result.arms.baseline, result.arms.candidate
    if context.stopped:
        yield "stopped", f"The run stopped early: {context.stopped}. The same command resumes it."
    if errors := after.errors + (before.errors if before else 0):
        split = f" ({before.errors} baseline, {after.errors} candidate)" if before else ""
        yield (
            "errors",
            f"{count(errors, 'trial')} had no score{split}. An error is never a pass or a fail; "
            "the same command tries them again, but for time-outs, which need a longer --timeout.",
        )
    if before and _share_timed_out(before) != _share_timed_out(after):
        yield (
            "uneven-timeouts",
            f"Time-outs are uneven: {before.timeouts} in the baseline, {after.timeouts} in the "
            "candidate. One arm may make the agent loop or dawdle; raise --timeout to find out.",
        )
    if result.not_run:
        yield (
            "not-run",
            f"{count(len(result.not_run), 'case')} not run: {case_ids(result.not_run)}.",
        )


def _share_timed_out(arm: ArmResult) -> float:
    return arm.timeouts / max(1, arm.scored + arm.errors)


def _trials(context: Context) -> Warnings:
    seen = context.diagnostics
    if denied := sorted(seen.denied_tools):
        yield (
            "denied-tools",
            f"The agent was denied {names(denied)}, so both arms may fail for that alone. "
            f"Grant it with --allow-tools {','.join(denied)}; a file tool that reached outside "
            "the trial's folder needs a rule, as in --allow-tools 'Read(//data/**)'.",
        )
    if reasoned := sorted(seen.graded_reasoning):
        yield (
            "graded-reasoning",
            f"Replies to {case_ids(reasoned)} begin with <think>, so the checks saw the model's "
            "reasoning too. Have the agent leave it out.",
        )
    for sentence in sorted(seen.not_loaded):
        yield "not-loaded", f"{sentence.rstrip('.')}, so that part was not tested."
    for reason, cases in sorted(seen.unscored_checks.items()):
        yield "unscored-checks", f"A check is unscored in {case_ids(sorted(cases))}: {reason}."
    if cases_met := sorted(seen.unexpected_calls):
        yield (
            "unexpected-calls",
            f"No mock or shell pattern foresaw a call in {case_ids(cases_met)}; it was answered "
            "with a failure. `liftcheck report` shows it.",
        )
    if seen.fired and not seen.fired[True] and not context.result.arms.candidate.triggers:
        instead = [name for name, _ in seen.fired_instead.most_common()]
        taken = f" The agent activated {names(instead, 5)} instead." if instead else ""
        yield (
            "skill-never-fired",
            f"The skill was activated in none of {count(seen.fired[False], 'candidate trial')}, "
            f"so only its description was tested.{taken}",
        )


def _identity(context: Context) -> Warnings:
    seen = context.diagnostics
    if mixed := {model for models in seen.models.values() if len(models) > 1 for model in models}:
        yield (
            "mixed-models",
            f"More than one model answered the same case: {case_ids(sorted(mixed))}. "
            "Name one model, by its full version, with --model.",
        )
    if seen.masked:
        yield (
            "masked-text",
            f"A key that this run lacks is masked in replies to {case_ids(sorted(seen.masked))}, "
            "so their checks saw stars in its place. Set the same variables here.",
        )


def _harm(context: Context) -> Warnings:
    result = context.result
    controls = {case.id for case in context.spec.cases if case.role == "control"}
    worse = [
        case
        for case, before, after in context.pairs()
        if case in controls and (after.score or 0) < (before.score or 0)
    ]
    if worse:
        yield (
            "control-worse",
            f"A control got worse, so the text may overcorrect: {case_ids(worse)}.",
        )
    if result.suspects:
        remedy = "--confirm tests them with fresh pairs"
        if not context.spec.plan.baseline_runnable:
            remedy = "without the baseline's text they cannot be confirmed"
        elif result.confirmations:
            remedy = "fresh pairs did not confirm it"
        yield (
            "suspects",
            f"Passed in the baseline and fails now: {case_ids(result.suspects)}; {remedy}.",
        )
    before, after = result.arms.baseline, result.arms.candidate
    if before and (after.score or 0) > (before.score or 0):
        for gate in GATES[:-1]:
            if after.gates.get(gate, 1) < before.gates.get(gate, 0):
                yield (
                    "gate-fell",
                    f"The total rose, but the more important {gate} checks fell from "
                    f"{percent(before.gates[gate])} to {percent(after.gates[gate])}.",
                )


def _worked_examples(context: Context) -> Warnings:
    result = context.result
    worked = [case.id for case in result.cases if case.worked_example]
    if not worked:
        return
    rate = result.arms.candidate.held_out_pass_rate
    rest = "No other case has a score" if rate is None else f"Of the others, {percent(rate)} pass"
    lifts = {case: (now.score or 0) - (old.score or 0) for case, old, now in context.pairs()}
    if sum(lifts.values()) > 0 and sum(lifts[case] for case in lifts.keys() - worked) <= 1e-9:
        rest = f"All of the lift comes from them. {rest}"
    yield (
        "worked-example",
        f"Your text holds the input or answer of {case_ids(worked)}, so these only test "
        f"copying. {rest}.",
    )


def _revisions(context: Context) -> Warnings:
    if (revisions := context.versions_tried - 1) >= _REVISIONS_WORTH_A_WARNING:
        yield (
            "revised-against-cases",
            f"The subject has been revised {revisions} times against these same cases, so they "
            "are no longer an untouched test. Add cases that it has not met.",
        )


def _reuse(context: Context) -> Warnings:
    seen = context.diagnostics
    if seen.reused:
        arms = " and ".join(f"{trials:,} {arm}" for arm, trials in sorted(seen.reused.items()))
        untracked = ""
        if context.spec.agent.name.startswith("python:"):
            untracked = " Pass it if the function's closure, object or imports have changed."
        yield (
            "reused",
            f"Reused {arms} {'trial' if seen.reused.total() == 1 else 'trials'}, the oldest "
            f"{_age(time.time() - seen.oldest_reused)} old. --fresh reuses nothing from the store."
            f"{untracked}",
        )


def _age(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return count(int(seconds // length), unit)
    return count(max(0, int(seconds)), "second")
