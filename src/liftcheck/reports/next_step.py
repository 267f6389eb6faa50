"""The one command that best follows a run, with the user's own path and flags."""

import re
import shlex
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from liftcheck import limits, registry
from liftcheck.display import wording
from liftcheck.model import gates
from liftcheck.model.record import ComparisonRecord, ComparisonSpec
from liftcheck.model.result import Comparison
from liftcheck.options import DECLARED, flag
from liftcheck.verdict import loading


class NextStep(NamedTuple):
    reason: str
    command: str


def _flags(*panels: str) -> set[str]:
    return {flag(name) for name, declared in DECLARED.items() if declared.panel in panels}


# The flags that carry over. Those that choose the cases, the baseline or the sampling do not.
_FOR_INIT = _flags("Agent", "Judge", "Limits") | {
    "--store",
    "--sandbox",
    "--no-sandbox",
    "--no-network",
}
_FOR_EDITING = _FOR_INIT | _flags("Simulated user") | {"--subject", "--siblings"}
_EDITORS = ("--editor", "--editor-cmd")


def after(records: Sequence[ComparisonRecord]) -> NextStep | None:
    """The step for the comparison that most needs one. None for a run that `run` did not make."""

    def urgency(record: ComparisonRecord) -> tuple[bool, ...]:
        result = record.result
        is_dear = "dearer" in gates.failed(result, record.spec)
        harm = result.verdict == "worse" or bool(result.regressions) or is_dear
        return (
            harm,
            result.status == "incomplete",
            _has_failures(result),
            result.verdict != "better",
        )

    ran = [record for record in records if record.spec.command and not record.spec.shard]
    agents = {record.result.agent for record in ran}
    return _step_for(max(ran, key=urgency), len(agents) > 1) if ran else None


def _step_for(record: ComparisonRecord, among_agents: bool) -> NextStep:
    result, spec = record.result, record.spec
    path, *flags = (words for words in spec.command if words[0] not in _EDITORS)
    runs = re.search(r"--runs (\d+) would settle", result.advice or "")
    if spec.missing_grants:
        grant = ("--allow-tools", ",".join([*_granted(flags), *spec.missing_grants]))
        others = [words for words in flags if words[0] != "--allow-tools"]
        why = "the failures follow a refused tool, so grant it"
        return NextStep(why, _command("run", path, *others, grant))
    if result.status == "incomplete" and result.verdict != "worse":
        why = "mend the errors or raise the limit, and go on. Finished trials are reused"
        if not result.verdict and any(notice.code == "empty-replies" for notice in result.warnings):
            why = "add a check that needs an answer, and grade again. Finished trials are reused"
        return NextStep(why, _command("run", path, *flags))
    if spec.left_to_people and not spec.plan.cases:
        store = [words for words in flags if words[0] == "--store"]
        return NextStep("these cases are for people to judge", _command("review", *store))
    subject, is_edit = spec.candidate.subject, spec.baseline and spec.baseline.subject
    if subject and result.loading and loading.is_not_loaded(result) and not is_edit:
        why = loading.diagnosis(result.loading, subject)
        return NextStep(f"{why[0].lower()}{why[1:]}. Then run again", _command("run", path, *flags))
    if runs and not result.regressions:
        kept = [words for words in flags if words[0] not in ("--runs", "--quick")]
        more = _command("run", path, *kept, ("--runs", runs[1]))
        return NextStep("more runs should settle it. Finished trials are reused", more)
    if subject and subject.kind != "prompt" and (step := _step_on_text(record, among_agents)):
        return step
    store = [words for words in flags if words[0] == "--store"]
    return NextStep("read the replies", _command("report", ["--open"], *store))


def _step_on_text(record: ComparisonRecord, among_agents: bool) -> NextStep | None:
    result, spec = record.result, record.spec
    path, *typed = spec.command
    # These commands take one agent and one model, and a run may have had several.
    agents = DECLARED["agent"].read([words[1] for words in typed if words[0] == "--agent"])
    if among_agents or agents[1:]:
        with_model = f"{result.agent}:{result.model}"
        own = with_model if with_model in agents else result.agent
        typed = [("--agent", own), *(words for words in typed if words[0] != "--agent")]
    flags = {(w[0], result.model or w[1]) if w[0] == "--model" else w: None for w in typed}
    editing = [path, *(words for words in flags if words[0] in _FOR_EDITING)]
    if result.verdict == "worse" and spec.baseline and not spec.baseline.subject:
        return NextStep("find the part that does the harm", _command("ablate", *editing))
    against = [w for w in flags if w[0] == "--against" and w[1] not in ("none", "self", "without")]
    if against and (result.verdict == "worse" or result.regressions or gates.too_dear(result)):
        return NextStep(
            "find the change that does the harm", _command("ablate", *editing, *against)
        )
    init = _command("init", path, *(w for w in flags if w[0] in _FOR_INIT), ["--pilot"])
    too_few = len(result.cases) < limits.FEWEST_TRAINING_CASES + limits.FEWEST_TEST_CASES
    if _has_failures(result) and too_few and not any(w[0] in ("--case", "--tag") for w in flags):
        return NextStep("draft more cases, so that `improve` can test an edit on some", init)
    if _has_failures(result):
        improve = _command("improve", *editing, _editor(spec, list(flags)))
        if result.loading and not result.loading.is_rare:
            why = "the agent loads it, so have a model edit the body against these failures"
            return NextStep(why, improve)
        return NextStep("have a model edit the text against these failures", improve)
    if result.verdict == "better" or wording.outcome(result) == "cheaper":
        gain = "lift" if result.verdict == "better" else "saving"
        why = f"find which parts earn the {gain}, and which can go"
        return NextStep(why, _command("ablate", *editing))
    if result.verdict:
        return NextStep("these cases cannot tell the two apart, so draft harder ones", init)
    return None


def _granted(flags: Sequence[Sequence[str]]) -> list[str]:
    return [words[1] for words in flags if words[0] == "--allow-tools"]


def _has_failures(result: Comparison) -> bool:
    return any(case.candidate.passed < case.candidate.scored for case in result.cases)


def _command(verb: str, *arguments: Sequence[str]) -> str:
    return shlex.join(["liftcheck", verb, *chain(*arguments)])


def _editor(spec: ComparisonSpec, flags: Sequence[Sequence[str]]) -> list[str]:
    """The flag that names an editor: that of the settings, or else the agent itself."""
    if named := [list(words) for words in flags if words[0] in _EDITORS]:
        return named[0]
    typed = {words[0]: words[-1] for words in flags}
    if "--cmd" in typed:
        return ["--editor-cmd", typed["--cmd"]]
    agent = typed.get("--agent", spec.agent.name)
    # A command from the settings is its own name.
    if agent.partition(":")[0] not in ("python", "acp", *registry.agent_names()):
        return ["--editor-cmd", agent]
    has_model = "--model" in typed and not agent.startswith("acp:")
    return ["--editor", f"{agent}:{typed['--model']}" if has_model else agent]
