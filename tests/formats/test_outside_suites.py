"""Suites from public repositories, against the index that comes with them."""

import csv
import re
from pathlib import Path

import pytest
from support.model_server import Call, Say

import liftcheck

pytestmark = pytest.mark.outside_suites

LEFT_OUT = {"missing-fixture", "missing-file"}


def test_each_suite_loads_with_its_cases_and_its_expected_outcome(outside_suites):
    with (outside_suites / "INDEX.tsv").open(encoding="utf-8") as index:
        rows = list(csv.DictReader(index, delimiter="\t"))
    found = {}
    for row in rows:
        checked = liftcheck.check(outside_suites / row["path"])
        errors = {problem.code for problem in checked.problems if problem.severity == "error"}
        # It fails `check`, though the other runner accepts the grader.
        errors.discard("missing-key")
        outcome = "broken" if errors - LEFT_OUT else "omitted" if errors else "ok"
        found[row["path"]] = (checked.suites, checked.cases, outcome)

    assert rows
    assert found == {row["path"]: (1, int(row["cases"]), row["expect"]) for row in rows}


def test_a_search_of_each_repository_finds_the_same_suites(outside_suites):
    expected = {}
    with (outside_suites / "INDEX.tsv").open(encoding="utf-8") as index:
        for row in csv.DictReader(index, delimiter="\t"):
            suites, cases = expected.get(name := Path(row["path"]).parts[0], (0, 0))
            expected[name] = (suites + 1, cases + int(row["cases"]))

    checked = {name: liftcheck.check(outside_suites / name) for name in expected}

    assert {name: (one.suites, one.cases) for name, one in checked.items()} == expected


@pytest.mark.loopback_only
@pytest.mark.parametrize(
    ("suite", "options", "lift"),
    [
        ("0xSagaCity__socratic", ["--case", "teaches-*"], 1),
        ("aws-samples__*/examples/data-analysis/evals/evals.json", ["--case", "script-*"], 1 / 3),
        ("aws-samples__*/examples/data-analysis/evals/eval_queries.json", ["--case", "1,10"], None),
    ],
    ids=["plugin-eval", "evals.json", "triggers"],
)
def test_a_suite_of_each_format_runs_through_claude_code(
    outside_suites, project, model_server, agent_env, suite, options, lift
):
    """The model loads the skill whenever it can, and the judge passes whoever did."""

    def script(request):
        if "VERDICT" in request.text:
            return f"VERDICT: {'PASS' if 'By the book' in request.text else 'FAIL'}"
        skill = re.search(r"(?m)^- ((?:[\w-]+:)?(?:socratic|data-analysis)):", request.text)
        if skill and not request.tool_results:
            return Say(calls=[Call("Skill", {"skill": skill[1]})])
        return "By the book." if skill else "Off the cuff."

    model_server.script = script
    result = project.liftcheck(
        *("run", next(outside_suites.glob(suite)), *options, "--runs", 1, "--json"),
        *("--agent", "claude", "--store", project.root / "store"),
        env=agent_env("claude"),
    ).json

    assert result["status"] == "complete"
    if lift is None:
        triggers = result["arms"]["candidate"]["triggers"]
        assert (triggers["precision"], triggers["recall"], triggers["misses"]) == (0.5, 1, ["10"])
    else:
        assert result["lift"]["estimate"] == pytest.approx(lift, abs=0.001)
