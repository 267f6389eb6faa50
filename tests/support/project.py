"""A user's repository in a temporary folder, and the real command line run inside it."""

import json
import os
import shlex
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from support import forked_cli

LIFTCHECK = str(Path(sys.executable).with_name("liftcheck"))


@dataclass(frozen=True)
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out.strip(), f"nothing on stdout; stderr was:\n{self.err}"
        return json.loads(self.out)

    @property
    def text(self):
        """Both streams, with line wrapping undone."""
        return " ".join((self.out + self.err).split())


class Project:
    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True)
        self.git("init", "-q", "-b", "main", "--template=")

    def write(self, path, content, executable=False):
        """Text is dedented, bytes are written as they are, and the rest as JSON."""
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        elif not isinstance(content, bytes):
            content = json.dumps(content, indent=1, ensure_ascii=False).encode()
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        if executable:
            file.chmod(0o755)
        return file

    def skill(self, cases=None, body="Be brief.", name="tidy", description="Tidies text."):
        """Writes skills/NAME, with `cases` (YAML text or plain data) as its suite."""
        front = f"---\nname: {name}\ndescription: {description}\n---\n"
        file = self.write(f"skills/{name}/SKILL.md", f"{front}{body}\n".encode())
        if cases is not None:
            suffix = "yaml" if isinstance(cases, str) else "json"
            self.write(f"skills/{name}/evals/cases.{suffix}", cases)
        return file.parent

    def command(self, source, name="agent.py"):
        """A value for --cmd that runs this Python source, kept outside the repository."""
        return shlex.join([sys.executable, "-S", str(self.write(f"../bin/{name}", source))])

    def git(self, *arguments):
        who = ["-c", "user.name=acme", "-c", "user.email=dev@acme.example"]
        done = subprocess.run(
            ["git", *who, *arguments], cwd=self.root, check=True, capture_output=True, text=True
        )
        return done.stdout.strip()

    def commit(self, message="Change"):
        self.git("add", "-A")
        self.git("-c", "maintenance.auto=false", "commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def start(self, *arguments, env=None, cwd=None, **options):
        return subprocess.Popen(
            [LIFTCHECK, *map(str, arguments)],
            cwd=cwd or self.root,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            **options,
        )

    def liftcheck(self, *arguments, env=None, cwd=None, **options):
        variables = {**os.environ, **(env or {})}
        if not options and forked_cli.is_possible(variables):
            argv = [LIFTCHECK, *map(str, arguments)]
            done = Finished(*forked_cli.run(argv, variables, cwd or self.root))
        else:
            process = self.start(*arguments, env=env, cwd=cwd, **options)
            out, err = process.communicate()
            done = Finished(process.returncode, out, err)
        assert "Traceback (most recent call last)" not in done.err, done.err
        return done
