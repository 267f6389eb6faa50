"""Which tools a trial offers, what stands behind each, and which arguments it takes."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct, structs

from liftcheck import matching
from liftcheck.model.agent import Task
from liftcheck.model.content import Json
from liftcheck.model.subject import SHELL, Mock, Tool
from liftcheck.system import patterns
from liftcheck.tools.results import ToolResult, from_value

# The model reads this name, so it says nothing of a test.
_SHELL_SERVER = "terminal"
_ANY_OBJECT = {"type": "object", "properties": {}, "additionalProperties": True}

# Anthropic refuses the first three at the top of a schema, and OpenAI all five.
_NOT_AT_THE_TOP = ("allOf", "anyOf", "oneOf", "enum", "not")


class Offered(Struct, frozen=True):
    """A tool, the server that lists it, and what answers its calls."""

    server: str
    tool: Tool
    origin: Literal["toolset", "mock", "shell"]
    mocks: tuple[Mock, ...] = ()


def offered(task: Task) -> dict[str, Offered]:
    """Gathers a task's tools, by the name that an agent with no MCP of its own calls each."""
    tools: dict[str, Offered] = {}
    if task.agent_input.shell is not None:
        tools[SHELL.name] = Offered(_SHELL_SERVER, SHELL, "shell")
    if task.toolset:
        native = [mock for mock in task.agent_input.mocks if mock.server is None]
        for tool in task.toolset.tools:
            mocks = tuple(mock for mock in native if matching.same_tool(mock.tool, tool.name))
            tools[tool.name] = Offered(task.toolset.name, tool, "toolset", mocks)
    for mock in task.agent_input.mocks:
        if not mock.server or (mock.plugin and not task.subject):
            continue
        server = f"plugin_{mock.plugin}_{mock.server}" if mock.plugin else mock.server
        server = re.sub(r"[^A-Za-z0-9_-]", "_", server)
        tool = mock.definition or Tool(mock.tool, "", _ANY_OBJECT)
        tools.setdefault(f"mcp__{server}__{mock.tool}", Offered(server, tool, "mock", (mock,)))
    return tools


def schema_violation(tool: Tool, arguments: Any) -> str | None:
    """Words a real server's refusal of arguments that do not fit. None if they do."""
    from jsonschema.exceptions import best_match

    error = best_match(_validator(json.dumps(tool.input_schema)).iter_errors(arguments))
    if error is None:
        return None
    where = ".".join(map(str, error.absolute_path))
    return f"Input validation error: {f'{where}: ' if where else ''}{error.message}"


def output_schema(offer: Offered) -> Json | None:
    """Gives the tool's output schema, unless a mock breaks it: a client would refuse that reply."""
    schema = offer.tool.output_schema
    results = (from_value(r.result, r.error) for mock in offer.mocks for r in mock.replies)
    return schema if schema and all(with_structure(r, schema) for r in results) else None


def with_structure(result: ToolResult, schema: Json) -> ToolResult | None:
    """Adds the structured content that MCP demands beside an output schema. None if none fits."""
    if result.is_error:
        return result
    values = [result.structured]
    if result.structured is None:
        values = [result.text]
        with suppress(ValueError, RecursionError):
            values.insert(0, json.loads(result.text))
        # Servers wrap whatever is not an object in `result`.
        values += [{"result": value} for value in values]
    validator = _validator(json.dumps(schema))
    fitting = (value for value in values if isinstance(value, dict) and validator.is_valid(value))
    return next((structs.replace(result, structured=value) for value in fitting), None)


@lru_cache(maxsize=1024)
def _validator(schema_text: str) -> Any:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    schema = json.loads(schema_text)
    dialect = validators.validator_for(schema, default=Draft202012Validator)
    extended = validators.extend(dialect, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    # With a registry of its own, a `$ref` to an address is never fetched.
    return extended(schema, registry=Registry())


def _pattern(_validator: Any, pattern: str, value: Any, _schema: Any) -> Iterator[Exception]:
    """Applies a schema's `pattern` as JavaScript would, under the time limit."""
    from jsonschema import ValidationError

    if not isinstance(value, str):
        return
    if patterns.problem(pattern, "javascript", "u") is None:
        fits = patterns.found(pattern, value, "javascript", "u")
    else:
        fits = patterns.found(pattern, value)
    if not fits:
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def object_schema(schema: Json) -> Json:
    """Flattens a schema to one object, with every argument that any branch allows.

    The rules that this cannot express are kept in its description, and calls are still checked
    against the schema as it was written.
    """
    rules = {key: schema[key] for key in _NOT_AT_THE_TOP if key in schema}
    if not rules:
        return {"type": "object", **schema}
    properties, required = _arguments(schema, schema, set())
    note = f"The arguments must also fit this schema: {json.dumps(rules, ensure_ascii=False)}"
    return {
        **{key: value for key, value in schema.items() if key not in rules},
        "type": "object",
        "description": "\n\n".join(filter(None, (schema.get("description"), note))),
        "properties": properties,
        "required": [name for name in properties if name in required],
    }


def _arguments(schema: Any, root: Json, followed: set[str]) -> tuple[Json, set[str]]:
    """Gathers the properties of a schema and its branches, and those that are always required."""
    if not isinstance(schema, dict):
        return {}, set()
    required = set(schema.get("required", ()))
    forms: defaultdict[str, list[Any]] = defaultdict(list)
    groups = {key: schema[key] for key in ("allOf", "anyOf", "oneOf") if schema.get(key)}
    if (reference := schema.get("$ref")) and reference not in followed:
        followed.add(reference)
        groups["$ref"] = [_referred(root, reference)]
    for key, branches in groups.items():
        of_branches = [_arguments(branch, root, followed) for branch in branches]
        combined = set.intersection if key in ("anyOf", "oneOf") else set.union
        required |= combined(*(names for _, names in of_branches))
        for name, form in (pair for properties, _ in of_branches for pair in properties.items()):
            if form not in forms[name]:
                forms[name].append(form)
    merged = {
        name: variants[0] if len(variants) == 1 else {"anyOf": variants}
        for name, variants in forms.items()
    }
    return {**merged, **schema.get("properties", {})}, required


def _referred(root: Any, reference: str) -> Any:
    for step in reference.split("/")[1:]:
        root = root.get(step) if isinstance(root, dict) else None
    return root
