"""Typed access to a mapping's keys. A value of the wrong type is reported, and reads as absent.

It is stricter than `formats.values`: these files have to stay readable by their own tools.
"""

from collections.abc import Collection, Iterable, Iterator

from liftcheck.diagnostics import Place, Problem
from liftcheck.formats import slips
from liftcheck.formats.documents import Node, quoted


class Fields:
    def __init__(self, node: Node, problems: list[Problem]) -> None:
        self.node = node
        self.problems = problems

    def __contains__(self, key: str) -> bool:
        return self.node.get(key) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.node.mapping or ())

    def first(self, *aliases: str) -> str:
        """Whichever of these spellings is given, else the usual one."""
        return next((key for key in aliases if key in self), aliases[0])

    def place(self, key: str) -> Place:
        found = self.node.get(key)
        return found.place if found and found.file != self.node.file else self.node.key_place(key)

    def error(self, key: str, code: str, message: str, hint: str) -> None:
        self.problems.append(self.place(key).error(code, message, hint))

    def warn(self, key: str, code: str, message: str, hint: str) -> None:
        self.problems.append(self.place(key).warning(code, message, hint))

    def refuse(self, key: str, wanted: str, hint: str) -> None:
        found = self.node.get(key)
        seen = found.describe() if found else "nothing"
        self.error(key, "bad-value", f'"{key}" must be {wanted}, not {seen}', hint)

    def text(self, key: str) -> str | None:
        found = self.node.get(key)
        if found and found.text is None:
            self.refuse(key, "text", "put it in quotes")
        return found.text if found else None

    def choice(self, key: str, choices: Collection[str]) -> str | None:
        text = self.text(key)
        if text is None or text in choices:
            return text
        meant = slips.meant(text, choices)
        hint = f'did you mean "{meant}"?' if meant else "pick one of these"
        self.refuse(key, f"one of {', '.join(choices)}", hint)
        return None

    def flag(self, key: str) -> bool | None:
        found = self.node.get(key)
        if found and isinstance(found.value, bool):
            return found.value
        if found:
            self.refuse(key, "true or false", "write it without quotes")
        return None

    def whole(self, key: str, least: int, most: int | None = None) -> int | None:
        found = self.node.get(key)
        if found is None:
            return None
        value = found.value
        if type(value) is int and least <= value <= (value if most is None else most):
            return value
        span = f"of at least {least}" if most is None else f"from {least} to {most}"
        self.refuse(key, f"a whole number {span}", "write one, without quotes")
        return None

    def items(self, key: str) -> list[Node]:
        found = self.node.get(key)
        if found and found.items is None:
            self.refuse(key, "a list", 'write it as ["one", "two"]')
        return [item for item in (found and found.items) or () if item.value is not None]

    def words(self, key: str) -> list[Node]:
        """A list whose every item is text."""
        items = self.items(key)
        for item in items:
            if item.text is None:
                message = f'each item of "{key}" must be text, not {item.describe()}'
                self.problems.append(item.place.error("bad-value", message, "put it in quotes"))
        return [item for item in items if item.text]

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(item.text or "" for item in self.words(key))

    def section(self, key: str) -> "Fields":
        found = self.node.get(key)
        if found and found.mapping is not None:
            return Fields(found, self.problems)
        if found:
            self.refuse(key, "a mapping", "write lines of `key: value` below it")
        return Fields(Node({}, self.node.file, self.node.line), self.problems)

    def only(self, known: Collection[str], what: str) -> bool:
        """Reports every other key, and tells whether there was none."""
        unknown = [key for key in self if key not in known]
        for key in unknown:
            meant = slips.meant(key, known)
            hint = f'did you mean "{meant}"?' if meant else f"use only {', '.join(known)}"
            self.error(key, "unknown-key", f"{what} has an unknown key, {quoted(key)}", hint)
        return not unknown


def id_text(node: Node | None) -> str:
    """A table library writes the id 1 as 1.0, which is still the same case."""
    if node and isinstance(node.value, float) and node.value.is_integer():
        return str(int(node.value))
    return ((node and node.text) or "").strip()


def has_errors(problems: Iterable[Problem]) -> bool:
    return any(problem.severity == "error" for problem in problems)


def is_new_id(case_id: str, place: Place, seen: dict[str, Place], problems: list[Problem]) -> bool:
    if case_id not in seen:
        seen[case_id] = place
        return True
    first = seen[case_id]
    where = f"line {first.line}" if first.file == place.file else first.file
    message = f"duplicate id {quoted(case_id)}: the case at {where} has it too"
    problems.append(place.error("duplicate-id", message, "rename one of them"))
    return False
