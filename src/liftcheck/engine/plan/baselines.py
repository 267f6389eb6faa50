"""`--baseline`: an earlier run's candidate, or another tool's recorded scores, as the baseline."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from liftcheck import formats
from liftcheck.checks import Triggers
from liftcheck.diagnostics import UsageError
from liftcheck.display.wording import names
from liftcheck.engine import keys
from liftcheck.engine.answers import is_reusable
from liftcheck.engine.plan.arms import ITSELF, Pairing
from liftcheck.engine.plan.grading import siblings_of
from liftcheck.engine.plan.selection import Selection
from liftcheck.engine.roles import Roles
from liftcheck.engine.runner import Runner
from liftcheck.engine.side import had_less_time, held_to, time_limit
from liftcheck.model import gates
from liftcheck.model.agent import AgentIdentity
from liftcheck.model.checks import Grade
from liftcheck.model.content import digest
from liftcheck.model.record import Answer, ComparisonRecord, ComparisonSpec, Trial
from liftcheck.model.result import Notice
from liftcheck.model.sampling import Slot
from liftcheck.model.subject import Arm, ArmName
from liftcheck.model.suite import Case, Suite
from liftcheck.model.transcript import FIRST_SKILL_FIRED, Transcript
from liftcheck.store import exported

_BENCHMARK = "benchmark.json"
# Opens the label of an arm that an earlier run supplies.
_RUN = "run "


def pair(runner: Runner, selection: Selection, candidate: Arm, roles: Roles) -> Pairing:
    """Pairs the candidate with what `--baseline` names."""
    assert roles.agent
    suite, cases, name = selection.suite, selection.cases, str(runner.options.baseline)
    path = Path(name).expanduser()
    if (path / _BENCHMARK).is_file() and not exported.is_out_folder(path):
        path /= _BENCHMARK
    if path.is_file() and not exported.is_out_folder(path.parent, holding=path):
        pairing = _from_benchmark(path, cases, candidate)
    else:
        earlier = runner.store.take_in(name).records
        chosen = _counterpart(
            earlier, runner.project.relative(suite.path), cases, roles.agent.identity
        )
        folder = path.parent if path.is_file() else path
        moves = folder.resolve() == runner.results.out if path.exists() else name == "latest"
        if moves and not path.exists():
            chosen = _standing_failure(runner.store.runs.before(chosen), chosen, suite) or chosen
        side: ArmName = (
            "baseline" if moves and _was_not_accepted(chosen, candidate) else "candidate"
        )
        if side == "candidate":
            _refuse_unscored_same_text(chosen, candidate)
        _refuse_other_siblings(runner, suite, chosen, candidate)
        pairing = _from_run(runner, chosen, side, cases, candidate, roles)
    if not pairing.recorded and not pairing.baseline_runnable:
        raise UsageError(
            f"the baseline {name} has none of these cases", "name one that was made from this suite"
        )
    return pairing


def _counterpart(
    earlier: list[ComparisonRecord], suite_path: str, cases: Sequence[Case], agent: AgentIdentity
) -> ComparisonRecord:
    prompts = {case.agent_input.prompt for case in cases}
    of_suite = [record for record in earlier if record.spec.suite_path == suite_path]
    # A suite that was moved or renamed is still known by its prompts. Ids, such as 1, recur.
    if not of_suite and len({record.spec.suite_path for record in earlier}) == 1:
        of_suite = [r for r in earlier if prompts & {case.prompt for case in r.spec.cases}]
    if not of_suite:
        raise UsageError(
            f"the baseline run did not run {suite_path}", "`liftcheck runs` lists those that did"
        )
    for record in of_suite:
        if (record.spec.agent.name, record.spec.agent.model) == (agent.name, agent.model):
            return record
    theirs = of_suite[0].spec.agent
    differs = "agent" if theirs.name != agent.name else "model"
    raise UsageError(
        f"the baseline was run with another {differs}: {_named(theirs)}, not {_named(agent)}",
        "a lift would mix the two changes; use the same agent and model, or make a new baseline",
    )


def _refuse_other_siblings(
    runner: Runner, suite: Suite, earlier: ComparisonRecord, candidate: Arm
) -> None:
    then = earlier.spec
    now = siblings_of(runner, suite, candidate.subject, then.candidate.subject).hashes()
    if differing := sorted({name for name, _ in now.items() ^ then.siblings.items()}):
        raise UsageError(
            f"the baseline was run with other --siblings: they differ in {names(differing)}",
            "a lift would mix the two changes; use --against REF, or make a new baseline",
        )


def _named(agent: AgentIdentity) -> str:
    return f'"{agent.name}"' + (f' with "{agent.model}"' if agent.model else "")


def _was_not_accepted(latest: ComparisonRecord, candidate: Arm) -> bool:
    """Whether the latest run's text must not become the baseline, as a rerun would then pass it."""
    spec, baseline = latest.spec, latest.spec.baseline
    if spec.proposed or not baseline:
        return spec.proposed
    same_text = spec.candidate.content_hash() == candidate.content_hash()
    if _is_against_without(spec):
        # Such a run accepts or rejects no edit, so the next wording is set beside it.
        return same_text and _failed(latest)
    # Where the arms differ in code, the same text says nothing.
    return _failed(latest) or (same_text and not baseline.code)


def _standing_failure(
    earlier: Iterable[ComparisonRecord], latest: ComparisonRecord, suite: Suite
) -> ComparisonRecord | None:
    """The comparison that rejected an edit, if no later one has taken its place."""

    def setting(spec: ComparisonSpec) -> object:
        return spec.agent.name, spec.agent.model, spec.siblings

    failure = None
    for record in chain(earlier, [latest]):
        spec = record.spec
        if spec.proposed or setting(spec) != setting(latest.spec):
            continue
        if failure is None or _takes_the_place(spec, failure.spec, suite):
            failure = record if _compares_texts(spec) and _failed(record) else None
    return failure


def _takes_the_place(later: ComparisonSpec, failure: ComparisonSpec, suite: Suite) -> bool:
    """Whether a later run had all the failed one's cases, and is more than a look at its text."""
    left_out = {case.id for case in failure.cases} - {case.id for case in later.cases}
    if later.plan.sampling.audit or any(case.id in left_out for case in suite.cases):
        return False
    same_text = later.candidate.content_hash() == failure.candidate.content_hash()
    # `--against none` is how a user makes a baseline, even of a text that failed.
    return not same_text or not later.baseline or _compares_texts(later)


def _failed(record: ComparisonRecord) -> bool:
    # No gate applies to a shard, so it has passed none.
    return record.spec.shard is not None or gates.exit_code([record]) != gates.FINE


def _compares_texts(spec: ComparisonSpec) -> bool:
    return bool(spec.baseline and spec.baseline.label != ITSELF) and not _is_against_without(spec)


def _is_against_without(spec: ComparisonSpec) -> bool:
    if not spec.baseline or spec.plan.recorded or spec.baseline.label.startswith(_RUN):
        return False
    return bool(spec.candidate.subject and not spec.baseline.subject)


def _refuse_unscored_same_text(earlier: ComparisonRecord, candidate: Arm) -> None:
    """Refuses a baseline that has only errors to offer, so that both arms would run one text."""
    then = earlier.result.arms.candidate
    same_text = earlier.spec.candidate.content_hash() == candidate.content_hash()
    if same_text and then.errors and not then.scored:
        # To pass over this suite would let the build pass with its text untested.
        raise UsageError(
            f"the baseline {earlier.result.id} of {earlier.spec.suite} scored no trial, and its "
            "text is today's",
            "make that run again, or name another; `liftcheck runs` lists them",
        )


def _from_run(
    runner: Runner,
    earlier: ComparisonRecord,
    side: ArmName,
    cases: Sequence[Case],
    candidate: Arm,
    roles: Roles,
) -> Pairing:
    inputs = {case.id: case.input_hash for case in earlier.spec.cases}
    same = {case.id: case for case in cases if inputs.get(case.id) == digest(case.agent_input)}
    recorded = {}
    for trial in earlier.trials():
        if trial.arm != side or trial.confirming or trial.case not in same:
            continue
        limit = time_limit(runner.options.timeout, same[trial.case])
        if _still_holds(trial, same[trial.case]) and not had_less_time(trial.outcome, limit):
            answer = held_to(limit, Answer(trial.key, trial.made, trial.outcome))
            slot = Slot(trial.case, "baseline", trial.sample)
            grade, run = trial.grade if trial.recorded else None, trial.run or earlier.result.id
            recorded[slot] = Trial(*slot, answer.key, answer.outcome, grade, True, trial.made, run)
    notices = []
    before, now = earlier.spec.user, roles.user.agent.identity if roles.user else None
    if before and now and before != now and any(case.agent_input.user for case in same.values()):
        raise UsageError(
            f"the baseline's simulated user was {_named(before)}, and this run has another",
            "a lift would mix the two changes; use the same --user, or make a new baseline",
        )
    if roles.agent and earlier.spec.agent.version != roles.agent.identity.version:
        message = (
            "The agent's version or settings changed since the baseline was run, which may "
            "explain a lift. Use --against REF to run both now."
        )
        notices.append(Notice("agent-changed", message))
    spec = runner.masker.reveal(earlier.spec)
    stored = spec or earlier.spec
    arm = replace(stored.candidate, label=_RUN + earlier.result.id)
    if side == "baseline" and stored.baseline:
        arm = stored.baseline
        message = (
            f"Run {earlier.result.run} tested today's text, or one that was not accepted, so "
            f"{arm.label} is the baseline again."
        )
        notices.append(Notice("other-baseline", message))
    # A live tool needs the old server's code, which a run does not keep.
    runnable = not (arm.toolset and arm.toolset.live) and (spec is not None or not stored.masked)
    runnable &= not arm.code and (side == "candidate" or stored.plan.baseline_runnable)
    return Pairing(arm, candidate, tuple(notices), recorded, runnable)


def _still_holds(trial: Trial, case: Case) -> bool:
    outcome = trial.outcome
    if not isinstance(outcome, Transcript) or outcome.ending != "stopped_early":
        return is_reusable(outcome)
    # It ended on a sibling or on one of several skills, and today's checks may ask what came next.
    asks_more = outcome.ending_reason == FIRST_SKILL_FIRED and not all(
        isinstance(check.rule, Triggers) and check.rule.winner for check in case.checks
    )
    return is_reusable(outcome) and case.only_triggers and not asks_more


def _from_benchmark(path: Path, cases: Sequence[Case], candidate: Arm) -> Pairing:
    ids = {case.id for case in cases}
    made = path.stat().st_mtime
    samples: Counter[str] = Counter()
    recorded = {}
    rows, notes = formats.read_benchmark(path, cases)
    for row in rows:
        if row.case in ids:
            samples[row.case] += 1
            slot = Slot(row.case, "baseline", samples[row.case])
            grade = Grade((), row.score, row.passed)
            recorded[slot] = Trial(
                *slot, keys.given_reply(slot, row), Transcript(""), grade, True, made
            )
    message = (
        f"The baseline's scores come from {path.name}, which another tool ran and graded. That "
        "alone may explain a lift."
    )
    message = " ".join((message, *notes))
    return Pairing(
        Arm(path.name), candidate, (Notice("recorded-baseline", message),), recorded, False
    )
