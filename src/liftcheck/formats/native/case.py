"""One case: its own keys, laid over the suite's defaults."""

from collections.abc import Callable
from typing import Any, get_args

from msgspec import Struct, structs

from liftcheck import checks as rules
from liftcheck import limits
from liftcheck.diagnostics import Place
from liftcheck.formats.fixtures import Staged
from liftcheck.formats.native import checks, coding, conversation, tools
from liftcheck.formats.native.files import SuiteFiles
from liftcheck.formats.nodes import Node, quoted
from liftcheck.formats.values import Value, has_errors
from liftcheck.model.checks import Check
from liftcheck.model.suite import (
    BLANK,
    BLANK_PROMPT,
    BLANK_WORDS,
    Case,
    CaseInput,
    Kind,
    Role,
    Split,
    User,
)

_NEED_INPUT = ("literals", "unchanged", "max_change", "max_len_ratio")
_ADDED_TO_DEFAULTS = ("tags", "mocks", "shell")
_MAY_BE_EMPTY = ("equals", "must_not", "must_keep", "must_have_any", "matches", "judge")
_MAY_BE_FILES = ("prompt", "system", "follow_ups", "reference", "equals", "judge")
_AS_THEY_ARE = (
    *("input", "reference", "context", "kind", "role", "source", "fails_on"),
    *("tags", "rules", "timeout", "worked_example", "review", "split", "setup"),
)
# What other tools call our keys. Each is only an unknown key, but its hint can be exact.
_ELSEWHERE = {
    **dict.fromkeys(("contains", "must_contain", "must_include", "includes"), "must_keep"),
    **dict.fromkeys(("not_contains", "must_not_contain", "must_not_have"), "must_not"),
    **dict.fromkeys(("must_have", "contains_any", "any_of"), "must_have_any"),
    **dict.fromkeys(("assertions", "expectations", "rubric", "criteria"), "judge"),
    **dict.fromkeys(("expected", "expected_output", "output", "answer"), "reference"),
    **dict.fromkeys(("regex", "pattern"), "matches"),
    **dict.fromkeys(("query", "question", "task"), "prompt"),
    "should_trigger": "triggers",
    "fixtures": "files",
    "messages": "history",
    "system_prompt": "system",
    "schema": "json_schema",
    "max_steps": "stop_after",
}


class Keys(Struct):
    """A mapping's keys, read. A key that is in `places` but not in `values` was faulty."""

    values: dict[str, Any] = {}
    places: dict[str, Place] = {}
    # Set to null, which removes a default.
    cleared: set[str] = set()
    unknown: list[Value] = []

    @property
    def faulty(self) -> bool:
        return len(self.values) < len(self.places)

    def over(self, defaults: "Keys") -> "Keys":
        inherited = defaults.places.keys() - self.places.keys() - self.cleared
        values = {key: value for key, value in defaults.values.items() if key in inherited}
        values |= self.values
        for key in _ADDED_TO_DEFAULTS:
            if self.values.get(key) is not None and defaults.values.get(key):
                values[key] = self.values[key] + defaults.values[key]
        for key in ("user", "repo"):
            if key in self.values and key in defaults.values:
                values[key] = defaults.values[key] | self.values[key]
        if "tags" in values:
            values["tags"] = tuple(dict.fromkeys(values["tags"]))
        return Keys(values, {key: defaults.places[key] for key in inherited} | self.places)


class CaseReader:
    def __init__(self, disk: SuiteFiles, custom_keys: frozenset[str]) -> None:
        self._log = disk.log
        self._disk = disk
        self._checks = checks.readers(disk) | {"test": coding.test}
        self._checks |= {key: _custom for key in sorted(custom_keys) if key not in self._checks}
        self.readers: dict[str, Callable[[Value], Any]] = {
            **self._checks,
            **dict.fromkeys(("prompt", "input", "reference", "context", "system"), Value.text),
            **dict.fromkeys(("tags", "rules", "allowed_tools"), Value.words),
            **dict.fromkeys(("worked_example", "review"), Value.flag),
            "id": Value.word,
            "source": lambda value: ", ".join(value.texts()).strip(),
            "fails_on": _commit,
            "role": lambda value: value.choice(get_args(Role)),
            "kind": lambda value: value.choice(get_args(Kind)),
            "split": lambda value: value.choice(get_args(Split)),
            "timeout": Value.seconds,
            **dict.fromkeys(("max_turns", "stop_after"), lambda value: value.count(1)),
            "files": disk.files,
            "scaffold": disk.scaffold,
            "repo": lambda value: coding.repo(value, disk),
            "setup": lambda value: coding.setup(value, disk),
            "test_files": disk.files,
            "history": lambda value: conversation.read(value, disk),
            "follow_ups": lambda value: value.each(_follow_up),
            "user": _user,
            "mocks": tools.mocks,
            "shell": tools.shell,
            "play_shell": tools.played_shell,
            "cwd": tools.shell_folder,
        }

    def keys(self, pairs: list[Value]) -> Keys:
        keys = Keys()
        for pair in pairs:
            name = pair.known_as(self.readers)
            if name is None:
                keys.unknown.append(pair)
            elif name != pair.key:
                keys.places.setdefault(name, pair.place)
                keys.values.pop(name, None)
            elif not pair or (pair.node.text == "" and name not in _MAY_BE_EMPTY):
                keys.cleared.add(name)
            elif name not in keys.places:
                keys.places[name] = pair.place
                before = len(self._log)
                if name in _MAY_BE_FILES:
                    pair = pair.with_node(self._disk.texts.resolve(pair.node, self._log))
                value = pair.read(self.readers[name])
                if not has_errors(self._log[before:]):
                    keys.values[name] = value
        return keys

    def warn_of_unknown(self, pairs: list[Value]) -> None:
        for pair in pairs:
            if pair.key != "$schema":
                ours = _ELSEWHERE.get(pair.key)
                hint = f'liftcheck calls it "{ours}"' if ours else "remove it, or fix its name"
                pair.warn("unknown-key", f"unknown key {quoted(pair.key)} is ignored", hint)

    def case(self, entry: Value, case_id: str, defaults: Keys) -> Case | None:
        before, own = len(self._log), self.keys(entry.pairs())
        if (keys := own.over(defaults)).faulty:
            self.warn_of_unknown(own.unknown)
            return None
        values = keys.values
        coding.add_test_files(values, own.places, self._log)
        case_checks = self._all_checks(entry, keys, own)
        staged = values.get("files", Staged())
        if "/" in (prompt := values.get("prompt", "")):
            staged = self._disk.with_named(staged, prompt, entry.place)
        # A check that compares the reply with the input needs that as it was written.
        if "input" in values and all(check.rule.gate == "target" for check in case_checks):
            values["input"] = staged.rewrite(values["input"])
        agent_input = _agent_input(entry, values, staged)
        self._report_missing_turns(case_checks, agent_input, keys)
        tools.report_misplaced(agent_input, values, keys.places, self._log)
        if not (case_checks or values.get("review") or has_errors(self._log[before:])):
            self._report_no_check(entry, own)
        self.warn_of_unknown(own.unknown)
        plain = {key: values[key] for key in _AS_THEY_ARE if key in values}
        if "repo" in values:
            plain["repo"] = coding.whole_repo(values["repo"], keys.places["repo"], self._disk.root)
        return Case(
            case_id,
            entry.place,
            agent_input,
            case_checks,
            test_sources=values.get("test_files", Staged()).sources,
            reference_place=keys.places.get("reference"),
            unfilled=_holds_blank(entry.node),
            **plain,
        )

    def _all_checks(self, entry: Value, keys: Keys, own: Keys) -> tuple[Check, ...]:
        values, kind = dict(keys.values), keys.values.get("kind")
        place = own.places.get("kind", entry.place)
        if kind in ("revise", "unchanged", "translate") and "literals" not in own.cleared:
            values.setdefault("literals", (Check("literals", rules.Literals(), place),))
        if kind == "unchanged":
            values.setdefault("unchanged", (Check("unchanged", rules.Unchanged(), place),))
        if "input" not in keys.places:
            # A default that compares with the input is for the cases that have one.
            needing = [key for key in _NEED_INPUT if values.pop(key, ()) and key in own.places]
            self._report_no_input(entry, needing, kind, keys)
        return tuple(check for key in self._checks for check in values.get(key, ()))

    def _report_no_input(self, entry: Value, needing: list[str], kind: Any, keys: Keys) -> None:
        hint = 'put the text to work on under "input"'
        if "prompt" not in keys.places and "history" not in keys.places:
            return
        if needing or kind == "unchanged":
            what = " and ".join(f'"{key}"' for key in needing) or '"kind: unchanged"'
            place = keys.places[needing[0]] if needing else entry.place
            message = f'there is no "input" for {what} to compare the reply with'
            self._log.error(place, "missing-key", message, hint)
        elif kind in ("revise", "translate") and any(keys.values.get(k) for k in self._checks):
            message = f'"kind: {kind}" has no "input", so its numbers and names go unchecked'
            self._log.warn(entry.place, "missing-key", message, hint)

    def _report_missing_turns(
        self, case_checks: tuple[Check, ...], given: CaseInput, keys: Keys
    ) -> None:
        most = given.most_turns
        if given.user and given.user.max_turns <= 1 + len(given.follow_ups):
            message = f'with "max_turns" at {given.user.max_turns}, the simulated user never speaks'
            hint = "raise it: it counts the replies to the prompt and the follow-ups too"
            self._log.warn(keys.places["user"], "bad-value", message, hint)
        for check in case_checks:
            if check.turn and check.turn > most:
                message = f"there is no turn {check.turn}: the conversation has at most {most}"
                hint = 'lower "turn", or lengthen the conversation with "follow_ups" or "user"'
                self._log.error(check.place, "never-passes", message, hint)

    def _report_no_check(self, entry: Value, own: Keys) -> None:
        message = "there is no check, so it could never fail"
        hint = "add one, such as must_keep, must_not or judge, or set review: true"
        for pair in own.unknown:
            if _ELSEWHERE.get(pair.key) in self._checks:
                hint = f'rename {quoted(pair.key)} to "{_ELSEWHERE[pair.key]}"'
                own.unknown.remove(pair)
                break
        self._log.error(entry.place, "no-check", message, hint)


def _agent_input(entry: Value, values: dict[str, Any], staged: Staged) -> CaseInput:
    turns, session = values.get("history", ((), None))
    prompt = staged.rewrite(values.get("prompt", ""))
    if "input" in values:
        prompt = f"{prompt.rstrip()}\n\n{values['input']}" if prompt.strip() else values["input"]
    if not prompt.strip() and turns and turns[-1].role == "user" and not session:
        prompt, turns = staged.rewrite(turns[-1].text), turns[:-1]
    if not prompt.strip():
        entry.error("no-prompt", 'there is no "prompt"', "write what the user says to the agent")
    played = values.get("play_shell")
    most_steps = min(filter(None, map(values.get, ("max_turns", "stop_after"))), default=None)
    return CaseInput(
        prompt,
        fixtures=staged.files,
        scaffold=values.get("scaffold"),
        history=tuple(structs.replace(turn, text=staged.rewrite(turn.text)) for turn in turns),
        session=session,
        follow_ups=tuple(map(staged.rewrite, values.get("follow_ups", ()))),
        mocks=values.get("mocks", ()),
        shell=values.get("shell") if played is None else values.get("shell") or (),
        played_shell=played,
        system_suffix=staged.rewrite(values["system"]) if "system" in values else None,
        allowed_tools=values.get("allowed_tools", ()),
        shell_files=staged.absolute,
        shell_folder=values.get("cwd"),
        max_turns=most_steps,
        stops_at_limit="stop_after" in values and values["stop_after"] == most_steps,
        user=User(**values["user"]) if "user" in values else None,
    )


def _holds_blank(node: Node) -> bool:
    if isinstance(text := node.value, str):
        return "TODO" in text and any(blank in text for blank in (BLANK, BLANK_PROMPT, BLANK_WORDS))
    return any(map(_holds_blank, node.items or (node.mapping or {}).values()))


def _custom(value: Value) -> checks.Checks:
    return (Check(value.key, rules.Custom(value.key, value.node.plain()), value.place),)


def _commit(value: Value) -> str:
    if (ref := value.word()).startswith("-") or " " in ref:
        raise value.wrong("a commit, a tag or a branch", "write it like fails_on: 3f2a9c1")
    return ref


def _user(value: Value) -> dict[str, Any]:
    """Reads only the fields of `user` that are given, so that `defaults` can hold the others."""
    if value.node.mapping is None:
        return {"goal": value.stripped()}
    fields = value.fields(("goal", "knows", "max_turns"), {"facts": "knows"})
    given = {
        "goal": fields["goal"].read(Value.stripped),
        "knows": fields["knows"].read(Value.each, Value.stripped),
        "max_turns": fields["max_turns"].read(Value.count, 1, limits.USER_TURNS),
    }
    return {name: setting for name, setting in given.items() if setting is not None}


def _follow_up(value: Value) -> str:
    if value.node.get("user", "content", "text"):
        raise value.wrong("the user's words alone", "write follow_ups: [And the other one?]")
    return value.filled()
