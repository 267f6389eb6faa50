import os

import pytest
from support.checking import codes, only_problem, run_once

# Prints the prompt, then each file's path and text, with a sign after each.
LISTER = """cat; for f in $(find . -type f); do printf '¦%s¦' "${f#./}"; cat "$f"; done; echo ¦"""


def case(files, prompt="Go.", **more):
    return [{"id": "a", "prompt": prompt, "files": files, "must_not": ["zzz"], **more}]


def seen(skill, **options):
    (trial,) = run_once(skill, cmd=LISTER, **options).trials()
    prompt, *listing, _ = trial["outcome"]["reply"].split("¦")
    return {"prompt": prompt, "files": dict(zip(listing[::2], listing[1::2], strict=True))}


@pytest.mark.parametrize(
    "written",
    ["skills/tidy/evals/fixtures/a.txt", "evals/fixtures/a.txt", "./evals/fixtures/a.txt", "a.txt"],
)
def test_a_fixture_is_staged_and_named_at_a_neutral_path(project, written):
    project.write("skills/tidy/evals/fixtures/a.txt", "one")
    skill = project.skill(case("evals/fixtures/a.txt", f"Read `{written}`, then {written}."))

    got = seen(skill)

    assert got["files"] == {"a.txt": "one"}
    assert got["prompt"].endswith("Read `a.txt`, then a.txt.")


def test_a_folder_keeps_its_inner_paths(project):
    project.write("skills/tidy/evals/fixtures/repo/src/a.py", "one")
    prompt = "Fix skills/tidy/evals/fixtures/repo/src/a.py, not evals/fixtures/repository."
    skill = project.skill(case(["evals/fixtures/repo"], prompt))

    got = seen(skill)

    assert got["files"] == {"repo/src/a.py": "one"}
    assert got["prompt"].endswith("Fix repo/src/a.py, not repository.")


@pytest.mark.parametrize(
    "files",
    [
        {"src/b.txt": "one"},
        {"src/b.txt": "evals/fixtures/a.txt"},
        [{"path": "src/b.txt", "content": "one"}],
        [{"from": "evals/fixtures/a.txt", "to": "src/b.txt"}],
    ],
)
def test_a_case_can_choose_a_fixtures_path_or_give_its_content(project, files):
    project.write("skills/tidy/evals/fixtures/a.txt", "one")

    assert seen(project.skill(case(files)))["files"] == {"src/b.txt": "one"}


def test_two_fixtures_of_one_name_both_arrive(project):
    project.write("skills/tidy/evals/fixtures/a.txt", "one")
    project.write("skills/tidy/evals/files/a.txt", "two")
    files = ["evals/fixtures/a.txt", "evals/files/a.txt"]

    got = seen(project.skill(case(files, " ".join(files))))

    assert [got["files"][name] for name in got["prompt"].split()[-2:]] == ["one", "two"]


@pytest.mark.parametrize("scaffold", ["echo made > b.txt", "evals/make.sh", "bash evals/make.sh"])
def test_a_scaffold_is_a_script_or_its_path(project, scaffold):
    project.write("skills/tidy/evals/make.sh", 'cp "$(dirname "$0")/seed.txt" b.txt')
    project.write("skills/tidy/evals/seed.txt", "made\n")

    assert seen(project.skill(case([], scaffold=scaffold)))["files"] == {"b.txt": "made\n"}


def test_a_script_check_inside_the_skill_is_no_part_of_it(project):
    project.write("skills/tidy/grade.sh", "true")
    skill = project.skill(case([], script="sh grade.sh"))

    files = seen(skill, point_to_skill=True)["files"]

    assert [os.path.basename(name) for name in files] == ["SKILL.md"]  # noqa: PTH119


REFUSED = [
    ("evals/fixtures/gone.txt", "missing-fixture"),
    ("evals/fixtures/dangling", "missing-fixture"),
    ("evals/fixtures/pipe", "missing-fixture"),
    ("evals/fixtures/loop", "missing-fixture"),
    ("../../../outside.txt", "fixture-outside"),
    ("evals/fixtures/link", "fixture-outside"),
    ("evals/fixtures/folder", "fixture-outside"),
    ({"../up.txt": "words"}, "fixture-outside"),
    ("evals/cases.json", "suite-as-fixture"),
    ("evals/references.json", "suite-as-fixture"),
    ("evals/fixtures/answers", "suite-as-fixture"),
    ("evals/fixtures/huge", "too-large"),
    ({"a": "words", "a/b": "words"}, "duplicate-id"),
]


def test_a_fixture_that_cannot_be_handed_over_is_refused(project):
    outside = project.write("../outside.txt", "private")
    references = project.write("skills/tidy/evals/references.json", {})
    folder = references.with_name("fixtures")
    (folder / "folder").mkdir(parents=True)
    (folder / "loop").mkdir()
    (folder / "loop/again").symlink_to(folder / "loop")
    (folder / "folder/inner").symlink_to(outside)
    (folder / "link").symlink_to(outside)
    (folder / "answers").symlink_to(references)
    (folder / "dangling").symlink_to("nothing")
    os.mkfifo(folder / "pipe")
    with (folder / "huge").open("wb") as huge:
        huge.truncate(2**30)

    cases = [case(files, id=f"c{number}")[0] for number, (files, _) in enumerate(REFUSED)]

    assert codes(project.skill(cases)) == [code for _, code in REFUSED]


def test_the_name_of_a_subject_elsewhere_is_kept_out_of_a_fixtures_path(project):
    project.skill()
    project.write("data/tidy/a.txt", "one")
    project.write("src/app/b.txt", "two")
    cases = case(["data/tidy/a.txt", "src/app/b.txt"])
    project.write("evals/cases.json", {"subject": "skills/tidy", "cases": cases})

    assert seen(project.root)["files"] == {"a.txt": "one", "src/app/b.txt": "two"}


def test_handing_the_skill_itself_to_both_arms_is_pointed_out(project):
    assert only_problem(project.skill(case("SKILL.md")))["code"] == "skill-as-fixture"
