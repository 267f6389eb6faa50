"""A key that nobody knows, put into each mapping of each format, is applied or named."""

import copy
import json
import random

import pytest
from support.plugins import Plugin, front

from liftcheck import formats

CALL = {"tool": "close", "with": {"id": 7}}
NATIVE = {
    "tools": {"command": "true", "env": {"A": "b"}},
    "review": [{"text": "Which?", "kind": "choice"}],
    "defaults": {"tags": ["a"]},
    "mocks": {"close": [{"when": {"id": 7}, "sequence": [{"result": "a"}, {"error": "b"}]}]},
    "cases": [
        {
            "id": "a",
            "prompt": "Go.",
            "files": [{"path": "a.txt", "content": "a"}],
            "history": [
                {"user": "Hello."},
                {"role": "assistant", "content": [{"type": "text", "text": "Hi."}]},
                {"assistant": "So.", "calls": [CALL | {"result": "Closed."}]},
            ],
            "follow_ups": ["And?"],
            "user": {"goal": "A report."},
            "shell": [{"pattern": "^gh", "stdout": "a"}],
            "matches": [{"pattern": "a", "flags": "i"}],
            "must_not": [{"turn": 1, "value": "b"}],
            "file_exists": [{"path": "a.txt"}],
            "script": [{"command": "true"}],
            "judge": [{"statement": "Is kind."}],
            "calls": [CALL],
            "must_not_call": [{"tool": "open"}],
            "call_order": [CALL],
        }
    ],
}
EVALS = {
    "skill_name": "tidy",
    "evals": [
        {
            "id": 1,
            "prompt": "Go.",
            "files": [{"path": "a.txt", "content": "a"}],
            "expected": {"criteria": ["Is kind."]},
            "assertions": [
                {"text": "Is short."},
                {"type": "semantic", "value": "Is clear."},
                {"type": "contains", "value": "a", "file": "a.txt"},
                {"type": "must_not", "pattern": "b"},
                {"type": "file_exists", "path": "a.txt"},
                {"type": "tool_call", "tool": "Read"},
                {"contains": "a"},
            ],
        }
    ],
    "triggers": {"should_trigger": [{"text": "Tidy it."}]},
}
GRADERS = [
    {"name": "a", "type": "regex", "pattern": "a", "target": {"source": "file", "path": "a"}},
    {"name": "b", "type": "tool_order", "before": {"tool": "Read"}, "after": "Write"},
    {"name": "c", "type": "llm", "criteria": "Is kind."},
]
CASE_YAML = {
    "schema_version": "1.1",
    "name": "one",
    "execution": {"prompt": "Go.", "env": {"EVAL_A": "b"}},
    "context": {"add_dirs": []},
    "graders": GRADERS,
}
FILES = {
    "evals/cases.json": NATIVE,
    "evals/cases/a.json": {"prompt": "Go.", "must_not": ["x"]},
    "evals/evals.json": EVALS,
    "evals/single.json": EVALS["evals"][0],
    "evals/queries.json": {"queries": [{"query": "Tidy it.", "should_trigger": True}]},
    "evals/one/case.yaml": CASE_YAML,
    "evals/two/prompt.md": {"tags": ["tidy"]},
    "evals/two/graders/says.md": {"type": "regex"},
    "evals/mocks/db/rows.md": {"expect": {"id": "number"}},
    "evals/mocks/db/_tools.json": {"tools": [{"name": "rows", "inputSchema": {"type": "object"}}]},
}


def mappings(value):
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value:
        if isinstance(inner, dict | list):
            yield from mappings(inner)


@pytest.mark.parametrize("file", FILES)
def test_an_unknown_key_is_applied_or_named_wherever_it_stands(project, file):
    plugin, chance = Plugin(project), random.Random(file)
    if "mocks" in file or "two" in file:
        plugin.case("two")
        plugin.write("evals/mocks/db/rows.md", "Two rows.")

    def load(data):
        text = json.dumps(data)
        plugin.write(file, front(text, "Go.") if file.endswith(".md") else text)
        return formats.load([plugin.root / "evals"])

    sound = json.loads(json.dumps(FILES[file]))
    assert load(sound).problems == ()
    for position in range(len(list(mappings(sound)))):
        for value in (True, 7, "zebra", ["Is striped."], {"deep": 1}):
            key = "".join(chance.choices("bcdfgjkqvwxz", k=9))
            data = copy.deepcopy(sound)
            holder = list(mappings(data))[position]
            holder[key] = value

            loaded = load(data)

            refused = any(problem.severity == "error" for problem in loaded.problems)
            assert refused or key in repr(loaded), holder


def test_a_key_that_many_cases_carry_is_named_once(project):
    cases = [{"id": f"c{n}", "prompt": "Go.", "must_not": "x", "owner": "ops"} for n in range(9)]

    (problem,) = formats.load([project.skill(cases)]).problems

    assert '"owner"' in problem.message and "8 more times" in problem.message


@pytest.mark.parametrize(
    ("keys", "typed", "ours"),
    [
        ({"calls": [{"tool": "close", "args": {"id": 7}}]}, "args", "with"),
        ({"calls": [{"name": "close"}]}, "name", "tool"),
        ({"matches": {"pattern": "a", "count": 2}}, "count", "times"),
        ({"matches": {"pattern": "a", "target": "trace"}}, "target", "in"),
        ({"judge": {"criteria": "It is short."}}, "criteria", "statement"),
        ({"file_exists": {"glob": "*.md"}}, "glob", "path"),
        ({"script": {"run": "true"}}, "run", "command"),
        ({"test": {"cmd": "true"}}, "cmd", "command"),
        ({"repo": {"path": ".", "commit": "HEAD"}}, "commit", "ref"),
        ({"files": [{"dest": "a.txt", "content": "a"}]}, "dest", "to"),
        ({"user": {"goal": "A report.", "facts": ["It is May."]}}, "facts", "knows"),
        ({"shell": [{"command": "^git"}]}, "command", "pattern"),
        ({"shell": {"^git": {"error": "rejected"}}}, "error", "stderr"),
        ({"mocks": {"close": [{"when": {"id": 7}, "returns": "a"}]}}, "returns", "result"),
        ({"history": [{"tool": "a", "args": {}, "result": "b"}]}, "args", "with"),
    ],
)
def test_another_word_for_a_key_is_an_error_that_names_the_key(project, keys, typed, ours):
    case = {"id": "a", "prompt": "Go.", "must_not": ["x"], **keys}

    (problem,) = formats.load([project.write("evals/cases.json", [case])]).problems

    assert (problem.severity, problem.hint) == ("error", f'did you mean "{ours}"?')
    assert f'"{typed}"' in problem.message
