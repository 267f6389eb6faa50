"""The grid of cases, each with its trials in both arms, cut to the size that the page allows."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct, structs

from liftcheck.display import wording
from liftcheck.display.wording import clipped, one_line, visible
from liftcheck.model.checks import CheckGrade
from liftcheck.model.record import CaseInfo, ComparisonRecord, FixtureInfo, Trial
from liftcheck.model.result import CaseResult, CaseTally
from liftcheck.model.transcript import Event, Files, ToolCall, Transcript, TrialError
from liftcheck.reports import diffs, tables
from liftcheck.reports.html import files
from liftcheck.reports.html.entries import Expandable, ExpandableList, TextLimit, listing

_CALL_NOTES = {
    "unexpected": "unexpected",
    "failed": "failed",
    "denied": "denied",
    "mocked": "mocked",
    "in_subagent": "sub-agent",
}


class TrialView(Struct):
    sample: int
    # As in "2", or "F1" for the first confirming one.
    name: str
    confirming: bool
    status: tables.Status
    facts: str
    problem: str | None = None
    reply: list[diffs.Piece] | None = None
    checks: Sequence[CheckGrade] = ()
    lost: Sequence[str] = ()
    steps: ExpandableList = ExpandableList()
    # What has no place in the order of events.
    others: ExpandableList = ExpandableList()
    files: ExpandableList = ExpandableList()
    unexpected: Sequence[str] = ()
    score: float | None = None


def _trial_view(trial: Trial, case: CaseInfo, limit: TextLimit) -> TrialView:
    outcome = trial.outcome
    common = (
        trial.sample,
        str(trial.sample),
        trial.confirming,
        tables.status(trial),
        _facts(trial),
    )
    if isinstance(outcome, TrialError):
        problem = clipped(f"{outcome.kind}: {outcome.cause}", limit.characters)
        steps = listing(list(_timeline(outcome.events[1:])), limit)
        made = [event.call for event in outcome.events if event.call]
        return TrialView(*common, problem, steps=steps, unexpected=_unexpected(made))
    if trial.recorded:
        return TrialView(*common)
    checks = trial.grade.checks if trial.grade else ()
    reply = diffs.Marked(clipped(outcome.reply, limit.characters), _phrases(checks, "reply"))
    lost = _phrases(checks, "input")
    original = diffs.Marked(clipped(case.input or "", limit.characters), lost)
    return TrialView(
        *common,
        problem=tables.ending(outcome),
        reply=(diffs.words(original, reply) if case.input else None) or reply.pieces(),
        checks=[
            _fitted(check, limit) for check in sorted(checks, key=lambda c: c.status == "pass")
        ],
        lost=lost,
        score=trial.grade.score if trial.grade else None,
        steps=listing(list(_timeline(_before_reply(outcome, case))), limit),
        others=listing(list(_unordered(outcome)), limit),
        files=listing(list(files.entries(outcome.files or Files(), held=False)), limit),
        unexpected=_unexpected(outcome.tool_calls or ()),
    )


def _phrases(checks: Sequence[CheckGrade], where: Literal["input", "reply"]) -> list[str]:
    return [visible(mark.text) for check in checks for mark in check.marks if mark.where == where]


def _fitted(check: CheckGrade, limit: TextLimit) -> CheckGrade:
    reasoning = check.judge_reply and clipped(check.judge_reply, limit.characters)
    reason = clipped(check.reason, limit.characters)
    return structs.replace(check, reason=reason, judge_reply=reasoning)


def _facts(trial: Trial) -> str:
    """What is known of the trial's effort."""
    usage, facts = trial.outcome.usage, []
    if trial.grade and trial.grade.score not in (None, 0, 1):
        facts.append(f"score {wording.percent(trial.grade.score)}")
    if isinstance(trial.outcome, Transcript) and trial.outcome.seconds:
        facts.append(wording.seconds(trial.outcome.seconds))
    if usage.tokens is not None:
        facts.append(wording.count(usage.tokens, "token"))
    if usage.cost_usd:
        facts.append(wording.money(usage.cost_usd))
    if trial.reused:
        facts.append("only the score was recorded" if trial.recorded else "reused")
    return " · ".join(facts)


def _gist(call: ToolCall) -> str:
    values = list(call.arguments.values())
    if len(values) == 1 and isinstance(values[0], str):
        return one_line(values[0], 160)
    return one_line(json.dumps(call.arguments, ensure_ascii=False), 160) if values else ""


def _unexpected(calls: Sequence[ToolCall]) -> list[str]:
    return [f"{call.name}: {_gist(call)}" for call in calls if call.unexpected]


def _before_reply(transcript: Transcript, case: CaseInfo) -> list[Event]:
    """The events between the prompt and the final reply, both of which are shown elsewhere."""
    if events := list(transcript.events):
        return events[1 : -1 if events[-1].kind == "assistant" else None]
    if not transcript.earlier_replies:
        return [Event("call", call=call) for call in transcript.tool_calls or ()]
    for reply, follow_up in zip(transcript.earlier_replies, case.follow_ups, strict=False):
        events += (Event("assistant", reply), Event("user", follow_up))
    return events


def _timeline(events: Sequence[Event]) -> Iterator[Expandable]:
    for event in events:
        if call := event.call:
            arguments = json.dumps(call.arguments, indent=2, ensure_ascii=False)
            result = wording.UNKNOWN if call.result is None else call.result
            notes = tuple(note for field, note in _CALL_NOTES.items() if getattr(call, field))
            yield Expandable(
                call.name, _gist(call), notes, (("Arguments", arguments), ("Result", result))
            )
        elif hook := event.hook:
            output = (("Output", hook.output),) if hook.output else ()
            yield Expandable("Hook", hook.event, ("failed",) if hook.failed else (), output)
        else:
            name = "User" if event.kind == "user" else "Agent"
            yield Expandable(name, texts=(("", event.text),), is_message=True)


def _unordered(transcript: Transcript) -> Iterator[Expandable]:
    # Release 1 kept neither when a hook ran, nor which turn a call belonged to.
    if not transcript.events:
        calls = transcript.tool_calls if transcript.earlier_replies else ()
        yield from _timeline([Event("call", call=call) for call in calls or ()])
        yield from _timeline([Event("hook", hook=hook) for hook in transcript.hooks or ()])
    for helper in transcript.subagents or ():
        texts = (("Prompt", helper.prompt), ("Result", helper.result or wording.UNKNOWN))
        yield Expandable("Sub-agent", helper.name, (), texts)
    if transcript.skills:
        yield Expandable("Skills activated", ", ".join(transcript.skills))
    if transcript.leaks:
        yield Expandable(
            "Loaded from outside the arm", ", ".join(transcript.leaks), ("unexpected",)
        )


FILTERS = ("regressed", "fixed", "failing", "flaky", "errors")
# Cases after this many trials stay unparsed text until they are opened.
_TRIALS_PARSED_AT_ONCE = 300


class ArmView(Struct, frozen=True):
    """One case in one arm."""

    arm: str
    tally: CaseTally | None
    trials: list[TrialView]
    shown_first: TrialView | None


class CaseView(Struct, frozen=True):
    info: CaseInfo
    anchor: str
    standing: str
    filters: list[str]
    why: str
    # The prompt, where the id says nothing.
    gist: str
    change: str
    # What the search field looks in, beside the row's own text and the replies.
    searched: str
    # For each filter, the sample that shows why the case is under it.
    samples: dict[str, int]
    sides: list[ArmView]
    system: str
    fixtures: ExpandableList
    history: str
    prompt: str
    input: list[diffs.Piece]
    reference: str
    confirmations: list[str]
    deferred: bool


class Grid(Struct, frozen=True):
    cases: list[CaseView]
    anchors: dict[str, str]
    names: dict[str, str]
    filters: dict[str, int]
    tags: list[str]
    # Each call that no mock or shell pattern foresaw: its case and arm, the call, and how often.
    unexpected: list[tuple[str, str, str, int]]


def grid(record: ComparisonRecord, prefix: str, limit: TextLimit) -> Grid:
    result = record.result
    infos = {info.id: info for info in record.spec.cases}
    anchors = {name: f"{prefix}-case-{number}" for number, name in enumerate(infos, start=1)}
    views: dict[tuple[str, str], list[TrialView]] = defaultdict(list)
    unexpected: Counter[tuple[str, str, str]] = Counter()
    weights = defaultdict(list)
    for trial in record.trials():
        weights[trial.case, trial.sample].append(files.weight(_files_of(trial)))
        view = _trial_view(trial, infos[trial.case], limit)
        views[trial.case, trial.arm].append(view)
        unexpected.update((trial.case, trial.arm, call) for call in view.unexpected)
    confirmations = defaultdict(list)
    for fresh in result.confirmations:
        confirmations[fresh.id].append(wording.confirmation(fresh))
    refuted = {
        (fresh.id, "improved" if fresh.claim == "fix" else "declined")
        for fresh in result.confirmations
        if fresh.outcome == "dropped"
    }

    outcomes: dict[str, CaseResult | None] = {case.id: case for case in tables.by_urgency(result)}
    outcomes |= {name: None for name in infos if name not in outcomes}
    cases, parsed, not_run = [], 0, set(result.not_run)
    for name, outcome in outcomes.items():
        by_arm = {a: sorted(views[name, a], key=lambda v: v.sample) for a in tables.arms(result)}
        _number_fresh_samples([view for shown in by_arm.values() for view in shown])
        standing = str(tables.standing(outcome)) if outcome and name not in not_run else "not run"
        standing = "unconfirmed" if (name, standing) in refuted else standing
        filters = list(_filters(outcome, standing, by_arm)) if outcome else []
        samples = _telling_samples(by_arm)
        first = next((samples[f] for f in (*filters, "failing", "fixed") if f in samples), None)
        sides = [
            ArmView(
                arm,
                getattr(outcome, arm) if outcome else None,
                shown,
                min(shown, key=lambda view: view.sample != first, default=None),
            )
            for arm, shown in by_arm.items()
        ]
        parsed += max(1, sum(len(side.trials) for side in sides))
        info, lost = infos[name], [text for s in sides for t in s.trials for text in t.lost]
        cases.append(
            CaseView(
                info=info,
                anchor=anchors[name],
                standing=standing,
                filters=filters,
                gist=wording.case_name(info, 160).removeprefix(one_line(name, 160)),
                change=tables.scores(outcome, two_arms=True)[-1] if outcome else "-",
                searched=_searched(info, sides, limit),
                samples={kind: samples[kind] for kind in filters if kind in samples},
                why=_why(outcome, by_arm["candidate"]) if outcome else "",
                sides=sides,
                system=clipped(info.system or "", limit.characters),
                fixtures=listing(list(map(_fixture, info.fixtures)), limit),
                history=clipped(wording.history(info), limit.characters),
                prompt=clipped(wording.request(info), limit.characters),
                input=diffs.Marked(clipped(info.input or "", limit.characters), lost).pieces(),
                reference=clipped(info.reference or "", limit.characters),
                confirmations=confirmations[name],
                deferred=parsed > _TRIALS_PARSED_AT_ONCE,
            )
        )
    _hold_files(record, cases, weights, limit)
    return Grid(
        cases,
        anchors,
        {
            name: f"case {words}" if name.isdecimal() else words
            for name, words in tables.case_names(record.spec).items()
        },
        {name: sum(name in case.filters for case in cases) for name in FILTERS},
        sorted({tag for info in infos.values() for tag in info.tags}),
        [(*call, times) for call, times in unexpected.most_common()],
    )


def _number_fresh_samples(views: Sequence[TrialView]) -> None:
    """Names one case's fresh samples F1, F2 and so on, alike in both arms."""
    samples = sorted({view.sample for view in views if view.confirming})
    names = {sample: f"F{number}" for number, sample in enumerate(samples, start=1)}
    for view in views:
        view.name = names.get(view.sample, view.name)


def _fixture(fixture: FixtureInfo) -> Expandable:
    texts = (("", fixture.text),) if fixture.text else ()
    return Expandable(fixture.path, wording.count(fixture.size, "byte"), texts=texts)


def _files_of(trial: Trial) -> Files:
    return (isinstance(trial.outcome, Transcript) and trial.outcome.files) or Files()


def _hold_files(
    record: ComparisonRecord,
    cases: list[CaseView],
    weights: dict[files.Sample, list[files.Weight]],
    limit: TextLimit,
) -> None:
    """Puts whole files and their pages into the trials that fit, first those that cases open on."""
    sides = [(case.info.id, side) for case in cases for side in case.sides]
    opening = [(name, side.shown_first.sample) for name, side in sides if side.shown_first]
    views = {(name, view.sample, side.arm): view for name, side in sides for view in side.trials}
    held = files.samples_held(dict.fromkeys([*opening, *(key[:2] for key in views)]), weights)
    for trial in record.trials() if held else ():
        if (trial.case, trial.sample) in held:
            whole = list(files.entries(_files_of(trial), held=True))
            views[trial.case, trial.sample, trial.arm].files = listing(whole, limit)


def _telling_samples(by_arm: dict[str, list[TrialView]]) -> dict[str, int]:
    """By filter, the sample that best shows what the filter is about."""
    old = {v.sample: v.score for v in by_arm.get("baseline", ()) if v.score is not None}
    changes = {
        view.sample: view.score - old[view.sample]
        for view in by_arm["candidate"]
        if view.score is not None and view.sample in old
    }
    samples = {}
    if min(changes.values(), default=0) < 0:
        samples["regressed"] = min(changes, key=changes.__getitem__)
    if max(changes.values(), default=0) > 0:
        samples["fixed"] = max(changes, key=changes.__getitem__)
    for view in (view for views in reversed(by_arm.values()) for view in views):
        for name in {"fail": ("failing", "flaky"), "error": ("errors",)}.get(view.status, ()):
            samples.setdefault(name, view.sample)
    return samples


def _why(case: CaseResult, trials: list[TrialView]) -> str:
    """The most frequent reason. A judged check is called by its statement."""
    reason = "".join(tables.why(case)[:1])
    for check in (check for view in trials for check in view.checks):
        if check.statement and reason.startswith(f"{check.name}: "):
            return one_line(check.statement.rstrip(".") + reason.removeprefix(check.name), 160)
    return one_line(reason, 160)


def _searched(info: CaseInfo, sides: list[ArmView], limit: TextLimit) -> str:
    texts = [one_line(info.prompt)]
    for view in (view for side in reversed(sides) for view in side.trials):
        failed = (check for check in view.checks if check.status != "pass")
        texts += [view.problem or "", *(f"{c.statement or c.name}: {c.reason}" for c in failed)]
    return "\n".join(dict.fromkeys(filter(None, texts)))[: limit.total]


def _filters(case: CaseResult, standing: str, by_arm: dict[str, list[TrialView]]) -> Iterator[str]:
    tallies = [tally for tally in (case.baseline, case.candidate) if tally]
    if standing in ("regressed", "suspect", "declined"):
        yield "regressed"
    if standing in ("fixed", "improved"):
        yield "fixed"
    if case.candidate.fails:
        yield "failing"
    if any({"pass", "fail"} <= {view.status for view in views} for views in by_arm.values()):
        yield "flaky"
    if any(tally.errors for tally in tallies):
        yield "errors"
