"""liftcheck overwrites only what it wrote, and writes a file whole or not at all."""

import os
import resource
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from support.drafters import BODY, draft, init
from support.simple import RULE, Obedient, cases

import liftcheck
from liftcheck.reports import FORMATS
from liftcheck.store import own_files
from liftcheck.system import saving

MINE = b"My own notes\n"


def room_for(size):
    """For a child process, in which no file can then grow past this size, as on a full disk."""
    return {"preexec_fn": partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture
def finished(project, run):
    project.skill(cases(2), body=RULE)
    return liftcheck.run(agent=Obedient(), runs=1, out="out")


def improve(skill, agent, **options):
    edit = f"```markdown\nBe brief.\n{RULE}\n```"
    return liftcheck.improve(skill, agent=agent, editor=lambda _: edit, **options)


COMMANDS = {
    "run": lambda skill, agent, **options: liftcheck.run(skill, agent=agent, runs=1, **options),
    "ablate": lambda skill, agent, **options: liftcheck.ablate(
        skill, agent=agent, trim=True, **options
    ),
    "improve": improve,
    "init": init,
}


@pytest.fixture
def improvable(project, monkeypatch):
    monkeypatch.chdir(project.root)
    halves = [case | {"split": "train" if n < 4 else "test"} for n, case in enumerate(cases(10))]
    return project.skill(halves)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((command, name) for command in COMMANDS for name in ("result.json", "summary.md")),
        *(("run", name) for name in ("run.json", "results.jsonl", "unfinished")),
        ("ablate", "report.html"),
        ("ablate", "trim.patch"),
        ("improve", "improve.patch"),
    ],
)
def test_out_refuses_a_file_of_the_users_before_any_call(project, improvable, command, name):
    folder, agent = project.write(f"notes/{name}", MINE).parent, Obedient()

    with pytest.raises(liftcheck.UsageError, match=f"{name} holds text that liftcheck did not"):
        COMMANDS[command](improvable, agent, out=folder)

    assert (contents(folder), agent.requests) == ({name: MINE}, [])


def test_commands_share_a_folder_and_refuse_what_the_user_then_edits(project, improvable):
    out, agent = project.write("out/notes.md", MINE).parent, Obedient()
    for command in ("improve", "init", "run", "ablate", "improve", "run", "run"):
        COMMANDS[command](improvable, agent, out=out)
    assert (out / "notes.md").read_bytes() == MINE

    for command, name in (("improve", "improve.patch"), ("run", "summary.md")):
        (out / name).write_bytes((out / name).read_bytes() + MINE)
        with pytest.raises(liftcheck.UsageError, match=name):
            COMMANDS[command](improvable, agent, out=out)


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_a_folder_that_a_release_wrote_is_replaced(project, run, release):
    shutil.copytree(Path(__file__).parents[1] / "released" / release / "out", project.root / "out")
    project.skill(cases(1))

    assert run(agent=Obedient(), runs=1, out="out")["id"] == liftcheck.load_run("out").id


def test_on_a_full_disk_the_folder_still_holds_its_earlier_trials(project, finished):
    flags = ("--cmd", "cat", "--runs", 3, "--store", ":memory:", "--out", "out")

    done = project.liftcheck("run", *flags, **room_for(2048))

    assert done.code == 3 and "cannot write to --out" in done.text
    assert liftcheck.load_run("out").trials() == finished.trials()
    assert not list(project.root.glob("out/.*"))


def test_on_a_full_disk_init_leaves_the_suite_whole(project):
    suite = project.skill(cases(100)) / "evals/cases.json"
    before = contents(suite.parent)

    done = project.liftcheck("init", "skills/tidy", "--case", "new", **room_for(4096))

    assert (done.code, contents(suite.parent)) == (2, before)
    assert "cannot write skills/tidy/evals/cases.json" in done.text


def test_init_and_improve_keep_a_files_mode_and_its_hard_links(project, improvable):
    files = [improvable / "SKILL.md", improvable / "evals/cases.json"]
    for file in files:
        file.chmod(0o640)
        os.link(file, project.root.parent / file.name)
    before = [file.read_bytes() for file in files]

    improve(improvable, Obedient(), write=True)
    project.skill(body=BODY)
    init(improvable, lambda request: draft(request.prompt))

    for file, old in zip(files, before, strict=True):
        assert old != file.read_bytes() == (project.root.parent / file.name).read_bytes()
        assert file.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("command", ["report", "review"])
def test_a_page_replaces_an_earlier_page_but_not_a_file_of_the_users(project, finished, command):
    mine = project.write("index.html", b"<!doctype html>\n<title>liftcheck</title>")
    before = mine.read_bytes()
    project.write("page.html", finished.report())

    refused = project.liftcheck(command, "--out", "index.html")

    assert (refused.code, mine.read_bytes()) == (2, before)
    assert "index.html holds text that liftcheck did not write" in refused.text
    assert "move or delete it, or name another file with --out" in refused.text
    assert project.liftcheck(command, "--out", "page.html").code == 0


def test_every_report_is_known_again_and_files_of_other_tools_are_not(project, finished):
    project.skill(cases(1), name="second")
    reports = [*map(finished.report, FORMATS), liftcheck.run(agent=Obedient()).report("json"), ""]
    others = [
        "# liftcheck: my notes",
        '<?xml version="1.0"?>\n<testsuites name="pytest tests"/>',
        "suite,case,arm\n",
        '{"schema": 1, "results": [{"status": "complete"}]}',
        '{"metadata": {"skill_name": "tidy", "evals_run": [1]}, "runs": [], "run_summary": {}}',
        "{",
    ]

    for text in reports + others:
        assert own_files.may_replace(project.write("file", text.encode())) == (text in reports)


def test_a_report_goes_through_links_keeps_the_mode_and_can_go_to_a_device(project, finished):
    file = project.write("kept/report.md", b"## liftcheck: earlier\n" * 1000)
    file.chmod(0o640)
    (project.root / "link.md").symlink_to(file)
    os.link(file, project.root / "twin.md")

    assert project.liftcheck("report", "--out", "link.md").code == 0
    piped = project.liftcheck("report", "--format", "md", "--out", "/dev/stdout")

    assert piped.out == file.read_text() == (project.root / "twin.md").read_text()
    assert (project.root / "link.md").is_symlink() and file.stat().st_mode & 0o777 == 0o640


def test_on_a_full_disk_the_earlier_report_stays_whole(project, finished):
    before = contents(project.write("kept/report.md", "## liftcheck: earlier").parent)

    done = project.liftcheck("report", "out", "--out", "kept/report.md", **room_for(100))

    assert "cannot write" in done.text
    assert (done.code, contents(project.root / "kept")) == (2, before)


@pytest.mark.parametrize("size", [0, 3, len(MINE), 100_000])
@pytest.mark.parametrize("linked", [False, True])
def test_a_file_gets_exactly_its_new_content_whatever_its_size(tmp_path, size, linked):
    (file := tmp_path / "file").write_bytes(MINE)
    file.chmod(0o750)
    if linked:
        os.link(file, tmp_path / "twin")

    saving.replace(file, content := os.urandom(size))

    assert contents(tmp_path) == dict.fromkeys(["file", "twin"][: 1 + linked], content)
    assert file.stat().st_mode & 0o777 == 0o750


def test_a_store_in_a_folder_of_the_users_leaves_their_files_alone(project):
    project.skill(cases(1))
    names = ("unfinished", "report.html", "setup.lock")
    files = [project.write(f"notes/{name}", MINE) for name in names]
    flags = ("--cmd", "cat", "--runs", 1, "--store", "notes", "--open")

    done = project.liftcheck("run", *flags, env={"BROWSER": "true"})

    assert all(file.read_bytes() == MINE for file in files)
    assert "notes/report-2.html" in done.err
    assert "was stopped" not in liftcheck.load_run(store=project.root / "notes").report("md")


def test_another_programs_database_is_not_taken_for_a_store(project, run):
    project.skill(cases(1))
    with closing(sqlite3.connect(file := project.write("data/store.sqlite", b""))) as database:
        database.execute("CREATE TABLE orders (id)")
    before, agent = file.read_bytes(), Obedient()

    with pytest.raises(liftcheck.LiftcheckError, match="another program's database"):
        run(agent=agent, store="data")

    assert (file.read_bytes(), agent.requests) == (before, [])
