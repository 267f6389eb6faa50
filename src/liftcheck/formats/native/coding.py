"""The keys of a coding task: `repo`, `setup`, `test` and `test_files`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from liftcheck.checks import TestCommand
from liftcheck.diagnostics import Place
from liftcheck.formats import locate
from liftcheck.formats.native.files import SuiteFiles
from liftcheck.formats.nodes import quoted
from liftcheck.formats.values import Fields, Log, Value
from liftcheck.model.checks import Check
from liftcheck.model.suite import Repo, Setup

_URL = re.compile(r"[a-z][a-z+]*://.+|[\w.-]+@[\w.-]+:.+")
_REF_MISNOMERS = dict.fromkeys(("commit", "branch", "tag", "rev", "sha"), "ref")


def repo(value: Value, disk: SuiteFiles) -> dict[str, Any]:
    """Reads only the fields of `repo` that are given, so that `defaults` can hold the others."""
    if value.node.mapping is None:
        fields = Fields(value, {"url" if _URL.fullmatch(value.word()) else "path": value})
    else:
        fields = value.fields(("path", "url", "ref"), _REF_MISNOMERS)
    if "path" in fields and "url" in fields:
        raise value.error("bad-repo", '"repo" has both "path" and "url"', "keep one of them")
    read: dict[str, Any] = {}
    if "path" in fields:
        read |= {"path": _folder(fields["path"], disk), "url": None}
    if url := fields["url"]:
        if not _URL.fullmatch(url.word()):
            raise url.wrong("the address of a repository", 'for a folder, write "path"')
        read |= {"path": None, "url": url.word()}
    if ref := fields["ref"]:
        read["ref"] = _ref(ref)
    return read


def whole_repo(fields: Mapping[str, Any], place: Place, root: Path) -> Repo:
    path = fields.get("path", root.resolve())
    if path == root.resolve() and locate.is_skill_or_plugin(path):
        # A skill that says `path: .` means the repository that it lives in.
        path = locate.repository_of(path) or path
    return Repo(path, fields.get("url"), fields.get("ref", "HEAD"), place)


def setup(value: Value, disk: SuiteFiles) -> Setup:
    command, timeout = _command(value, "ref")
    script = disk.own_script(command) or command
    return Setup(script, value.place, timeout, value.at("ref").read(_ref))


def test(value: Value) -> tuple[Check, ...]:
    command, timeout = _command(value, "weight")
    weight = value.at("weight").read(Value.positive) or 1.0
    return (Check("test", TestCommand(command, timeout), value.place, weight),)


def add_test_files(values: dict[str, Any], own: Mapping[str, Place], log: Log) -> None:
    """Gives `test_files` to the case's test. A default is for the cases that have one."""
    if "test_files" in values and "test" in values:
        (check,), files = values["test"], values["test_files"].files
        values["test"] = (replace(check, rule=replace(check.rule, files=files)),)
    elif "test_files" in own and "test" not in own:
        message, hint = '"test_files" has no "test" to run them', "add one, as in test: npm test"
        log.error(own["test_files"], "missing-key", message, hint)


def _command(value: Value, other_key: str) -> tuple[str, float | None]:
    """Reads a command and its time limit. A list is one command a line; each has to succeed."""
    example = f"{value.key}: {{command: npm test, timeout: 10m}}"
    misnomers = {"run": "command", "cmd": "command"}
    fields = value.entry(("command", "timeout", other_key), example, misnomers)
    timeout = fields["timeout"].read(Value.seconds)
    command = "\n".join(fields["command"].each(Value.stripped))
    if not command or "\0" in command:
        raise fields["command"].wrong("a shell command", "write it as you would type it")
    return command, timeout


def _ref(value: Value) -> str:
    if re.search(r"^[-+]|[\s:*]", value.word()):
        raise value.wrong("a commit, a tag or a branch", "write it like ref: 3f2a9c1")
    return value.word()


def _folder(value: Value, disk: SuiteFiles) -> Path:
    path = Path(os.path.realpath(disk.root / value.word()))
    if not os.path.isdir(path):  # noqa: PTH112 (a name may be too long for a path)
        message = f'"repo" names {quoted(value.word(), 200)}, which is not a folder'
        hint = "fix the path, which starts from the folder that holds evals/"
        raise value.error("bad-repo", message, hint)
    return path
