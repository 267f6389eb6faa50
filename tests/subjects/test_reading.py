import os

import pytest
from support.versions import CASES, run_echo, texts

import liftcheck


def given(path):
    return texts(path, "none")[1]


def staged(project, path):
    """The names and the content of the files that an agent finds in its folder."""
    agent = project.command(
        """
        import pathlib
        for file in sorted(pathlib.Path().rglob("*")):
            if file.is_file():
                print(file, file.read_text(encoding="utf-8"))
        """
    )
    options = {"against": "none", "runs": 1, "store": ":memory:"}
    result = liftcheck.run(path, cmd=agent, point_to_skill=True, **options)
    return result.trials()[0]["outcome"]["reply"]


def test_an_agent_without_files_gets_the_pages_that_the_skill_leads_to(project):
    skill = project.skill(CASES, body="See [the rules](docs/rules.md). Run scripts/fix.py.")
    project.write("skills/tidy/docs/rules.md", "RULES, and more in words.csv.")
    project.write("skills/tidy/words.csv", "WORDS")
    project.write("skills/tidy/references/extra.md", "EXTRA")
    project.write("skills/tidy/README.md", "FOR-PEOPLE")
    project.write("skills/tidy/scripts/fix.py", "CODE")

    text = given(skill)

    assert text.index("See [the rules]") < text.index("RULES") < text.index("WORDS")
    assert "EXTRA" in text
    assert "FOR-PEOPLE" not in text
    assert "CODE" not in text


def test_a_page_too_long_for_a_prompt_is_named_and_not_cut(project):
    skill = project.skill(CASES, body="See big.md.")
    project.write("skills/tidy/big.md", "word " * 100_000)

    assert given(skill).endswith("(Too long to include: big.md)")


def test_a_plugin_gives_each_skill_and_the_page_that_its_hook_injects(project):
    project.write(".claude-plugin/plugin.json", {"name": "kit"})
    project.skill(name="tidy", body="TIDY")
    project.skill(name="draft", body="DRAFT")
    project.write("hooks/hooks.json", {"command": "cat ${CLAUDE_PLUGIN_ROOT}/house-rules.md"})
    project.write("house-rules.md", "HOUSE")
    project.write("evals/cases.json", CASES)

    text = given(project.root)

    assert all(word in text for word in ("TIDY", "DRAFT", "HOUSE"))


def test_an_instruction_file_brings_the_files_that_it_imports(project):
    project.write("CLAUDE.md", "Follow @docs/style.md and not @../outside.md")
    project.write("docs/style.md", "STYLE")
    project.write("../outside.md", "OUTSIDE")
    project.write("evals/cases.json", CASES)

    text = given(project.root)

    assert "STYLE" in text
    assert "OUTSIDE" not in text


def test_a_skill_saved_on_windows_reads_the_same(project):
    skill = project.skill(CASES, body="Kısa yaz → 简短。\nTwo.")
    clean = given(skill)
    file = skill / "SKILL.md"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))

    assert given(skill) == clean


def test_no_agent_finds_a_suite_a_secret_or_a_file_from_outside(project):
    skill = project.skill([{**CASES[0], "context": "HIDDEN"}])
    project.write(".gitignore", "*.local.md\n")
    project.write(".env", "A=HIDDEN\n")
    for name in (".env", ".env.local", "notes.local.md", "nested/evals/a.md", "__pycache__/a"):
        project.write(f"skills/tidy/{name}", "A=HIDDEN\n")
    project.write("skills/tidy/queries.json", [{"query": "HIDDEN", "should_trigger": True}])
    (skill / "outside.md").symlink_to(project.write("../outside/a.md", "HIDDEN"))
    (skill / "outside").symlink_to(project.root.parent / "outside")
    (skill / "cases.txt").symlink_to("evals/cases.json")
    (skill / "keys.txt").symlink_to("../../.env")
    (skill / "local.md").symlink_to(project.write("mine.local.md", "HIDDEN"))
    (skill / "loop").symlink_to(".")
    (skill / "top").symlink_to("../..")
    (skill / "broken.md").symlink_to("absent.md")
    os.mkfifo(skill / "pipe.md")
    (skill / "shared.md").symlink_to(project.write("shared/page.md", "SHARED"))

    found = staged(project, skill / "evals" / "cases.json")

    assert "SHARED" in found
    assert "HIDDEN" not in found


def test_a_skill_that_git_ignores_as_a_whole_keeps_its_pages(project):
    project.write(".gitignore", "skills/\n")
    skill = project.skill(CASES, body="See more.md.")
    project.write("skills/tidy/more.md", "MORE")

    assert "MORE" in given(skill)


def test_a_skill_file_that_leads_outside_the_repository_is_refused(project):
    skill = project.skill(CASES)
    (skill / "SKILL.md").unlink()
    (skill / "SKILL.md").symlink_to(project.write("../private.md", "PRIVATE"))

    with pytest.raises(liftcheck.SuiteError, match="outside the repository"):
        run_echo(skill)


def test_a_subject_named_by_a_suite_cannot_be_a_folder_outside_the_repository(project):
    project.write("../elsewhere/SKILL.md", "---\nname: private\n---\nPRIVATE")
    (project.root / "link").symlink_to("../elsewhere")
    project.write("evals/cases.json", {"subject": "link", "cases": CASES})

    with pytest.raises(liftcheck.SuiteError, match="outside the repository"):
        run_echo(project.root)


def test_a_skill_past_the_size_limit_is_refused_with_the_file_named(project):
    skill = project.skill(CASES)
    with (skill / "weights.bin").open("wb") as file:
        file.truncate(65 * 1024 * 1024)

    (problem,) = [p for p in liftcheck.check(skill).problems if p.severity == "error"]

    assert problem.code == "too-large"
    assert "weights.bin" in problem.message
