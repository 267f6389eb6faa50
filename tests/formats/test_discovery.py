import pytest
from support.checking import codes, only_problem, run_once

import liftcheck

CASES = [{"id": "a", "prompt": "Go.", "must_not": ["x"]}]


def counts(*paths):
    found = liftcheck.check(*paths).to_dict()
    assert found["problems"] == []
    return found["suites"], found["cases"]


def instructions(path):
    seen = []
    run_once(path, agent=lambda request: seen.append(request.instructions) or "ok")
    return seen[0]


@pytest.mark.parametrize("part", ["../..", ".", "SKILL.md", "evals", "evals/cases.json"])
def test_any_part_of_a_skill_leads_to_its_suite(project, part):
    skill = project.skill(CASES)

    assert counts(skill / part) == (1, 1)
    assert "Be brief." in instructions(skill / part)


def test_a_suite_is_counted_once_through_links_and_overlapping_paths(project):
    skill = project.skill(CASES)
    (project.root / "alias").symlink_to(skill)
    (skill / "loop").symlink_to(project.root)

    assert counts(project.root, skill, skill / "evals") == (1, 1)


@pytest.mark.parametrize(
    "folder",
    [
        "node_modules/pkg",
        ".liftcheck/x",
        "env/lib",
        ".claude/worktrees/a",
        "tests/fixtures/plugin",
        "skills/tidy/evals/fixtures/repo",
    ],
)
def test_copies_dependencies_and_fixtures_are_not_suites(project, folder):
    project.skill(CASES)
    project.write("env/pyvenv.cfg", "")
    project.write(f"{folder}/evals/cases.yaml", "- broken")

    assert counts(project.root) == (1, 1)


def test_unrelated_json_and_yaml_are_left_alone(project):
    project.skill(CASES)
    project.write("package.json", {"name": "app", "cases": [1]})
    project.write("tests/cases.json", [{"id": 1, "input": "a", "expected": "b"}])
    project.write("tsconfig.json", "{ // comment\n}")
    project.write("skills/tidy/evals/data.json", [{"id": 1, "name": "x"}])

    assert counts(project.root) == (1, 1)


def test_finding_no_suite_is_an_error(project):
    assert only_problem(project.skill())["code"] == "no-suite"
    assert only_problem(project.write("notes.txt", "words"))["code"] == "no-suite"


def test_a_suite_under_another_name_is_pointed_out_and_runs_when_named(project):
    skill = project.skill(CASES)
    other = project.write("skills/tidy/evals/smoke.yaml", "- {id: b, prompt: Go., must_not: x}")

    assert codes(skill) == ["not-run"]
    assert counts(other) == (1, 1)
    assert "Be brief." in instructions(other)


def test_two_suite_files_in_one_folder_are_refused(project):
    skill = project.skill(CASES)
    project.write("skills/tidy/evals/cases.yaml", "- {id: b, prompt: Go., must_not: x}")

    assert codes(skill) == ["duplicate-id"]


def test_a_skill_finds_a_suite_that_is_kept_elsewhere(project):
    skill = project.skill()
    project.write("evals/cases.json", {"subject": "skills/tidy", "cases": CASES})

    assert "Be brief." in instructions(skill)


@pytest.mark.parametrize("name", ["AGENTS.md", "CLAUDE.md", "GEMINI.md"])
def test_an_instruction_file_beside_evals_is_the_subject(project, name):
    project.write(name, "Use tabs.")
    project.write("evals/cases.json", CASES)

    assert instructions(project.root) == "Use tabs."


def test_two_different_instruction_files_need_a_choice(project):
    project.write("AGENTS.md", "Use tabs.")
    claude = project.write("CLAUDE.md", "Use spaces.")
    project.write("evals/cases.json", CASES)

    assert codes(project.root) == ["two-subjects"]
    assert instructions(claude) == "Use spaces."
    project.write("CLAUDE.md", "@AGENTS.md")
    assert codes(project.root) == []


def test_a_suite_that_misses_the_repositorys_skill_is_told_how_to_name_it(project):
    project.write("library/tidy/SKILL.md", "---\nname: tidy\ndescription: D.\n---\nBe brief.")
    project.write("evals/cases.json", CASES)

    assert only_problem(project.root)["hint"].endswith("subject: library/tidy")


def test_a_suite_in_a_folder_of_evals_finds_files_from_there_and_from_the_top(project):
    project.skill()
    project.write("evals/fixtures/a.txt", "ONE")
    project.write("evals/tidy/b.txt", "TWO")
    project.write("evals/check.sh", "grep -q TWO")
    keys = {"files": ["b.txt"], "script": "sh evals/check.sh", "must_keep": ["ONE", "Sum a.txt."]}
    project.write(
        "evals/tidy/cases.json", [{"id": "a", "prompt": "Sum evals/fixtures/a.txt.", **keys}]
    )

    result = run_once(project.root, cmd="cat - a.txt b.txt").to_dict()

    assert result["cases"][0]["candidate"]["score"] == 1
