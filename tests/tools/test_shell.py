import os
import random
import subprocess

import pytest
from support.model_server import Call, Say
from support.tools import CLOSE, answers, in_turn, run_with_tools

FILES = {
    "notes.txt": "pear\napple (red)\nfig\nApple pie\n",
    "src/app.py": "import os\n\ndef main():\n    return os.getcwd()  # TODO\n",
    "src/deep/util.py": "# TODO: tidy\nVALUE = 1\n",
    ".hidden": "x\n",
}
READ_ONLY = [
    "cat notes.txt src/app.py",
    "cat -n 'notes.txt'",
    "cat src/*.py 2>/dev/null",
    "ls",
    "ls -A",
    "ls src/deep/util.py",
    "cd src && ls",
    "cd src/deep; cat ../app.py | head -2",
    "head -n 1 notes.txt",
    "tail -n 2 notes.txt",
    "tail -n +3 notes.txt",
    "sed -n '2,3p' notes.txt",
    "cat notes.txt | wc -l",
    "sort -r notes.txt",
    "find . -name '*.py' -type f | sort",
    "find src -maxdepth 1 | sort",
    "grep -in apple notes.txt",
    "grep '(red)\\|fig' notes.txt",
    'grep -E "pear|fig" notes.txt',
    "grep -rn TODO . | sort",
    "grep -rl --include='*.py' TODO src | sort",
    "grep -ri -e APPLE -e todo --include='*.py' --include='*.txt' . | sort",
    "grep -vc apple notes.txt",
    "grep absent notes.txt || echo 'none; at all'",
    "grep -q fig notes.txt && echo found",
    "true || echo skipped | wc -l; echo end",
]


def shell(project, model_server, rules, *commands):
    calls = [("shell", {"command": command}) for command in commands]
    results, trial = answers(
        project, model_server, {}, *calls, shell=rules, files=FILES, max_turns=40
    )
    marks = [call.get("unexpected", False) for call in trial["outcome"]["tool_calls"]]
    return [(r.text, r.is_error, mark) for r, mark in zip(results, marks, strict=True)]


def test_read_only_commands_give_what_a_real_shell_gives(project, model_server):
    for name, text in FILES.items():
        real = project.write(f"../real/{name}", text.encode()).parent
    expected = [
        subprocess.run(
            ["sh", "-c", command],
            cwd=real,
            env={"PATH": os.defpath, "LC_ALL": "C"},
            capture_output=True,
            text=True,
            check=True,
        ).stdout.strip()
        for command in READ_ONLY
    ]

    answered = shell(project, model_server, True, *READ_ONLY)

    simulated = [text.strip() for text, _, _ in answered]
    assert dict(zip(READ_ONLY, simulated, strict=True)) == dict(
        zip(READ_ONLY, expected, strict=True)
    )


def test_patterns_answer_first_and_inside_longer_command_lines(project, model_server):
    rules = [
        {"pattern": "^gh pr list", "stdout": "41\n42\n"},
        {"pattern": "^git push", "stderr": "rejected", "exit_code": 1},
        {"pattern": r"^cat notes\.txt$", "stdout": "scripted"},
        {"pattern": r"ls \| wc", "stdout": "99"},
    ]
    commands = [
        "cd src && gh pr list | head -1",
        "gh pr list --json number | jq length",
        "git push && echo pushed",
        "cat notes.txt",
        "ls | wc -l",
    ]

    assert shell(project, model_server, rules, *commands) == [
        ("41", False, False),
        ("41\n42", False, False),
        ("rejected\nExit code 1", True, False),
        ("scripted", False, False),
        ("99", False, False),
    ]


def test_an_unexpected_command_fails_is_marked_and_does_not_run(project, model_server):
    made = project.root / "made"
    templates = [
        "touch {}",
        "echo x > {}",
        "echo $(touch {})",
        'echo "`touch {}`"',
        "find . -fls {}",
    ]

    answered = shell(project, model_server, True, *(text.format(made) for text in templates))

    assert [(failed, unexpected) for _, failed, unexpected in answered] == [(True, True)] * 5
    assert not made.exists()


def test_only_the_fixtures_can_be_read(project, model_server):
    real = project.write("private.txt", "PRIVATE")

    ((text, failed, _),) = shell(project, model_server, True, f"cat {real}")

    assert failed
    assert "No such file or directory" in text


@pytest.mark.parametrize("name", ["shell", "Bash"])
def test_a_case_can_tell_the_tool_from_a_way_around_it(project, model_server, name):
    case = {"shell": {"^gh ": "closed"}, "calls": ["close_thread"], "must_not_call": [name]}
    suite = {"mocks": {"close_thread": "closed"}}

    _, around = answers(project, model_server, suite, ("shell", {"command": "gh close 7"}), **case)
    _, direct = answers(project, model_server, suite, ("close_thread", {"id": 7}), **case)

    assert (around["passed"], direct["passed"]) == (False, True)
    assert f"{name} must not be called" in around["grade"]["checks"][-1]["reason"]


def test_no_command_line_is_a_fault_of_ours(project, model_server):
    chance = random.Random(1)
    words = [word for command in READ_ONLY for word in command.split()]
    words += ["'", '"', "\\", "''", "\n", "&", "(", "[", "*", "/", "..", "--", "-", "\0", "ı"]
    commands = [" ".join(chance.choices(words, k=chance.randint(0, 6))) for _ in range(1500)]
    answers(project, model_server, {}, shell=True, files=FILES)
    calls = Say(calls=[Call("shell", {"command": command}) for command in commands])
    model_server.script = lambda request: "Done." if request.tool_results else calls

    (trial,) = run_with_tools(project, model_server).trials()

    assert trial["error"] is None
    assert len(trial["outcome"]["tool_calls"]) == len(commands)


def test_a_played_answer_may_be_fenced_and_may_hold_a_fence(project, model_server):
    replies = {
        "uname": "```text\nEXIT: 0\nLinux\n```",
        "make": "~~~\nEXIT: 2\nNo rule\n~~~",
        "man": "EXIT: 0\n```sh\nman ls\n```",
        "info": "```\nEXIT: 0\n```sh\ninfo ls\n```\n```",
    }
    calls = [("shell", {"command": command}) for command in replies]
    project.write("tools.json", [CLOSE])
    case = {"id": "a", "prompt": "Go.", "equals": "Done.", "shell": True, "play_shell": True}
    project.write("evals/cases.json", {"tools": "tools.json", "cases": [case]})
    model_server.script = in_turn(*calls)

    run_with_tools(project, model_server, judge=lambda request: replies[request.prompt.split()[-2]])

    given = [result.text for result in model_server.requests[-1].tool_results]
    assert given == ["Linux", "No rule\nExit code 2", "```sh\nman ls\n```", "```sh\ninfo ls\n```"]
