"""Follows a page of the manual as its reader would, in one shell.

| A fenced block | Is |
| --- | --- |
| `sh` | run, and has to succeed. One that installs liftcheck is passed over |
| `text` | what the `sh` block before it prints, in excerpts. `…` stands for any words |
| `diff` | made in the file that its first line names: each `-` line becomes its `+` line |
| any other | a file, saved under the path that its first line gives in a comment |
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from support.forked_on_path import forked_on_path

TOP = Path(__file__).parents[2]
_END_OF_STEP = "-- end of step --"
_INSTALL = re.compile(r"^pipx? install .*(liftcheck|\.$)", re.MULTILINE)


@dataclass
class Step:
    commands: str
    shown: str = ""


def page(name):
    return (TOP / "docs" / name).read_text(encoding="utf-8")


def steps(markdown):
    on_page = []
    for block in (token for token in MarkdownIt().parse(markdown) if token.type == "fence"):
        if block.info == "text":
            on_page[-1].shown += block.content
        elif block.info == "diff":
            on_page.append(Step(_editing(block.content)))
        elif block.info != "sh":
            on_page.append(Step(_saving(block.content)))
        elif not _INSTALL.search(block.content):
            on_page.append(Step(block.content))
    return on_page


def _path_of(content):
    named = re.match(r"# (\S+)\n", content)
    assert named, f"this block's first line does not name its file:\n{content}"
    return shlex.quote(named[1])


def _editing(content):
    path, lines = _path_of(content), [shlex.quote(line[1:]) for line in content.splitlines()[1:]]
    return "".join(
        f"grep -qxF -- {old} {path}\ntext=$(<{path}) old={old} new={new}\n"
        f'echo "${{text/"$old"/"$new"}}" > {path}\n'
        for old, new in zip(lines[::2], lines[1::2], strict=True)
    )


def _saving(content):
    path = _path_of(content)
    return f'mkdir -p "$(dirname {path})"\nprintf %s {shlex.quote(content)} > {path}\n'


def follow(markdown, home, server, *, folder=None, env=None):
    """Runs the page's steps, starting in `folder`, and returns what each of them printed.

    `server` is the scripted model, and `env` is what `agent_env` gives for a coding agent.
    """
    installed = Path(sys.executable).parent
    # Beside an agent CLI the start of the installed program is cheap, so it is tested there.
    program = nullcontext(installed) if env else forked_on_path("anthropic")
    who = {"NAME": "acme", "EMAIL": "dev@acme.example"}
    env = {
        "HOME": str(home),
        "PATH": os.environ["PATH"],
        "LANG": "C.UTF-8",
        "COLUMNS": "200",
        "BROWSER": "true",
        "ANTHROPIC_BASE_URL": server.url,
        **{f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in who.items()},
        **(env or {}),
    }
    wanted = steps(markdown)
    script = f"echo '{_END_OF_STEP}'\n".join(step.commands for step in wanted)
    with program as first_on_path:
        done = subprocess.run(
            ["bash", "-e", "-c", f"exec 2>&1\n{script}"],
            cwd=folder or home,
            env=env | {"PATH": f"{first_on_path}:{installed}:{env['PATH']}"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )

    assert done.returncode == 0, done.stdout
    printed = done.stdout.split(_END_OF_STEP)
    stale = [
        "The page shows:\n{}\n\n{}\nprinted:{}".format("\n".join(lines), step.commands, output)
        for step, output in zip(wanted, printed, strict=True)
        if (lines := [line for line in step.shown.splitlines() if not _is_in(line, output)])
    ]
    assert not stale, "\n".join(stale)
    return printed


def _is_in(line, output):
    pattern = ".*".join(re.escape(part) for part in " ".join(line.split()).split("…"))
    return re.search(pattern, " ".join(output.split())) is not None


def lint_workflows(repository):
    """Has actionlint check the repository's workflows, with our action's real inputs."""
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not installed")
    shutil.copy(TOP / "action.yml", repository)
    for file in repository.glob(".github/workflows/*"):
        text = file.read_text(encoding="utf-8")
        file.write_text(text.replace("OWNER/liftcheck@REF", "./"), encoding="utf-8")

    done = subprocess.run(["actionlint"], cwd=repository, capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (0, ""), done.stdout + done.stderr
