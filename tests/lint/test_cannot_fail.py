import pytest
from support.checking import problems
from support.tools import tool

import liftcheck

LINK = tool(
    "link",
    url={"type": "string"},
    depth={"anyOf": [{"type": "integer"}, {"type": "null"}]},
    target={"$ref": "#/$defs/Target"},
    targets={"type": "array", "items": {"$ref": "#/$defs/Target"}},
    extra={"type": "object"},
    span={"type": "object", "properties": {"min": {"type": "integer"}}},
)
LINK["inputSchema"]["$defs"] = {
    "Target": {
        "type": "object",
        "properties": {"kind": {"enum": ["pr", "issue"]}, "parent": {"$ref": "#/$defs/Target"}},
    }
}


def suite(project, *forbidden):
    project.write("tools.json", {"tools": [LINK]})
    cases = [{"id": "a", "prompt": "Go.", "shell": True, "must_not_call": list(forbidden)}]
    project.write("evals/cases.json", {"tools": {"file": "tools.json"}, "cases": cases})
    return project.root


def test_matchers_that_a_valid_call_could_meet_are_accepted(project):
    arguments = [
        {"url": {"regex": "7$", "contains": "acme"}, "depth": {"min": 1, "max": 3}},
        {"depth": None, "url": "absent", "target": {"absent": False}},
        {"target.parent.parent.kind": "pr", "targets[0]": {"kind": "issue"}},
        {"targets": {"contains": {"kind": "pr"}}, "target": {"equal": {"kind": "pr"}}},
        {"extra.anything.at": {"all": 1}, "span": {"min": 5}},
        {"absent": ["url"]},
    ]
    entries = [{"tool": "link", "with": wanted} for wanted in arguments]

    assert problems(suite(project, *entries, {"tool": ["link", "Read"], "with": {"a": 1}})) == []


def test_a_matcher_that_no_valid_call_could_meet_is_refused_before_any_call(project):
    arguments = {
        '"address", which is not one of': {"address": {"regex": "7$"}},
        '"pattern", which is not one of': {"pattern": "7$"},
        '"target.knd", which is not one of': {"target": {"knd": "pr"}},
        '"targets.kind", which is not one of': {"targets.kind": "pr"},
        '"targets[].id", which is not one of': {"targets": {"contains": {"id": 7}}},
        '"target.kind", which is never "PR"': {"target.kind": "PR"},
        '"depth", which is never "7"': {"depth": "7"},
        '"url", which is never a number': {"url": {"min": 1}},
        "min 5 above max 1": {"depth": {"min": 5, "max": 1}},
        '"force", which is not one of': {"absent": "force"},
    }
    entries = [{"tool": "link", "with": wanted} for wanted in arguments.values()]
    root = suite(project, *entries, {"tool": "shell", "with": {"cmd": "rm"}})

    reported = problems(root)

    assert {(p["code"], p["severity"]) for p in reported} == {("unknown-argument", "error")}
    for words, problem in zip([*arguments, '"cmd"'], reported, strict=True):
        assert words in problem["message"]
    with pytest.raises(liftcheck.SuiteError, match="address"):
        liftcheck.run(root, agent=lambda request: "Done.", against="none", store=":memory:")


@pytest.mark.parametrize(
    ("keys", "severities"),
    [
        ({"file_exists": "*.md"}, ["error"]),
        ({"matches": {"pattern": "Total", "file": "report.md"}, "must_not": "sorry"}, ["error"]),
        ({"matches": {"pattern": "TODO", "file": "report.md", "max": 0}}, ["error"]),
        ({"file_exists": "report.md", "must_keep": "Done"}, ["warning"]),
        ({"file_exists": "report.md", "role": "guard"}, []),
        ({"file_exists": ["report.md", "summary.md"]}, []),
        ({"file_exists": "report.md", "judge": "The report has a second table."}, []),
        ({"matches": {"pattern": "Total: 9", "file": "report.md"}}, []),
    ],
)
def test_a_check_that_the_cases_own_files_meet_is_refused(project, keys, severities):
    case = {"id": "a", "prompt": "Update it.", "files": {"report.md": "Total: 3"}, **keys}

    reported = problems(project.skill([case]))

    assert [(p["code"], p["severity"]) for p in reported] == [
        ("never-fails", s) for s in severities
    ]
