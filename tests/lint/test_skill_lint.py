"""What `check` finds in skills themselves, and in labels."""

import pytest
from support.checking import codes, only_problem, problems
from support.plugins import Plugin, front

CASES = [{"id": "a", "prompt": "Go.", "must_not": ["x"]}]
NAMED, DESCRIBED = "name: tidy", "description: Tidies."


def with_front(project, keys):
    skill = project.skill(CASES)
    project.write("skills/tidy/SKILL.md", front(keys, "Be brief.") if keys else "Be brief.")
    return skill


@pytest.mark.parametrize(
    ("keys", "words", "line"),
    [
        ("", "no frontmatter", 1),
        (DESCRIBED, 'no "name"', 2),
        (f"{NAMED}\ndescription: ''", 'no "description"', 3),
        (f"{NAMED}\ndescripton: Tidies.", "misspelt", 3),
        (f"{NAMED}\ndescription: [Tidies]", "a list", 3),
        (f"{DESCRIBED}\nname: Tidy", "lower-case", 3),
        (f"{DESCRIBED}\nname: ti--dy", "single hyphens", 3),
        (f"{DESCRIBED}\nname: tidy-", "single hyphens", 3),
        (f"{DESCRIBED}\nname: {'a' * 65}", "over 64", 3),
        (f"{DESCRIBED}\nname: other", "its folder", 3),
        (f"{NAMED}\n{DESCRIBED}\ncompatibility: {'a' * 501}", "over 500", 4),
        (f"{NAMED}\n{DESCRIBED}\nmetadata: [a]", '"metadata"', 4),
    ],
)
def test_frontmatter_that_breaks_the_specification_is_named(project, keys, words, line):
    problem = only_problem(with_front(project, keys))

    assert (problem["code"], problem["line"]) == ("skill-frontmatter", line)
    assert problem["file"].endswith("SKILL.md") and words in problem["message"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (f"description: {'ş' * 1024}\nargument-hint: FILE\nmetadata: {{version: 1.0}}", None),
        (f"description: {'a' * 1024}LOST", '"LOST"'),
        (f"description: {'a' * 1000}\nwhen_to_use: {'b' * 600}", "Claude Code"),
    ],
)
def test_a_description_that_an_agent_cuts_is_named(project, keys, words):
    found = problems(with_front(project, f"{NAMED}\n{keys}"))

    assert [(p["code"], words in p["message"]) for p in found] == [
        ("description-cut", True)
    ] * bool(words)


@pytest.mark.parametrize("cases", [CASES, None], ids=["suites", "no suite yet"])
def test_skills_that_overflow_the_list_together_are_one_warning(project, cases):
    def overflows():
        return [p for p in problems(project.root / "skills") if p["code"] == "description-cut"]

    for number in range(8):
        project.skill(cases, name=f"skill-{number}", description="a" * 900)
    assert overflows() == []

    project.skill(name="longest", description="a" * 1000)

    (problem,) = overflows()
    assert "9 skills" in problem["message"] and "starting with longest" in problem["hint"]


def test_two_skills_of_one_name_are_named(project):
    plugin = Plugin(project, skills=("tidy", "title"))
    plugin.write("skills/title/SKILL.md", front(f"{NAMED}\n{DESCRIBED}"))
    plugin.case("one")

    assert "duplicate-id" in codes(plugin.root)


@pytest.mark.parametrize(
    ("keys", "labels", "code", "words"),
    [
        ("", ["tidi"], "unknown-name", "its skills: tidy"),
        ("", ["title"], "unknown-name", "--siblings"),
        ("", [True, False], "never-passes", "expects the opposite"),
        ("disable-model-invocation: true", [True], "never-passes", "disable-model-invocation"),
    ],
)
def test_a_trigger_label_that_can_never_pass_is_named(project, keys, labels, code, words):
    project.skill(name="title")
    project.write("skills/tidy/SKILL.md", front(f"{NAMED}\n{DESCRIBED}\n{keys}"))
    queries = [{"query": "Shorten this.", "should_trigger": label} for label in labels]
    project.write("skills/tidy/evals/triggers.json", queries)

    problem = only_problem(project.root)

    assert problem["code"] == code and words in problem["message"] + problem["hint"]


def test_labels_that_no_reply_can_tell_apart_are_named(project):
    labels = ("low-signal", "low signal", "spam")
    cases = [
        {"id": label, "prompt": f"Sort {n}.", "label": label} for n, label in enumerate(labels)
    ]

    assert "read the same" in problems(project.skill(cases))[0]["message"]
