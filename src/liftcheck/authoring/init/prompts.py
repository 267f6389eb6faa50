"""What the drafter is asked."""

import json
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from liftcheck.authoring.init.draft import Draft
from liftcheck.authoring.init.repository import Repository
from liftcheck.authoring.init.rules import TextRule, pages
from liftcheck.display.wording import count, one_line
from liftcheck.engine.calls import RetryingAgent
from liftcheck.model.content import Json
from liftcheck.model.subject import Arm

_REQUESTS_SHOWN = 60
_PAGE_CHARACTERS = 100_000
MOST_RULES, MOST_STATEMENTS = 8, 3

_PLAN = """\
We will test whether this text makes the agent's work better. First say what it is for, on one \
line that starts with "Purpose:": who comes with what job, and what makes the result good for them.
{read}
List the rules next that matter most to that result, the most important first, and at most \
{most}. Prefer those that a capable agent would get wrong without the text. Pass over any whose \
keeping does not show in the work, or takes an account or a service. {pages}For each rule, copy \
the one sentence of the text that states it best. Write one rule a line, starting with "- ", \
and nothing else."""
_READ = """\
On a line that starts with "Read:", name up to eight files of the repository that you need to see \
in order to write realistic tasks for these rules.
"""
_PAGES = "Then add the most important rule of each of these pages that has none yet: {pages}. "

_FORMAT = """\
A test case is a whole job that a real user would hand to the agent, with checks on whether the \
result is good. It is never a question about the rules, nor a request made up to trip one. \
The agent gets each case with the text and without it. {setting}

A case is a JSON object with these keys:
- "id": a few words with hyphens
- "prompt": what the user types, with all the facts that the job needs. It never mentions the \
text, its name, its rules or its examples, and it does not hint at how to answer
- "input": the draft, code or data to work on, if there is any, as untidy as real material is
- "reference": a good reply, if a short one exists{rules}

First check that the job was done, and is correct: an agent that does nothing, or keeps the rules \
and botches the job, must fail. Then check what the user gains from the rules. Do not check for \
the text's own headings, terms or order of steps, unless the user would miss them. Every good \
result must pass every check, so check strings only where one spelling alone is right.
{checks}

Only where the job needs them:
{extras}"""
_IN_REPOSITORY = """\
The agent works in a copy of the repository, in which nothing is installed. Ask for a small \
change that its maintainers might want and that is not made yet, and rely only on code that you \
have seen."""
_READS_REPOSITORY = """\
The agent can read the repository but not change it, so ask for work on its real files that can \
be given in the reply, such as a patch or a review. Rely only on code that you have seen."""
_IN_FOLDER = """\
The agent works in a folder that holds only the case's "files". It may put its work in a file or \
in its reply, so have the user say which if a check depends on that."""
_IN_REPLY = "The agent's reply is its work, so put all that it needs into the request."

_STRING_CHECKS = """\
- "must_keep", "must_not": lists of strings that the reply must hold exactly, or never hold, \
even inside a word or to advise against them
- "matches": a list of regular expressions that are found in the reply"""
_TOOL_CHECKS = """\
- "calls": a list of tools that must be called, each a name or {{"tool": name, "with": arguments}}
- "must_not_call": a list of tools that must not be called. The tools are {tools}"""
_FILE_CHECKS = """\
- Those do not look at files. For a file, a "matches" entry is {"pattern": "...", "file": "its \
path"}, with "min": 0 and "max": 0 to forbid the pattern
- "file_exists": a list of new files that the agent must write, as paths or globs"""
_JUDGE_CHECK = f"""\
- "judge": a list of up to {MOST_STATEMENTS} statements that are true of a good result, each on \
one thing. Their judge sees the request, the case's files, the agent's tool calls, its reply, and \
the files that it wrote or changed. It sees another file only if the statement names its path. It \
never sees the text or the "reference", and runs nothing. So each statement spells out the facts \
to look for, and does not speak of the text, a skill or its rules"""
_FILES = """- "files": small files for its folder, as [{"path": "...", "content": "..."}]"""
_USER = """\
- "user": if the agent should ask questions first, {"goal": "...", "knows": ["a fact that the \
user tells when asked"], "max_turns": 4}. Checks see the last reply, but a judge entry such as \
{"statement": "...", "turn": 1} sees the first"""
_RULES = '\n- "rules": a list of each part of the text that any of its checks rests on, out of: '
# Without a shape at the very end, a small model copies the prompt or makes up a format.
_AS_JSON = """\
Reply with a JSON list of {cases} and nothing else. Use this shape, with the checks that fit:
[{{"id": "...", "prompt": "...", "{check}": ["..."]}}]"""

_FOR_RULE = """\
Write {cases} in which the result depends on this rule of the text: {rule}

Each is a different job, in which the rule comes up by itself, and which a capable agent would \
likely do worse without the text. Check the whole job, and what the rule is there to achieve."""
_FOR_TEXT = "Write {cases} that a capable agent would likely do worse without the text."
_CONTROLS = """\
Write {cases} of ordinary work near the text's topic, where its rules do not apply. An agent \
passes these without the text. It fails only if the text makes it overdo things."""
_TRIGGERS = """\
The agent loads {skill} when a request calls for it. Write requests as real users type them, \
without the name of a skill.
- "load": {each} that call for it. Some ask outright, and others only describe the problem.
- "near_miss": {each} that share its words or topic, but need something else.

Reply with only this JSON object: {{"load": ["..."], "near_miss": ["..."]}}"""
_FOR_REQUEST = """\
A user really made the request below. Write {cases} with that request as its "prompt", and with \
checks that tell a good reply from a bad one. If the user went on to correct the agent, check what \
the correction asks for.

{request}"""
_REPAIR = """\
These test cases for the text have faults. Mend each one, and keep its "id".

{faults}"""


class DraftingCall(NamedTuple):
    wanted: int
    role: str = "fix"
    rule: TextRule | None = None
    skill: str | None = None
    # The request from the user's logs that is to get checks.
    logged: Json | None = None


class Prompts:
    """The drafter's prompts. All open alike, so that a provider can cache the text."""

    def __init__(
        self, arm: Arm, agent: RetryingAgent, repository: Repository | None, *, judged: bool
    ) -> None:
        # The plan's reply gives these three for the prompts after it.
        self.repository = repository.view() if repository else ""
        self.purpose = ""
        self.rule_ids: Sequence[str] = ()
        self._text, self._judged = _text(arm), judged
        self._pages = {page.path: page.text for page in pages(arm.subject)}
        tools = [tool.name for tool in arm.toolset.tools] if arm.toolset else []
        # A command or a function may only reply, but one that is given a repository works in it.
        writes = ("files" if repository else "trace") in agent.abilities.reports
        checks = (
            _JUDGE_CHECK if judged else "",
            _STRING_CHECKS,
            _FILE_CHECKS if writes else "",
            _TOOL_CHECKS.format(tools=", ".join(tools)) if tools else "",
        )
        settings = (_READS_REPOSITORY, _IN_REPOSITORY) if repository else (_IN_REPLY, _IN_FOLDER)
        self._format = partial(
            _FORMAT.format,
            setting=settings[writes],
            checks="\n".join(filter(None, checks)),
            extras="\n".join((_FILES, _USER) if judged else (_FILES,)),
        )

    @property
    def opening(self) -> str:
        opening = f"This text is given to an AI agent:\n\n<text>\n{self._text}\n</text>\n\n"
        if self.repository:
            opening += f"It is for this repository:\n\n<repo>\n{self.repository}\n</repo>\n\n"
        return opening + (f"What the text is for: {self.purpose}\n\n" if self.purpose else "")

    def plan(self) -> str:
        shown = ", ".join(path for path, text in self._pages.items() if text.strip() in self._text)
        return self.opening + _PLAN.format(
            most=MOST_RULES,
            read=_READ if self.repository else "",
            pages=_PAGES.format(pages=shown) if len(self._pages) > 1 else "",
        )

    def of(self, call: DraftingCall, known: Sequence[str]) -> str:
        """Words a call. `known` are the requests of the cases so far."""
        if case := call.logged:
            shown = {key: case[key] for key in ("history", "prompt", "context") if key in case}
            return self._asking(_FOR_REQUEST, 1, (), request=_json(shown))
        if call.role == "trigger":
            skill = f'the skill "{call.skill}"' if call.skill else "this text"
            return self.opening + _TRIGGERS.format(skill=skill, each=count(call.wanted, "request"))
        if not (rule := call.rule):
            task = _CONTROLS if call.role == "control" else _FOR_TEXT
            return self._asking(task, call.wanted, known)
        words, page = rule.text, self._pages.get(rule.file)
        if page and rule.id:
            words += f"\nIt stands in {rule.file}, under {rule.id}."
        if page and page.strip() not in self._text:
            words += f'\n\n<file path="{rule.file}">\n{page[:_PAGE_CHARACTERS]}\n</file>'
        return self._asking(_FOR_RULE, call.wanted, known, rule=words)

    def repair(self, faulty: Sequence[Draft]) -> str:
        faults = "\n\n".join(f"{_json(_models_own(d.data))}\nFault: {d.fault}" for d in faulty)
        return self._asking(_REPAIR, len(faulty), (), faults=faults)

    def _asking(self, task: str, number: int, known: Sequence[str], **words: str) -> str:
        cases, ids = count(number, "test case"), ", ".join(self.rule_ids)
        parts = [self._format(rules=_RULES + ids if ids else "")]
        if known:
            listed = "\n".join(f"- {one_line(text, 240)}" for text in known[-_REQUESTS_SHOWN:])
            parts.append(f"These are the cases so far, so write other jobs:\n{listed}")
        shape = _AS_JSON.format(cases=cases, check="judge" if self._judged else "must_keep")
        return self.opening + "\n\n".join((*parts, task.format(cases=cases, **words), shape))


def _text(arm: Arm) -> str:
    parts = [arm.subject.text] if arm.subject else []
    if arm.toolset:
        parts += filter(None, [arm.toolset.instructions])
        parts += (
            f"Tool {tool.name}: {tool.description}\nArguments: {_json(tool.input_schema)}"
            for tool in arm.toolset.tools
        )
    return "\n\n".join(parts)


def _models_own(case: Json) -> Json:
    ours = ("source", "tags", "role", "repo", "shell")
    return {key: value for key, value in case.items() if key not in ours and value is not None}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
