"""What the number does not say. The codes are public: docs/reference/codes.md lists them."""

import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from liftcheck.display.wording import case_ids, count, names, percent
from liftcheck.model.checks import GATES
from liftcheck.model.record import ComparisonSpec
from liftcheck.model.result import ArmResult, Comparison, Notice
from liftcheck.model.sampling import SamplingPlan, Score
from liftcheck.model.subject import ARMS
from liftcheck.verdict import decide
from liftcheck.verdict.diagnostics import TrialDiagnostics
from liftcheck.verdict.replay import replay

_REVISIONS_WORTH_A_WARNING = 3
_ALL_BROKEN = {"baseline": Score(1.0, True), "candidate": Score(0.0, False)}
_CASES_ENOUGH_TO_FAIL = 50
# With more cases named, a warning would not fit two lines.
_NAMED = 3


def of(
    result: Comparison,
    spec: ComparisonSpec,
    diagnostics: TrialDiagnostics,
    stopped: str | None,
    versions_tried: int,
    about_stored_trials: Sequence[Notice],
) -> tuple[Notice, ...]:
    """All of a comparison's warnings, the most urgent first."""
    # The cases of a proof were chosen to differ, and a shard has only some of the suite's.
    has_lift = not (spec.plan.sampling.prove or spec.shard)
    return (
        *_contamination(diagnostics),
        *_silence(diagnostics),
        *_errors(result, stopped),
        *about_stored_trials,
        *_trials(result, diagnostics),
        *_identity(diagnostics),
        *((*_harm(result, spec), *_worked_examples(result)) if has_lift else ()),
        *spec.notices,
        *(_revisions(versions_tried - 1) if has_lift else ()),
        *_reuse(spec, diagnostics),
    )


def idle_gates(fail_on: Sequence[str], plan: SamplingPlan) -> list[Notice]:
    """Warns of gates that were asked for, and would not fire even if every case broke."""
    if not (asked := [gate for gate in fail_on if gate in ("worse", "regression")]):
        return []
    remedy = "Use --fail-on failing"
    if plan.two_arms and plan.cases:
        rule = decide(replace(plan, cases=plan.cases[:_CASES_ENOUGH_TO_FAIL]))
        worst = replay(rule, lambda slot: _ALL_BROKEN[slot.arm])
        assert not isinstance(worst, list)
        fired = {"worse": worst.verdict == "worse", "regression": worst.regressions}
        asked = [gate for gate in asked if not fired[gate]]
        remedy = "Raise --runs, or add cases"
        if "regression" in asked and not plan.baseline_runnable:
            remedy = "Compare with a text that can be run again, as in --against HEAD"
    why = "with these options" if plan.two_arms else "with no baseline"
    message = (
        f"--fail-on {' and '.join(asked)} cannot fail a run {why}, even if every case breaks. "
        f"{remedy}."
    )
    return [Notice("idle-gate", message)] if asked else []


def _contamination(diagnostics: TrialDiagnostics) -> Iterator[Notice]:
    if leaks := sorted(diagnostics.leaks):
        yield Notice(
            "contaminated",
            f"CONTAMINATED: the agent loaded {'; '.join(leaks[:5])}. Remove it and run again.",
        )
    if cases := sorted(diagnostics.quoting_subject):
        yield Notice(
            "subject-in-baseline",
            "THE BASELINE MAY HAVE SEEN YOUR TEXT: it quotes a line in "
            f"{case_ids(cases, _NAMED)}. Look for a copy among the fixtures or the agent's own "
            "skills.",
        )


def _silence(diagnostics: TrialDiagnostics) -> Iterator[Notice]:
    silent = diagnostics.scored_silent
    old, new = (silent[arm] / max(1, diagnostics.graded[arm]) for arm in ARMS)
    if old != new:
        trials = " and ".join(count(n, f"{arm} trial") for arm, n in sorted(silent.items()) if n)
        yield Notice(
            "empty-replies",
            f"EMPTY REPLIES SCORED: {trials} said and did nothing. Add a check such as "
            'must_have_any, or equals: "" where silence is right.',
        )


def _errors(result: Comparison, stopped: str | None) -> Iterator[Notice]:
    before, after = result.arms.baseline, result.arms.candidate
    if stopped:
        yield Notice("stopped", f"The run stopped early: {stopped}. The same command resumes it.")
    if errors := after.errors + (before.errors if before else 0):
        split = f" ({before.errors} baseline, {after.errors} candidate)" if before else ""
        yield Notice(
            "errors",
            f"{count(errors, 'trial')} had no score{split}. Run the same command to try again, "
            "with a longer --timeout if they timed out.",
        )
    if before and _share_timed_out(before) != _share_timed_out(after):
        yield Notice(
            "uneven-timeouts",
            f"Trials timed out unevenly: {before.timeouts} in the baseline, {after.timeouts} in "
            "the candidate. One text may make the agent loop. Raise --timeout to find out.",
        )
    if result.not_run:
        yield Notice(
            "not-run",
            f"The run did not reach {count(len(result.not_run), 'case')}: "
            f"{case_ids(result.not_run)}.",
        )


def _share_timed_out(arm: ArmResult) -> float:
    return arm.timeouts / max(1, arm.scored + arm.errors)


def _trials(result: Comparison, diagnostics: TrialDiagnostics) -> Iterator[Notice]:
    if denied := sorted(diagnostics.denied_tools):
        yield Notice(
            "denied-tools",
            f"The agent was denied {names(denied)}, which may be why it failed. Add --allow-tools "
            f"{','.join(denied)}, or for files outside its folder a rule like 'Read(//data/**)'.",
        )
    if reasoned := sorted(diagnostics.graded_reasoning):
        yield Notice(
            "graded-reasoning",
            f"Replies to {case_ids(reasoned, _NAMED)} begin with <think>, so the checks saw the "
            "model's reasoning too. Have the agent leave it out.",
        )
    for sentence in sorted(diagnostics.not_loaded):
        yield Notice("not-loaded", f"{sentence.rstrip('.')}, so that part was not tested.")
    for reason, cases in sorted(diagnostics.unscored_checks.items()):
        yield Notice(
            "unscored-checks",
            f"A check could not be scored in {case_ids(sorted(cases))}: {reason}.",
        )
    if cases_met := sorted(diagnostics.unexpected_calls):
        yield Notice(
            "unexpected-calls",
            f"In {case_ids(cases_met, _NAMED)}, no mock fitted a call to "
            f"{names(sorted(diagnostics.unmocked_tools), _NAMED)}, so the agent got an error. "
            "Add one; `liftcheck report --open` shows the arguments.",
        )
    if diagnostics.fired and not diagnostics.fired[True] and not result.arms.candidate.triggers:
        instead = [name for name, _ in diagnostics.fired_instead.most_common()]
        taken = f" It loaded {names(instead, 5)} instead." if instead else ""
        yield Notice(
            "skill-never-fired",
            f"The agent never loaded the skill in {count(diagnostics.fired[False], 'trial')}, "
            f"so only its description was tested.{taken}",
        )


def _identity(diagnostics: TrialDiagnostics) -> Iterator[Notice]:
    if mixed := {
        model for models in diagnostics.models.values() if len(models) > 1 for model in models
    }:
        yield Notice(
            "mixed-models",
            f"More than one model answered the same case: {case_ids(sorted(mixed))}. "
            "Name one model, by its full version, with --model.",
        )
    if diagnostics.masked:
        yield Notice(
            "masked-text",
            "Checks saw stars in place of a key in the stored replies to "
            f"{case_ids(sorted(diagnostics.masked), _NAMED)}. Export the same keys as then, or "
            "run with --fresh.",
        )


def _lifts(result: Comparison) -> dict[str, float]:
    """The lift of each case that has a score in both arms."""
    return {
        case.id: case.candidate.score - case.baseline.score
        for case in result.cases
        if case.baseline and case.baseline.score is not None and case.candidate.score is not None
    }


def _harm(result: Comparison, spec: ComparisonSpec) -> Iterator[Notice]:
    controls = {case.id for case in spec.cases if case.role == "control"}
    if worse := [case for case, lift in _lifts(result).items() if case in controls and lift < 0]:
        yield Notice(
            "control-worse",
            f"Your text may overdo things, since a control case got worse: {case_ids(worse)}.",
        )
    if result.suspects:
        remedy = "Add --confirm to tell whether that is chance"
        if not spec.plan.baseline_runnable:
            remedy = "That may be chance, and the baseline cannot be run again to tell"
        elif result.confirmations:
            remedy = "More trials could not tell whether that is chance"
        yield Notice(
            "suspects",
            f"These passed in the baseline and fail now: {case_ids(result.suspects, _NAMED)}. "
            f"{remedy}.",
        )
    before, after = result.arms.baseline, result.arms.candidate
    if before and (after.score or 0) > (before.score or 0):
        for gate in GATES[:-1]:
            if after.gates.get(gate, 1) < before.gates.get(gate, 0):
                yield Notice(
                    "gate-fell",
                    f"The total rose, but the more important {gate} checks fell from "
                    f"{percent(before.gates[gate])} to {percent(after.gates[gate])}.",
                )


def _worked_examples(result: Comparison) -> Iterator[Notice]:
    worked = [case.id for case in result.cases if case.worked_example]
    if not worked:
        return
    rate = result.arms.candidate.held_out_pass_rate
    rest = "No other case has a score" if rate is None else f"Of the others, {percent(rate)} pass"
    lifts = _lifts(result)
    if sum(lifts.values()) > 0 and sum(lifts[case] for case in lifts.keys() - worked) <= 1e-9:
        rest = f"All of the lift comes from them. {rest}"
    yield Notice(
        "worked-example",
        f"Your text holds the input or answer of {case_ids(worked, _NAMED)}, so these only test "
        f"copying. {rest}.",
    )


def _revisions(revisions: int) -> Iterator[Notice]:
    if revisions >= _REVISIONS_WORTH_A_WARNING:
        yield Notice(
            "revised-against-cases",
            f"Your text has been revised {revisions} times against these same cases, so it may "
            "fit only them. Add some new cases.",
        )


def _reuse(spec: ComparisonSpec, diagnostics: TrialDiagnostics) -> Iterator[Notice]:
    if diagnostics.reused:
        arms = " and ".join(
            f"{trials:,} {arm}" for arm, trials in sorted(diagnostics.reused.items())
        )
        untracked = ""
        if spec.agent.name.startswith("python:"):
            untracked = " Do so if the function's closure, object or imports have changed."
        yield Notice(
            "reused",
            f"Reused {arms} {'trial' if diagnostics.reused.total() == 1 else 'trials'}, the oldest "
            f"{_age(time.time() - diagnostics.oldest_reused)} old. Add --fresh to run them "
            f"again.{untracked}",
        )


def _age(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return count(int(seconds // length), unit)
    return count(max(0, int(seconds)), "second")
