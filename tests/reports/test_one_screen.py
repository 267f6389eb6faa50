"""However a run ends, its summary fits one screen and names what went wrong."""

import io
import re
from random import Random

import pytest
from msgspec.structs import replace
from rich.cells import cell_len
from rich.console import Console
from support.simple import RULE, Obedient, cases

import liftcheck
from liftcheck.model import gates
from liftcheck.model.record import Run
from liftcheck.model.result import Confusion, JudgeResult, Judges, Notice
from liftcheck.project import Project
from liftcheck.reports import summary

WORDS = ["a", "reply", "整理する", "🙂", "x" * 90, "line\nbreak", "\x1b[31m", "[bold]", "\t"]
CODES = ["contaminated", "subject-in-baseline", "empty-replies", "stopped", "unfinished", "reused"]


def words(random, most):
    return " ".join(random.choices(WORDS, k=random.choice([1, 3, most])))


def screens(run, report="liftcheck report"):
    """The lines on a terminal of 80 columns, and those that are piped."""
    for width in (80, 100_000):
        console = Console(file=io.StringIO(), width=width)
        console.print(summary.of(run, report=report), crop=False)
        yield console.file.getvalue().splitlines()


def height(lines):
    return sum(max(1, -(-cell_len(line) // 80)) for line in lines)


def real_run(project, random):
    """A run with long ids, many checks, and an agent that passes, fails and breaks."""
    suite = [
        {
            "id": f"{'long-' * random.choice([0, 15])}case-{number}",
            "prompt": f"Question {number}",
            "tags": [f"tag-{number}"],
            **random.choice([{"must_keep": ["good"]}, {"matches": "good"}, {"equals": "good"}]),
        }
        for number in range(random.choice([1, 8, 30]))
    ]
    odds = {False: random.random(), True: random.random(), "error": random.choice([0, 0.3])}

    def agent(request):
        if random.random() < odds["error"]:
            raise ValueError(words(random, 200))
        return "good" if random.random() < odds[bool(request.instructions)] else words(random, 99)

    options = random.choice([{}, {"against": "none"}, {"max_trials": 9}, {"confirm": True}])
    liftcheck.run(project.skill(suite), agent=agent, runs=1, jobs=1, fresh=True, **options)
    return Project().store().load(None).records[0]


def varied(record, random):
    """The record with any warnings, judges, triggers, gates and command."""
    result, some = record.result, random.choice
    matrix = Confusion({}, words(random, 50), 0.5, None, ())
    judges = [JudgeResult(words(random, 9), "better", result.lift) for _ in range(9)]
    codes = random.choices([*CODES, "denied-tools", "c" * 99], k=some([0, 2, 60]))
    candidate = replace(result.arms.candidate, triggers=some([None, matrix]), labels=matrix)
    result = replace(
        result,
        suite=words(random, 40),
        headline=some([result.headline, words(random, 300)]),
        advice=some([result.advice, words(random, 99)]),
        status=some([result.status, "incomplete"]),
        judges=some([None, Judges(tuple(judges), 0.5, 10, ())]),
        arms=replace(result.arms, candidate=candidate),
        warnings=(*result.warnings, *(Notice(code, words(random, 99)) for code in codes)),
    )
    command = ((words(random, 3),), ("--cmd", "x " * some([1, 100, 200, 999])))
    fail_on = tuple(random.sample(gates.CHOICES[:-1], some([0, 2, 5])))
    return replace(
        record, result=result, spec=replace(record.spec, command=command, fail_on=fail_on)
    )


@pytest.mark.parametrize("seed", range(6))
def test_any_one_suite_fits_and_names_what_fails_it(project, seed):
    random = Random(seed)
    real = real_run(project, random)

    for record in [real, *(varied(real, random) for _ in range(8))]:
        passed_over = [Notice("passed-over", words(random, 99))] * random.choice([0, 30])
        report = random.choice([None, "liftcheck report", "liftcheck report --store " + "s" * 45])
        for lines in screens(Run([record], passed_over=passed_over), report):
            text = " ".join(" ".join(lines).split())
            # Three more lines may go to stderr.
            assert height(lines) <= 21, "\n".join(lines)
            assert "\x1b" not in text
            if failed := gates.failed(record.result, record.spec):
                assert "Fails the build" in text and f"[{', '.join(failed)}]" in text
            assert ("Incomplete: " in text) == (record.result.status == "incomplete")
            codes = [notice.code for notice in record.result.warnings]
            assert all(f"[{code}]" in text for code in CODES[:-1] if code in codes)
            wanted = re.search(r"(\d+) cases? needs? a look", text)
            rows = sum(bool(re.match(r"  \S+ {2,}[a-z]+ {2,}\S", line)) for line in lines)
            hidden = re.search(r"Not shown: [^.]*?(\d+) case", text)
            if wanted:
                assert int(wanted[1]) == rows + int(hidden[1] if hidden else 0), text


def test_many_suites_get_a_line_each_and_only_those_that_fail_get_more(project):
    for number in range(6):
        wanted = "bad" if number == 4 else "good"
        project.skill(cases(must_have_any=[[wanted]]), body=RULE, name=f"skill-{number}")
    liftcheck.run(agent=Obedient(), runs=1, fail_on="worse")

    for lines in screens(Run(Project().store().load(None).records)):
        assert [sum(f"skill-{n}" in line for line in lines) for n in range(6)] == [1, 1, 1, 1, 2, 1]
        assert lines[5].split() == ["skill-4", "worse", "100%", "→", "0%", "-100", "FAILS"]
        assert "Of 6 suites: 5 better, 1 worse; 1 fails the build." in lines
        assert any(line.startswith("  case-1 and 7 more: must_have_any") for line in lines)
        assert height(lines) <= 21
