"""The commands to go on with. Each works as it is printed."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from liftcheck import registry
from liftcheck.agents.coding.grants import SHELL, Grants
from liftcheck.authoring.init.context import Wanted
from liftcheck.authoring.init.drafting import DEFAULT_CASES
from liftcheck.diagnostics import shown
from liftcheck.engine.runner import Runner
from liftcheck.model.authoring import SuggestedCommand
from liftcheck.model.suite import Suite
from liftcheck.options import Options
from liftcheck.reports.command_line import suggest, to_repeat, without

# A limit that was meant for drafting would cut the run short.
_ONLY_FOR_INIT = ("max_cost", "max_trials")
_MODEL_APIS = ("anthropic", "openai")


def with_judge(options: Options) -> Options:
    """Makes the agent the judge and the user, as a coding agent is, unless another is named."""
    if options.judge or options.judge_cmd:
        return options
    if options.cmd:
        return replace(options, judge_cmd=options.cmd)
    if registry.agent_specs(options)[0].name in registry.CODING_AGENTS:
        return options
    return replace(options, judge=options.agent[:1])


def after(
    runner: Runner, overrides: Mapping[str, Any], suites: Sequence[Suite], wanted: Wanted
) -> list[SuggestedCommand]:
    """Suggests the commands that follow `init`, given the suites as they now stand on the disk."""
    case_id = wanted.case_id
    place = suites[0].root if len(suites) == 1 else runner.project.path
    if len(suites) > 1:
        suites = runner.project.load([place]).suites
    elif runner.project.load([place]).suite_count > 1:
        # The folder would stand for other suites too, such as those of a repository's skills.
        place = suites[0].path
    where = shown(place)
    options, flags = runner.options, without(overrides, *_ONLY_FOR_INIT)
    if agent := _agent_to_suggest(runner, for_tasks=wanted.from_commits):
        if wanted.from_commits:
            options, flags = replace(options, model=()), without(flags, "model", "base_url")
        options, flags["agent"] = replace(options, agent=(agent,)), agent
    drafting = to_repeat(flags)
    flags = without(flags, "editor", "editor_cmd", "editor_base_url")
    cases = [case for suite in suites for case in suite.cases]
    filled = [case for case in cases if not case.unfilled and not case.only_triggers]
    needing = filled if filled and case_id is None else cases
    judged = any(c.judged or c.agent_input.user or c.agent_input.has_played_tools for c in needing)
    if judged and (judging := with_judge(options)) is not options:
        flags |= {"judge": judging.judge, "judge_cmd": judging.judge_cmd}
    if grants := _lacking_grants(options, suites):
        flags["allow_tools"] = (*options.allow_tools, *grants)
    flags = to_repeat(flags)
    check = suggest("free", "check", where, {})
    if case_id is not None:
        once = flags | {"runs": 1, "case": case_id, "against": "none"}
        proof = suggest("after the fix", "prove", where, flags | {"case": case_id})
        return [check, suggest("see it fail", "run", where, once), proof]
    if not filled and any(case.unfilled for case in cases):
        # An agent from the settings drafts only when it is asked to.
        asked = {} if flags.get("agent") or flags.get("cmd") else {"cases": DEFAULT_CASES}
        draft = suggest("have a model draft the cases", "init", where, drafting | asked)
        return [draft, check, suggest("once you have filled in a TODO", "run", where, flags)]
    if all(case.role == "control" for case in filled):
        purpose = "no case can show a lift yet, so add one"
        return [suggest(purpose, "init", where, {"case": "first-fix"})]
    if not any(suite.subject or suite.instructions for suite in suites):
        purpose = "the pass rate; once a committed tool is edited, the verdict on that"
        return [suggest(purpose, "run", where, flags)]
    if suites[1:] and all(s.subject and (s.subject / "SKILL.md").is_file() for s in suites):
        return [suggest("which skills to keep", "audit", where, flags)]
    return [suggest("the verdict", "run", where, flags)]


def _lacking_grants(options: Options, suites: Sequence[Suite]) -> list[str]:
    """Lists the tools that cases ask for, and the shell for a coding task or a skill's scripts."""
    if not any(spec.name in registry.CODING_AGENTS for spec in registry.agent_specs(options)):
        return []
    asked: list[str] = []
    for suite in suites:
        has_scripts = suite.subject and any(
            any(suite.subject.glob(place)) for place in ("scripts/*", "skills/*/scripts/*")
        )
        for case in (case for case in suite.cases if not case.only_triggers):
            asked += case.agent_input.allowed_tools
            if (has_scripts or case.repo) and case.agent_input.shell is None:
                asked.append(SHELL)
    return list(filter(Grants(options.allow_tools).lacks, dict.fromkeys(asked)))


def _agent_to_suggest(runner: Runner, *, for_tasks: bool) -> str | None:
    """Picks an agent where none was chosen, or where a model's API would get coding tasks."""
    options, env = runner.options, runner.project.env
    chosen = registry.agent_specs(options)[0].name if options.agent or options.cmd else None
    if chosen and not (for_tasks and chosen in (*_MODEL_APIS, "local")):
        return None
    installed = [name for name in registry.AGENT_CLIS if shutil.which(name, path=env.get("PATH"))]
    keyed = [name for name in _MODEL_APIS if env.get(f"{name.upper()}_API_KEY")]
    return [*installed, *(registry.AGENT_CLIS if for_tasks else keyed), "local"][0]
