"""What `ablate` and `improve` stand on: a text's sections, and a subject edited in memory."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liftcheck import formats, subjects
from liftcheck.subjects.sections import markdown_sections

PAGE = """\
---
name: tidy
---
Intro.
# Words
```sh
# not a heading
```
<rules>
## Numbers
> # quoted

Links
=====
Keep them.
"""


def test_sections_are_those_of_markdown_and_frontmatter_is_no_heading():
    found = markdown_sections(PAGE)

    assert [(s.heading, s.level, s.first, s.last, s.end) for s in found] == [
        ("", 0, 1, 3, 3),
        ("", 0, 4, 4, 4),
        ("Words", 1, 5, 9, 12),
        ("Numbers", 2, 10, 12, 12),
        ("Links", 1, 13, 15, 15),
    ]
    assert markdown_sections("\ufeff" + PAGE.replace("\n", "\r\n")) == found


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(["# A", "## B", "---", "```", "", "x\ry", "a\u2028b", "===", "-"])))
def test_sections_cover_each_line_once(lines):
    found = markdown_sections("".join(f"{line}\n" for line in lines))

    covered = [number for s in found for number in range(s.first, s.last + 1)]
    assert covered == list(range(1, len(lines) + 1))


@pytest.mark.parametrize(
    ("main", "edits"),
    [
        ("SKILL.md", {"SKILL.md": "\ufeff---\r\nname: other\r\n---\r\nSee more.md.\r\n"}),
        ("SKILL.md", {"SKILL.md": "No name.", "more.md": ""}),
        ("skills/a/SKILL.md", {"skills/a/SKILL.md": "---\nname: b\n---\n", "more.md": "New."}),
        ("AGENTS.md", {"more.md": "New.\r\n"}),
        ("AGENTS.md", {"AGENTS.md": "No import.\n"}),
    ],
)
def test_a_subject_edited_in_memory_is_the_one_that_the_saved_files_give(project, main, edits):
    project.write(main, "---\nname: tidy\n---\nSee @more.md\n")
    project.write("more.md", "More.\n")
    project.write("evals/cases.yaml", "subject: .\ncases: [{id: a, prompt: Go., must_keep: [x]}]")
    (suite,) = formats.load([project.root]).suites
    before = subjects.read_subject(suite, os.environ)

    edited = subjects.with_contents(suite, before, edits)
    for name, path in subjects.source_files(suite, before).items():
        if name in edits:
            path.write_bytes(edits[name].encode())

    assert edited == subjects.read_subject(suite, os.environ) != before
