"""Checks written as code: a suite's command or function, or one from an installed package."""

import asyncio
import json
import os
import re
import shlex
import sys
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

from msgspec import structs

from liftcheck import limits
from liftcheck.checks.base import AwaitedRule, CheckContext, Finding
from liftcheck.checks.reasons import shortened
from liftcheck.model.content import Json
from liftcheck.model.transcript import Transcript
from liftcheck.system import platform, python_host
from liftcheck.system.process import Finished
from liftcheck.system.workspace import Workspace
from liftcheck.text import decode_lossy, encode_lossy, well_formed

# Python, Node and Ruby exit with 1 when they crash, as a script that means "fail" does.
_CRASH = re.compile(
    r"^(?:Traceback \(most recent call last\)|(?:Syntax|Indentation|Tab)Error: |Node\.js v\d)"
    r"|^\S+: No module named |^\S+:\d+:in .{1,300}\(\w+Error\)$",
    re.M,
)
_FAILED_ASSERTION = re.compile(r"^AssertionError\b", re.M)
_NOT_THE_SUITES = (".env", ".git", ".liftcheck")
_REASON = 600
_FUNCTION = re.compile(r"([\w./-]+):([^\W\d][\w.]*)")


def script_function(target: str) -> tuple[str, str] | None:
    """The module and the function, or None where `target` is a command."""
    match = _FUNCTION.fullmatch(target.strip())
    return (match[1], match[2]) if match else None


class Script(AwaitedRule, frozen=True):
    """A command or `module:function`, found from `root`."""

    target: str
    root: str

    async def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        if incomplete := context.stored_files.incomplete:
            hint = "for installed packages, use `setup` in place of `scaffold`"
            return Finding("error", f"{self.target} was not run, as {incomplete}; {hint}")
        command = self.target
        if function := script_function(self.target):
            path = [self.root, str(Path(self.root, "evals")), *map(os.path.realpath, sys.path)]
            host = [sys.executable, "-P", python_host.__file__]
            command = shlex.join(["exec", *host, "check", ":".join(function), *path])
        try:
            finished = await _run(command, self.root, context)
        except TimeoutError:
            return Finding("error", f"{self.target} took more than {limits.SCRIPT_SECONDS:g} s")
        except (OSError, ValueError) as error:
            return Finding("error", f"{self.target} could not be started: {error}")
        return (_finding_of_function if function else _finding_of_command)(self.target, finished)


class Custom(AwaitedRule, frozen=True):
    """A case key that an installed package claims through `liftcheck.checks`."""

    key: str
    value: Any

    async def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        function = context.grading.custom.get(self.key)
        if function is None:
            return Finding("error", f'no installed package provides the check "{self.key}"')
        record = json.loads(_as_json(context, None), object_hook=python_host.Record)
        try:
            result = function(self.value, record)
            if isinstance(result, Awaitable):
                result = await result
            return _ruled(self.key, *python_host.ruling(result))
        except Exception as error:
            return _ruled(self.key, None, f"{type(error).__name__}: {error}")


async def _run(command: str, root: str, context: CheckContext) -> Finished:
    isolation, checkouts = context.grading.isolation, context.grading.checkouts
    if isolation.confines_own_code:
        # The suite's own files are hidden from agents, but the script is one of them.
        outside = [path for path in isolation.hidden_paths if not Path(path).is_relative_to(root)]
        secret = [str(Path(root, name)) for name in _NOT_THE_SUITES]
        isolation = structs.replace(isolation, hidden_paths=(*outside, *secret), answer_paths=())
    agent_input, files = context.case.agent_input, context.stored_files
    async with (
        Workspace.left_by(agent_input, files, isolation, checkouts) as workspace,
        asyncio.timeout(limits.SCRIPT_SECONDS),
    ):
        folder = str(workspace.folder)
        # A __pycache__ folder would turn up in the user's skill.
        env = {**isolation.env, "LIFTCHECK_FILES": folder, "PYTHONDONTWRITEBYTECODE": "1"}
        return await workspace.run(
            [platform.shell(env), "-c", f"cd {shlex.quote(root)} || exit 126\n{command}"],
            stdin=_as_json(context, folder),
            env=env,
            readable=[root, python_host.__file__],
        )


def _as_json(context: CheckContext, folder: str | None) -> bytes:
    def plain(items: tuple[Any, ...] | None) -> list[Json] | None:
        return None if items is None else list(map(structs.asdict, items))

    case, transcript, files = context.case, context.transcript, context.transcript.files
    written = files and {
        file.path: None if file.is_binary or file.path in files.not_kept else file.text
        for file in files.created + files.changed
    }
    record = {
        "schema": 1,
        "case": case.id,
        "prompt": case.agent_input.prompt,
        "input": case.input,
        "reply": transcript.reply,
        "earlier_replies": transcript.earlier_replies,
        "tool_calls": plain(transcript.tool_calls),
        "skills": transcript.skills,
        "subagents": plain(transcript.subagents),
        "hooks": plain(transcript.hooks),
        "files": written,
        "deleted": files and files.deleted,
        "folder": folder,
        "trace": transcript.trace,
        "usage": structs.asdict(transcript.usage),
        "seconds": transcript.seconds,
    }
    return encode_lossy(json.dumps(record, ensure_ascii=False))


def _finding_of_command(target: str, finished: Finished) -> Finding:
    errors = decode_lossy(finished.stderr).strip()
    crashed = _CRASH.search(errors) and not _FAILED_ASSERTION.search(errors)
    if finished.flooded or finished.code not in (0, 1) or (finished.code and crashed):
        return Finding("error", f"{target} {finished.failure}")
    printed = finished.text.strip()
    reason = printed or (errors.rpartition("\n")[2] if finished.code else "")
    return _ruled(target, finished.code == 0, reason)


def _finding_of_function(target: str, finished: Finished) -> Finding:
    answer = python_host.answer(finished.stdout)
    if answer is None:
        return Finding("error", f"{target} {finished.failure or 'ended before it returned'}")
    return _ruled(target, *answer.get("value") or (None, answer["error"]))


def _ruled(name: str, passed: bool | None, reason: str) -> Finding:
    reason = well_formed(shortened(reason, _REASON))
    if passed is None:
        return Finding("error", f"{name} broke: {reason}")
    if passed:
        return Finding("pass", reason)
    return Finding("fail", reason or f"{name} failed, and gave no reason")
