"""A scaffold runs where it lies, and its trials are out of date when what it uses changes."""

import pytest

import liftcheck

BUILD = 'set -e\nHERE=$(cd "$(dirname "$0")" && pwd)\ncp "$HERE/$1"/* .\n'
CALLS = {
    "top": 'bash "$(git -C "$(dirname "$0")" rev-parse --show-toplevel)/kit/evals/%s" tiny',
    "dots": 'bash "$(dirname "$0")/../%s" tiny',
    "dirname": 'bash "$(dirname "$(dirname "$0")")/%s" tiny',
}


def kit(project, scaffold, shelf="fixtures/"):
    project.write("kit/.claude-plugin/plugin.json", {"name": "kit"})
    project.write("kit/skills/ship/SKILL.md", "---\ndescription: Ships.\n---\nShip it.\n")
    project.write("kit/evals/small/scaffold.sh", scaffold, executable=True)
    case = {
        "schema_version": "1.0",
        "name": "small",
        "context": {"scaffold_script": "scaffold.sh"},
        "execution": {"prompt": "Read the note."},
        "graders": [{"name": "says", "type": "regex", "pattern": "SEVEN"}],
    }
    project.write("kit/evals/small/case.yaml", case)
    project.write(f"kit/evals/{shelf}build.sh", BUILD)
    project.write(f"kit/evals/{shelf}tiny/note.txt", "SEVEN\n")
    project.commit()


def candidate(path, **options):
    result = liftcheck.run(path, cmd="cat ./*.txt", against="none", runs=1, **options)
    return result.to_dict()["arms"]["candidate"]


@pytest.mark.parametrize("sandbox", [False, True])
@pytest.mark.parametrize(("call", "shelf"), [("top", "fixtures/"), ("dots", ""), ("dirname", "x/")])
def test_a_shared_script_copies_a_tree_and_an_edit_of_the_tree_is_seen(
    project, call, shelf, sandbox
):
    kit(project, CALLS[call] % f"{shelf}build.sh", shelf)
    assert candidate(project.root / "kit", sandbox=sandbox)["passed"] == 1

    project.write(f"kit/evals/{shelf}tiny/note.txt", "EIGHT\n")
    after = candidate(project.root / "kit", sandbox=sandbox)

    assert (after["scored"], after["passed"]) == (1, 0)


def test_a_scaffold_can_read_what_no_word_of_it_names(project):
    kit(project, 'git -C "$(dirname "$0")" show "HEAD:kit/evals/fixtures/tiny/note.txt" > n.txt')

    assert candidate(project.root / "kit")["passed"] == 1


def test_a_link_that_a_scaffold_leaves_does_not_lead_to_the_users_files(project):
    kit(project, 'ln -s "$(dirname "$0")/../fixtures/tiny/note.txt" note.txt')

    result = liftcheck.run(
        project.root / "kit", cmd="cat note.txt; echo X > note.txt", against="none", runs=1
    )

    assert result.to_dict()["arms"]["candidate"]["passed"] == 1
    assert (project.root / "kit/evals/fixtures/tiny/note.txt").read_text() == "SEVEN\n"


def test_a_scaffold_of_our_own_format_reaches_a_tree_above_it(project):
    case = {"id": "a", "prompt": "Read it.", "scaffold": "evals/seed.sh", "must_keep": ["SEVEN"]}
    skill = project.skill([case])
    project.write("skills/tidy/evals/seed.sh", 'cp "$(dirname "$0")"/../../../trees/a/* .\r\n')
    project.write("trees/a/note.txt", "SEVEN\n")

    assert candidate(skill)["passed"] == 1


def test_a_scaffold_that_never_ends_is_not_the_agents_time_out(trial):
    outcome = trial({"scaffold": "sleep 60", "timeout": 0.2}, cmd="cat")

    assert outcome["kind"] == "scaffold"
    assert "did not end within 0.2 s" in outcome["cause"]


def test_an_edit_of_a_file_that_a_scaffold_takes_by_a_glob_is_seen(project):
    case = {"id": "a", "prompt": "Read it.", "scaffold": "evals/seed.sh", "must_keep": ["SEVEN"]}
    skill = project.skill([case])
    project.write("skills/tidy/evals/seed.sh", 'cp "$(dirname "$0")"/*.txt .')

    for text, passes in (("SEVEN", 1), ("EIGHT", 0)):
        project.write("skills/tidy/evals/note.txt", text)
        assert candidate(skill)["passed"] == passes
