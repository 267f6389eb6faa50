"""What `check` says only once or not at all, and what the settings ask of it."""

import os

import pytest
from support.checking import codes, only_problem, problems, run_once

KEY = "ghp_" + "aB3" * 12
PARAGRAPH = "Please shorten the quarterly report about the northern warehouse for the board."


def case(name="a", **keys):
    return {"id": name, "prompt": "Go.", "must_not": "zzz", **keys}


def warnings_of_a_run(skill):
    return run_once(skill, agent=lambda request: "Ok.").to_dict()["warnings"]


def test_a_cause_that_many_files_share_is_said_once(project):
    project.write("docs/tools.md", "Tools.")
    for number in range(6):
        page = f"---\nname: s{number}\ndescription: D.\n---\nSee ../../docs/tools.md."
        project.write(f"skills/s{number}/SKILL.md", page)
        item = {"prompt": "Go.", "expected": "Is short.", f"extra{number // 5}": 1}
        project.write(f"skills/s{number}/evals/evals.json", [item])

    pages, keys = problems(project.root)

    assert (pages["code"], keys["code"]) == ("page-left-out", "unknown-key")
    assert "5 more places" in pages["message"] and "s1/SKILL.md:5" in pages["message"]
    assert '"extra0"' in keys["message"] and '"extra1"' in keys["message"]


def test_a_readme_draws_no_warning(project):
    project.write("docs/install.md", "Install.")
    project.write("README.md", "News.")
    project.write("skills/tidy/README.md", f"See ../../docs/install.md.\n\n{PARAGRAPH}")
    skill = project.skill([case(prompt=PARAGRAPH)], "See README.md, and ../../README.md.")

    assert problems(skill) == []


@pytest.mark.parametrize(
    "keys",
    [
        {"prompt": f"Log in with {KEY}."},
        {"input": f"TOKEN={KEY}"},
        {"history": [{"user": f"Mine is {KEY}"}, {"assistant": "Noted."}]},
        {"follow_ups": [f"Try {KEY}"]},
    ],
)
def test_a_key_in_a_cases_own_text_is_found_once_and_not_repeated(project, keys):
    problem = only_problem(project.skill([case(**keys), case("b", **keys)]))

    assert problem["code"] == "key-in-fixture" and "aB3" not in str(problem)


def test_a_home_path_in_a_prompt_is_found(project):
    skill = project.skill([case(prompt="Tidy /Users/acmedev/notes.txt.")])

    assert codes(skill) == ["home-path-in-fixture"]


def test_a_waived_warning_is_in_neither_check_nor_run_but_an_error_stays(project):
    skill = project.skill([case(colour="red")])
    project.write("liftcheck.toml", 'waive = ["unknown-key", "no-source", "no-check"]')

    assert problems(skill) == []
    assert not {"suite-warning", "no-source"} & {w["code"] for w in warnings_of_a_run(skill)}
    assert codes(project.skill([{"id": "a", "prompt": "Go."}])) == ["no-check"]


def test_a_text_to_leave_unchanged_is_a_control(project):
    skill = project.skill([case(), case("b", kind="unchanged", input="Fine as it is.")])

    assert "no-controls" not in [warning["code"] for warning in warnings_of_a_run(skill)]


@pytest.mark.parametrize("name", ["cases.json", "evals.json"])
def test_the_settings_can_require_sources_and_a_control(project, name):
    check = {"must_not": "zzz"} if name == "cases.json" else {"expected": "Is short."}
    first, second = ({"id": id_, "prompt": "Go.", **check} for id_ in "ab")
    skill = project.skill()
    project.write("liftcheck.toml", "require-source = true\nrequire-control = true")

    project.write(f"skills/tidy/evals/{name}", [first | {"source": "acme/app#1"}, second])
    assert sorted((p["code"], p["severity"]) for p in problems(skill)) == [
        ("no-controls", "error"),
        ("no-source", "error"),
    ]

    project.write(f"skills/tidy/evals/{name}", [second | {"source": "Mail.", "role": "control"}])
    assert problems(skill) == []


def test_a_page_whose_name_is_not_utf8_draws_no_warning(project):
    skill = project.skill([case()])
    for name in (b"references/caf\xe9.md", b"caf\xe9/references/a.md"):
        project.write(f"skills/tidy/{os.fsdecode(name)}", "A page.")

    assert problems(skill) == []
