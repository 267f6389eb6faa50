"""The verdict in one plain sentence, what it leaves open, and what would settle it."""

from liftcheck.display import wording
from liftcheck.model import gates
from liftcheck.model.record import ComparisonSpec
from liftcheck.model.result import Comparison, total
from liftcheck.model.sampling import Lean, Outlook, Verdict

_OTHER_CASES = "cases that tell the two apart"
# By verdict: against `without`, and against another text.
_CLAIMS = {
    "better": ("{name} helps", "{name} now does better than {old}"),
    "worse": ("{name} hurts", "{name} now does worse than {old}"),
    "same": ("{name} makes no difference", "{name} does as well as {old}"),
    "unclear": (
        "these trials cannot tell whether {name} helps",
        "these trials cannot tell {name} from {old}",
    ),
}


def headline(
    result: Comparison, spec: ComparisonSpec, outlook: Outlook | None, *, withheld: str | None
) -> str:
    if withheld:
        return f"No verdict: {withheld}."
    if spec.shard:
        index, shards = spec.shard
        return f"No verdict yet: this is shard {index} of {shards}; `liftcheck merge` gives one."
    if spec.plan.sampling.prove:
        return _proof(result, spec)
    verdict = result.verdict
    sentence = _two_arms(result, spec, verdict) if verdict else _no_verdict(result, spec)
    # Several judges would each have a lean of their own.
    if outlook and outlook.lean and not spec.judges:
        sentence += f"; {_lean(outlook.lean)}"
    if result.regressions:
        broken = wording.count(len(result.regressions), "confirmed regression")
        broken += f": {wording.case_ids(result.regressions, 3)}"
        # No other verdict says that the build fails.
        sentence = f"{sentence}; {broken}" if verdict == "worse" else f"{broken}. {sentence}"
    if result.fixes:
        mended = wording.count(len(result.fixes), "confirmed fix", "confirmed fixes")
        sentence += f"; {mended}: {wording.case_ids(result.fixes, 3)}"
    if result.status == "incomplete":
        sentence += f"; the run is incomplete, with {wording.graded(result)}"
    return f"{sentence}."


def _lean(lean: Lean) -> str:
    sides = sorted([(lean.ahead, "ahead"), (lean.behind, "behind")])
    (fewer, other_side), (most, side) = sides
    fact = f"it was {side} in {most:,} of {lean.pairs:,} pairs"
    return fact if most == lean.pairs else f"{fact} and {other_side} in {fewer or 'none'}"


def _two_arms(result: Comparison, spec: ComparisonSpec, verdict: Verdict) -> str:
    before, after = result.arms.baseline, result.arms.candidate
    assert before is not None and spec.baseline is not None
    subject = spec.candidate.subject
    name = subject.name if subject else spec.suite
    old, new = wording.percent(before.score), wording.percent(after.score)
    if subject and not spec.baseline.subject and spec.plan.baseline_runnable:
        claim, scores = _CLAIMS[verdict][0], f"{new} with it, {old} without"
        equal_scores = f"{new} with it and without"
    else:
        claim, scores = _CLAIMS[verdict][1], f"{new} against {old}"
        equal_scores = f"{new} as {before.label} does"
    lift, takes = wording.interval(result.lift), wording.takes(result.usage)
    if _effort_leads(result, spec):
        return (
            f"{result.usage.finding.capitalize()}: {name} scores "
            f"{equal_scores if new == old else scores}, and takes {takes}; the lift is {lift}"
        )
    price = f", for {takes}" if _states_effort(result) else ""
    if result.regressions and verdict in ("same", "unclear"):
        # Either word is about the mean, and would seem to take the regression back.
        return f"Over all cases, {name} scores {scores}, a lift of {lift}{price}"
    claim = claim.format(name=name, old=before.label)
    return f"{verdict.capitalize()}: {claim}, scoring {scores}, a lift of {lift}{price}"


def _states_effort(result: Comparison) -> bool:
    """Whether the headline gives the ratio. It never praises a saving beside a lower score."""
    is_lower = result.regressions or (result.lift and round(result.lift.estimate, 9) < 0)
    return result.usage.finding == "dearer" or (result.usage.finding == "cheaper" and not is_lower)


def _effort_leads(result: Comparison, spec: ComparisonSpec) -> bool:
    """Whether the effort is the news, as the scores are about level or its gate has failed."""
    if result.verdict not in ("same", "unclear") or not (result.lift and _states_effort(result)):
        return False
    is_level = abs(result.lift.estimate) <= spec.plan.sampling.margin
    return is_level or ("dearer" in spec.fail_on and gates.too_dear(result))


def _no_verdict(result: Comparison, spec: ComparisonSpec) -> str:
    before, after = result.arms.baseline, result.arms.candidate
    if spec.left_to_people and not spec.plan.cases:
        return "No verdict: these cases are left to people, who can judge with `liftcheck review`"
    if not after.scored:
        arm = "the candidate" if before and before.scored else "the run"
        return f"No verdict: no trial of {arm} could be scored"
    if before:
        reason = "no pair of trials" if before.scored else "no trial of the baseline"
        return f"No verdict: {reason} could be scored, so there is nothing to compare"
    scored = [case for case in result.cases if case.candidate.scored]
    passing = sum(not case.candidate.fails for case in scored)
    verb = "passes" if 1 in (passing, len(scored)) else "pass"
    return (
        f"{passing} of {wording.count(len(scored), 'case')} {verb}"
        f" ({wording.percent(after.pass_rate)} of trials); nothing was compared"
    )


def _proof(result: Comparison, spec: ComparisonSpec) -> str:
    old = spec.baseline.label if spec.baseline else "the old text"
    if refuted := [test.id for test in result.confirmations if test.outcome == "dropped"]:
        return (
            f"Not proved: {wording.case_ids(refuted, 3)} did not both fail on {old} and pass now."
        )
    if result.status == "incomplete":
        return "Not proved: errors or a limit left the question open."
    proved = [test.id for test in result.confirmations]
    fails, passes = ("fails", "passes") if len(proved) == 1 else ("fail", "pass")
    return f"Proved: {wording.case_ids(proved, 3)} {fails} on {old} and {passes} now."


def advice(outlook: Outlook, result: Comparison, spec: ComparisonSpec) -> str | None:
    """What would settle an open verdict."""
    if outlook.cause == "stopped":
        return "The run stopped early. Run it again, with a higher limit if it met one, to go on."
    if outlook.cause == "errors":
        trials = wording.count(outlook.unscored, "trial has", "trials have")
        return f"{trials} no score and could change the answer. Mend the cause and run again."
    if outlook.cause == "uneven-samples":
        return "Some cases have fewer replies than the rest. Supply as many for each, old and new."
    if outlook.cause == "judges":
        return "A verdict needs every judge. Reword the statements that they split on."
    if _is_answered_by_effort(result, spec):
        return None
    if outlook.runs is None:
        return f"More trials are unlikely to settle it. Add {_OTHER_CASES}, or widen --margin."
    more, price = f"{outlook.runs} replies to each case on each side", ""
    if outlook.calls:
        more, price = f"--runs {outlook.runs}", _price(outlook.calls, result, spec)
    if outlook.cause == "ties":
        more = f"{price}, with {more}" if price else more
        return f"No pair differed. Add {_OTHER_CASES}; showing `same` would take {more}."
    settles = f"At this rate, {more} would settle it{price and f', for {price}'}."
    if outlook.cause == "shared-risk":
        sharers = spec.plan.sampling.comparisons
        return f"Alone it would be `worse`, but {sharers} comparisons share one risk. {settles}"
    cases = len(spec.plan.cases)
    if 2 * outlook.tied_cases >= cases:
        return (
            f"{settles} Other cases would help more: {outlook.tied_cases} of {cases} never told "
            "the two apart."
        )
    return f"{settles} So might more {_OTHER_CASES}."


def runs_to_settle(outlook: Outlook, result: Comparison, spec: ComparisonSpec) -> int | None:
    """The `--runs` that the advice names, where it expects more trials alone to settle it."""
    can_run_on = outlook.cause in ("noise", "shared-risk") and outlook.calls
    return outlook.runs if can_run_on and not _is_answered_by_effort(result, spec) else None


def _is_answered_by_effort(result: Comparison, spec: ComparisonSpec) -> bool:
    is_decisive = result.usage.finding == "cheaper" or gates.too_dear(result)
    return is_decisive and _effort_leads(result, spec)


def _price(calls: int, result: Comparison, spec: ComparisonSpec) -> str:
    """What so many more trials would take, going by those of this run."""
    price = f"{calls:,} more agent calls"
    arms = filter(None, (result.arms.baseline, result.arms.candidate))
    a_pair = total([arm.per_trial.cost_usd for arm in arms])
    usd, caveat = calls * (a_pair or 0) / 2, ""
    if spec.plan.judged:
        scale = calls / result.calls.agent if result.calls.agent and result.calls.judge else 0
        judge_calls = f"about {scale * result.calls.judge:,.0f} judge calls"
        price += f" and {judge_calls if scale else 'their judging'}"
        if a_pair is not None and scale and result.judge_cost_usd is not None:
            usd += scale * result.judge_cost_usd
        else:
            caveat = " without the judge"
    return f"{price} (about {wording.money(usd)}{caveat})" if usd else price
