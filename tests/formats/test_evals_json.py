"""`evals.json` in its dialects."""

import json

import pytest
from support.odd_data import OddData
from support.plugins import Plugin

import liftcheck

SUITE = "skills/tidy/evals/evals.json"
REPLY = "Total: 42 rows\nSee Notes.\n{done}"


class Judge:
    """Passes what is GOOD, and keeps what it was asked."""

    def __init__(self):
        self.asked = []

    def __call__(self, request):
        self.asked.append(request.prompt)
        return "VERDICT: PASS" if "GOOD" in request.prompt else "VERDICT: FAIL"


def run(path, agent=lambda request: REPLY, **options):
    options = {"against": "none", "runs": 1, "store": ":memory:", "judge": Judge()} | options
    return liftcheck.run(path, agent=agent, **options).to_dict()


def scores(result):
    return {case["id"]: case["candidate"]["score"] for case in result["cases"]}


@pytest.fixture(autouse=True)
def skill(project):
    return project.skill(body="RULES OF tidy")


CHECKS = ["Is GOOD.", "Is long."]


@pytest.mark.parametrize(
    "suite",
    [
        {"skill_name": "tidy", "evals": [{"id": 0, "prompt": "Go.", "expectations": CHECKS}]},
        {"skill": "tidy", "cases": [{"id": "0", "question": "Go.", "expected_behavior": CHECKS}]},
        [{"eval_id": 0, "eval_name": "label", "task": "Go.", "assertions": CHECKS, "files": None}],
        [{"id": 0, "query": "Go.", "expected": CHECKS, "trap": "x", "expected_outputs": ["a.md"]}],
        [{"id": 0, "prompt": "Go.", "assertions": CHECKS[:1], "anti_assertions": CHECKS[1:]}],
        [
            {
                "id": 0,
                "prompt": "Go.",
                "assertions": [
                    {"id": "1.1", "text": CHECKS[0], "type": "semantic"},
                    {"name": "GOOD", "description": CHECKS[1]},
                ],
            }
        ],
    ],
)
@pytest.mark.parametrize("file", [SUITE, "skills/tidy/evals/deep/er/suite.json"])
def test_every_spelling_gives_the_same_case(project, suite, file):
    project.write(file, suite)
    judge = Judge()

    result = run(project.root, lambda request: f"<{request.prompt}>", judge=judge)

    assert scores(result) == {"0": 0.5}
    assert len(judge.asked) == 2
    assert "<Go.>" in judge.asked[0]


@pytest.mark.parametrize("key", ["expected_output", "ground_truth"])
def test_the_expected_output_is_the_check_only_where_there_is_no_other(project, key):
    alone = {"id": "alone", "prompt": "Go.", key: "Is GOOD.", "expectations": []}
    beside = {"id": "beside", "prompt": "Go.", key: "Is GOOD.", "assertions": ["contains 'x9'"]}
    project.write(SUITE, [alone, beside])

    result = run(project.root)

    assert scores(result) == {"alone": 1, "beside": 0}
    assert result["calls"]["judge"] == 1


PASSING_AND_FAILING = [
    ("contains 'notes'", "contains 'notes!'"),
    ('does not contain "error"', "does not contain '42'"),
    ("starts with 'Total:'", "starts with 'See'"),
    ("ends with '{done}'", "ends with 'rows'"),
    (r"matches regex /Total:\s+\d+/", "matches regex /^See/"),
    ("has at least 3 lines", "has at least 4 lines"),
    ({"type": "content_contains", "value": 42}, {"type": "content_contains", "value": "4."}),
    ({"type": "content_regex", "value": "4."}, {"type": "content_regex", "value": "5."}),
    ({"type": "contains_phrase", "phrase": "rows"}, {"type": "contains_phrase", "phrase": "x"}),
    (
        {"type": "contains_pattern", "pattern": "rows|x", "text": "A label."},
        {"type": "contains_pattern", "pattern": "x|y", "text": "A GOOD label."},
    ),
    (
        {"type": "not_contains_pattern", "pattern": "x|y"},
        {"type": "not_contains_pattern", "pattern": "rows|x"},
    ),
]


def test_typed_assertions_and_fixed_phrases_need_no_judge(project):
    assertions = [one for pair in PASSING_AND_FAILING for one in pair]
    project.write(SUITE, [{"prompt": "Go.", "assertions": [one]} for one in assertions])

    by_position = {str(number): number % 2 for number in range(1, len(assertions) + 1)}
    assert scores(run(project.root, judge=None)) == by_position


def test_a_sentence_that_only_starts_like_a_fixed_phrase_is_judged(project):
    sentences = ["contains 'x' or contains 'GOOD'", "contains 'x', and is GOOD"]
    project.write(SUITE, [{"prompt": "Go.", "assertions": sentences}])

    assert scores(run(project.root)) == {"1": 1}


@pytest.mark.parametrize(
    "typed", ["evals/files/sales.csv", "files/sales.csv", "skills/tidy/evals/files/sales.csv"]
)
def test_files_are_staged_where_their_path_tells_nothing(project, typed):
    project.write("skills/tidy/evals/files/sales.csv", "north,7\n")
    wanted = ["contains 'Sum sales.csv now.'", "contains 'north,7'", "does not contain 'evals'"]
    project.write(SUITE, [{"prompt": f"Sum {typed} now.", "files": [typed], "assertions": wanted}])

    assert scores(run(project.root, agent=None, cmd="cat - sales.csv")) == {"1": 1}


def test_a_prompt_that_does_not_name_its_files_is_told_of_them(project):
    project.write("skills/tidy/evals/assets/log.md", "A log.")
    case = {"prompt": "Why is it slow?", "files": ["assets/log.md"]}
    project.write(SUITE, [case | {"assertions": ["contains 'Input files: assets/log.md'"]}])

    assert scores(run(project.root, lambda request: request.prompt)) == {"1": 1}


def test_the_skills_own_pages_never_reach_the_without_arm(project):
    project.write("skills/tidy/references/rules.md", "More rules.")
    project.write("skills/tidy/examples/before.md", "An input.")
    files = ["SKILL.md", "references/rules.md", "examples/before.md"]
    wanted = [r"matches regex /\A./examples/before.md\s*\Z/"]
    project.write(SUITE, [{"prompt": "Go.", "files": files, "assertions": wanted}])

    result = run(project.root, agent=None, cmd="find . -type f", against="without")

    assert result["cases"][0]["baseline"]["score"] == 1
    assert [p.code for p in liftcheck.check(project.root).problems] == ["skill-as-fixture"]


@pytest.mark.parametrize(
    ("file", "named"),
    [
        ("evals/evals.json", {"skill_name": "other-name"}),
        ("evals/evals.json", {"skill_name": "folder"}),
        ("testing/folder/evals/evals.json", {}),
        ("skills/folder/tests/evals/evals.json", {"skill_name": "unheard-of"}),
    ],
)
def test_a_suite_kept_apart_finds_its_skill(project, file, named):
    project.write("skills/folder/SKILL.md", "---\nname: other-name\ndescription: D.\n---\nOURS")
    wanted = ["contains 'OURS'", "does not contain 'tidy'"]
    project.write(file, named | {"evals": [{"prompt": "Go.", "assertions": wanted}]})

    assert scores(run(project.root, lambda request: request.instructions)) == {"1": 1}


def test_a_skill_that_is_not_found_is_a_warning_and_no_error(project):
    suite = {"skill_name": "gone", "evals": [{"prompt": "Go.", "expected_output": "Done."}]}
    project.write("evals/evals.json", suite)

    checked = liftcheck.check(project.root)

    assert (checked.suites, checked.cases, checked.exit_code) == (1, 1, 0)
    assert [problem.code for problem in checked.problems] == ["no-subject"]


FAULTY_CASES = [
    ({"id": 1, "prompt": "Go.", "expectations": ["Short."]}, "duplicate-id", "error"),
    ({"expectations": ["Short."]}, "no-prompt", "error"),
    ({"prompt": ["Go."], "expectations": ["Short."]}, "bad-value", "error"),
    ({"prompt": "Go.", "expectations": []}, "no-check", "error"),
    ({"prompt": "Go.", "expectatons": ["Short."]}, "unknown-key", "error"),
    ({"prompt": "Go.", "expected_output": "A.", "files": ["gone"]}, "missing-fixture", "error"),
    (
        {"prompt": "Go.", "expected_output": "A.", "files": ["evals"]},
        "suite-as-fixture",
        "error",
    ),
    ({"prompt": "Go.", "assertions": ["matches regex /(/"]}, "bad-regex", "error"),
    ({"prompt": "Go.", "assertions": [{"type": "content_regex"}]}, "missing-key", "error"),
    ({"prompt": "Go.", "assertions": [{"id": "a"}]}, "no-check", "error"),
    ({"prompt": "Go.", "should_trigger": "false"}, "bad-value", "error"),
    (
        {"prompt": "Go.", "assertions": [{"text": "A.", "check": {}}]},
        "check-not-applied",
        "warning",
    ),
    ("Go.", "bad-value", "error"),
]


def test_a_faulty_case_is_one_problem_at_its_line(project):
    fine = {"id": 1, "prompt": "Go.", "expectations": ["Short."]}
    cases = [fine, *(case for case, _, _ in FAULTY_CASES)]
    project.write(SUITE, "[\n" + ",\n".join(map(json.dumps, cases)) + "\n]")

    checked = liftcheck.check(project.root)

    assert [(p.line, p.code, p.severity) for p in checked.problems] == [
        (line, code, severity) for line, (_, code, severity) in enumerate(FAULTY_CASES, 3)
    ]
    assert checked.cases == len(cases)


@pytest.mark.parametrize("content", ["[]", "", '{"evals": []}', '{"evals": [{"id": 1,}]}', "7"])
def test_an_empty_or_broken_file_is_one_error(project, content):
    project.write(SUITE, content)

    checked = liftcheck.check(project.root)

    assert [(p.file.endswith(SUITE), p.severity) for p in checked.problems] == [(True, "error")]
    assert checked.suites == 1


def test_results_and_other_programs_data_are_no_suites(project):
    case = {"prompt": "Go.", "expectations": ["Short."]}
    project.write(SUITE, [case])
    project.write("skills/tidy/evals/benchmark.json", {"runs": [case]})
    project.write("skills/tidy/evals/iteration-1/eval_metadata.json", case)
    project.write(
        "skills/tidy/evals/out.json", [{"query": "Q", "should_trigger": True, "triggered": 1}]
    )
    project.write("skills/tidy/evals/trigger-eval-results.json", {"results": [case]})
    project.write("skills/tidy-workspace/skill-snapshot/evals/evals.json", [case])
    project.write("tests/search.json", [{"query": "shoes", "expected": ["boots"]}])
    project.write("tsconfig.json", '{"expected": 1, // a comment\n}')

    assert liftcheck.check(project.root).to_dict() == {"suites": 1, "cases": 1, "problems": []}


def test_whatever_a_case_holds_it_is_counted_and_its_problems_name_the_file(project):
    Plugin(project, at=".")
    scalars = ["", " ", ".", "..", "/", "\0", "(", "regex", "contains", "x" * 300, 0, 1, 2]
    odd = OddData(scalars, "text type value pattern description check")
    keys = "id prompt files assertions expected_output should_trigger should_not_trigger"
    keys += " expected_skill tags split"
    sound = {"prompt": "Go.", "expected_output": "Done."}

    for _ in range(25):
        evals = [start | odd.mapping(keys, most=5) for start in ({}, sound) * 12]
        file = project.write("evals/evals.json", {"skill_name": odd.value(), "evals": evals})

        checked = liftcheck.check(project.root)

        assert checked.cases == len(evals)
        assert {problem.file for problem in checked.problems} <= {str(file)}
