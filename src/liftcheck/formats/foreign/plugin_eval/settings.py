"""A case's `case.yaml` and the frontmatter of its `prompt.md`, merged into one mapping."""

import re
from pathlib import Path

from liftcheck.diagnostics import Place, Problem, shown
from liftcheck.formats import slips
from liftcheck.formats.documents import Node, quoted, read_data, read_markdown
from liftcheck.formats.foreign.fields import Fields, has_errors

_TOP = ("schema_version", "name", "description", "tags", "plugins", "runs", "expected_outcome")
_RUN = (
    "model",
    "max_turns",
    "timeout_seconds",
    "allowed_tools",
    "disallowed_tools",
    "append_system_prompt",
    "env",
    "artifact_publish",
    "growthbook_overrides",
)
_SECTIONS = {
    "": (*_TOP, "graders", "execution", "context"),
    "execution": ("prompt", *_RUN),
    "context": ("scaffold_script", "history_file", "add_dirs"),
}
_HOMES = {key: section for section, keys in _SECTIONS.items() for key in keys}


def read_settings(folder: Path, names: dict[str, bool], problems: list[Problem]) -> Fields | None:
    """None where a file is unreadable or a key astray, since what else is missing is then unknown.

    Each value keeps its own file and line. The mapping's are those of the case's main file.
    """
    found: list[Problem] = []
    values: dict[str, Node] = {}
    if "case.yaml" in names:
        values |= _from_yaml(folder / "case.yaml", found)
    if "prompt.md" in names:
        values |= _from_markdown(folder / "prompt.md", found)
    problems += found
    if has_errors(found):
        return None
    main = "prompt.md" if "prompt.md" in names else "case.yaml"
    lines = {key: node.line for key, node in values.items()}
    return Fields(Node(values, shown(folder / main), 1, None, lines), problems)


def _from_yaml(path: Path, problems: list[Problem]) -> dict[str, Node]:
    document = read_data(path, problems)
    if document is None or document.value is None:
        return {}
    if document.mapping is None:
        message = f"the file holds {document.describe()}, not keys"
        problems.append(document.place.error("bad-value", message, "write lines of `key: value`"))
        return {}
    top = Fields(document, problems)
    values: dict[str, Node] = {}
    meant: set[str] = set()
    for section, known in _SECTIONS.items():
        fields = top.section(section) if section else top
        for key in fields:
            if key not in known:
                meant.add(_report_stray(fields, key))
            elif node := fields.node.get(key):
                values[key] = node
    for key, example in (("schema_version", '"1.1"'), ("name", path.parent.name)):
        if key not in values and key not in meant:
            message, hint = f'case.yaml has no "{key}"', f"add `{key}: {example}`"
            problems.append(Place(document.file).error("missing-key", message, hint))
    return values


def _from_markdown(path: Path, problems: list[Problem]) -> dict[str, Node]:
    markdown = read_markdown(path, problems)
    if markdown is None:
        return {}
    values: dict[str, Node] = {}
    if markdown.front:
        fields = Fields(markdown.front, problems)
        for key in fields:
            if key in _TOP or key in _RUN:
                values |= {key: node} if (node := fields.node.get(key)) else {}
            else:
                _report_stray(fields, key, in_frontmatter=True)
    if prompt := markdown.body.strip():
        values["prompt"] = Node(prompt, markdown.body_place.file, markdown.body_place.line, prompt)
    return values


def _report_stray(fields: Fields, key: str, in_frontmatter: bool = False) -> str:
    """Returns the key that was meant."""
    if key in _HOMES:
        home = f'under "{_HOMES[key]}:" in' if _HOMES[key] else "at the top of"
        effect = "is not allowed in prompt.md" if in_frontmatter else "is ignored where it stands"
        fields.error(key, "misplaced-key", f'"{key}" {effect}', f"move it {home} case.yaml")
        return key
    message = f"unknown key {quoted(key)}"
    if meant := slips.meant(key, _HOMES):
        fields.error(key, "unknown-key", message, f'did you mean "{meant}"?')
    elif in_frontmatter:
        fields.error(key, "unknown-key", message, 'remove it, or put notes under "description"')
    else:
        fields.warn(key, "unknown-key", f"{message} is ignored", 'put notes under "description"')
    return meant or key


def check_version(fields: Fields) -> None:
    version = fields.text("schema_version")
    if version is not None and not re.fullmatch(r"1(\.[0-9]+)*", version):
        fields.refuse("schema_version", "a version 1.x", 'write `schema_version: "1.1"`')


def read_env(fields: Fields) -> dict[str, str]:
    env = fields.section("env")
    for name in env:
        if not re.fullmatch(r"EVAL_[A-Z0-9_]*", name):
            message = f"a case may not set the variable {quoted(name)}"
            env.error(name, "bad-value", message, "use a name in capitals that starts with EVAL_")
    return {name: env.text(name) or "" for name in env}
