"""With all that only POSIX has taken away, as on Windows, most of liftcheck still works."""

import pytest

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
    return lambda *arguments: project.liftcheck(*arguments, env=env)


def test_check_run_grade_report_and_review_need_nothing_of_posix(project, windows, model_server):
    model_server.script = lambda request: "ok"
    project.write("replies.json", {"a": "ok", "b": "ok", "c": "{}"})
    project.skill(body="Be briefer.")
    api = ("--agent", "openai", "--model", "gpt-4.1", "--base-url", f"{model_server.url}/v1")

    assert windows("check").code == 0
    graded = windows("grade", "--outputs", "replies.json", "--json").json
    hosted = windows("run", *api, "--runs", "1", "--against", "HEAD", "--json").json
    own = windows("run", "--agent", "python:bot:reply", "--runs", "1", "--json").json

    for result in (graded, hosted, own):
        assert result["arms"]["candidate"]["errors"] == 0
        assert result["arms"]["candidate"]["pass_rate"] == pytest.approx(2 / 3)
    assert "<html" in windows("report", "--format", "html").out
    assert windows("review", "--out", "pairs.html").code == 0
    assert (project.root / "pairs.html").stat().st_size


def test_a_runaway_regex_is_still_stopped(project, windows):
    project.skill("cases: [{id: a, prompt: Go., matches: '^(a+)+$'}]")
    project.write("replies.json", {"a": "a" * 60 + "b"})

    assert "took more than" in windows("grade", "--outputs", "replies.json").text


@pytest.mark.parametrize(
    ("key", "flags"),
    [
        ("", ["--cmd", "cat"]),
        ("", ["--agent", "claude"]),
        ("", ["--agent", "python:bot:reply", "--sandbox"]),
        (", repo: .", ["--agent", "python:bot:reply"]),
    ],
)
def test_what_cannot_work_says_so_in_one_line(project, windows, key, flags):
    project.skill(f"cases: [{{id: a, prompt: Go., must_keep: [ok]{key}}}]")

    done = windows("run", *flags)

    assert done.code == 2
    (line,) = done.err.splitlines()
    assert "cannot work on Windows" in line
