"""Cases that were saved from a spreadsheet."""

import csv
import io
import random
import re

import pytest
from support.checking import codes, only_problem, passes, problems, prompts

from liftcheck import formats

SHEET = "skills/tidy/evals/cases.csv"
ROWS = [
    ["ID", "Prompt", "Must keep", "must_not", "must_not", "matches", "max len ratio", "input"],
    ["007", 'Say "hi", then;\nstop.', "Größe\n1,5", "kindly", "[please, do]", "[0-9,]", "", ""],
    ["b", "[Draft] Tidy:", "[TODO]", "", "", "", "1,5", "Do it now"],
]


def saved(generator):
    """The rows, in one of the ways in which a spreadsheet saves them."""
    separator, end = generator.choice(",;\t"), generator.choice(["\n", "\r\n"])
    title = generator.choice([[], [["Cases, May; draft"], []], [["id"], ["", ""]]])
    margin, padding = [""] * generator.randrange(2), [""] * generator.randrange(3)
    text = io.StringIO()
    text.write(generator.choice(["", "\ufeff"]) + generator.choice(["", f"sep={separator}{end}"]))
    quoting = generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting)
    writer.writerows([*title, *(margin + row + padding for row in ROWS), padding])
    return text.getvalue().encode()


def test_a_sheet_gives_the_same_cases_however_it_was_saved(project):
    skill, readings = project.skill(), set()
    for seed in range(12):
        project.write(SHEET, saved(random.Random(seed)))
        assert problems(skill) == []
        (suite,) = formats.load([skill]).suites
        # A title moves the lines, and must change nothing else.
        readings.add(re.sub(r"line=\d+", "", repr(suite)))

    assert len(readings) == 1
    assert prompts(skill) == ['Say "hi", then;\nstop.', "[Draft] Tidy:\n\nDo it now"]
    assert passes(skill, **{"007": "1,5 Größe", "b": "[TODO] it"}) == {"007": True, "b": True}
    assert not any(passes(skill, **{"007": "Größe 1,5 please", "b": "TODO it"}).values())


def test_an_empty_cell_takes_the_default_from_the_yaml_beside_the_sheet(project):
    skill = project.skill("defaults: {prompt: Usual., must_not: x}")
    sheet = project.write(SHEET, "id,prompt,_notes\na,,Old\nb,Own.,\n")

    assert problems(skill) == []
    assert prompts(skill) == prompts(sheet) == ["Own.", "Usual."]


@pytest.mark.parametrize(("columns", "expected"), [("case,score", []), ("id,prompt", ["not-run"])])
def test_a_table_with_no_checks_does_not_stop_the_suite_beside_it(project, columns, expected):
    skill = project.skill()
    project.write("skills/tidy/evals/evals.json", [{"prompt": "Go.", "expected": "Is short."}])
    project.write(SHEET, f"{columns}\na,1\n")

    assert codes(skill) == expected


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (b"id,prompt,must_kep\na,Go.,x\nb,Go.,y\n", 2, "must_keep"),
        (b"name,prompt,must_keep\na,Go.,x\nb,Go.,y\n", 1, 'no column "id"'),
        (b"id,prompt,must_keep\na,Go.,x\nb,Go, now.,y\n", 3, "more cells"),
        (b"id,prompt,prompt\na,Go.,x\n", 1, "twice"),
        (b"id,prompt,must_keep\na,Go.,Gr\xf6\xdfe\n", 2, "CSV UTF-8"),
        (b'id,prompt,must_keep\na,"Go,\nnow.",x\na,Go.,x\n', 4, "duplicate id"),
        (b"id,prompt,rubric\na,Go.,x\nb,Go.,y\n", 2, "no check"),
        (b"id,prompt,must_keep\n", 1, "no cases"),
    ],
)
def test_a_fault_in_a_sheet_is_said_once_at_its_line(project, content, line, words):
    skill = project.skill()
    project.write(SHEET, content)

    problem = only_problem(skill)

    assert problem["line"] == line and words in f"{problem['message']} {problem['hint']}"
