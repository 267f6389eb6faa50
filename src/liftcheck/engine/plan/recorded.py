"""`grade` and `merge`: trials that were made elsewhere, through the same checks and verdict."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from liftcheck import formats, limits, subjects
from liftcheck.checks import Grading
from liftcheck.diagnostics import UsageError
from liftcheck.display.wording import names
from liftcheck.engine import keys
from liftcheck.engine.budget import Bill, Charge
from liftcheck.engine.compare import PlannedComparison, compare
from liftcheck.engine.plan.arms import Pairing
from liftcheck.engine.plan.commands import run_or_forecast
from liftcheck.engine.plan.comparison import plan_comparison
from liftcheck.engine.plan.selection import select_suites
from liftcheck.engine.progress import Progress
from liftcheck.engine.roles import Roles, roles_for
from liftcheck.engine.runner import Runner, open_runner
from liftcheck.engine.side import Side
from liftcheck.model import gates
from liftcheck.model.record import ComparisonRecord, ComparisonSpec, Run, Trial
from liftcheck.model.result import Comparison, Notice
from liftcheck.model.sampling import Slot
from liftcheck.model.subject import Arm, ArmName
from liftcheck.model.suite import Case, Suite
from liftcheck.model.transcript import Outcome, Transcript, TrialError
from liftcheck.options import AnyPath, OneRunsOutputs, Outputs
from liftcheck.store.exported import StoredRun
from liftcheck.text import encode_lossy
from liftcheck.verdict.warnings import idle_gates

_Replies = dict[str, list[str | None]]

_SAME_RUN = "run every shard from the same commit, with the same agent and flags"


async def grade(
    path: AnyPath,
    outputs: Outputs,
    baseline: Outputs | None,
    overrides: Mapping[str, Any],
    progress: Progress | None = None,
) -> Run:
    """Grades replies that were made elsewhere, and compares them with those of `baseline`."""
    async with open_runner(path, overrides, progress) as runner:
        selections = select_suites(runner)
        sources: dict[ArmName, Outputs] = {"candidate": outputs}
        if baseline is not None:
            sources["baseline"] = baseline
        replies = {arm: _read(source) for arm, source in sources.items()}
        answered = [s for s in selections if any(c.id in replies["candidate"] for c in s.cases)]
        if len(answered := answered or selections) > 1:
            raise UsageError(
                f"the replies could be for {names([str(s.suite.path) for s in answered])}",
                "name the one suite that they answer",
            )
        suite, cases, _ = selection = answered[0]
        roles = roles_for(runner, None, cases)
        pairing = Pairing(
            Arm(_label(baseline, "the baseline")) if baseline is not None else None,
            Arm(_label(outputs, "the outputs"), subjects.read_subject(suite, runner.project.env)),
            _strays(suite, replies),
            _trials(runner, cases, replies),
            baseline_runnable=False,
        )
        sampling = replace(runner.options.sampling, runs=1, quick=False, confirm=False)
        planned = plan_comparison(runner, selection, pairing, roles, sampling)
        return await run_or_forecast(runner, [planned])


def _runs(outputs: Outputs) -> Sequence[OneRunsOutputs]:
    return [outputs] if isinstance(outputs, str | PathLike | Mapping) else outputs


def _read(outputs: Outputs) -> _Replies:
    """Gathers the replies of all runs. Each run adds to a case's samples."""
    replies: _Replies = {}
    files: set[Path] = set()
    for run in _runs(outputs):
        if not isinstance(run, Mapping):
            if (file := Path(run).expanduser().resolve()) in files:
                message = f"{run} is given twice, which would count each reply as two trials"
                raise UsageError(message, "name each file once")
            files.add(file)
        for case, texts in _read_run(run).items():
            replies.setdefault(case, []).extend(texts)
    return replies


def _read_run(outputs: OneRunsOutputs) -> _Replies:
    if not isinstance(outputs, Mapping):
        return formats.read_outputs(Path(outputs).expanduser())
    replies: _Replies = {}
    for case, given in outputs.items():
        texts: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
        if not all(isinstance(text, str | None) for text in texts):
            raise UsageError(f'the reply to "{case}" is not text', "give a text or a list of texts")
        replies[str(case)] = list(texts)
    return replies


def _label(outputs: Outputs, otherwise: str) -> str:
    runs = _runs(outputs)
    if not runs or isinstance(runs[0], Mapping):
        return otherwise
    return Path(runs[0]).name + (f" and {len(runs) - 1} more" if runs[1:] else "")


def _strays(suite: Suite, replies: dict[ArmName, _Replies]) -> tuple[Notice, ...]:
    known = {case.id for case in suite.cases}
    strays = sorted({case for of_arm in replies.values() for case in of_arm} - known)
    message = f"Replies were given for ids that no case has: {names(strays)}."
    return (Notice("unknown-name", message),) if strays else ()


def _trials(
    runner: Runner, cases: Sequence[Case], replies: dict[ArmName, _Replies]
) -> dict[Slot, Trial]:
    trials = {}
    for arm, of_arm in replies.items():
        for case in cases:
            for sample, text in enumerate(of_arm.get(case.id, ()), start=1):
                slot = Slot(case.id, arm, sample)
                outcome = runner.masker.conceal(_outcome(text))
                trials[slot] = Trial(*slot, keys.given_reply(slot, outcome), outcome, None)
    return trials


def _outcome(text: str | None) -> Outcome:
    if text is None:
        return TrialError("missing", "no reply was given for this sample")
    # This also mends a lone surrogate, which could be neither stored nor printed.
    encoded = encode_lossy(text)
    if len(encoded) > limits.REPLY_BYTES:
        size = limits.REPLY_BYTES // limits.MIB
        return TrialError("agent", f"the reply is over the limit of {size} MiB")
    return Transcript(encoded.decode())


async def merge(
    folders: Sequence[AnyPath], overrides: Mapping[str, Any], progress: Progress | None = None
) -> Run:
    """Replays the shards through the stopping rule, as if they had been made together."""
    async with open_runner(".", {**overrides, "dry_run": False}, progress) as runner:
        shards = {str(folder): runner.store.take_in(folder) for folder in folders}
        _refuse_unless_whole(shards)
        _refuse_unless_alike(shards)
        parts = zip(*(shard.records for shard in shards.values()), strict=True)
        gated = bool(overrides.get("fail_on"))
        planned = [_joined(runner, records, gated=gated) for records in parts]
        idle = [] if planned else [Notice("passed-over", "No shard had anything to run.")]
        return runner.results.finish(await compare(runner, *planned), idle)


def _refuse_unless_whole(shards: dict[str, StoredRun]) -> None:
    places: dict[tuple[int, int], str] = {}
    for name, shard in shards.items():
        if shard.unfinished:
            raise UsageError(
                f"run {shard.unfinished} did not finish, and {name} holds an earlier run",
                "run that shard again",
            )
        if any(_was_stopped(record.result) for record in shard.records):
            raise UsageError(
                f"the shard {name} stopped early, and lacks some of its trials",
                "run that shard again, with a higher limit if it met one",
            )
        place = shard.records[0].spec.shard if shard.records else shard.shard
        if place is None:
            raise UsageError(f"{name} is not a shard", "make it with `run --shard I/N --out DIR`")
        if place in places:
            raise UsageError(
                f"{places[place]} and {name} are both shard {place[0]}/{place[1]}", "drop one"
            )
        places[place] = name
    if len(counts := {count for _, count in places}) > 1:
        raise UsageError(
            "these are not shards of one run: they were split in different ways", _SAME_RUN
        )
    (count,) = counts
    if missing := [f"{n}/{count}" for n in range(1, count + 1) if (n, count) not in places]:
        raise UsageError(f"shard {', '.join(missing)} is missing", "name every shard's folder")


def _was_stopped(result: Comparison) -> bool:
    codes = {notice.code for notice in result.warnings}
    return result.status == "incomplete" and "stopped" in codes


def _refuse_unless_alike(shards: dict[str, StoredRun]) -> None:
    (first, model), *others = shards.items()
    for name, shard in others:
        differing = ["suites"] if len(shard.records) != len(model.records) else []
        for ours, theirs in zip(shard.records, model.records, strict=False):
            wanted = _likeness(theirs.spec)
            differing += [part for part, its in _likeness(ours.spec).items() if its != wanted[part]]
        if differing:
            raise UsageError(
                f"{name} and {first} are not shards of one run: "
                f"they differ in their {differing[0]}",
                _SAME_RUN,
            )


def _likeness(spec: ComparisonSpec) -> dict[str, object]:
    return {
        "cases": [(case.id, case.input_hash) for case in spec.cases],
        "subject": [arm and arm.content_hash() for arm in (spec.baseline, spec.candidate)],
        "siblings": spec.siblings,
        "checks": spec.checks_hash,
        "agent": spec.agent,
        "judge": (spec.judge, spec.judges),
        "user": spec.user,
        "sampling": spec.plan,
    }


def _joined(runner: Runner, parts: Sequence[ComparisonRecord], *, gated: bool) -> PlannedComparison:
    spec = replace(parts[0].spec, shard=None)
    trials = {trial.slot: trial for part in parts for trial in part.trials()}
    paid = Bill()
    for result in (part.result for part in parts):
        usd, judge_usd, calls = result.cost_usd, result.judge_cost_usd, result.calls
        agent_usd = None if usd is None else usd - (judge_usd or 0.0)
        paid.charges.add(Charge("candidate", agent_usd, calls.agent, calls.retries))
        paid.charges.add(Charge("judge", judge_usd, calls.judge))
        paid.charges.add(Charge("user", 0.0, calls.user or 0))
    graded = Side(runner, Roles(), {}, Grading("all"), recorded=trials)
    planned = PlannedComparison(spec, {"baseline": graded, "candidate": graded}, paid=paid)
    if not gated:
        return planned
    fail_on = gates.resolve(runner.options.fail_on, two_arms=spec.plan.two_arms)
    kept = (notice for notice in spec.notices if notice.code != "idle-gate")
    notices = (*kept, *idle_gates(runner.options.fail_on, spec.plan))
    planned = planned.with_sampling(dearer_gate="dearer" in fail_on)
    return planned.with_spec(fail_on=fail_on, notices=notices)
