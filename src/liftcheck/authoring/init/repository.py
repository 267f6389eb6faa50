"""What a drafter is shown of the repository that an instruction file is about."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from liftcheck.diagnostics import Place, SuiteError, UsageError
from liftcheck.engine.runner import Runner
from liftcheck.lint import secrets
from liftcheck.model.content import File
from liftcheck.model.subject import Subject
from liftcheck.model.suite import Repo, Suite
from liftcheck.subjects import repos
from liftcheck.subjects.flattening import PATH

_SECRET_FILE = re.compile(
    r"(^|/)(\.env|\.(ssh|aws|gnupg|kube|docker)/|[._]netrc|\.(npmrc|pypirc|pgpass|htpasswd)|id_\w+$)"
    r"|secret|credential|\.(env|pem|key|p12|pfx|jks|keystore|tfvars|tfstate)(\.|$)",
    re.IGNORECASE,
)
_OVERVIEW = re.compile(r"README(\.\w+)?|package\.json|(pyproject|Cargo)\.toml|go\.mod|Makefile")
_NAMES_SHOWN, _CHARACTERS_SHOWN, _CHARACTERS_A_FILE = 600, 80_000, 16_000


class Repository:
    """HEAD's files as a trial gets them, less links, ignored files and those named like secrets."""

    def __init__(self, runner: Runner, suite: Suite, subject: Subject) -> None:
        self._runner = runner
        # A file such as .claude/CLAUDE.md is about the folder above its own.
        path = ".." if suite.root.name.startswith(".") else "."
        folder, env = (suite.root / path).resolve(), runner.project.env
        files = repos.repo_files(Repo(folder, None, "HEAD", Place("")), suite, subject, folder, env)
        self._git = git = files.git
        # The checks are written for this code, and later commits may do what a task asks for.
        self.repo = {"path": path, "ref": git.commit_of("HEAD")[:12]}
        listed = git.run(
            "-C", str(folder), "ls-files", "-zci", "--exclude-standard", "--with-tree=HEAD"
        )
        ignored = set(os.fsdecode(listed).split("\0"))
        self._entries = {
            entry.name: entry
            for entry in sorted(files.entries, key=lambda e: (e.name[0] == ".", e.name.count("/")))
            if entry.mode.startswith("100")
            and not (entry.name in ignored or _SECRET_FILE.search(entry.name))
        }

    @classmethod
    def of(cls, runner: Runner, suite: Suite, subject: Subject | None) -> "Repository | None":
        """The repository of an instruction file, if a commit has files besides that one."""
        with suppress(SuiteError, UsageError):
            if subject and subject.kind == "file" and os.name == "posix":
                return cls(runner, suite, subject)
        return None

    def named_in(self, text: str) -> list[str]:
        paths = (path.rstrip(".").removeprefix("./") for path in PATH.findall(text))
        return [path for path in dict.fromkeys(paths) if path in self._entries]

    def file(self, name: str) -> File:
        return File(name, self._git.content(self._entries[name]))

    def view(self, wanted: Sequence[str] = ()) -> str:
        """Lists the files, and quotes the wanted ones and the README and manifests."""
        names = list(self._entries)
        more = [f"and {len(names) - _NAMES_SHOWN:,} more"] if names[_NAMES_SHOWN:] else []
        parts, room = ["\n".join(sorted(names[:_NAMES_SHOWN]) + more)], _CHARACTERS_SHOWN
        for name in dict.fromkeys((*wanted, *filter(_OVERVIEW.fullmatch, names))):
            if room > 0 and not (file := self.file(name)).is_binary:
                # Before it is cut, since half of a key is not recognised.
                text = self._runner.masker.mask(file.text)
                text = secrets.removed(text, self._runner.project.env.get("HOME"))
                if len(text) > _CHARACTERS_A_FILE:
                    text = f"{text[:_CHARACTERS_A_FILE]}\n[The rest is not shown.]"
                parts.append(f'<file path="{name}">\n{text}\n</file>')
                room -= len(text)
        return "\n\n".join(parts)
