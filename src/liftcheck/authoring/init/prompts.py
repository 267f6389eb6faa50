"""What the drafting model is asked, and how its replies are read."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from liftcheck.authoring.init.rules import TextRule
from liftcheck.display.wording import count, one_line
from liftcheck.formats.documents import Node, parse_json, parse_yaml
from liftcheck.model.content import Json
from liftcheck.model.subject import Arm
from liftcheck.text import code_fences

_REQUESTS_SHOWN = 20

_RULES = """\
List the rules that this text gives the agent, the most important first, and at most {most}. \
Take only those whose keeping shows in the agent's work. For each rule, copy the one sentence of \
the text that states it best. Write one rule a line, starting with "- ", and nothing else."""

_FORMAT = """\
A case is a JSON object with these keys:
- "id": a few words with hyphens
- "prompt": what a real user types, with all the detail that the task needs. It never mentions \
the text, its name, its rules or its examples, and it does not hint at how to answer
- "input": the draft, code or data to work on, if there is any
- "reference": a short, good reply

It also needs at least one check. Choose the first kind that every good reply passes and a bad \
one fails:
{checks}

Only where the task needs them:
{extras}"""

_STRING_CHECKS = """\
- "must_not": a list of strings that a good reply never holds
- "must_keep": a list of exact strings that every good reply holds
- "matches": a regular expression that is found in every good reply"""
_TOOL_CHECKS = """\
- "calls": a list of tools that must be called, each a name or {{"tool": name, "with": arguments}}
- "must_not_call": a list of tools that must not be called. The tools are {tools}"""
_FILE_CHECK = '- "file_exists": a list of files that the agent must write in its folder'
_JUDGE_CHECK = """\
- "judge": a list of one or two statements that are true of a good reply. Their reader has not \
seen the text, so each says exactly what to look for"""
_FILES = """\
- "files": small files for the agent's folder, which is otherwise empty, as \
[{"path": "...", "content": "..."}]"""
_USER = """\
- "user": if the agent should ask questions first, {"goal": "...", "knows": ["a fact that the \
user tells when asked"], "max_turns": 4}. Checks see the last reply, but a judge entry such as \
{"statement": "...", "turn": 1} sees the first"""
# Without a shape at the very end, a small model copies the prompt or makes up a format.
_AS_JSON = """\
Reply with a JSON list of {cases} and nothing else. Use this shape, with the checks that fit:
[{{"id": "...", "prompt": "...", "reference": "...", "must_not": ["..."]}}]"""

_FOR_RULE = """\
Write {cases} for this rule of the text: {rule}

An agent gets each case with the text and without it. Choose a situation that tempts it to break \
the rule, so that it is likely to fail without the text. Check this rule alone."""
_FOR_TEXT = """\
Write {cases} that show whether the text makes the agent better at its job. An agent gets each \
case with the text and without it, and should be likely to fail without it."""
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
the correction asks for. Add "rules": a list with the id of each of these rules that it tests.
{rules}

{request}"""
_REPAIR = """\
These test cases for the text have faults. Mend each one, and keep its "id".

{faults}"""

# No key that reads a file or runs a command: a model's words are never executed.
CHECK_KEYS = (
    *("literals", "must_keep", "unchanged", "max_change", "max_len_ratio", "must_not"),
    *("must_have_any", "max_first_line", "matches", "equals", "json_schema", "file_exists"),
    *("judge", "triggers", "calls", "must_not_call", "call_order", "max_calls"),
)
_KEPT_KEYS = (
    *("id", "role", "rules", "kind", "context", "system", "prompt", "input", "files"),
    *("follow_ups", "user", *CHECK_KEYS, "reference"),
)
# Models add these to explain themselves, or they are ours to set.
_OF_NO_EFFECT = ("description", "rule", "reason", "notes", "title", "tags", "source", "split")
_SYNONYMS = {
    **dict.fromkeys(("query", "request", "question", "task"), "prompt"),
    **dict.fromkeys(("contains", "must_contain", "must_include", "must_have"), "must_keep"),
    **dict.fromkeys(("not_contains", "must_not_contain"), "must_not"),
    **dict.fromkeys(("assertions", "expectations", "criteria"), "judge"),
    **dict.fromkeys(("expected", "expected_output", "answer"), "reference"),
    "name": "id",
    "regex": "matches",
    "should_trigger": "triggers",
}
_BULLET = re.compile(r"^[ \t]*(?:[-*+•]|\d+[.)])[ \t]+(.+)", re.MULTILINE)
# As JavaScript or Python would write it.
_BARE_PATTERN = re.compile(r'("matches": ?)(?:/(.+)/|r"(.+)")(?=,?$)', re.MULTILINE)
# The last two are left over from the shape that the prompt shows.
_EMPTY: tuple[object, ...] = (None, "", [], {}, "...", ["..."])
_MOST_ENTRIES = 300


class Prompts:
    """The drafter's prompts. The text comes first in each, so that a provider can cache it.

    `tools` and `can_write` say what the agent is seen to do; `judged` offers a judge.
    """

    def __init__(self, arm: Arm, tools: Sequence[str], *, can_write: bool, judged: bool) -> None:
        self._opening = f"This text is given to an AI agent:\n\n<text>\n{_text(arm)}\n</text>\n\n"
        checks = (
            _STRING_CHECKS,
            _TOOL_CHECKS.format(tools=", ".join(tools)) if tools else "",
            _FILE_CHECK if can_write else "",
            _JUDGE_CHECK if judged else "",
        )
        extras = (_FILES, _USER) if judged else (_FILES,)
        self._format = _FORMAT.format(
            checks="\n".join(filter(None, checks)), extras="\n".join(extras)
        )

    def rules(self, most: int) -> str:
        return self._opening + _RULES.format(most=most)

    def cases(self, rule: TextRule | None, number: int, known: Sequence[str]) -> str:
        """The prompt for a rule's cases. `known` are requests that the suite has already."""
        task = _FOR_RULE if rule else _FOR_TEXT
        return self._asking(task, number, known, rule=rule.text if rule else "")

    def controls(self, number: int, known: Sequence[str]) -> str:
        return self._asking(_CONTROLS, number, known)

    def triggers(self, skill: str | None, number: int) -> str:
        named = f'the skill "{skill}"' if skill else "this text"
        return self._opening + _TRIGGERS.format(skill=named, each=count(number, "request"))

    def checks_for(self, case: Json, rules: Sequence[TextRule]) -> str:
        listed = "\n".join(f"- {rule.id}: {rule.text}" for rule in rules)
        shown = {key: case[key] for key in ("history", "prompt", "context") if key in case}
        return self._asking(_FOR_REQUEST, 1, (), rules=listed, request=_json(shown))

    def repair(self, faulty: Sequence[tuple[Json, str]]) -> str:
        faults = "\n\n".join(f"{_json(case)}\nFault: {fault}" for case, fault in faulty)
        return self._asking(_REPAIR, len(faulty), (), faults=faults)

    def _asking(self, task: str, number: int, known: Sequence[str], **words: str) -> str:
        cases = count(number, "test case")
        parts = [self._format, task.format(cases=cases, **words)]
        if known:
            listed = "\n".join(
                f"- {one_line(request, 160)}" for request in known[-_REQUESTS_SHOWN:]
            )
            parts.append(f"The suite has these requests already, so write others:\n{listed}")
        return self._opening + "\n\n".join((*parts, _AS_JSON.format(cases=cases)))


def _text(arm: Arm) -> str:
    parts = [arm.subject.text] if arm.subject else []
    if arm.toolset:
        parts += filter(None, [arm.toolset.instructions])
        parts += (
            f"Tool {tool.name}: {tool.description}\nArguments: {_json(tool.input_schema)}"
            for tool in arm.toolset.tools
        )
    return "\n\n".join(parts)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def cases_in(reply: str, left_out: set[str]) -> list[Json]:
    """The cases in a reply. Adds to `left_out` the keys that a draft may not hold."""
    reply = _BARE_PATTERN.sub(lambda match: match[1] + json.dumps(match[2] or match[3]), reply)
    for document in _documents(reply):
        listed = _listed(document) or [document]
        if entries := [node for node in listed if _is_case(node)]:
            break
    else:
        entries = [node for node in _whole_objects(reply) if _is_case(node)]
    return [_case(node, left_out) for node in entries[:_MOST_ENTRIES]]


def quotes_in(reply: str) -> list[str]:
    """The entries of a list of rules: in JSON, with bullets or numbers, or a line each."""
    if cases_in(reply, set()):
        return []
    if not (quotes := _BULLET.findall(reply)):
        for document in _documents(reply):
            quotes = quotes or [
                max(_texts(entry), key=len, default="") for entry in _listed(document)
            ]
    return (quotes or [line for line in reply.splitlines() if line.strip()])[:_MOST_ENTRIES]


def triggers_in(reply: str) -> list[Json]:
    labelled = [
        {"prompt": max(_texts(item), key=len, default=""), "triggers": label}
        for document in (*_documents(reply), *_whole_objects(reply))
        for key, label in (("load", True), ("near_miss", False))
        if (requests := _fields(document).get(key))
        for item in (requests.items or ())[:_MOST_ENTRIES]
    ]
    return labelled or [case for case in cases_in(reply, set()) if "triggers" in case]


def _documents(reply: str) -> Iterator[Node]:
    """Yields each way to read the reply as data. YAML also takes JSON that is a little off."""
    spans = (reply[reply.find(start) : reply.rfind(end) + 1] for start, end in ("[]", "{}"))
    for text in dict.fromkeys((reply, *(fence.code for fence in code_fences(reply)), *spans)):
        if document := parse_json(text, "reply", []) or parse_yaml(text, "reply", []):
            yield document


def _whole_objects(reply: str) -> Iterator[Node]:
    """Yields the whole objects of a reply that was cut off, or whose list is broken."""
    decoder, done = json.JSONDecoder(strict=False), 0
    for opening in islice(re.finditer(r'\{\s*"', reply), _MOST_ENTRIES):
        if opening.start() >= done:
            try:
                value, done = decoder.raw_decode(reply, opening.start())
            except (ValueError, RecursionError):
                continue
            yield from filter(None, [parse_json(json.dumps(value), "reply", [])])


def _listed(document: Node) -> list[Node]:
    """The list itself, or the one that a wrapper such as {"cases": [...]} holds."""
    if _is_case(document):
        return []
    holders = (document, *(document.mapping or {}).values())
    return next((node.items for node in holders if node.items), [])


def _fields(node: Node) -> dict[str, Node]:
    named = ((re.sub(r"[\s-]", "_", key.lower()), v) for key, v in (node.mapping or {}).items())
    return {_SYNONYMS.get(key, key): value for key, value in named}


def _is_case(node: Node) -> bool:
    return not _fields(node).keys().isdisjoint(("prompt", "input"))


def _case(node: Node, left_out: set[str]) -> Json:
    fields = _fields(node)
    if nested := fields.pop("checks", None):
        for part in nested.items or [nested]:
            fields = _fields(part) | fields
    values = {key: _plain(value) for key, value in fields.items()}
    values = {key: value for key, value in values.items() if value not in _EMPTY}
    left_out.update(values.keys() - {*_KEPT_KEYS, *_OF_NO_EFFECT})
    if isinstance(files := values.get("files"), dict) and "content" not in files:
        values["files"] = [{"path": path, "content": text} for path, text in files.items()]
    elif isinstance(files, dict):
        values["files"] = [files]
    return {key: values[key] for key in _KEPT_KEYS if key in values}


def _plain(node: Node) -> Any:
    """The node as plain data, in which a version such as 1.10 keeps its spelling."""
    if node.mapping is not None:
        return {key: _plain(value) for key, value in node.mapping.items()}
    if node.items is not None:
        return [_plain(item) for item in node.items]
    respelt = type(node.value) in (int, float) and str(node.value) != node.text
    return node.text if respelt else node.value


def _texts(node: Node) -> list[str]:
    return [text for child in (node, *(node.mapping or {}).values()) if (text := child.text)]
