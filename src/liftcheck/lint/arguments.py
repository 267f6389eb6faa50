"""Finds the matchers that no call which keeps to a tool's schema could meet."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import Any, NamedTuple

from liftcheck import matching
from liftcheck.diagnostics import did_you_mean
from liftcheck.model.content import Json
from liftcheck.model.subject import Tool

_TYPES: dict[type, set[str]] = {
    type(None): {"null"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"integer", "number"},
    str: {"string"},
    list: {"array"},
    dict: {"object"},
}
_ANY = frozenset().union(*_TYPES.values())


class Misfit(NamedTuple):
    path: str
    why: str
    hint: str


class _Form(NamedTuple):
    """One shape that a value may have, and the schema in which its `$ref`s start."""

    schema: Json
    root: Json

    @property
    def types(self) -> frozenset[str]:
        named = self.schema.get("type")
        names = named if isinstance(named, list) else [named] if named else _ANY
        return frozenset(map(str, names)) | ({"null"} if self.schema.get("nullable") else set())

    @property
    def fields(self) -> Json:
        fields = self.schema.get("properties")
        return fields if isinstance(fields, dict) else {}

    @property
    def takes_any_field(self) -> bool:
        others = self.schema.get("additionalProperties", not self.fields)
        is_open = others is not False or "patternProperties" in self.schema
        return "object" in self.types and is_open


def misfits(wanted: Json, versions: Sequence[Tool]) -> list[Misfit]:
    """Lists what fits none of these tools, which may be versions of one."""
    forms = [form for tool in versions for form in _forms(tool.input_schema, tool.input_schema)]
    return list(_misfits(wanted, forms, ""))


def _forms(schema: Any, root: Json, followed: tuple[str, ...] = ()) -> list[_Form]:
    """Flattens a schema into its branches. What cannot be read allows anything."""
    if not isinstance(schema, dict):
        return [_Form({}, root)]
    groups = (schema.get(key) for key in ("allOf", "anyOf", "oneOf"))
    branches = [branch for group in groups if isinstance(group, list) for branch in group]
    if isinstance(reference := schema.get("$ref"), str):
        path = reference.removeprefix("#/").replace("/", ".")
        branches.append(None if reference in followed else matching.value_at(root, path, None))
        followed += (reference,)
    own = [_Form(schema, root)] if not branches or "properties" in schema else []
    return own + [form for branch in branches for form in _forms(branch, root, followed)]


def _inner(forms: Sequence[_Form], step: str) -> list[_Form]:
    """Gives the forms of a field, or of a list's item if `step` is a number."""
    inner = []
    for form in forms:
        if step in form.fields:
            inner += _forms(form.fields[step], form.root)
        elif step.isdecimal() and "array" in form.types:
            items = None if "prefixItems" in form.schema else form.schema.get("items")
            inner += _forms(items, form.root)
        elif form.takes_any_field:
            inner.append(_Form({}, form.root))
    return inner


def _misfits(wanted: Any, forms: Sequence[_Form], path: str) -> Iterator[Misfit]:
    """Holds the matcher for the value at `path` against the forms that the value may have."""
    types = {name for form in forms for name in form.types}
    fields = {name: None for form in forms for name in form.fields}
    if isinstance(wanted, dict):
        may_be_plain = bool(path and types - {"object", "null"})
        if matching.are_operators(wanted, None if may_be_plain and not fields else fields, path):
            yield from _operator_misfits(wanted, forms, path)
        else:
            for name, value in wanted.items():
                yield from _field_misfits(str(name), value, forms, path)
    elif wanted == "absent":
        return
    elif types.isdisjoint(_TYPES.get(type(wanted), _ANY)):
        why = f"which is never {matching.compact(wanted)}"
        yield Misfit(path, why, f"its type is {' or '.join(sorted(types))}")
    elif isinstance(wanted, list):
        for index, item in enumerate(wanted):
            yield from _misfits(item, _inner(forms, str(index)), f"{path}[{index}]")
    elif (choices := _choices(forms)) and wanted not in choices and wanted is not None:
        why = f"which is never {matching.compact(wanted)}"
        yield Misfit(path, why, f"it is one of {matching.compact(choices)}")


def _choices(forms: Sequence[_Form]) -> list[Any]:
    """Lists the only values that the forms allow, if they name them all."""
    lists = [form.schema.get("enum") for form in forms if form.types != {"null"}]
    named = [choices for choices in lists if isinstance(choices, list)]
    return [choice for choices in named for choice in choices] if len(named) == len(lists) else []


def _field_misfits(name: str, wanted: Any, forms: Sequence[_Form], path: str) -> Iterator[Misfit]:
    is_one_field = any(name in form.fields for form in forms)
    for step in [name] if is_one_field else matching.steps(name):
        known = sorted({field for form in forms for field in form.fields})
        path = f"{path}.{step}" if path else step
        if not (forms := _inner(forms, step)):
            taken = f"it takes {', '.join(known)}" if known else "that value has no fields"
            yield Misfit(
                path, "which is not one of its arguments", did_you_mean(step, known) or taken
            )
            return
    yield from _misfits(wanted, forms, path)


def _operator_misfits(wanted: Json, forms: Sequence[_Form], path: str) -> Iterator[Misfit]:
    types = {name for form in forms for name in form.types}
    operands = {matching.operator_named(key): operand for key, operand in wanted.items()}
    least, most = (operands.get("min", -inf), operands.get("max", inf))
    if operands.keys() & matching.BOUNDS.keys() and types.isdisjoint(_TYPES[int]):
        yield Misfit(path, "which is never a number", f"its type is {' or '.join(sorted(types))}")
    elif least > most:
        yield Misfit(path, f"with min {least} above max {most}", "swap them")
    for operator, operand in operands.items():
        items = operand if isinstance(operand, list) else [operand]
        if operator in ("absent", "present") and not isinstance(operand, bool):
            for name in items:
                yield from _field_misfits(str(name), "absent", forms, path)
        elif operator == "subset" and types <= {"array", "null"}:
            for item in items:
                yield from _misfits(item, _inner(forms, "0"), f"{path}[]")
        elif operator == "equal" or (operator == "subset" and types <= {"object", "null"}):
            yield from _misfits(operand, forms, path)
