import json

import pytest
from ruamel.yaml import YAML
from support.agent_clis import with_own_temporary_folder
from support.agent_dialects import load_skill, next_step
from support.checking import codes, problems
from support.drafters import draft, init
from support.terminal_sessions import converse, run_headless, settle_in

from liftcheck.diagnostics import UsageError

KEY = "sk-ant-" + "a1B2" * 8


def written(root):
    return YAML(typ="safe").load(root / "evals/cases.yaml")["cases"]


@pytest.mark.parametrize(
    ("agent", "shelf", "mention"), [("claude", ".claude", "/"), ("codex", ".agents", "$")]
)
def test_requests_come_from_the_logs_that_the_real_programs_write(
    project, model_server, agent_env, agent, shelf, mention
):
    page = "---\nname: tidy\ndescription: Tidies text.\n---\nBe brief.\n"
    skill = project.write(f"{shelf}/skills/tidy/SKILL.md", page).parent
    project.write("AGENTS.md", "Use tabs.")
    env = agent_env(agent)
    turns = [
        (f"Tidy the note in {env['HOME']}/notes.md, key {KEY}", "REPLY-1"),
        ("No, I meant the other note", "REPLY-2"),
        (f"{mention}tidy the third note", "REPLY-3"),
    ]

    def script(request):
        for typed, reply in (("the third note", "REPLY-3"), turns[1]):
            if typed in request.text:
                return reply
        return next_step(request, [load_skill("tidy")] if request.tools else [], "REPLY-1")

    model_server.script = script
    settle_in(agent, env, project.root)
    with with_own_temporary_folder(env) as own:
        converse(agent, own, project.root, turns)
        run_headless(agent, own, project.root, "Tidy this in a script")
    asked = len(model_server.requests)
    project.write("liftcheck.toml", f"agent = '{agent}'")

    done = project.liftcheck("init", "--from-history", skill, env=env)

    corrected, invoked = written(skill)
    assert corrected["prompt"] == "Tidy the note in /home/user/notes.md, key [removed]"
    assert corrected["role"] == "fix" and "I meant the other note" in corrected["context"]
    assert (invoked["prompt"], invoked["role"]) == ("the third note", "guard")
    assert invoked["history"][1:] == [
        {"assistant": "REPLY-1"},
        {"user": turns[1][0]},
        {"assistant": "REPLY-2"},
    ]
    assert "before you commit" in done.out and "Skipped" not in done.out
    assert len(model_server.requests) == asked and codes(skill) == ["unfilled"] * 2


def claude_log(folder, *said, **fields):
    """`said` alternates between the user and the agent."""
    lines = (
        {"type": "assistant" if at % 2 else "user", "cwd": str(folder), **fields}
        | {"message": {"content": content}}
        for at, content in enumerate(said)
    )
    return "".join(f"{json.dumps(line)}\n" for line in lines).encode()


@pytest.fixture
def logs(project, monkeypatch):
    monkeypatch.chdir(project.root)
    project.write("AGENTS.md", "- Use tabs in every file.")
    return project.root.parent / "logs"


def test_only_this_repositorys_corrections_count_and_damaged_lines_are_counted(project, logs):
    root, wrong = project.root, ("Done.", "That's wrong.")
    mine = claude_log(root / "src", f"Fix {root}/a.py", *wrong, "Done.", "Still broken.")
    huge = b'{"type": "' + b"x" * 9_000_000 + b'"}\n'
    project.write(logs / "a.jsonl", b'{"type": "us\n\xff\xfe\n\n' + huge + mine + b"[1]")
    project.write(logs / "b.jsonl", claude_log(f"{root}-other", "Fix elsewhere", *wrong) + b"{")
    project.write(logs / "c.jsonl", claude_log(root, "Do a part", *wrong, isSidechain=True))
    project.write(logs / "d.jsonl", claude_log(root, "Add a test", "Done.", "No problem, thanks"))
    older_codex = [
        ("session_meta", {"cwd": str(root), "source": "cli"}),
        ("response_item", {"type": "message", "role": "user", "content": [{"text": "Injected"}]}),
        ("event_msg", {"type": "user_message", "message": "Rename the flag"}),
        ("event_msg", {"type": "agent_message", "message": "Done."}),
        ("event_msg", {"type": "user_message", "message": "you forgot the docs"}),
    ]
    lines = (json.dumps({"type": kind, "payload": payload}) for kind, payload in older_codex)
    project.write(logs / "2026/rollout.jsonl", "\r\n".join(lines).encode("utf-8-sig"))

    result = init(root, from_history=str(logs))
    again = init(root, from_history=str(logs))

    assert sorted(case["prompt"] for case in written(root)) == ["Fix a.py", "Rename the flag"]
    assert "Skipped 3 damaged lines, 1 overlong line." in result.notes
    assert again.suites[0].written == {}


def test_a_request_with_a_rare_line_break_is_written_as_it_was_typed(project, logs):
    typed = "Indent this\u2028and\x85that"
    project.write(logs / "a.jsonl", claude_log(project.root, typed, "Done.", "Wrong."))

    init(project.root, from_history=str(logs))

    assert [case["prompt"] for case in written(project.root)] == [typed]


def test_an_agent_writes_the_checks_and_is_sent_no_secret(project, logs):
    secrets = [KEY, "hunter2hunter2", "maria", "MIIEvQ", "s3cr3tpass", "from-the-env-file"]
    request = (
        "Indent it. {} password={} /Users/{}/app -----BEGIN PRIVATE KEY-----\n{}\n"
        "-----END PRIVATE KEY----- postgres://app:{}@db {}"
    ).format(*secrets)
    project.write(".env", f"ACME_TOKEN={secrets[-1]}")
    project.write(logs / "a.jsonl", claude_log(project.root, request, "Done.", f"No, use {KEY}"))
    project.write(logs / "b.jsonl", claude_log(project.root, "Do the other", "Done.", "Wrong."))
    project.write("AGENTS.md", "# Tabs\nUse tabs in every file.")
    sent = []

    def drafter(request):
        sent.append(request.prompt)
        if "List the rules" in request.prompt:
            return "- Use tabs in every file."
        checks = {"must_not": ["    "], "rules": ["tabs"]}
        return draft(request.prompt, **checks) if "Indent it" in request.prompt else "No idea."

    init(project.root, drafter, from_history=str(logs))

    checked, unchecked = written(project.root)
    assert checked["prompt"].startswith("Indent it. [removed]") and checked["must_not"] == ["    "]
    assert checked["rules"] == ["tabs"] and "TODO" in unchecked["judge"][0]
    everything = "".join(sent) + (project.root / "evals/cases.yaml").read_text(encoding="utf-8")
    assert [secret for secret in secrets if secret in everything] == []
    assert [problem["code"] for problem in problems(project.root)] == ["unfilled"]


def test_an_agent_can_add_checks_to_requests_that_were_taken_without_one(project, logs):
    project.write(logs / "a.jsonl", claude_log(project.root, "Indent it\0", "Done.", "Wrong."))
    project.write(logs / "b.jsonl", claude_log(project.root, "Indent that", "Done.", "Wrong."))

    init(project.root, from_history=str(logs))
    result = init(project.root, lambda request: draft(request.prompt), from_history=str(logs))

    assert "indent-that-2" in [case["id"] for case in written(project.root) if "must_not" in case]
    assert "You can delete" in "\n".join(result.lines()) and set(codes(project.root)) == {
        "unfilled"
    }


def test_logs_are_read_only_on_request_and_a_wrong_folder_is_named(project, logs, monkeypatch):
    monkeypatch.setenv("HOME", str(logs))
    log = claude_log(project.root, "A private matter", "Done.", "Wrong.", entrypoint="sdk-cli")
    project.write(logs / ".claude/projects/app/a.jsonl", log)

    init(project.root)
    assert "private matter" not in str(written(project.root))
    with pytest.raises(UsageError, match="does not exist"):
        init(project.root, from_history="missing")
    result = init(project.root, from_history="")

    assert [case["prompt"] for case in written(project.root)] == ["A private matter"]
    assert any("only headless runs" in note for note in result.notes)
