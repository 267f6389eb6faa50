"""A `benchmark.json` as the baseline of a run."""

import pytest

import liftcheck


@pytest.fixture(autouse=True)
def suite(project):
    project.skill()
    checks = ["contains 'a'", "contains 'b'", "contains 'c'"]
    cases = [{"id": number, "prompt": "Go.", "assertions": checks} for number in (0, 1)]
    project.write("skills/tidy/evals/evals.json", cases)


def run(project, reply="abc", **options):
    options = {"runs": 1, "store": ":memory:"} | options
    return liftcheck.run(project.root, agent=lambda request: reply, **options)


def baseline_scores(project, benchmark):
    result = run(project, baseline=project.write("results/benchmark.json", benchmark))
    return [case["baseline"]["score"] for case in result.to_dict()["cases"]]


def marks(*passed):
    return [{"text": "A check.", "passed": one} for one in passed]


@pytest.mark.parametrize(
    "benchmark",
    [
        {
            "runs": [
                {"eval_id": 0, "configuration": "without_skill", "result": {"pass_rate": 0}},
                {"eval_id": 0, "configuration": "with_skill", "result": {"pass_rate": 1}},
                {
                    "eval_id": 1,
                    "configuration": "with_skill",
                    "result": {"pass_rate": 0.33, "passed": 1, "total": 3},
                },
                {"eval_id": 1, "configuration": "with_skill", "result": {"pass_rate": None}},
            ],
            "run_summary": {"delta": {"pass_rate": "+0.67"}},
        },
        {
            "runs": [
                {
                    "eval_id": str(number),
                    "run_index": 0,
                    "with_skill": {"assertion_results": marks(True, number == 0, number == 0)},
                    "without_skill": {"pass_rate": 0},
                }
                for number in (0, 1)
            ]
        },
        {
            "without_skill": {"evals": [{"eval_id": 0, "pass_count": 0, "total": 3}]},
            "with_skill": {
                "evals": [{"eval_id": n * 1.0, "pass_count": 3 - 2 * n, "total": 3} for n in (0, 1)]
            },
        },
    ],
    ids=["a run for each arm", "both arms in a run", "arms at the top"],
)
def test_the_with_skill_runs_become_the_baseline(project, benchmark):
    assert baseline_scores(project, benchmark) == [1, pytest.approx(1 / 3)]


def test_a_benchmark_that_liftcheck_wrote_reads_back(project):
    written = run(project, reply="ab").report("benchmark")

    assert baseline_scores(project, written.encode()) == [pytest.approx(2 / 3)] * 2


@pytest.mark.parametrize(
    ("benchmark", "words"),
    [
        ({"run_summary": {"with_skill": {"pass_rate": {"mean": 0.5}}}}, "only a summary"),
        ({"runs": [{"eval_id": 0, "with_skill": {"pass_rate": 85}}]}, "from 0 to 1"),
        ({"runs": [{"with_skill": {"pass_rate": 1}}]}, "names no case"),
        (b"{", "benchmark.json:1"),
    ],
)
def test_a_benchmark_that_cannot_be_paired_is_refused_with_the_reason(project, benchmark, words):
    with pytest.raises(liftcheck.UsageError, match=words):
        baseline_scores(project, benchmark)
