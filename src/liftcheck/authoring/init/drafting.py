"""Has a model draft what a suite lacks: finds the rules, asks for each, and repairs once."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from liftcheck.authoring.init import prompts, rules
from liftcheck.authoring.init.destination import Destination
from liftcheck.authoring.init.prompts import Prompts
from liftcheck.authoring.init.result import Dropped, SuiteResult
from liftcheck.authoring.init.rules import TextRule
from liftcheck.display.wording import count, names, one_line
from liftcheck.engine import keys
from liftcheck.engine.budget import Bill
from liftcheck.engine.calls import RetryingAgent
from liftcheck.engine.model import Model
from liftcheck.engine.roles import ask_writer
from liftcheck.engine.runner import Runner
from liftcheck.model.content import Json
from liftcheck.model.subject import INSTRUCTION_FILES
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Transcript
from liftcheck.subjects.sections import rule_key

DEFAULT_CASES = 12
PILOTED = "piloted"
_MOST_RULES = 30
# Small calls suit weak models, and fit any limit on a reply's length.
_CASES_A_CALL = 4
_CASES_A_CONTROL, _CASES_A_TRIGGER = 5, 3
_PHRASE_WORDS = 6
_CLAUDES_TOOLS = ("Read", "Write", "Edit", "Grep", "Glob")
# A coding agent takes settings from these and from hidden files, and settings can hold commands.
_SETTINGS_FILES = {name.lower() for name in (*INSTRUCTION_FILES, "opencode.json", "opencode.jsonc")}


@dataclass(eq=False)
class Draft:
    data: Json
    rule: TextRule | None = None
    # For a request from the user's logs: all but the checks.
    fixed: Json | None = None
    case: Case | None = None
    fault: str = ""

    @property
    def is_trigger(self) -> bool:
        return _only_triggers(self.data)

    @property
    def is_control(self) -> bool:
        return self.data.get("role") == "control"


class _DraftingCall(NamedTuple):
    prompt: str
    wanted: int
    role: str = "fix"
    rule: TextRule | None = None
    skill: str | None = None
    fixed: Json | None = None


class Drafter:
    """Drafts for one suite. `size` is `--cases`, if that was given; `piloting` is `--pilot`."""

    def __init__(
        self,
        runner: Runner,
        model: Model,
        agent: RetryingAgent,
        destination: Destination,
        size: int | None,
        bill: Bill,
        result: SuiteResult,
        *,
        piloting: bool,
    ) -> None:
        self.rules: list[TextRule] = rules.of_tools(destination.arm)
        self.answers = 0
        self.errors: list[str] = []
        self._runner, self._model, self._destination = runner, model, destination
        self._size, self._bill, self._result = size, bill, result
        self._own = [case for case in destination.cases if not case.only_triggers]
        # Whoever asks for a pilot wants hard cases, and only piloted ones are known to be that.
        self._counted = [
            c for c in self._own if not piloting or c.role == "control" or PILOTED in c.tags
        ]
        # The requests of sound cases, and all that the model has written.
        self._seen = {rules.fingerprint(case.agent_input.prompt) for case in destination.cases}
        self._entries: list[Json] = []
        self._ids: set[str] = set()
        self._left_out: set[str] = set()
        self._unreadable = 0
        name, toolset, options = agent.identity.name, destination.arm.toolset, runner.options
        tools = [tool.name for tool in toolset.tools] if toolset else []
        # The embedded model is too weak to judge.
        self._judged = name != "local" or bool(options.judge or options.judge_cmd)
        self._prompts = Prompts(
            destination.arm,
            tools or (_CLAUDES_TOOLS if name == "claude" else ()),
            can_write="trace" in agent.abilities.reports,
            judged=self._judged,
        )

    async def draft(self) -> list[Draft]:
        """Drafts sound cases for what the suite does not cover yet."""
        await self._find_rules()
        calls = self._calls(self.rules)
        offered = await self._new_drafts(calls)
        wanted = sum(call.wanted for call in calls if call.role != "trigger")
        # What a model wrote beyond the number asked for can stand in for a draft that is dropped.
        asked = [draft for draft, is_spare in offered if not is_spare]
        spare = [draft for draft, is_spare in offered if is_spare and draft.case]
        await self._repair(asked)
        sound = [draft for draft in (*asked, *spare) if draft.case]
        self._report(asked)
        cases = [draft for draft in sound if not draft.is_trigger][:wanted]
        return cases + [draft for draft in asked if draft.is_trigger and draft.case]

    async def add_checks(self, requests: Sequence[Json]) -> list[Draft]:
        """Has the model write checks for the requests, and returns those that got sound ones."""
        await self._find_rules()
        calls = [
            _DraftingCall(self._prompts.checks_for(r, self.rules), 1, fixed=r) for r in requests
        ]
        drafts = [draft for draft, is_spare in await self._new_drafts(calls) if not is_spare]
        await self._repair(drafts)
        self._report(drafts)
        return [draft for draft in drafts if draft.case]

    async def held_out(self, topics: Sequence[str], each: int) -> list[Draft]:
        """Drafts `each` sound cases for each topic, all of them for the test split."""
        known = [case.agent_input.prompt for case in self._own]
        calls = [
            _DraftingCall(_varied(self._prompts.cases(TextRule("", topic), part, known), n), part)
            for topic in topics
            for n, part in enumerate(_in_parts(each))
        ]
        drafts = [draft for draft, is_spare in await self._new_drafts(calls) if not is_spare]
        await self._repair(drafts)
        self._report(drafts)
        return [
            Draft(draft.data | {"split": "test"}, case=replace(draft.case, split="test"))
            for draft in drafts
            if draft.case and not draft.is_trigger
        ]

    def forecast(self, requests: int | None) -> tuple[int, int, int, int]:
        """The least and most calls, the most cases, and the characters of a usual prompt."""
        prompt = len(self._prompts.controls(1, ()))
        if requests is not None:
            return 1 + requests, 1 + 2 * requests, requests, prompt
        unknown = [TextRule(f"\0{number}", "") for number in range(_MOST_RULES)]
        finding = int(self._destination.arm.subject is not None)
        calls = self._calls([*self.rules, *unknown] if finding else self.rules)
        # Where all of the rules turn out to have cases, fewer calls are made than with none.
        least = len(
            self._calls(self.rules or [TextRule(r, "") for c in self._counted for r in c.rules])
        )
        cases = sum(call.wanted for call in calls if call.role == "fix")
        return finding + least, finding + 2 * len(calls), cases, prompt

    async def _find_rules(self) -> None:
        if (subject := self._destination.arm.subject) is None:
            return

        def read(reply: str) -> list[TextRule]:
            return rules.found_in(subject, prompts.quotes_in(reply))[:_MOST_RULES]

        self._runner.progress.say(f"{self._destination.suite.name}: finding the rules")
        reply = await self._ask(self._prompts.rules(_MOST_RULES), read)
        self.rules = read(reply or "") + self.rules
        if reply is not None and not self.rules:
            self._result.notes.append("The model named no rule that stands in the text.")

    def _calls(self, text_rules: Sequence[TextRule]) -> list[_DraftingCall]:
        own, size = self._counted, self._size or DEFAULT_CASES
        covered = Counter(rule_key(rule) for case in own for rule in case.rules)
        bare = [rule for rule in text_rules if not covered[rule_key(rule.id)]]
        controls = [case for case in own if case.role == "control"]
        new_controls = 0 if controls or size < 3 else max(1, size // _CASES_A_CONTROL)
        room = size - len(own) - new_controls
        if text_rules and not bare and self._size is None:
            room = 0
        room = max(room, min(len(bare), size - new_controls))
        # In rounds, so that each rule has a case before any has two.
        order: list[TextRule | None] = [*bare]
        order = (
            order or [*sorted(text_rules, key=lambda rule: covered[rule_key(rule.id)])] or [None]
        )
        calls = []
        for rule, number in Counter(order[index % len(order)] for index in range(room)).items():
            key = rule and rule_key(rule.id)
            near = [c for c in self._own if not c.rules or not key or key in map(rule_key, c.rules)]
            known = [case.agent_input.prompt for case in near]
            calls += [
                _DraftingCall(
                    _varied(self._prompts.cases(rule, part, known), index), part, rule=rule
                )
                for index, part in enumerate(_in_parts(number))
            ]
        calls += [
            _DraftingCall(_varied(self._prompts.controls(part, ()), index), part, "control")
            for index, part in enumerate(_in_parts(new_controls))
        ]
        return calls + self._trigger_calls(size)

    def _trigger_calls(self, size: int) -> list[_DraftingCall]:
        subject = self._destination.arm.subject
        if not subject or any(case.only_triggers for case in self._destination.cases):
            return []
        skills = subject.skills
        per_skill = min(_CASES_A_CALL, max(1, size // _CASES_A_TRIGGER // max(1, len(skills))))
        named = skills if len(skills) > 1 else [None] * len(skills)
        return [
            _DraftingCall(self._prompts.triggers(one, per_skill), per_skill, "trigger", skill=one)
            for one in named
        ]

    async def _new_drafts(self, calls: Sequence[_DraftingCall]) -> list[tuple[Draft, bool]]:
        """Makes the calls, and returns each new draft with whether it is a spare one."""
        if not calls or (self.errors and not self.answers):
            return []
        name = self._destination.suite.name
        self._runner.progress.say(f"{name}: drafting, in {count(len(calls), 'call')}")
        offered = []
        for call, entries in zip(calls, await self._ask_all(calls), strict=True):
            taken: Counter[object] = Counter()
            for entry in entries:
                if draft := self._new_draft(call, entry):
                    label = str(draft.data["triggers"]) if draft.is_trigger else ""
                    taken[label] += 1
                    offered.append((draft, taken[label] > call.wanted))
        return offered

    async def _ask_all(self, calls: Sequence[_DraftingCall]) -> list[list[Json]]:
        done = 0

        def cases(reply: str) -> list[Json]:
            return prompts.cases_in(reply, self._left_out)

        async def ask(call: _DraftingCall) -> list[Json]:
            nonlocal done
            read = prompts.triggers_in if call.role == "trigger" else cases
            reply = await self._ask(call.prompt, read)
            done += 1
            self._runner.progress.step(f"{done} of {count(len(calls), 'call')} to the drafter")
            entries = read(reply or "")
            self._unreadable += reply is not None and not entries
            return entries

        return await self._runner.pool.together(map(ask, calls))

    async def _ask(self, prompt: str, read: Callable[[str], Sequence[object]]) -> str | None:
        """Asks the model. A reply that `read` finds something in is stored for later runs."""
        model = self._model
        key = keys.reply(model.agent.identity, "drafter", prompt)
        answer = await ask_writer(self._runner, model, prompt, key, self._bill, readable=read)
        outcome = answer.outcome
        self._result.reused += model.is_reused(answer)
        if isinstance(outcome, Transcript):
            self.answers += 1
            return outcome.reply
        if not self._bill.stopped:
            self.errors.append(one_line(outcome.cause))
        return None

    def _new_draft(self, call: _DraftingCall, entry: Json) -> Draft | None:
        """Makes a draft of an entry, unless the suite or an earlier reply has it already."""
        if call.fixed is None:
            if _request_of(entry) in self._seen or entry in self._entries:
                return None
            self._entries.append(entry)
        if _only_triggers(entry):
            if call.skill:
                entry = entry | {"triggers": {call.skill: entry["triggers"]}}
            kind = "loads" if "True" in str(entry["triggers"]) else "near-miss"
            entry = {"id": kind} | entry
        elif call.role == "control" or entry.get("role") not in ("guard", "control"):
            entry = entry | {"role": call.role}
        named = str(entry.get("id", ""))
        # Weak models number their cases, which says nothing in a report.
        if not set(rules.words(named.rstrip("0123456789"))) - {"test", "case", "id"}:
            named = call.rule.id if call.rule else call.role
        case_id = call.fixed["id"] if call.fixed else self._destination.free_id(named, self._ids)
        rule = None if entry.get("role") == "control" else call.rule
        return self._check(Draft(entry | {"id": case_id}, rule, call.fixed))

    def _check(self, draft: Draft) -> Draft:
        """Completes the draft's keys, gives it its case or its fault, and returns it."""
        data, agent = draft.data, self._model.agent.identity
        # A command's "model" is its command line, which may hold a private path.
        author = "a command" if agent.name == "cmd" else agent.model or agent.name
        listed = data.get("rules", [])
        listed = listed if isinstance(listed, list) else [listed]
        tested = [draft.rule.id] if draft.rule else listed
        tested = [name for name in tested if not self.rules or name in [r.id for r in self.rules]]
        marks: Json = {"id": data["id"], "role": data.get("role"), "rules": tested}
        marks |= {"source": f"model-written by {author}", "tags": ["model-written"]}
        rest = {key: value for key, value in data.items() if key not in marks}
        if fixed := draft.fixed:
            checks = [key for key in (*prompts.CHECK_KEYS, "reference") if key != "triggers"]
            marks |= fixed | {"tags": [*fixed["tags"], "model-written"]}
            rest = {key: rest[key] for key in checks if key in rest}
        data = {key: value for key, value in marks.items() if value} | rest
        draft.data = self._destination.fitted(data, draft.rule.file if draft.rule else "")
        read = self._own_fault(draft) or self._destination.read(draft.data)
        if isinstance(read, Case) and len(read.agent_input.fixtures) > len(data.get("files", ())):
            read = 'its prompt names a file of the suite; give the file under "files" instead'
        draft.case, draft.fault = (read, "") if isinstance(read, Case) else (None, read)
        if draft.case:
            self._seen.add(_request_of(data))
        return draft

    def _own_fault(self, draft: Draft) -> str | None:
        """What is wrong with the draft that `check` would allow an author, but not a model."""
        data = draft.data
        files = data.get("files") or []
        for file in files if isinstance(files, list) else [files]:
            if not isinstance(file, dict) or file.keys() != {"path", "content"}:
                return 'each of its "files" needs just a "path" and a "content"'
            parts = PurePosixPath(str(file["path"]).strip().lower().replace("\\", "/")).parts
            if any(part.startswith(".") or part in _SETTINGS_FILES for part in parts):
                return f"{file['path']} could hold an agent's settings; use an ordinary file"
        if not isinstance(data.get("json_schema") or {}, dict):
            return 'its "json_schema" is not a schema'
        if not self._judged and (data.get("judge") or data.get("user")):
            return 'this agent cannot judge; use "must_keep" or "must_not", or name a --judge'
        if _forbids_only_sentences(data):
            return (
                'no reply would hold its "must_not" word for word; forbid a word or a short phrase'
            )
        if draft.fixed:
            return None
        if not _request_of(data):
            return "its prompt holds no words"
        request = " ".join(str(data.get(key) or "") for key in ("prompt", "system", "user"))
        subject = self._destination.arm.subject
        if skill := rules.skill_named(request, subject.skills if subject else ()):
            return f'its prompt names the skill "{skill}"; ask as a user would'
        if not draft.is_trigger and (rule := rules.given_away(request, self.rules)):
            return f'its prompt gives away the rule "{rule.text}"; ask as a user would'
        return None

    async def _repair(self, drafts: Sequence[Draft]) -> None:
        """Has the model mend the faulty drafts, in one call for those of each rule."""
        groups: dict[object, list[Draft]] = {}
        for draft in drafts:
            if draft.fault:
                groups.setdefault((draft.rule, draft.is_trigger, draft.is_control), []).append(
                    draft
                )
        parts = [
            group[index : index + _CASES_A_CALL]
            for group in groups.values()
            for index in range(0, len(group), _CASES_A_CALL)
        ]
        if not parts:
            return
        faulty = count(sum(map(len, parts)), "draft")
        self._runner.progress.say(f"{self._destination.suite.name}: repairing {faulty}")
        asked = [self._prompts.repair([(_own_keys(d), d.fault) for d in part]) for part in parts]
        answered = await self._ask_all([_DraftingCall(prompt, 1) for prompt in asked])
        for part, entries in zip(parts, answered, strict=True):
            by_id = {str(entry.get("id")): entry for entry in entries}
            in_order = dict(enumerate(entries)) if len(entries) == len(part) else {}
            for index, draft in enumerate(part):
                if entry := by_id.get(draft.data["id"], in_order.get(index)):
                    self._mend(draft, entry)

    def _mend(self, draft: Draft, entry: Json) -> None:
        if draft.fixed or _request_of(entry) not in self._seen:
            entry = {"prompt": entry.get("prompt")} if draft.is_trigger else entry
            kept = {key: draft.data.get(key) for key in ("id", "role", "triggers")}
            draft.data = entry | {key: value for key, value in kept.items() if value is not None}
            self._check(draft)

    def _report(self, drafts: Sequence[Draft]) -> None:
        result = self._result
        result.drafts = len(drafts)
        faulty = (draft for draft in drafts if draft.fault)
        result.dropped += [Dropped(d.data["id"], "check", one_line(d.fault)) for d in faulty]
        if self._unreadable:
            result.notes.append(
                f"No case could be read in {count(self._unreadable, 'reply', 'replies')}."
            )
        if self.errors:
            failed = count(len(self.errors), "call")
            result.notes.append(f"{failed} to the drafter failed: {self.errors[0]}")
        if self._left_out:
            keys = names(sorted(self._left_out))
            result.notes.append(f"These keys were taken out, as no draft may hold them: {keys}.")


def _own_keys(draft: Draft) -> Json:
    ours = ("source", "tags", "rules", "role")
    return {
        key: value for key, value in draft.data.items() if key not in ours and value is not None
    }


def _checks(data: Json) -> list[str]:
    return [key for key in prompts.CHECK_KEYS if data.get(key) is not None]


def _only_triggers(data: Json) -> bool:
    return _checks(data) == ["triggers"]


def _forbids_only_sentences(data: Json) -> bool:
    """Whether its only check forbids whole sentences, as weak models write: it cannot fail."""
    if _checks(data) != ["must_not"]:
        return False
    banned = data["must_not"] if isinstance(data["must_not"], list) else [data["must_not"]]
    given = f"{data.get('input')} {data.get('files')}"
    return all(len(text.split()) > _PHRASE_WORDS and text not in given for text in map(str, banned))


def _request_of(data: Json) -> str:
    return rules.fingerprint("\n".join(str(data.get(key) or "") for key in ("prompt", "input")))


def _in_parts(number: int) -> list[int]:
    return [min(_CASES_A_CALL, number - start) for start in range(0, number, _CASES_A_CALL)]


def _varied(prompt: str, part: int) -> str:
    """The prompt, changed for each part, since equal prompts would get one stored reply."""
    if not part:
        return prompt
    return f"{prompt} This is set {part + 1}, so pass over the situations that first come to mind."
