"""What a drafter is shown of the repository that an instruction file is about."""

import os
import re
from contextlib import suppress

from msgspec.structs import replace

from liftcheck.authoring.init.destination import Destination
from liftcheck.diagnostics import Place, SuiteError, UsageError
from liftcheck.engine.calls import RetryingAgent
from liftcheck.lint import secrets
from liftcheck.lint.idle import met_by_fixtures
from liftcheck.model.content import File, Json
from liftcheck.model.suite import Case, Repo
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

    def __init__(self, destination: Destination, agent: RetryingAgent) -> None:
        self._runner = runner = destination.runner
        suite, subject = destination.suite, destination.arm.subject
        # A file such as .claude/CLAUDE.md is about the folder above its own.
        path = ".." if suite.root.name.startswith(".") else "."
        folder, env = (suite.root / path).resolve(), runner.project.env
        files = repos.repo_files(Repo(folder, None, "HEAD", Place("")), suite, subject, folder, env)
        self._git = git = files.git
        # The checks are written for this code, and later commits may do what a task asks for.
        self.case_keys: Json = {"repo": {"path": path, "ref": git.commit_of("HEAD")[:12]}}
        if "files" not in agent.abilities.reports:
            self.case_keys["shell"] = True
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
    def of(cls, destination: Destination, agent: RetryingAgent) -> "Repository | None":
        """Reads the repository of an instruction file, if a commit has files besides that one."""
        subject = destination.arm.subject
        if not (subject and subject.kind == "file"):
            return None
        with suppress(SuiteError, UsageError):
            if os.name == "posix":
                return cls(destination, agent)
        note = "The cases run in an empty folder, as git gave no committed files."
        destination.result.notes.append(note)
        return None

    def check_met_already(self, case: Case) -> str | None:
        """Names a check that these files pass before any work, which `check` cannot see."""
        own = case.agent_input.fixtures
        names = set(self._named_in(str([check.rule for check in case.checks])))
        files = (*own, *map(self._file, names - {file.path for file in own}))
        idle = replace(case, agent_input=replace(case.agent_input, fixtures=files))
        return next((f"{fault.message}; {fault.hint}" for fault in met_by_fixtures(idle)), None)

    def view(self, asked_for: str = "") -> str:
        """Lists the files, and quotes those that are asked for and the README and manifests."""
        names = list(self._entries)
        more = [f"and {len(names) - _NAMES_SHOWN:,} more"] if names[_NAMES_SHOWN:] else []
        parts, room = ["\n".join(sorted(names[:_NAMES_SHOWN]) + more)], _CHARACTERS_SHOWN
        for name in dict.fromkeys(
            (*self._named_in(asked_for), *filter(_OVERVIEW.fullmatch, names))
        ):
            if room > 0 and not (file := self._file(name)).is_binary:
                # Before it is cut, since half of a key is not recognised.
                text = self._runner.masker.mask(file.text)
                text = secrets.removed(text, self._runner.project.env.get("HOME"))
                if len(text) > _CHARACTERS_A_FILE:
                    text = f"{text[:_CHARACTERS_A_FILE]}\n[The rest is not shown.]"
                parts.append(f'<file path="{name}">\n{text}\n</file>')
                room -= len(text)
        return "\n\n".join(parts)

    def _named_in(self, text: str) -> list[str]:
        paths = (path.rstrip(".").removeprefix("./") for path in PATH.findall(text))
        return [path for path in paths if path in self._entries]

    def _file(self, name: str) -> File:
        return File(name, self._git.content(self._entries[name]))
