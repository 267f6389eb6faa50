"""With all that only POSIX has taken away, as on Windows, most of liftcheck still works."""

import json
import os
import subprocess
import sys

import pytest
from support.project import Finished

HIDING = """
    import os, signal, sys

    for name in ("resource", "fcntl", "termios", "pwd", "grp", "pty", "tty"):
        sys.modules[name] = None
    for name in (
        "fork", "forkpty", "getuid", "geteuid", "getgid", "killpg", "setsid", "getpgid",
        "register_at_fork", "pidfd_open", "getloadavg", "sched_getaffinity", "mkfifo", "chown",
        "fchmod", "O_NOFOLLOW", "O_NONBLOCK", "O_DIRECTORY", "O_CLOEXEC", "O_TMPFILE",
    ):
        vars(os).pop(name, None)
    for name in (
        "SIGHUP", "SIGKILL", "SIGPROF", "SIGALRM", "SIGUSR1", "SIGPIPE", "SIGCHLD", "SIGQUIT",
        "SIGWINCH", "alarm", "setitimer", "pthread_sigmask", "pthread_kill",
    ):
        vars(signal).pop(name, None)
"""
# Runs several commands in one process, since imports take most of each one's time.
COMMANDS = """
import contextlib, io, json, sys
from liftcheck import cli, limits

limits.REGEX_SECONDS, commands = json.loads(sys.argv[1])
for arguments in commands:
    sys.argv[1:], out, err = arguments, io.StringIO(), io.StringIO()
    try:
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            cli.main()
    except SystemExit as ending:
        print(json.dumps([ending.code or 0, out.getvalue(), err.getvalue()]))
"""
CASES = """
    defaults:
      matches: '^(\\w+ ?)+'
      script: checks:fine
    cases:
      - {id: a, prompt: Go., must_keep: [ok]}
      - {id: b, prompt: Go on., files: {a.txt: text}, file_exists: a.txt}
      - {id: c, prompt: Say it., json_schema: {type: object}}
"""


@pytest.fixture
def windows(project):
    hiding = project.write("../hiding/sitecustomize.py", HIDING).parent
    project.skill(CASES)
    project.write("skills/tidy/evals/checks.py", "def fine(transcript): return True")
    project.write(
        "bot.py", "def reply(r): return 'ok' if r.folder.is_dir() and r.instructions else 'no'"
    )
    project.commit()
    env = {"PYTHONPATH": str(hiding), "OPENAI_API_KEY": "dummy-key-for-the-scripted-model"}

    def run(*commands, regex_seconds=20):
        argv = [sys.executable, "-P", "-c", COMMANDS, json.dumps([regex_seconds, commands])]
        printed = subprocess.check_output(argv, cwd=project.root, env=os.environ | env)
        return [Finished(*json.loads(line)) for line in printed.splitlines()]

    return run


def test_check_run_grade_report_and_review_need_nothing_of_posix(project, windows, model_server):
    model_server.script = lambda request: "ok"
    project.write("replies.json", {"a": "ok", "b": "ok", "c": "{}"})
    project.skill(body="Be briefer.")
    api = ("--agent", "openai", "--model", "gpt-4.1", "--base-url", f"{model_server.url}/v1")

    checked, graded, hosted, own, report, review = windows(
        ["check"],
        ["grade", "--outputs", "replies.json", "--json"],
        ["run", *api, "--runs", "1", "--against", "HEAD", "--json"],
        ["run", "--agent", "python:bot:reply", "--runs", "1", "--json"],
        ["report", "--format", "html"],
        ["review", "--out", "pairs.html"],
    )

    assert checked.code == review.code == 0
    for result in (graded.json, hosted.json, own.json):
        assert result["arms"]["candidate"]["errors"] == 0
        assert result["arms"]["candidate"]["pass_rate"] == pytest.approx(2 / 3)
    assert "<html" in report.out
    assert (project.root / "pairs.html").stat().st_size


def test_a_runaway_regex_is_still_stopped(project, windows):
    project.skill("cases: [{id: a, prompt: Go., matches: '^(a+)+$'}]")
    project.write("replies.json", {"a": "a" * 60 + "b"})

    (done,) = windows(["grade", "--outputs", "replies.json"], regex_seconds=0.05)

    assert "took more than" in done.text


def test_what_cannot_work_says_so_in_one_line(project, windows):
    plain = str(project.skill("cases: [{id: a, prompt: Go., must_keep: [ok]}]"))
    task = str(project.skill("cases: [{id: a, prompt: Go., must_keep: [ok], repo: .}]", name="fix"))

    refusals = windows(
        ["run", plain, "--cmd", "cat"],
        ["run", plain, "--agent", "claude"],
        ["run", plain, "--agent", "python:bot:reply", "--sandbox"],
        ["run", task, "--agent", "python:bot:reply"],
    )

    assert [done.code for done in refusals] == [2] * 4
    for done in refusals:
        (line,) = done.err.splitlines()
        assert "cannot work on Windows" in line
