"""The one command that best follows a run, with the user's own path and flags."""

import os
import re
import shlex
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from liftcheck import limits, registry, subjects
from liftcheck.display import wording
from liftcheck.model import gates
from liftcheck.model.record import ComparisonRecord, ComparisonSpec
from liftcheck.model.result import Comparison
from liftcheck.options import DECLARED, IN_MEMORY, flag
from liftcheck.reports import tables
from liftcheck.verdict import loading

# Each is a flag with its value, if it has one.
Flags = Sequence[Sequence[str]]


class NextStep(NamedTuple):
    reason: str
    command: str


def _flags(*panels: str) -> set[str]:
    return {flag(name) for name, declared in DECLARED.items() if declared.panel in panels}


# The flags that carry over. Those that choose the cases, the baseline or the sampling do not.
FOR_INIT = _flags("Agent", "Judge", "Simulated user", "Limits")
FOR_INIT |= {"--store", "--sandbox", "--no-sandbox", "--no-network"}
_FOR_EDITING = FOR_INIT | {"--subject", "--siblings", "--cluster"}
MORE_CASES = 8
_EDITORS = ("--editor", "--editor-cmd")
_MASKED = "*" * 8
_FREE = "Finished trials are reused"


def after(records: Sequence[ComparisonRecord]) -> NextStep | None:
    """The step for the comparison that most needs one. None for a run that `run` did not make."""

    def urgency(record: ComparisonRecord) -> tuple[bool, ...]:
        result = record.result
        return (
            result.verdict == "worse" or bool(result.regressions),
            bool(gates.failed(result, record.spec)),
            result.status == "incomplete",
            _has_failures(result),
            result.verdict != "better",
        )

    ran = [record for record in records if record.spec.command and not record.spec.shard]
    if not ran:
        return None
    record = max(ran, key=urgency)
    among_agents = len({other.result.agent for other in ran}) > 1
    step = _step_to_finish(record) or _step_on_text(record, among_agents)
    # A key in the command has been masked, so that command would not run.
    if not step or _MASKED in step.command:
        step = _step_to_read(record.spec)
    return step and step._replace(command=_from_here(step.command, record.spec))


def _from_here(command: str, spec: ComparisonSpec) -> str:
    """Leads the command back to where the run was typed, on which its paths and agent rest."""
    top = subjects.repository_top(Path.cwd())
    if not (top and spec.typed) or (folder := os.path.relpath(top / spec.typed.folder)) == ".":
        return command
    return (
        f"(cd {shlex.quote(_as_path(folder))} && {command})" if Path(folder).is_dir() else command
    )


def _step_to_read(spec: ComparisonSpec) -> NextStep | None:
    store = _only(spec.command[1:], "--store")
    if any(words[1] == IN_MEMORY for words in store):
        return None
    if spec.left_to_people and not spec.plan.cases:
        return NextStep("these cases are for people to judge", _command("review", None, *store))
    return NextStep("read the replies", _command("report", None, ["--open"], *store))


def _step_to_finish(record: ComparisonRecord) -> NextStep | None:
    """The run again, where it has left its question open."""
    result, spec = record.result, record.spec
    path, flags = spec.command[0][0], _without(spec.command[1:], *_EDITORS)
    label = spec.baseline.label if spec.baseline else ""
    if ("--baseline", "latest") in flags and label.startswith("run "):
        # By now the latest run is this one.
        earlier = label.removeprefix("run ").partition(".")[0]
        flags = [*_without(flags, "--baseline"), ("--baseline", earlier)]
    # What left one suite unfinished has most likely left others so.
    whole = spec.typed.path if spec.typed else path
    if spec.missing_grants:
        tools = [*(words[1] for words in _only(flags, "--allow-tools")), *spec.missing_grants]
        flags = [*_without(flags, "--allow-tools"), ("--allow-tools", ",".join(tools))]
        why = "the failures follow a refused tool, so grant it"
        return NextStep(why, _command("run", whole, *flags))
    if result.status == "incomplete" and result.verdict != "worse":
        why, flags = _remedy(result, flags)
        return NextStep(f"{why}. {_FREE}", _command("run", whole, *flags))
    subject, is_edit = spec.candidate.subject, spec.baseline and spec.baseline.subject
    if subject and result.loading and loading.is_not_loaded(result) and not is_edit:
        why = loading.diagnosis(result.loading, subject)
        return NextStep(f"{why[0].lower()}{why[1:]}. Then run again", _command("run", path, *flags))
    runs = re.search(r"--runs (\d+) would settle", result.advice or "")
    if runs and not result.regressions and not _has_warning(result, "subject-in-baseline"):
        more = _command("run", path, *_without(flags, "--runs", "--quick"), ("--runs", runs[1]))
        return NextStep(f"more trials should settle it. {_FREE}", more)
    return None


def _remedy(result: Comparison, flags: Flags) -> tuple[str, list[Sequence[str]]]:
    """What an incomplete run needs, and the flags that it needs."""
    if _has_warning(result, "contaminated"):
        return "remove the text that the agent should not have had, and run again", [*flags]
    if not result.verdict and _has_warning(result, "empty-replies"):
        return "add a check that needs an answer, and run again", [*flags]
    causes = " ".join(chain(*map(tables.why, result.cases)))
    if waits := re.findall(r"error: timed out after ([\d.]+) s", causes):
        typed = [DECLARED["timeout"].read(words[1]) for words in _only(flags, "--timeout")]
        # A time-out is stored, and only a longer limit has the trial made again.
        if (seconds := max(map(float, waits))) not in (typed or [limits.TRIAL_SECONDS]):
            return "raise the `timeout` of the cases or the settings, and run again", [*flags]
        longer = ("--timeout", f"{2 * seconds:g}")
        return "give the agent more time", [*_without(flags, "--timeout"), longer]
    has_errors = any(arm.errors for arm in tables.arms(result).values())
    return "mend the cause of the errors, and go on" if has_errors else "go on", [*flags]


def _step_on_text(record: ComparisonRecord, among_agents: bool) -> NextStep | None:
    result, spec = record.result, record.spec
    subject = spec.candidate.subject
    if not (subject and spec.plan.cases) or subject.kind == "prompt":
        return None
    if _has_warning(result, "subject-in-baseline"):
        # These commands would be misled as the run was.
        return None
    (path,), *typed = spec.command
    # These commands take one agent and one model, and a run may have had several.
    agents = DECLARED["agent"].read([words[1] for words in _only(typed, "--agent")])
    if among_agents or agents[1:]:
        with_model = f"{result.agent}:{result.model}"
        own = with_model if with_model in agents else result.agent
        typed = [("--agent", own), *(words for words in typed if words[0] != "--agent")]
    flags = [*{(w[0], result.model or w[1]) if w[0] == "--model" else w: None for w in typed}]
    editing = _only(flags, *_FOR_EDITING)
    if result.verdict == "worse" and spec.baseline and not spec.baseline.subject:
        return NextStep("find the part that does the harm", _command("ablate", path, *editing))
    against = [w for w in _only(flags, "--against") if w[1] not in ("none", "self", "without")]
    if against and (result.verdict == "worse" or result.regressions or gates.too_dear(result)):
        why = "find the change that does the harm"
        return NextStep(why, _command("ablate", path, *editing, *against))
    compared = set(spec.plan.cases)
    prompts = {case.input_hash for case in spec.cases if case.id in compared}
    if _has_failures(result):
        if len(prompts) < limits.FEWEST_TRAINING_CASES + limits.FEWEST_TEST_CASES:
            return _step_to_draft("draft more cases, so that an edit can be tested", spec, flags)
        why = "have a model edit the text against these failures"
        if result.loading and not result.loading.is_rare:
            why = "the agent loads it, so have a model edit the body against these failures"
        return NextStep(why, _command("improve", path, *editing, _editor(spec, flags)))
    if result.verdict == "better" or wording.outcome(result) == "cheaper":
        gain = "lift" if result.verdict == "better" else "saving"
        why = f"find which parts earn the {gain}, and which can go"
        return NextStep(why, _command("ablate", path, *editing))
    why = "these cases cannot tell the two apart, so draft harder ones"
    return _step_to_draft(why, spec, flags) if result.verdict else None


def _step_to_draft(why: str, spec: ComparisonSpec, flags: Flags) -> NextStep | None:
    # The cases that were not chosen may be all that is needed.
    if not (spec.typed and spec.typed.subject) or _only(flags, "--case", "--tag", "--changed"):
        return None
    # Without a size, `init` would find that a suite which covers its rules lacks nothing.
    if (size := len(spec.plan.cases) + MORE_CASES) > limits.DRAFTED_CASES:
        return None
    asked = ("--cases", str(size), "--pilot")
    return NextStep(why, _command("init", spec.typed.subject, *_only(flags, *FOR_INIT), asked))


def _only(flags: Flags, *names: str) -> list[Sequence[str]]:
    return [words for words in flags if words[0] in names]


def _without(flags: Flags, *names: str) -> list[Sequence[str]]:
    return [words for words in flags if words[0] not in names]


def _has_warning(result: Comparison, code: str) -> bool:
    return any(notice.code == code for notice in result.warnings)


def _has_failures(result: Comparison) -> bool:
    return any(case.candidate.passed < case.candidate.scored for case in result.cases)


def _as_path(path: str) -> str:
    """Keeps a path from being taken for a flag."""
    return f"./{path}" if path.startswith("-") else path


def _command(verb: str, path: str | None, *flags: Sequence[str]) -> str:
    return shlex.join(["liftcheck", verb, *([_as_path(path)] if path else []), *chain(*flags)])


def _editor(spec: ComparisonSpec, flags: Flags) -> Sequence[str]:
    """The flag that names an editor: that of the settings, or else the agent itself."""
    if named := _only(flags, *_EDITORS):
        return named[0]
    typed = {words[0]: words[-1] for words in flags}
    if "--cmd" in typed:
        return ["--editor-cmd", typed["--cmd"]]
    agent = typed.get("--agent", spec.agent.name)
    # A command from the settings is its own name.
    if agent.partition(":")[0] not in ("python", "acp", *registry.agent_names()):
        return ["--editor-cmd", agent]
    has_model = "--model" in typed and ":" not in agent
    return ["--editor", f"{agent}:{typed['--model']}" if has_model else agent]
