"""How text and numbers are put for people. What is not known reads "unknown", never 0."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import asdict, replace

from liftcheck.model.audit import Audit
from liftcheck.model.authoring import AblationResult, Improvement
from liftcheck.model.record import CaseInfo, ComparisonRecord
from liftcheck.model.result import (
    CaseResult,
    CaseTally,
    Comparison,
    Judges,
    Rank,
    Ratio,
    Split,
    UsageRatios,
)
from liftcheck.model.sampling import RISK, Confirmation, Interval
from liftcheck.model.totals import Spent

Spending = Comparison | Spent | Audit | AblationResult | Improvement

UNKNOWN = "unknown"
_LEAST_USD = 0.0001

# Controls but for tab and line feed, direction overrides, and what UTF-8 or XML cannot hold.
_HIDDEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def visible(text: str) -> str:
    r"""Spells out, as in `\x1b`, each character that would act on a terminal or a page."""
    return _HIDDEN.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 300) -> str:
    """The text made visible, on one line, and cut with an ellipsis past `limit` characters."""
    line = " ".join(visible(text).split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def clipped(text: str, limit: int) -> str:
    """The text made visible and cut at `limit` characters, saying how much is left out."""
    if len(text) <= limit:
        return visible(text)
    return f"{visible(text[:limit])}\n[{len(text) - limit:,} more characters not shown]"


def fair_share(sizes: Sequence[int], room: int) -> int:
    """The most that any one may have, so that all fit the room and only the largest are cut."""
    for index, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - index)):
            return share
        room -= size
    return max(sizes, default=0)


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(rate: float | None) -> str:
    """A rate in percent. Only all reads 100%, and only none reads 0%."""
    if rate is None:
        return UNKNOWN
    if 0 < rate < 0.01:
        return "<1%"
    return ">99%" if 0.99 < rate < 1 else f"{rate:.0%}"


def points(difference: float | None) -> str:
    """A difference of rates in percentage points: `+25`. One near zero keeps its side of it."""
    if difference is None:
        return UNKNOWN
    amount = round(difference * 100, 6)
    if amount == 0:
        return "0"
    return f"{amount:+.1g}" if abs(amount) < 0.95 else f"{amount:+.0f}"


def bounds(lift: Interval) -> str:
    return f"{points(lift.low)} to {points(lift.high)}"


def confidence(lift: Interval) -> str:
    return f"{100 * (1 - (lift.risk or RISK)):.4g}%"


def interval(lift: Interval | None) -> str:
    """A lift with its interval, as in `+25 points (95% interval +3 to +47)`."""
    if lift is None:
        return UNKNOWN
    return f"{points(lift.estimate)} points ({confidence(lift)} interval {bounds(lift)})"


def money(usd: float | None) -> str:
    if usd is None:
        return UNKNOWN
    if 0 < usd < _LEAST_USD:
        return f"<${_LEAST_USD}"
    return f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"


def tokens(number: float | None) -> str:
    return UNKNOWN if number is None else f"{number:,.0f}"


def seconds(duration: float | None) -> str:
    if duration is None:
        return UNKNOWN
    if duration < 1:
        return f"{duration * 1000:.0f} ms"
    if duration < 120:
        return f"{duration:.1f} s"
    minutes, rest = divmod(round(duration), 60)
    return f"{minutes} min {rest} s"


def times(ratio: float) -> str:
    """A ratio to two figures, or to as many as tell it from 1."""
    digits = 0 if ratio >= 9.95 else 1 if ratio >= 1.2 else 2 if ratio >= 0.01 else 4
    return f"{ratio:,.{3 if 0 < abs(ratio - 1) < 0.005 else digits}f}"


def ratio_bounds(ratio: Ratio) -> str:
    return "too few pairs" if ratio.high is None else f"{times(ratio.low)} to {times(ratio.high)}"


def takes(usage: UsageRatios) -> str:
    """The leading ratio, as in `0.41 times the tokens (0.33 to 0.52)`."""
    if usage.lead is None:
        return UNKNOWN
    measure = "tokens" if usage.tokens else "cost"
    return f"{times(usage.lead.ratio)} times the {measure} ({ratio_bounds(usage.lead)})"


def passes(tally: CaseTally | None) -> str:
    """A case's passes, as in `2/3`, `2/2, 1 error` or `3 errors`, or its partial score."""
    if tally is None:
        return "not run"
    parts = [f"{tally.passed}/{tally.scored}"] if tally.scored else []
    if has_partial_credit(tally):
        parts = [percent(tally.score)]
    if tally.errors:
        parts.append(count(tally.errors, "error"))
    return ", ".join(parts) or "unscored"


def has_partial_credit(tally: CaseTally | None) -> bool:
    if tally is None or tally.score is None:
        return False
    return not math.isclose(tally.score * tally.scored, tally.passed)


def is_graded(case: CaseResult) -> bool:
    """Whether each arm that runs the case has a score for it."""
    return all(tally.scored for tally in (case.baseline, case.candidate) if tally)


def graded(result: Comparison) -> str:
    """How many cases have a score, as in `1 of 4 cases graded`."""
    planned = {case.id for case in result.cases}.union(result.not_run)
    return f"{sum(map(is_graded, result.cases)):,} of {count(len(planned), 'case')} graded"


def verdict(result: Comparison) -> str:
    """The verdict in words. For `prove`, which has none on the lift, the headline's opening."""
    opening = result.headline.partition(":")[0].lower()
    return opening if opening in ("proved", "not proved") else result.verdict or "no verdict"


def outcome(result: Comparison) -> str:
    """The verdict or, where the headline opens with it, `cheaper` or `dearer`."""
    opening = result.headline.partition(":")[0].lower()
    return opening if opening in ("cheaper", "dearer") else verdict(result)


def heading(result: Comparison) -> str:
    """The outcome as a report's heading, where a bare `unclear` would hide a regression."""
    return outcome(result) + (" with a regression" if result.regressions else "")


def reasoning(result: Comparison) -> str:
    """The headline, for under a heading that gives the verdict already."""
    rest = result.headline.removeprefix(f"{outcome(result).capitalize()}: ")
    return rest[:1].upper() + rest[1:] if rest.startswith(("the ", "these ")) else rest


def title(result: Comparison) -> str:
    """The name that tells a comparison from the others of its run."""
    return f"{result.suite} on {result.model}" if result.model else result.suite


def with_distinct_suites(results: Sequence[Comparison], paths: Sequence[str]) -> list[Comparison]:
    """The results, with the path after the name of each suite that shares it with another."""
    suites = Counter(
        name for name, _ in {(r.suite, p) for r, p in zip(results, paths, strict=True)}
    )
    return [
        replace(result, suite=f"{result.suite} ({path})") if suites[result.suite] > 1 else result
        for result, path in zip(results, paths, strict=True)
    ]


def told_apart(records: Sequence[ComparisonRecord]) -> list[ComparisonRecord]:
    """Gives a suite its path, and a candidate its label, where the suite's name is not enough."""
    labels = defaultdict(set)
    for record in records:
        labels[record.spec.suite_path].add(record.spec.candidate.label)
    results = with_distinct_suites(
        [r.result for r in records], [r.spec.suite_path for r in records]
    )
    renamed = []
    for record, result in zip(records, results, strict=True):
        if len(labels[record.spec.suite_path]) > 1:
            result = replace(result, suite=f"{result.suite} ({record.spec.candidate.label})")
        renamed.append(replace(record, result=result))
    return renamed


def against(baseline: str | None) -> str:
    """What the cases are compared with, to follow their count in a sentence."""
    if baseline is None:
        return ""
    return ", with the text and without" if baseline == "without" else f", against {baseline}"


def runner(result: Comparison | Rank) -> str:
    """The agent, with its model where it has one."""
    return f"{result.agent} ({result.model})" if result.model else result.agent


def runners(results: Sequence[Comparison | Rank]) -> list[str]:
    """A name for each row of a table. The model is enough where all have one agent."""
    if len({result.agent for result in results}) > 1:
        return list(map(runner, results))
    return [result.model or result.agent for result in results]


def in_all(totals: Spent | Audit) -> str:
    return f"In all: {spent(totals)}"


def spent(result: Spending, duration: float | None = None) -> str:
    """What a command took, as in `12 agent calls, 3.0 s, cost $0.20.`"""
    time = "" if duration is None else f"{seconds(duration)}, "
    return f"{calls(result)}, {time}cost {cost(result)}."


def cost(result: Spending) -> str:
    """What was spent or, if some calls had no price, what the others cost, as in `over $1.00`."""
    if result.cost_usd is None and result.priced_usd >= _LEAST_USD:
        return f"over {money(result.priced_usd)}"
    return money(result.cost_usd)


def calls(result: Spending) -> str:
    """The calls that were made, as in `12 agent calls, 6 judge calls, 4 trials reused`."""
    made = asdict(result.calls)
    roles = ["agent", *filter(made.get, ("judge", "user", "editor"))]
    parts = [count(made[role], f"{role} call") for role in roles]
    if made.get("reused"):
        parts.append(f"{count(made['reused'], 'trial')} reused")
    return ", ".join(parts)


def judges(panel: Judges) -> str:
    """How far several judges agree, and what each says, in one sentence."""
    verdicts = ", ".join(
        f"{judge.name} says {judge.verdict} ({points(judge.lift.estimate)})"
        for judge in panel.each
        if judge.verdict and judge.lift
    )
    agreed = f"The judges agree on {percent(panel.agreement)} of {count(panel.judged, 'judgement')}"
    return f"{agreed}: {verdicts}." if verdicts else f"{agreed}."


def split(panel: Judges, statement: Split) -> str:
    """How often each judge let a statement pass."""
    passes_by_judge = zip(panel.each, statement.passed, strict=True)
    return ", ".join(
        f"{judge.name} {passed}/{statement.trials}" for judge, passed in passes_by_judge
    )


def confirmation(fresh: Confirmation) -> str:
    outcome = {"confirmed": "confirmed", "dropped": "not confirmed", "open": "left open"}
    return (
        f"{fresh.claim} {outcome[fresh.outcome]} by fresh pairs: "
        f"baseline {fresh.baseline_passed}/{fresh.baseline_scored}, "
        f"candidate {fresh.candidate_passed}/{fresh.candidate_scored}"
        + ("" if fresh.pass_mark is None else f" scored above {percent(fresh.pass_mark)}")
    )


def names(ids: Sequence[str], most: int = 10) -> str:
    """The first few names as a list, as in `a, b and 3 more`."""
    shown = ", ".join(one_line(name, 80) for name in ids[:most])
    return f"{shown} and {len(ids) - most:,} more" if len(ids) > most else shown


def case_id(name: str) -> str:
    """The id as it stands in a sentence, where a bare number would read as a count."""
    return f"case {name}" if name.isdecimal() else name


def case_ids(ids: Sequence[str], most: int = 10) -> str:
    return names(list(map(case_id, ids)), most)


def request(case: CaseInfo) -> str:
    """The prompt without the input that it ends in."""
    return case.prompt.rstrip().removesuffix((case.input or "").rstrip()).rstrip()


def case_name(case: CaseInfo, limit: int = 60) -> str:
    """The case's id, and after one such as `8` its name or the start of its prompt."""
    if re.fullmatch(r"(?:[a-z]*trigger[a-z]*\W)?[\d\W]+", case.id):
        words = case.name or f'"{one_line(case.prompt, limit - 8)}"'
        return one_line(f"{case.id} {words}", limit + 20)
    return one_line(case.id, limit)


def history(case: CaseInfo) -> str:
    """The conversation that the prompt continues."""
    lines = []
    for turn in case.history:
        if turn.text:
            lines.append(f"{turn.role.capitalize()}: {turn.text}")
        lines += [f"Tool {call.name}: {call.result or ''}" for call in turn.calls]
    return "\n".join(lines)
