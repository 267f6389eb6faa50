"""Cases for the author to fill in, in the shape that suits each kind of subject."""

from liftcheck.model.content import Json
from liftcheck.model.subject import Arm
from liftcheck.model.suite import BLANK, BLANK_PROMPT, BLANK_WORDS, Suite

INTRODUCTION = """\
# A template. Put your own words in place of each TODO, and delete the cases that you do not need.
# `liftcheck run` leaves out a case that still holds one. `liftcheck check` finds mistakes for free.
"""
_SHOWN = 5


def for_suite(suite: Suite, arm: Arm) -> list[Json]:
    if suite.tools:
        return _for_tools([tool.name for tool in arm.toolset.tools] if arm.toolset else [])
    kind, skills = (arm.subject.kind, arm.subject.skills) if arm.subject else ("skill", ())
    if kind == "file":
        return _for_repository()
    return _for_text(kind) + _triggers(skills)


def blank_fix(case_id: str, commit: str | None) -> Json:
    return {
        "id": case_id,
        "role": "fix",
        "source": "TODO where the fault was seen",
        **({"fails_on": commit} if commit else {}),
        "kind": "draft",
        "prompt": BLANK_PROMPT,
        "must_not": [BLANK_WORDS],
    }


def todo(what: str) -> str:
    return f"{BLANK} {what}"


def _case(role: str, prompt: str, name: str = "", **rest: object) -> Json:
    return {"id": name or f"first-{role}", "role": role, "prompt": todo(prompt), **rest}


def _for_text(kind: str) -> list[Json]:
    return [
        _case(
            "fix",
            f"a request that the agent gets wrong without the {kind}, in a user's words",
            judge=[todo("a statement that is true of a good reply")],
        ),
        _case(
            "guard",
            f"a request that goes well now, and that an edit of the {kind} could break",
            must_keep=[todo("words that every good reply holds")],
        ),
        _case(
            "control",
            f"ordinary work on a nearby topic, which the {kind} must not make worse",
            must_not=[todo(f"words that show the {kind} being overdone")],
        ),
    ]


def _for_repository() -> list[Json]:
    files = [{"path": "src/example.txt", "content": todo("the code that the task starts from")}]
    return [
        _case(
            "fix",
            "a task in which the agent breaks one of this file's rules, unless it has read it",
            files=files,
            judge=[todo("what the agent's work shows when it keeps the rule")],
        ),
        _case(
            "control",
            "an ordinary question or task, which the rules must not make worse",
            must_keep=[todo("words that every good reply holds")],
        ),
    ]


def _for_tools(names: list[str]) -> list[Json]:
    uses = [
        _case(
            "fix", f"a request that needs {name}, without naming it", f"uses-{name}", calls=[name]
        )
        for name in names[:_SHOWN]
    ]
    unnamed = _case("fix", "a request that needs a tool", calls=[todo("the name of the tool")])
    return [*(uses or [unnamed]), _case("control", "a request that needs no tool", max_calls=0)]


def _triggers(skills: tuple[str, ...]) -> list[Json]:
    loads = [
        {
            "id": f"loads-{skill}",
            "prompt": todo(f"a request that should load {skill}, without naming it"),
            "triggers": {skill: True} if len(skills) > 1 else True,
        }
        for skill in skills[:_SHOWN]
    ]
    near = todo("a request on a nearby topic, which should load no skill")
    return [*loads, {"id": "stays-quiet", "prompt": near, "triggers": False}] if loads else []
