import shutil

import pytest
from support.versions import CASES, run_echo, snapshot, texts

import liftcheck


@pytest.fixture
def edited(project):
    """A skill that says OLD in the last commit and NEW in the working tree."""
    project.skill(CASES, body="OLD")
    project.commit()
    return project.skill(body="NEW")


def last_words(path, against):
    return tuple(text and text.split()[-1] for text in texts(path, against))


def test_a_commit_is_compared_with_uncommitted_edits_and_nothing_is_touched(project, edited):
    project.skill(body="STAGED")
    project.git("add", "-A")
    project.skill(body="NEW")
    before = snapshot(project.root)

    assert last_words(edited, "HEAD") == ("OLD", "NEW")
    assert snapshot(project.root) == before


def test_a_tag_a_branch_and_a_relative_ref_all_name_a_version(project, edited):
    project.git("tag", "-a", "v1", "-m", "First")
    project.git("branch", "release/1")
    project.commit()

    for ref in ("v1", "release/1", "HEAD~1"):
        assert last_words(edited, ref) == ("OLD", "NEW")


def test_a_linked_worktree_has_history_too(project, edited):
    project.commit()
    project.git("worktree", "add", "-q", "../second")

    assert last_words(project.root.parent / "second/skills/tidy", "HEAD~1") == ("OLD", "NEW")


def test_a_page_behind_a_link_comes_from_the_old_version(project):
    skill = project.skill(CASES, body="See page.md.")
    project.write("shared/page.md", "OLD")
    (skill / "page.md").symlink_to("../../shared/page.md")
    project.commit()
    project.write("shared/page.md", "NEW")

    baseline, candidate = texts(skill, "HEAD")

    assert "OLD" in baseline
    assert "NEW" in candidate


def test_litter_line_ends_and_reports_do_not_make_an_unchanged_skill_differ(project):
    project.write(".gitignore", "build/\n")
    project.write(".gitattributes", "*.txt text eol=crlf\n*.py text\nSKILL.md export-ignore\n")
    skill = project.skill(CASES)
    project.write("skills/tidy/words.txt", b"one\ntwo\n")
    project.write("skills/tidy/fix.py", b"a = 1\r\nb = 2\r\n")
    project.commit()
    project.git("config", "core.fileMode", "false")
    (skill / "fix.py").chmod(0o755)
    for name in ("build/a.md", "__pycache__/fix.pyc", ".DS_Store", ".SKILL.md.swp"):
        project.write(f"skills/tidy/{name}", "litter")
    run_echo(skill, out=skill / "out")
    result = run_echo(skill, out=skill)
    for format in ("html", "md", "json", "junit", "csv"):
        suffix = "xml" if format == "junit" else format
        project.write(f"skills/tidy/latest.{suffix}", result.report(format).encode())
    project.write("skills/tidy/scores.json", result.report("benchmark").encode())
    project.write("skills/tidy/redirected.json", b"")

    with pytest.raises(liftcheck.UsageError, match="identical"):
        run_echo(skill, against="HEAD")


@pytest.mark.parametrize("part", [".", "skills", "skills/tidy", "skills/tidy/SKILL.md"])
def test_a_folder_may_be_the_old_skill_or_an_old_copy_of_anything_around_it(project, part):
    skill = project.skill(CASES, body="OLD")
    copy = project.root.parent / "copy"
    shutil.copytree(project.root, copy, ignore=shutil.ignore_patterns(".git"))
    project.skill(body="NEW")

    assert last_words(skill, str(copy / part)) == ("OLD", "NEW")


def test_folders_can_be_compared_with_no_repository_but_refs_cannot(project, edited):
    shutil.rmtree(project.root / ".git")
    old = project.write("../tidy-v1/SKILL.md", "---\nname: tidy\n---\nOLD").parent

    assert last_words(edited, str(old)) == ("OLD", "NEW")
    with pytest.raises(liftcheck.UsageError, match="not in a git repository"):
        run_echo(edited, against="HEAD")


def test_a_folder_that_holds_no_version_is_refused_and_not_taken_for_without(project, edited):
    other = project.write("../other/AGENTS.md", "An old copy, from before the skill.").parent

    with pytest.raises(liftcheck.UsageError, match="holds no version"):
        run_echo(edited, against=str(other))


def test_a_name_that_is_both_a_folder_and_a_branch_is_refused(project, edited):
    project.git("branch", "old")
    project.write("old/SKILL.md", "OLDER")

    done = project.liftcheck("run", "skills/tidy", "--cmd", "cat", "--against", "old")

    assert done.code == 2
    assert '"./old"' in done.text


@pytest.mark.parametrize(
    "ref", ["nope", "HEAD~5", "--output=made", "-h", "HEAD:skills", "a" * 300, "a\0b"]
)
def test_an_unknown_ref_gets_a_plain_message_and_is_never_an_option(project, edited, ref):
    before = snapshot(project.root)

    with pytest.raises(liftcheck.UsageError, match="is not a commit, branch or tag"):
        run_echo(edited, against=ref)
    assert snapshot(project.root) == before


def test_a_shallow_clone_is_told_how_to_fetch_its_history(project, edited):
    project.commit()
    project.git("clone", "-q", "--depth", "1", f"file://{project.root}", "../shallow")

    with pytest.raises(liftcheck.UsageError, match=r"(?s)shallow clone.*--unshallow"):
        run_echo(project.root.parent / "shallow/skills/tidy", against="HEAD~1")


def test_a_repository_with_no_commit_says_so(project):
    with pytest.raises(liftcheck.UsageError, match="no commit yet"):
        run_echo(project.skill(CASES), against="HEAD")


def test_a_skill_that_is_new_since_the_ref_says_so(project):
    project.commit()

    result = run_echo(project.skill(CASES), against="HEAD").to_dict()

    (said,) = [w["message"] for w in result["warnings"] if w["code"] == "other-baseline"]
    assert "did not exist in HEAD" in said


def test_an_import_and_a_link_to_a_link_come_from_the_old_version(project):
    project.write("evals/cases.json", {"subject": "AGENTS.md", "cases": CASES})
    project.write("AGENTS.md", "See @docs/style.md")
    project.write("far/away/style.md", "OLD")
    (project.root / "near").symlink_to("far/away")
    (project.root / "docs").symlink_to("near")
    project.commit()
    project.write("far/away/style.md", "NEW")

    assert last_words(project.root, "HEAD") == ("OLD", "NEW")


def test_a_file_that_git_spells_in_another_letter_case_has_its_old_version(project):
    project.write("prompt.md", "Old.")
    project.commit()
    (project.root / "prompt.md").unlink()
    project.write("Prompt.md", "New.")
    project.write("evals/cases.json", {"instructions": {"file": "Prompt.md"}, "cases": CASES})
    if not (other_case := project.root / "pROMPT.MD").exists():
        # Stands in for a disk that ignores letter case.
        other_case.symlink_to("Prompt.md")

    assert texts(project.root, "HEAD") == ("Old.", "New.")
