"""Has a model draft what a suite lacks: plans, asks for each rule, and repairs once."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from msgspec.structs import replace

from liftcheck import registry
from liftcheck.authoring.init import prompts, rules
from liftcheck.authoring.init.destination import Destination
from liftcheck.authoring.init.prompts import Prompts
from liftcheck.authoring.init.repository import Repository
from liftcheck.authoring.init.result import Dropped, SuiteResult
from liftcheck.authoring.init.rules import TextRule
from liftcheck.display.wording import count, names, one_line
from liftcheck.engine import keys
from liftcheck.engine.budget import Bill
from liftcheck.engine.calls import RetryingAgent
from liftcheck.engine.model import Model
from liftcheck.engine.roles import ask_writer, new_writer
from liftcheck.engine.runner import Runner
from liftcheck.lint.idle import met_by_fixtures
from liftcheck.model.content import Json
from liftcheck.model.subject import INSTRUCTION_FILES
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Transcript

DEFAULT_CASES = 12
PILOTED = "piloted"
MODEL_FLAGS = ("agent", "cmd", "editor", "editor_cmd")
# How far the default grows, so that each page and each tool has cases.
_MOST_BY_DEFAULT = 40
# Calls wait to see the drafts before them. Past this many, those for different rules go together.
_ROUNDS = 6
# Small calls suit weak models, and fit any limit on a reply's length.
_CASES_A_CALL = 4
_CASES_A_CONTROL, _CASES_A_TRIGGER = 5, 3
_PHRASE_WORDS = 6
_CITES_THE_TEXT = re.compile(
    r"\b(follows?|obeys?|according to|per|(required|described) (by|in)|compl\w+ with) "
    r"(the (skill|reference|guidelines|instructions|rules?)(?=\W*$|,|['’]s)"
    r"|(the )?(SKILL|AGENTS|CLAUDE|GEMINI)\.md)",
    re.IGNORECASE | re.MULTILINE,
)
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
    wanted: int
    role: str = "fix"
    rule: TextRule | None = None
    skill: str | None = None
    fixed: Json | None = None
    faults: Sequence[tuple[Json, str]] = ()


def new_drafter(runner: Runner, flags: Mapping[str, Any]) -> Model:
    """Makes the editor, or else the agent, the drafter. A flag counts for more than a setting."""
    options = runner.options
    by_editor = flags.get("editor") or flags.get("editor_cmd")
    if not (flags.get("agent") or flags.get("cmd")):
        by_editor = options.editor or options.editor_cmd
    if not by_editor:
        return new_writer(runner, registry.agent_specs(options)[0], "drafter")
    agent = registry.agent_specs(options)[0] if options.agent or options.cmd else None
    return new_writer(runner, registry.editor_spec(options, agent), "drafter")


class Drafter:
    """Has `model` draft one suite's cases for `agent`. `size` is `--cases`, if that was given."""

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
        may_judge: bool = True,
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
        self._known = [case.agent_input.prompt for case in self._own]
        subject, options = destination.arm.subject, runner.options
        self._pages = {page.path: page for page in rules.pages(subject)}
        # The embedded model is too weak to judge, and has no room for a repository.
        judges_itself = may_judge and agent.identity.name != "local"
        self._judged = judges_itself or bool(options.judge or options.judge_cmd)
        has_room = "local" not in (agent.identity.name, model.agent.identity.name)
        self._repository = Repository.of(runner, destination.suite, subject) if has_room else None
        self._prompts = Prompts(
            destination.arm, agent, judged=self._judged, in_repo=bool(self._repository)
        )
        self._setting: Json = {}
        if repository := self._repository:
            self._prompts.repository = repository.view()
            reads_only = "files" not in agent.abilities.reports
            self._setting = {"repo": repository.repo, **({"shell": True} if reads_only else {})}
        elif subject and subject.kind == "file" and has_room:
            result.notes.append("The cases run in an empty folder, as git gave no committed files.")

    async def draft(self) -> list[Draft]:
        """Drafts sound cases for what the suite does not cover yet."""
        await self._plan()
        return await self._sound_drafts(self._calls(self.rules))

    async def add_checks(self, requests: Sequence[Json]) -> list[Draft]:
        """Has the model write checks for the requests, and returns those that got sound ones."""
        await self._plan()
        return await self._sound_drafts([_DraftingCall(1, fixed=case) for case in requests])

    async def for_topics(self, topics: Sequence[str], each: int) -> list[Draft]:
        """Drafts `each` sound cases for each of these sentences."""
        own = [TextRule("", topic) for topic in topics]
        calls = [_DraftingCall(part, rule=rule) for rule in own for part in _in_parts(each)]
        return [draft for draft in await self._sound_drafts(calls) if not draft.is_trigger]

    def forecast(self, requests: int | None) -> tuple[int, int, int, int]:
        """The least and most calls, the most cases, and the characters of a usual prompt."""
        prompt = len(self._prompts.controls(1, self._known))
        if requests is not None:
            return 1 + requests, 1 + 2 * requests, requests, prompt
        planning = int(self._destination.arm.subject is not None)
        unknown = [TextRule("", f"\0{n}", "\0") for n in range(prompts.MOST_RULES * planning)]
        others = [TextRule("", "\0", page) for page in list(self._pages)[1:]] + self.rules
        plans = [self._calls(unknown[:number] + others) for number in range(len(unknown) + 1)]
        cases = max(sum(call.wanted for call in plan if call.role == "fix") for plan in plans)
        # The cases of an existing suite may cover every rule.
        least = 0 if self._own else min(map(len, plans))
        return planning + least, planning + 2 * max(map(len, plans)), cases, prompt

    async def _plan(self) -> None:
        """Asks what the text is for, which rules matter to that, and which files to read."""
        if subject := self._destination.arm.subject:

            def read(reply: str) -> list[TextRule]:
                return rules.found_in(subject, prompts.quotes_in(reply))

            self._runner.progress.say(f"{self._destination.suite.name}: asking what it is for")
            reply = await self._ask(self._prompts.plan(list(self._pages.values())), read)
            named, lines = read(reply or ""), prompts.plan_lines(reply or "")
            self.rules = named + rules.of_other_pages(subject, named) + self.rules
            self._result.purpose = self._prompts.purpose = one_line(lines.get("purpose", ""), 600)
            if repository := self._repository:
                wanted = repository.named_in(lines.get("read", ""))
                self._prompts.repository = repository.view(wanted)
            if reply is not None and not named:
                self._result.notes.append("The model named no rule that stands in the text.")
        self._prompts.rule_ids = list(dict.fromkeys(rule.id for rule in self.rules if rule.id))

    def _calls(self, text_rules: Sequence[TextRule]) -> list[_DraftingCall]:
        own, size = self._counted, self._size or DEFAULT_CASES
        has_control = any(case.role == "control" for case in own)
        controls = 0 if has_control or size < 3 else max(1, size // _CASES_A_CONTROL)
        room, most = size - len(own) - controls, (self._size or _MOST_BY_DEFAULT) - controls
        numbers = rules.allot(text_rules, own, 0, size - controls, most)
        if numbers or self._size:
            numbers = rules.allot(text_rules, own, room, size - controls, most)
        calls = [
            _DraftingCall(part, rule=rule)
            for rule, number in (numbers.items() if text_rules else [(None, room)])
            for part in _in_parts(number)
        ]
        calls += [_DraftingCall(part, "control") for part in _in_parts(controls)]
        subject = self._destination.arm.subject
        if not subject or any(case.only_triggers for case in self._destination.cases):
            return calls
        skills = subject.skills
        each = min(_CASES_A_CALL, max(1, size // _CASES_A_TRIGGER // max(1, len(skills))))
        return calls + [
            _DraftingCall(each, "trigger", skill=skill if skills[1:] else None) for skill in skills
        ]

    async def _sound_drafts(self, calls: Sequence[_DraftingCall]) -> list[Draft]:
        """Makes the calls, has the faulty drafts repaired, and notes what was dropped."""
        drafts: list[Draft] = []
        waiting, name = list(calls), self._destination.suite.name
        if calls:
            self._runner.progress.say(f"{name}: drafting, in {count(len(calls), 'call')}")
        while waiting and not self._bill.stopped and (self.answers or not self.errors):
            # Two equal prompts in one round would get one reply.
            by_prompt = {self._prompt(call): call for call in waiting[: ceil(len(calls) / _ROUNDS)]}
            together = list(by_prompt.values())
            for call, entries in zip(together, await self._ask_all(together), strict=True):
                drafts += self._taken(call, entries)
                waiting.remove(call)
            self._runner.progress.step(f"{len(calls) - len(waiting)} of {len(calls)} calls")
        await self._repair(drafts)
        self._report(drafts)
        return [draft for draft in drafts if draft.case]

    def _taken(self, call: _DraftingCall, entries: Sequence[Json]) -> list[Draft]:
        """As many new drafts as the call wanted. Any more stand in for those with a fault."""
        by_label: dict[str, list[Draft]] = {}
        for draft in filter(None, (self._new_draft(call, entry) for entry in entries)):
            label = str(draft.data["triggers"]) if draft.is_trigger else ""
            by_label.setdefault(label, []).append(draft)
        ranked = (sorted(group, key=lambda draft: not draft.case) for group in by_label.values())
        taken = [draft for group in ranked for draft in group[: call.wanted]]
        self._known += [d.case.agent_input.prompt for d in taken if d.case and not d.is_trigger]
        return taken

    def _prompt(self, call: _DraftingCall) -> str:
        if call.faults:
            return self._prompts.repair(call.faults)
        if call.fixed:
            return self._prompts.checks_for(call.fixed)
        if call.role == "trigger":
            return self._prompts.triggers(call.skill, call.wanted)
        if call.role == "control":
            return self._prompts.controls(call.wanted, self._known)
        page = self._pages.get(call.rule.file) if call.rule else None
        return self._prompts.cases(call.rule, page, call.wanted, self._known)

    async def _ask_all(self, calls: Sequence[_DraftingCall]) -> list[list[Json]]:
        def cases(reply: str) -> list[Json]:
            return prompts.cases_in(reply, self._left_out)

        async def ask(call: _DraftingCall) -> list[Json]:
            read = prompts.triggers_in if call.role == "trigger" else cases
            reply = await self._ask(self._prompt(call), read)
            entries = read(reply or "")
            self._unreadable += reply is not None and not entries
            return entries

        return await self._runner.pool.together(map(ask, calls))

    async def _ask(self, prompt: str, read: Callable[[str], Sequence[object]]) -> str | None:
        """Asks the model. A reply that `read` finds something in is stored for later runs."""
        model = self._model
        key = keys.reply(model.agent.identity, "drafter", prompt)
        answer = await ask_writer(
            self._runner,
            model,
            prompt,
            key,
            self._bill,
            readable=read,
            shared_prefix=len(self._prompts.opening),
        )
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
            named = (call.rule and call.rule.id) or call.role
        case_id = call.fixed["id"] if call.fixed else self._destination.free_id(named, self._ids)
        rule = None if entry.get("role") == "control" else call.rule
        return self._check(Draft(entry | {"id": case_id}, rule, call.fixed))

    def _check(self, draft: Draft) -> Draft:
        """Completes the draft's keys, gives it its case or its fault, and returns it."""
        data, agent = draft.data, self._model.agent
        # A command's name is its command line, which may hold a private path.
        author = "a command" if agent.spec.command else agent.identity.model or agent.identity.name
        rule = draft.rule
        listed = [rule and rule.id, *_listed(data, "rules")]
        tested = dict.fromkeys(name for name in listed if name in self._prompts.rule_ids)
        marks: Json = {"id": data["id"], "role": data.get("role"), "rules": list(tested)}
        marks["source"] = f"model-written by {author}{rule.citation if rule else ''}"
        marks |= {"tags": ["model-written"], **({} if draft.is_trigger else self._setting)}
        rest = {key: value for key, value in data.items() if key not in marks}
        if fixed := draft.fixed:
            checks = [key for key in (*prompts.CHECK_KEYS, "reference") if key != "triggers"]
            marks |= fixed | {"tags": [*fixed["tags"], "model-written"]}
            rest = {key: rest[key] for key in checks if key in rest}
        data = {key: value for key, value in marks.items() if value} | rest
        draft.data = self._destination.fitted(data, rule.file if rule else "")
        read = self._own_fault(draft) or self._destination.read(draft.data)
        if isinstance(read, Case) and len(read.agent_input.fixtures) > len(data.get("files", ())):
            read = 'its prompt names a file of the suite; give the file under "files" instead'
        if isinstance(read, Case):
            read = self._met_by_repository(read) or read
        draft.case, draft.fault = (read, "") if isinstance(read, Case) else (None, read)
        if draft.case:
            self._seen.add(_request_of(data))
        return draft

    def _met_by_repository(self, case: Case) -> str | None:
        """Names a check that the repository's files pass before any work, which `check` cannot."""
        if not (repository := self._repository):
            return None
        own = case.agent_input.fixtures
        names = set(repository.named_in(str([check.rule for check in case.checks])))
        files = (*own, *map(repository.file, names - {file.path for file in own}))
        idle = replace(case, agent_input=replace(case.agent_input, fixtures=files))
        return next(
            (f"{problem.message}; {problem.hint}" for problem in met_by_fixtures(idle)), None
        )

    def _own_fault(self, draft: Draft) -> str | None:
        """What is wrong with the draft that `check` would allow an author, but not a model."""
        data = draft.data
        for file in _listed(data, "files"):
            if not isinstance(file, dict) or file.keys() != {"path", "content"}:
                return 'each of its "files" needs just a "path" and a "content"'
            parts = PurePosixPath(str(file["path"]).strip().lower().replace("\\", "/")).parts
            if any(part.startswith(".") or part in _SETTINGS_FILES for part in parts):
                return f"{file['path']} could hold an agent's settings; use an ordinary file"
        if not isinstance(data.get("json_schema") or {}, dict):
            return 'its "json_schema" is not a schema'
        if not self._judged and (data.get("judge") or data.get("user")):
            return 'this agent cannot judge; use "must_keep" or "must_not", or name a --judge'
        if cited := _CITES_THE_TEXT.search("\n".join(map(str, _listed(data, "judge")))):
            return f'the judge cannot see the text, so say what "{cited[0]}" would look like'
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
        faults = ([(_own_keys(draft), draft.fault) for draft in part] for part in parts)
        answered = await self._ask_all([_DraftingCall(len(own), faults=own) for own in faults])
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
    ours = ("source", "tags", "role", "repo", "shell")
    return {
        key: value for key, value in draft.data.items() if key not in ours and value is not None
    }


def _listed(data: Json, key: str) -> list[Any]:
    value = data.get(key) or []
    return value if isinstance(value, list) else [value]


def _checks(data: Json) -> list[str]:
    return [key for key in prompts.CHECK_KEYS if data.get(key) is not None]


def _only_triggers(data: Json) -> bool:
    return _checks(data) == ["triggers"]


def _forbids_only_sentences(data: Json) -> bool:
    """Whether its only check forbids whole sentences, as weak models write: it cannot fail."""
    if _checks(data) != ["must_not"]:
        return False
    banned = map(str, _listed(data, "must_not"))
    given = f"{data.get('input')} {data.get('files')}"
    return all(len(text.split()) > _PHRASE_WORDS and text not in given for text in banned)


def _request_of(data: Json) -> str:
    return rules.fingerprint("\n".join(str(data.get(key) or "") for key in ("prompt", "input")))


def _in_parts(number: int) -> list[int]:
    return [min(_CASES_A_CALL, number - start) for start in range(0, number, _CASES_A_CALL)]


def with_splits(drafts: Sequence[Draft], existing: Sequence[Case]) -> list[Json]:
    """Marks the cases `train` and `test` in turn for each rule, and so keeps the halves alike."""
    held: Counter[tuple[object, object]] = Counter((case.role, case.split) for case in existing)
    for rule in {draft.rule for draft in drafts if draft.rule}:
        held.update((rule, case.split) for case in existing if rule.is_tested_by(case))
    marked = []
    for draft in drafts:
        case = draft.data
        kind = case.get("role") or str(case.get("triggers"))
        groups = [draft.rule, kind] if draft.rule else [kind]
        split = min(("train", "test"), key=lambda side: [held[group, side] for group in groups])
        held.update((group, split) for group in groups)
        first = {key: case[key] for key in ("id", "role", "rules") if key in case}
        marked.append(first | {"split": split} | {k: v for k, v in case.items() if k != "split"})
    return marked
