import pytest
from support.checking import codes, only_problem, problems, run_once

SKILL = """
Prefer short words, and cut every phrase that the reader can do without.

Before: In order to facilitate the deployment we will utilize the staging cluster first.
After: To deploy, we use the staging cluster first.

If nothing needs a change, reply: No changes are needed here.
"""


def case(**keys):
    return {"id": "a", "prompt": "Tidy this up.", **keys}


def test_a_failing_reference_is_reported_where_it_stands(project):
    skill = project.skill([case(kind="revise", input="We utilize v2.4.1.", must_not=["utilize"])])
    project.write("skills/tidy/evals/references.json", {"b": "Fine.", "a": "We utilize v2.4."})

    stranger, failing = problems(skill)

    assert (stranger["code"], stranger["severity"]) == ("unknown-name", "warning")
    assert (failing["code"], failing["line"]) == ("reference-fails", 3)
    assert failing["file"].endswith("references.json")
    assert "v2.4.1" in failing["message"] and "must_not" in failing["message"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (
            {"kind": "unchanged", "input": "We utilize it.", "must_not": "utilize"},
            "reference-fails",
        ),
        ({"kind": "revise", "input": "We use it.", "must_not": "utilize"}, "input-passes"),
        ({"kind": "revise", "input": "We use it.", "judge": "It is shorter."}, None),
        ({"must_keep": "Utilized", "must_not": "utilize", "reference": "Fine."}, "never-passes"),
        ({"must_have_any": ["red", "blue"], "must_not": "red"}, None),
        ({"must_have_any": ["red", "blue"], "must_not": ["red", "blue"]}, "never-passes"),
        ({"equals": "yes", "must_keep": "no"}, "never-passes"),
        ({"calls": "mcp__app__get", "must_not_call": "get"}, "never-passes"),
        ({"calls": "get", "must_not_call": [{"tool": "get", "with": {"n": 1}}]}, None),
        ({"calls": ["get", "put"], "max_calls": 1}, "never-passes"),
        ({"calls": [{"tool": "get", "min": 0}]}, "never-fails"),
        ({"triggers": {"tidier": True}}, "unknown-name"),
        ({"matches": {"pattern": "staging cluster", "in": "trace"}}, "never-fails"),
        ({"matches": "staging cluster"}, None),
        (
            {"prompt": "Say: it is Lisbon.", "must_keep": "L", "reference": "It is Lisbon."},
            "answer-in-prompt",
        ),
        ({"input": "Well, it is Lisbon.", "must_not": "well", "reference": "It is Lisbon."}, None),
    ],
)
def test_checks_that_cannot_tell_anything_are_found(project, keys, expected):
    assert codes(project.skill([case(**keys)], SKILL)) == ([expected] if expected else [])


def test_check_runs_no_code_of_the_suite(project):
    project.write("skills/tidy/mine.py", f"open({str(project.root / 'ran')!r}, 'w')")
    scripts = ["mine:check", "python mine.py"]

    assert problems(project.skill([case(script=scripts, reference="Fine.")])) == []
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(
    "keys",
    [
        {"input": "In order to facilitate the deployment we will utilize the staging cluster."},
        {"input": "in order to facilitate the ROLLOUT, we'll utilize the staging cluster first"},
        {"input": "Something else.", "reference": "To deploy, we use the staging cluster first."},
        {"prompt": "Tidy: In order to facilitate the deployment we will utilize the test cluster."},
    ],
)
def test_a_worked_example_is_found_verbatim_or_nearly(project, keys):
    skill = project.skill([case(must_not="zzz", **keys)], SKILL)

    assert only_problem(skill)["code"] == "worked-example"
    assert run_once(skill, agent=lambda request: "").to_dict()["cases"][0]["worked_example"]


@pytest.mark.parametrize(
    "text",
    [
        "In order to facilitate the hiring of interns we will utilize an outside agency.",
        "The staging cluster was down, so we will use production first.",
        "short words",
    ],
)
def test_a_case_that_only_shares_the_fault_or_the_topic_is_no_worked_example(project, text):
    assert problems(project.skill([case(input=text, must_not="zzz")], SKILL)) == []


def test_a_set_phrase_that_many_cases_expect_is_no_worked_example(project):
    cases = [case(id=name, equals="No changes are needed here.") for name in "abc"]

    assert problems(project.skill(cases, SKILL)) == []


@pytest.mark.parametrize(
    "text", ["İlgili değişikliği ışık hızında gerçekleştirdik", "我们将利用测试集群来进行部署"]
)
def test_a_worked_example_is_found_in_any_script_and_in_the_skills_pages(project, text):
    project.write("skills/tidy/references/examples.md", f"> {text.upper()}")

    problem = only_problem(project.skill([case(input=text, must_not="zzz")]))

    assert "references/examples.md" in problem["message"]


@pytest.mark.parametrize("marked", [True, False])
def test_the_author_has_the_last_word_on_worked_examples(project, marked):
    text = "To deploy, we use the staging cluster first."
    skill = project.skill([case(input=text, must_not="zzz", worked_example=marked)], SKILL)

    assert problems(skill) == []
    assert run_once(skill, agent=lambda _: "").to_dict()["cases"][0]["worked_example"] is marked


def test_a_default_prompt_that_repeats_the_skill_is_one_problem(project):
    prompt = "Edit it. Prefer short words, and cut every phrase that the reader can do without."
    cases = [{"id": name, "input": f"Text {name}."} for name in "ab"]
    suite = {"defaults": {"prompt": prompt, "must_not": "zzz"}, "cases": cases}

    assert codes(project.skill(suite, SKILL)) == ["prompt-repeats-subject"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("KEY=sk-ant-api03-" + "aB3" * 10, "key-in-fixture"),
        ("token: ghp_" + "aB3" * 12, "key-in-fixture"),
        ("at /Users/acmedev/app/x.py", "home-path-in-fixture"),
        (r"C:\Users\acmedev\app", "home-path-in-fixture"),
        ("at /home/user/app, https://acme.example/home/about, task-ant-api03-abcdefghijkl", None),
        ("ghp_" + "aB3" * 12 + "  # liftcheck: allow", None),
    ],
)
def test_keys_and_home_paths_in_a_fixture_are_found_and_no_key_is_repeated(project, line, expected):
    project.write("skills/tidy/evals/fixtures/log.txt", f"first\n{line}\n{line}\n")
    files = {"files": "evals/fixtures/log.txt", "must_not": "zzz"}

    found = problems(project.skill([case(**files), case(id="b", **files)]))

    assert [(p["code"], p["line"]) for p in found] == ([(expected, 2)] if expected else [])
    assert all(p["file"].endswith("fixtures/log.txt") and "aB3" not in str(p) for p in found)


def test_advice_comes_with_a_run_and_does_not_fail_a_check(project):
    skill = project.skill([case(must_not="zzz", rules="R_1")], "- R-1: Be brief.\n- R2: Be kind.")

    warnings = run_once(skill, agent=lambda request: "").to_dict()["warnings"]

    said = {warning["code"]: warning["message"] for warning in warnings}
    assert {"no-controls", "no-source"} <= said.keys()
    assert "R2" in said["unexercised-rules"] and "R-1" not in said["unexercised-rules"]
    assert problems(skill) == []


def test_a_rule_that_the_subject_does_not_have_is_pointed_out(project):
    assert codes(project.skill([case(must_not="z", rules="R9")], "- R1: Be brief.")) == [
        "unknown-name"
    ]


def test_a_script_that_cannot_be_started_is_found_before_any_call(project):
    skill = project.skill([case(script="evals/lint.sh")])
    script = project.write("skills/tidy/evals/lint.sh", "#!/bin/sh\n")

    assert "is not executable" in only_problem(skill)["message"]
    script.chmod(0o755)
    assert problems(skill) == []
