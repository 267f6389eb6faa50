"""The one command that best follows a run, with the user's own path and flags."""

import os
import re
import shlex
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from liftcheck import limits, registry, subjects
from liftcheck.display import wording
from liftcheck.model import gates
from liftcheck.model.authoring import SuggestedCommand
from liftcheck.model.record import ComparisonRecord, ComparisonSpec
from liftcheck.model.result import Comparison
from liftcheck.options import DECLARED, IN_MEMORY
from liftcheck.reports import command_line, tables
from liftcheck.reports.command_line import FOR_INIT, MORE_CASES, Flags, only, suggest, without
from liftcheck.verdict import loading

_FOR_EDITING = (*FOR_INIT, "subject", "siblings", "cluster")
_EDITORS = ("editor", "editor_cmd")
_MASKED = "*" * 8
_FREE = "Finished trials are reused"


def after(records: Sequence[ComparisonRecord]) -> SuggestedCommand | None:
    """The step for the comparison that most needs one. None for a run that `run` did not make."""
    ran = [record for record in records if record.spec.command and not record.spec.shard]
    if not ran:
        return None
    record = max(ran, key=_urgency)
    (path,), *stored = record.spec.command
    flags = command_line.from_words(stored)
    among_agents = len({other.result.agent for other in ran}) > 1
    step = _step_to_finish(record, path, without(flags, *_EDITORS)) or _step_on_text(
        record, path, _on_one_agent(record.result, flags, among_agents)
    )
    # A key in the command has been masked, so that command would not run.
    if not step or _MASKED in step.command:
        step = _step_to_read(record.spec, only(flags, "store"))
    return step and replace(step, command=_from_here(step.command, record.spec))


def _urgency(record: ComparisonRecord) -> tuple[bool, ...]:
    result = record.result
    return (
        result.verdict == "worse" or bool(result.regressions),
        bool(gates.failed(result, record.spec)),
        result.status == "incomplete",
        _has_failures(result),
        result.verdict != "better",
    )


def _from_here(command: str, spec: ComparisonSpec) -> str:
    """Leads the command back to where the run was typed, on which its paths and agent rest."""
    top = subjects.repository_top(Path.cwd())
    folder = os.path.relpath(top / spec.typed.folder) if top and spec.typed else "."
    if folder == "." or not Path(folder).is_dir():
        return command
    return f"(cd {shlex.quote(command_line.as_path(folder))} && {command})"


def _step_to_read(spec: ComparisonSpec, store: Flags) -> SuggestedCommand | None:
    if IN_MEMORY in store.values():
        return None
    if spec.left_to_people and not spec.plan.cases:
        return suggest("these cases are for people to judge", "review", None, store)
    return suggest("read the replies", "report", None, {"open": True, **store})


def _step_to_finish(record: ComparisonRecord, path: str, flags: Flags) -> SuggestedCommand | None:
    """The run again, where it has left its question open."""
    result, spec = record.result, record.spec

    def again(purpose: str, path: str, changes: Flags) -> SuggestedCommand:
        return suggest(purpose, "run", path, {**without(flags, *changes), **changes})

    label = spec.baseline.label if spec.baseline else ""
    if flags.get("baseline") == "latest" and label.startswith("run "):
        # By now the latest run is this one.
        earlier = label.removeprefix("run ").partition(".")[0]
        flags = without(flags, "baseline") | {"baseline": earlier}
    # What left one suite unfinished has most likely left others so.
    whole = spec.typed.path if spec.typed else path
    if spec.missing_grants:
        tools = ",".join([*flags.get("allow_tools", ()), *spec.missing_grants])
        purpose = "the failures follow a refused tool, so grant it"
        return again(purpose, whole, {"allow_tools": tools})
    if result.status == "incomplete" and result.verdict != "worse":
        purpose, changes = _remedy(result, flags)
        return again(f"{purpose}. {_FREE}", whole, changes)
    subject, is_edit = spec.candidate.subject, spec.baseline and spec.baseline.subject
    if subject and result.loading and loading.is_not_loaded(result) and not is_edit:
        why = loading.diagnosis(result.loading, subject)
        return again(f"{why[0].lower()}{why[1:]}. Then run again", path, {})
    if result.runs_to_settle and not result.regressions and not _is_misled(result):
        changes = {"quick": False, "runs": result.runs_to_settle}
        return again(f"more trials should settle it. {_FREE}", path, changes)
    return None


def _remedy(result: Comparison, flags: Flags) -> tuple[str, Flags]:
    """What an incomplete run needs, and the flags that have to change for it."""
    if _has_warning(result, "contaminated"):
        return "remove the text that the agent should not have had, and run again", {}
    if not result.verdict and _has_warning(result, "empty-replies"):
        return "add a check that needs an answer, and run again", {}
    causes = " ".join(chain(*map(tables.why, result.cases)))
    if waits := re.findall(r"error: timed out after ([\d.]+) s", causes):
        seconds = max(map(float, waits))
        # A time-out is stored, and only a longer limit has the trial made again.
        if seconds != DECLARED["timeout"].read(flags.get("timeout", limits.TRIAL_SECONDS)):
            return "raise the `timeout` of the cases or the settings, and run again", {}
        return "give the agent more time", {"timeout": f"{2 * seconds:g}"}
    return "mend the cause of the errors, and go on" if tables.errors(result) else "go on", {}


def _on_one_agent(result: Comparison, flags: Flags, among_agents: bool) -> Flags:
    """Narrows the flags to this comparison's agent and model, for commands that take only one."""
    agents = DECLARED["agent"].read(flags.get("agent", []))
    if among_agents or agents[1:]:
        with_model = f"{result.agent}:{result.model}"
        own = with_model if with_model in agents else result.agent
        flags = {"agent": [own], **without(flags, "agent")}
    return {**flags, "model": [result.model]} if "model" in flags and result.model else flags


def _step_on_text(record: ComparisonRecord, path: str, flags: Flags) -> SuggestedCommand | None:
    result, spec = record.result, record.spec
    subject = spec.candidate.subject
    if not (subject and spec.plan.cases) or subject.kind == "prompt" or _is_misled(result):
        return None
    editing = only(flags, *_FOR_EDITING)
    if result.verdict == "worse" and spec.baseline and not spec.baseline.subject:
        return suggest("find the part that does the harm", "ablate", path, editing)
    is_edit = flags.get("against") not in (None, "none", "self", "without")
    if is_edit and (result.verdict == "worse" or result.regressions or gates.too_dear(result)):
        purpose = "find the change that does the harm"
        return suggest(purpose, "ablate", path, editing | only(flags, "against"))
    if _has_failures(result):
        compared = set(spec.plan.cases)
        prompts = {case.input_hash for case in spec.cases if case.id in compared}
        if len(prompts) < limits.FEWEST_TRAINING_CASES + limits.FEWEST_TEST_CASES:
            return _step_to_draft("draft more cases, so that an edit can be tested", spec, flags)
        purpose = "have a model edit the text against these failures"
        if result.loading and not result.loading.is_rare:
            purpose = "the agent loads it, so have a model edit the body against these failures"
        editor = only(flags, *_EDITORS) or _agent_as_editor(spec, flags)
        return suggest(purpose, "improve", path, {**editing, **editor})
    if result.verdict == "better" or wording.outcome(result) == "cheaper":
        gain = "lift" if result.verdict == "better" else "saving"
        purpose = f"find which parts earn the {gain}, and which can go"
        return suggest(purpose, "ablate", path, editing)
    purpose = "these cases cannot tell the two apart, so draft harder ones"
    return _step_to_draft(purpose, spec, flags) if result.verdict else None


def _step_to_draft(purpose: str, spec: ComparisonSpec, flags: Flags) -> SuggestedCommand | None:
    # The cases that were not chosen may be all that is needed.
    if not (spec.typed and spec.typed.subject) or only(flags, "case", "tag", "changed"):
        return None
    # Without a size, `init` would find that a suite which covers its rules lacks nothing.
    if (size := len(spec.plan.cases) + MORE_CASES) > limits.DRAFTED_CASES:
        return None
    asked = only(flags, *FOR_INIT) | {"cases": size, "pilot": True}
    return suggest(purpose, "init", spec.typed.subject, asked)


def _agent_as_editor(spec: ComparisonSpec, flags: Flags) -> Flags:
    if "cmd" in flags:
        return {"editor_cmd": flags["cmd"]}
    agent = flags.get("agent", [spec.agent.name])[-1]
    # A command from the settings is its own name.
    if agent.partition(":")[0] not in ("python", "acp", *registry.agent_names()):
        return {"editor_cmd": agent}
    has_model = "model" in flags and ":" not in agent
    return {"editor": f"{agent}:{flags['model'][-1]}" if has_model else agent}


def _has_warning(result: Comparison, code: str) -> bool:
    return any(notice.code == code for notice in result.warnings)


def _is_misled(result: Comparison) -> bool:
    """Whether the baseline had the text too, which would mislead any further trials as well."""
    return _has_warning(result, "subject-in-baseline")


def _has_failures(result: Comparison) -> bool:
    return any(case.candidate.passed < case.candidate.scored for case in result.cases)
