"""The less usual forms of `evals.json`: each is applied, or named once."""

import json

import pytest
from support.checking import codes, only_problem, problems

import liftcheck

SUITE = "skills/tidy/evals/evals.json"
REPLY = "Total: 42 rows\nSee Notes."


def judge(request):
    return f"VERDICT: {'FAIL' if 'WRONG' in request.prompt else 'PASS'}"


def run(path, agent=lambda request: REPLY, **options):
    options = {"against": "none", "runs": 1, "store": ":memory:", "judge": judge} | options
    return liftcheck.run(path, agent=agent, **options)


def scores(result):
    return [case["candidate"]["score"] for case in result.to_dict()["cases"]]


def case(*assertions, **keys):
    return {"prompt": "Go.", "assertions": list(assertions or ["contains 'rows'"]), **keys}


@pytest.fixture(autouse=True)
def skill(project):
    return project.skill(body="RULES OF tidy")


def test_every_list_of_checks_on_a_case_counts(project):
    lists = [
        {"process_assertions": ["Is WRONG."]},
        {"success_criteria": "Is WRONG."},
        {"expected_behaviors": [{"text": "Is WRONG."}]},
        {"evaluation_criteria": {"tone": "Is WRONG."}},
        {"expected": {"assertions": ["Is WRONG."]}},
        {"forbidden_behaviors": ["Is WRONG."]},
        {"scorers": [{"type": "llm_judge", "name": "tone", "criterion": "Is WRONG."}]},
        {"must_contain": ["columns"]},
        {"must_not_contain": ["notes"]},
        {"forbidden_phrases": ["42"]},
    ]
    project.write(SUITE, [case(**one) for one in lists])

    assert problems(project.root) == []
    assert scores(run(project.root)) == [0.5] * len(lists)


def test_a_list_that_may_describe_the_baseline_is_named_and_not_guessed(project):
    project.write(SUITE, [case(baseline_expectations=["Is WRONG."], bad_behavior="Is WRONG.")])

    assert '"baseline_expectations"' in only_problem(project.root)["message"]
    assert scores(run(project.root)) == [1]


def test_typed_assertions_and_their_options_are_checked_in_code(project):
    def typed(kind, passing, failing, key="value", **options):
        return [{"type": kind, key: one, **options} for one in (passing, failing)]

    assertions = [
        *typed("content", "^(see|read) notes", "^rows", "pattern"),
        *typed("content", "total:[[:space:]]42", "total:[[:digit:]]", "pattern"),
        *typed("must_not", r"\bkindly\b", r"\bROWS\b", "pattern"),
        *typed("contains", "columns", "rows", negate=True),
        *typed("not_contains", "rows", "columns", negate=True),
        *typed("regex", "x+", "ro+ws", expected=False),
        *typed("contains", "Notes", "notes", case_sensitive=True),
        *typed("regex", "TOTAL", "SUM", ignore_case=True),
        *typed("regex", "^See", "^rows", flags="m"),
        *typed("contains", "o", "42", min=2),
        *typed("contains", r"\d+ rows", r"\d+ notes", regex=True),
        *typed("contains_any", ["x9", "rows"], ["x9", "y9"], "values"),
        *typed("contains-all", ["42", "Notes"], ["42", "notes"], case_sensitive=True),
        *typed("output_not_contains", ["x9", "y9"], ["x9", "rows"]),
        *typed("not_regex", ["(?i)x9", "y9"], ["y9", "(?i)ROWS"], "patterns"),
        *typed("starts_with", "total", "see"),
        *typed("equals", REPLY, "Total"),
        {"contains": "rows"},
        {"not_contains": "rows"},
        {"description": "Is WRONG.", "check": "contains 'rows'"},
        {"description": "Is right.", "check": "contains 'columns'"},
    ]
    project.write(SUITE, [case(one) for one in assertions])

    assert problems(project.root) == []
    assert scores(run(project.root, judge=None)) == [1, 0] * (len(assertions) // 2)


def test_an_assertion_that_is_only_a_check_is_named_after_it(project):
    project.write(SUITE, [case({"check": "contains 'columns'"})])

    assert "contains 'columns'" in json.dumps(run(project.root).to_dict()["cases"])


def test_an_assertion_about_a_file_looks_at_that_file(project):
    project.write("skills/tidy/evals/files/port/a.txt", "oldlib")
    assertions = [
        {"type": "not_contains", "file": "a.txt", "value": "oldlib"},
        {"type": "contains", "file": "evals/files/port/a.txt", "value": "oldlib"},
        {"type": "file_contains", "path": "port/a.txt", "text": "newlib"},
        {"type": "file_absent", "path": "port/*.txt"},
        {"type": "file_exists", "path": "port/a.txt"},
    ]
    project.write(SUITE, [case(one, files=["evals/files/port"]) for one in assertions])

    result = run(project.root, agent=None, cmd="echo newlib > port/a.txt; echo I removed oldlib")

    assert scores(result) == [1, 0, 1, 0, 1]


def test_sentences_are_judged_wherever_they_stand_and_weights_count(project):
    heavy = {"type": "semantic", "value": "Is right.", "weight": 3}
    named = {"name": "tone", "check": "Is WRONG."}
    project.write(SUITE, [case(heavy, named), case({"type": "llm-rubric", "value": "Is WRONG."})])

    assert problems(project.root) == []
    assert scores(run(project.root)) == [0.75, 0]


def test_a_negated_sentence_reaches_the_judge_negated(project):
    project.write(SUITE, [case({"text": "It apologises.", "negate": True})])
    asked = []

    run(project.root, judge=lambda request: asked.append(request.prompt) or "VERDICT: PASS")

    assert "This is not so: It apologises." in asked[0]


def test_all_that_is_not_applied_is_one_warning_in_check_and_in_the_run(project):
    own = {"text": "Is right.", "check": {"kind": "no_write"}, "critical": True}
    cases = [case(own, {"type": "command", "run": "make"}, temperature=0, note="A note.")] * 20
    project.write(SUITE, {"description": "A note.", "pass_threshold": 0.8, "evals": cases})

    message = only_problem(project.root)["message"]
    result = run(project.root, case="1")

    for words in ('"check" of 20', '"critical"', '"command"', '"temperature"', '"pass_threshold"'):
        assert words in message
    assert "note" not in message and "description" not in message
    assert any('"critical"' in warning["message"] for warning in result.to_dict()["warnings"])
    assert scores(result) == [1]


def test_the_arm_without_the_skill_gets_the_prompt_that_was_written_for_it(project):
    project.write(SUITE, [case(prompt="In tidy mode, go.", prompt_baseline="Go.")])
    seen = {}

    def agent(request):
        seen[bool(request.instructions)] = request.prompt
        return REPLY

    run(project.root, agent, against="without")

    assert seen == {True: "In tidy mode, go.", False: "Go."}
    assert codes(project.root) == ["two-prompts"]


QUERIES = [{"text": "Trim it", "should_trigger": True}, {"text": "Fly", "should_trigger": False}]


@pytest.mark.parametrize(
    ("file", "content", "cases"),
    [
        ("evals/triggering.json", {"skill_name": "tidy", "prompts": QUERIES}, 2),
        ("evals/tidy.json", {"output_evals": [case()], "trigger_evals": QUERIES}, 3),
        (
            "evals/evals.json",
            {"evals": [case()], "triggers": {"positive": ["A"], "negative": ["B"]}},
            3,
        ),
        ("evals/evals.json", {"evals": {"first": case(), "second": case()}}, 2),
        ("evals/one.json", {"skills": ["tidy"], "query": "Go.", "expected_behavior": ["Is."]}, 1),
        ("evals/cases.jsonl", '{"id": "a", "prompt": "Go.", "criteria": ["Is short."]}\n\n', 1),
        ("evals/cases.jsonl", '{"id": "a", "prompt": "Go.", "must_not": ["x"]}\r\n', 1),
        ("evals/evals.yaml", "evals: [{prompt: Go., assertions: [Is short.]}]", 1),
        ("evals/smoke.yaml", "- {id: a, prompt: Go., must_not: x}", 1),
        ("evals/smoke/cases.yaml", "- {id: a, prompt: Go., must_not: x}", 1),
        ("eval/suite.json", [case()], 1),
    ],
)
def test_a_suite_is_read_alike_when_named_and_from_the_root(project, skill, file, content, cases):
    named = project.write(f"skills/tidy/{file}", content)

    for path in (named, skill, project.root):
        assert liftcheck.check(path).to_dict() == {"suites": 1, "cases": cases, "problems": []}


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("skills/tidy/evals/prompts.json", [{"prompt": "Go.", "golden": "Done."}]),
        ("tests/behaviour.json", [case()]),
        ("tests/smoke.yaml", "- {id: a, prompt: Go., must_not: x}"),
    ],
)
def test_a_file_that_only_looks_like_a_suite_is_named(project, file, content):
    project.write(SUITE, [case()])
    project.write(file, content)

    problem = only_problem(project.root)

    assert problem["code"] == "not-run" and problem["file"].endswith(file)


def test_a_broken_line_of_jsonl_is_named(project):
    line = json.dumps({"id": "a", "prompt": "Go.", "must_not": ["x"]})
    project.write("skills/tidy/evals/cases.jsonl", f"{line}\n\n{line[:-1]}\n")

    problem = only_problem(project.root)

    assert (problem["line"], problem["code"]) == (3, "syntax")


def test_fixtures_arrive_however_they_are_named(project):
    project.write("skills/tidy/evals/fixtures/ticket.txt", "SEVEN")
    project.write("skills/tidy/evals/fixtures/shop/a.txt", "SEVEN")
    forms = [
        {"fixture": "fixtures/ticket.txt"},
        {"input_files": ["ticket.txt"]},
        {"fixture": "shop", "workspace_dir": "app", "must_contain": ["./app/a.txt"]},
        {"prompt": "Sum up `evals/fixtures/ticket.txt`."},
        {"prompt": "Look in skills/tidy/evals/fixtures/shop/."},
        {"files": [{"path": "src/a.txt", "content": "SEVEN"}]},
        {"files": {"src/a.txt": "SEVEN"}},
    ]
    wanted = ["contains 'SEVEN'", "does not contain 'evals'"]
    project.write(SUITE, [case(*wanted, **form) for form in forms])

    assert problems(project.root) == []
    assert scores(run(project.root, agent=None, cmd="cat; grep -r . .")) == [1] * len(forms)


def test_a_fixture_that_cannot_be_found_is_named(project):
    project.write(SUITE, [case(fixture="gone"), case(prompt="Read evals/fixtures/gone.txt.")])

    assert codes(project.root) == ["unknown-key", "missing-fixture"]


def test_a_folder_of_fixtures_that_no_case_names_goes_to_every_case(project):
    project.write("skills/tidy/evals/data/a.txt", "SEVEN")
    project.write(SUITE, {"fixtures_dir": "evals/data", "evals": [case("contains 'SEVEN'")]})

    assert scores(run(project.root, agent=None, cmd="grep -r . .")) == [1]


@pytest.mark.parametrize(
    ("file", "keys"),
    [
        ("tests/evals.json", {"skill_name": "x", "skill_path": "plugins/p/skills/deep/SKILL.md"}),
        ("evals/evals.json", {"skill_name": "deep"}),
        ("evals/tests/deep.json", {}),
        ("evals/deep-evals.json", {}),
        ("evals/deep/cases.yaml", None),
    ],
)
def test_a_skill_anywhere_in_the_repository_beats_the_contributors_file(project, file, keys):
    project.write("CLAUDE.md", "How to contribute.")
    project.write("plugins/p/skills/deep/SKILL.md", "---\nname: deep\ndescription: D.\n---\nOURS")
    native = "- {id: a, prompt: Go., must_keep: OURS}"
    project.write(file, native if keys is None else keys | {"evals": [case("contains 'OURS'")]})

    assert problems(project.root) == []
    assert scores(run(project.root, lambda request: request.instructions)) == [1]


def test_falling_back_on_an_instruction_file_is_said(project):
    project.write("CLAUDE.md", "How to contribute.")
    (project.root / "skills").rename(project.root / "library")
    project.write("evals/evals.json", [case()])

    assert codes(project.root) == ["two-subjects"]
    assert codes(project.root / "CLAUDE.md") == []


def test_cases_that_each_name_a_skill_are_run_with_that_skill(project):
    project.skill(name="wrap", body="RULES OF wrap")
    cases = [
        case(f"contains 'OF {ours}'", f"does not contain 'OF {other}'", skill=ours)
        for ours, other in (("tidy", "wrap"), ("wrap", "tidy"))
    ]
    project.write("evals/evals.json", {"skill_name": "all", "evals": cases})

    results = run(project.root, lambda request: request.instructions).to_dict()["results"]

    assert problems(project.root) == []
    assert [one["cases"][0]["candidate"]["score"] for one in results] == [1, 1]


def test_no_subject_is_no_warning_where_the_settings_do_without_one(project):
    project.write("evals/evals.json", {"skill_name": "gone", "evals": [case()]})
    project.write("liftcheck.toml", 'against = "none"')

    assert problems(project.root) == []


def test_a_case_with_a_number_and_a_name_is_shown_and_chosen_by_its_name(project):
    project.write(SUITE, [case("contains 'x9'", id=n, name=f"case-of-{n}") for n in (1, 2)])

    result = run(project.root, case="case-of-2")

    assert [one["id"] for one in result.to_dict()["cases"]] == ["2"]
    assert "case-of-2" in result.report("markdown")
