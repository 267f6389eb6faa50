"""The names that authors give to the keys of a case, also in camelCase or with hyphens."""

import functools
import re

from msgspec import structs

from liftcheck.formats.nodes import Node

PROMPTS = (
    *("prompt", "query", "question", "task", "text", "user_prompt", "input", "turns"),
    "prompt_file",
)
OUTCOMES = (
    *("expected_output", "ground_truth", "expected_outcome", "expected_result"),
    *("expected_response", "expected_answer"),
)
SKILLS = ("skill", "skill_name", "skills")
# Each with whether `true` under it means that the skill should fire.
LABELS = {
    **dict.fromkeys(("should_trigger", "should_fire", "should_activate"), True),
    **dict.fromkeys(("expected_trigger", "expect_trigger", "expect_activation"), True),
    "should_not_trigger": False,
}
USUAL_LISTS = ("expectations", "assertions", "expected_behavior", "expected", "anti_assertions")
# The name of any other key of a case tells what kind of list it holds.
_STATEMENTS = re.compile(
    r"(?!.*(baseline|without|bad|wrong|fail|neg|anti|not?_|skip|disabled|old_|optional))"
    r"(.*_)?(assert(ion)?s?|expectations?|criteria|rubrics?)|expects?|checks|checklist"
    r"|((expected|required|desired|key|quality|output)_)?(behaviou?rs?|checks)"
    r"|graders|scorers|evaluators|validators"
    r"|expected|(must|should)(_do|_have|_include|_mention)?"
)
TO_AVOID = re.compile(
    r"(forbidden|prohibited|disallowed|unexpected|unwanted|undesired|negative|fail(ure)?)"
    r"(_(assertions|expectations|criteria|checks|behaviou?rs?|actions|modes|conditions))?"
    r"|(must|should)_not(_do|_have|_include|_mention)?|red_flags"
    r"|anti_(patterns?|behaviou?rs?|expectations|criteria)"
)
WANTED_STRINGS = re.compile(
    r"((must|should|expected|output)_)?contains?|(expected|required)_(keywords|strings|phrases)"
)
FORBIDDEN_STRINGS = re.compile(
    r"((must|should|expected|output)_)?not_contains?|forbidden_(keywords|strings|phrases|words)"
)

# Any other key keeps its spelling, since it may be an id, and a message may have to name it.
_READ = re.compile(
    r"(should|expect(ed)?|skill|eval|is|min|max|ignore|case|tool)_[a-z_]+"
    r"|[a-z_]+_(prompt|files?|dir|path)|ground_truth|test_cases|near_neighbor|follow_ups"
    r"|prompt_baseline|allowed_tools|timeout_seconds|input_match"
)


@functools.lru_cache(maxsize=1024)
def snake_case(key: str) -> str:
    return re.sub(r"-|(?<=[a-z])(?=[A-Z])", "_", key).lower()


@functools.lru_cache(maxsize=1024)
def holds_assertions(key: str) -> bool:
    strings = (WANTED_STRINGS, FORBIDDEN_STRINGS)
    return holds_statements(key) or any(kind.fullmatch(key) for kind in strings)


def holds_statements(key: str) -> bool:
    """Tells whether the key holds sentences for a judge, as against strings to look for."""
    return key in USUAL_LISTS or bool(_STATEMENTS.fullmatch(key) or TO_AVOID.fullmatch(key))


def is_graded_key(key: str) -> bool:
    """Tells whether a case's key, however it is spelt, says what is expected."""
    return (name := snake_case(key)) in OUTCOMES or holds_assertions(name)


def is_labelled(case: Node) -> bool:
    return case.get(*LABELS) is not None


def is_graded(case: Node) -> bool:
    return case.get(*OUTCOMES, *filter(holds_assertions, case.mapping or ())) is not None


def skill_of(case: Node) -> str | None:
    node = case.get(*SKILLS)
    return node.listed[0].text if node and len(node.listed) == 1 else None


def respelt(node: Node) -> Node:
    """Copies a document, with the usual spelling for each key that is read."""
    if node.items is not None:
        return structs.replace(node, value=[respelt(item) for item in node.items])
    if node.mapping is None:
        return node
    values: dict[str, Node] = {}
    lines: dict[str, int] = {}
    for typed, inner in node.mapping.items():
        key = snake_case(typed)
        is_case_id = inner.get("prompt") is not None
        is_read = _READ.fullmatch(key) or holds_assertions(key)
        if not is_read or is_case_id or key in node.mapping or key in values:
            key = typed
        is_data = key in OUTCOMES or key.endswith("files")
        values[key], lines[key] = inner if is_data else respelt(inner), node.key_place(typed).line
    return structs.replace(node, value=values, key_lines=lines)
