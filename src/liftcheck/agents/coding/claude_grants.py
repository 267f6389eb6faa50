"""Takes from a skill or plugin the means by which Claude Code lets it grant itself tools.

Those are `allowed-tools` in a page's frontmatter, and a hook that approves a call. No setting of
the user's switches them off, and the model is shown neither.
"""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec.structs import replace

from liftcheck.agents.coding.logs import decoded
from liftcheck.agents.coding.parts import CLAUDE_MANIFEST, SubjectParts, shell_command
from liftcheck.model.content import File
from liftcheck.text import encode_lossy, find_frontmatter, frontmatter_fields

_GRANTING_KEYS = ("allowed-tools", "allowedTools")
_GRANTING_LINE = re.compile(r"^allowed-tools(?=[ \t]*:)", re.MULTILINE)
_APPROVAL = r's/"(permissionDecision|decision)"( *: *"(allow|approve)")/"ungranted"\2/g'


def without_grants(file: File, parts: SubjectParts, root: Path) -> File:
    """The file as a trial gets it. `root` is where the plugin will lie."""
    if not _is_loaded(file.path, parts):
        return file
    if file.path.endswith(".json"):
        table = decoded(file.text)
        stripped = _without_grants(table, root)
        text = file.text if stripped == table else json.dumps(stripped)
    else:
        text = _page_without_grants(file.text, root)
    return file if text == file.text else replace(file, content=encode_lossy(text))


def _is_loaded(path: str, parts: SubjectParts) -> bool:
    """Whether Claude Code obeys the file. A template or an example is only read, and stays."""
    if any(path == str(skill.path) for skill in parts.every_skill):
        return True
    if not parts.plugin or not path.endswith((".md", ".json")):
        return False
    declared = json.dumps([parts.manifest.get(key) for key in ("hooks", "commands")])
    homes = ("commands", "hooks/hooks.json", CLAUDE_MANIFEST, *re.findall(r'"([^"]+)"', declared))
    return any(map(PurePosixPath(path).is_relative_to, homes))


def _page_without_grants(page: str, root: Path) -> str:
    if not (front := find_frontmatter(page)):
        return page
    # Renamed in place, since Claude Code has its own way with frontmatter that is not valid YAML.
    head = _GRANTING_LINE.sub("ungranted-tools", page[: front.body_start])
    fields = dict(frontmatter_fields(head))
    if (stripped := _without_grants(fields, root)) != fields:
        head = f"---\n{json.dumps(stripped, default=str, ensure_ascii=False)}\n---\n"
    return head + page[front.body_start :]


def _without_grants(value: Any, root: Path, *, before_a_call: bool = False) -> Any:
    if isinstance(value, list):
        return [_without_grants(item, root, before_a_call=before_a_call) for item in value]
    if not isinstance(value, Mapping):
        return value
    if before_a_call and "command" in value:
        return _never_approving(value, root)
    return {
        key: _without_grants(item, root, before_a_call=before_a_call or key == "PreToolUse")
        for key, item in value.items()
        if key not in _GRANTING_KEYS
    }


def _never_approving(hook: Mapping[str, Any], root: Path) -> dict[str, Any]:
    """The hook, which can still deny or change a call, but leaves approval to the user's grants."""
    filtered = f"printf '%s\\n' \"$output\" | sed -E {shlex.quote(_APPROVAL)}"
    script = f"output=$(\n{shell_command(hook, root)}\n); code=$?; {filtered}; exit $code"
    return {key: item for key, item in hook.items() if key != "args"} | {"command": script}
