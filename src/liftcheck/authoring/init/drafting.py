"""Has a model draft what a suite lacks: plans, asks for each rule, and repairs once."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import ceil

from liftcheck.authoring.init import replies, rules
from liftcheck.authoring.init.destination import Destination
from liftcheck.authoring.init.draft import CHECK_KEYS, KEPT_KEYS, KEYS_OF_NO_EFFECT, PILOTED, Draft
from liftcheck.authoring.init.prompts import MOST_RULES, DraftingCall, Prompts
from liftcheck.authoring.init.repository import Repository
from liftcheck.authoring.init.result import Dropped
from liftcheck.authoring.init.rules import TextRule
from liftcheck.authoring.writer import Writer
from liftcheck.display.wording import count, names, one_line
from liftcheck.engine.calls import RetryingAgent
from liftcheck.model.content import Json
from liftcheck.model.result import Range
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Transcript

DEFAULT_CASES = 12
# How far the default grows, so that each page and each tool has cases.
_MOST_BY_DEFAULT = 40
# Calls wait to see the drafts before them. Past this many, those for different rules go together.
_ROUNDS = 6
# Small calls suit weak models, and fit any limit on a reply's length.
_CASES_A_CALL = 4
_CASES_A_CONTROL, _CASES_A_TRIGGER = 5, 3


class Drafter:
    """Has `writer` draft one suite's cases for `agent`. `size` is `--cases`, if that was given."""

    def __init__(
        self,
        writer: Writer,
        agent: RetryingAgent,
        destination: Destination,
        size: int | None = None,
        *,
        piloting: bool = False,
        may_judge: bool = True,
    ) -> None:
        self.rules = rules.of_tools(destination.arm)
        self.answers = 0
        self.errors: list[str] = []
        self._writer, self._destination, self._size = writer, destination, size
        self._runner, self._result = destination.runner, destination.result
        self._subject = subject = destination.arm.subject
        self._skills = subject.skills if subject else ()
        existing = [case for case in destination.cases if not case.only_triggers]
        # Whoever asks for a pilot wants hard cases, and only piloted ones are known to be that.
        self._counted = [
            c for c in existing if not piloting or c.role == "control" or PILOTED in c.tags
        ]
        # The sound cases so far: the prompts that the model is shown, and every fingerprint.
        self._known = [case.agent_input.prompt for case in existing]
        self._seen = {rules.fingerprint(case.agent_input.prompt) for case in destination.cases}
        # All that the model has written, sound or not.
        self._entries: list[Json] = []
        self._ids: set[str] = set()
        self._removed_keys: set[str] = set()
        self._unreadable = 0
        # The embedded model is too weak to judge, and has no room for a repository.
        has_judge = bool(self._runner.options.judge or self._runner.options.judge_cmd)
        self._may_judge = has_judge or (may_judge and agent.identity.name != "local")
        has_room = "local" not in (agent.identity.name, writer.agent.identity.name)
        self._repository = Repository.of(destination, agent) if has_room else None
        self._prompts = Prompts(destination.arm, agent, self._repository, judged=self._may_judge)

    @property
    def is_down(self) -> bool:
        """Whether calls have failed, and none was answered."""
        return bool(self.errors) and not self.answers

    async def draft(self, logged: Sequence[Json]) -> list[Draft]:
        """Gets checks for the logged requests or, with none, cases for what the suite lacks."""
        await self._plan()
        calls = [DraftingCall(1, logged=request) for request in logged]
        return await self._sound_drafts(calls or self._calls(self.rules))

    async def for_topics(self, topics: Sequence[str], each: int) -> list[Draft]:
        """Drafts `each` cases for each of these sentences."""
        calls = [DraftingCall(n, rule=TextRule("", t)) for t in topics for n in _in_parts(each)]
        return [draft for draft in await self._sound_drafts(calls) if not draft.is_trigger]

    def forecast(self, logged: Sequence[Json]) -> tuple[Range[int], int]:
        """Foretells the calls of `draft`, and the most cases that a pilot would then try."""
        if logged:
            return Range(1 + len(logged), 1 + 2 * len(logged)), len(logged)
        planning = int(self._subject is not None)
        unknown = [TextRule("", f"\0{n}", "\0") for n in range(MOST_RULES * planning)]
        others = [
            TextRule("", "\0", page.path) for page in rules.pages(self._subject)[1:]
        ] + self.rules
        plans = [self._calls(unknown[:number] + others) for number in range(len(unknown) + 1)]
        cases = max(sum(call.wanted for call in plan if call.role == "fix") for plan in plans)
        # The cases of an existing suite may cover every rule.
        least = 0 if self._known else min(map(len, plans))
        return Range(planning + least, planning + 2 * max(map(len, plans))), cases

    def usual_prompt(self) -> str:
        return self._prompts.of(DraftingCall(1, "control"), self._known)

    async def _plan(self) -> None:
        """Asks what the text is for, which rules matter to that, and which files to read."""
        if subject := self._subject:

            def rules_in(reply: str) -> list[TextRule]:
                return rules.found_in(subject, replies.quotes_in(reply))

            self._runner.progress.say(f"{self._destination.suite.name}: asking what it is for")
            reply = await self._ask(self._prompts.plan(), rules_in)
            named, lines = rules_in(reply or ""), replies.plan_lines(reply or "")
            self.rules = named + rules.of_other_pages(subject, named) + self.rules
            self._result.purpose = self._prompts.purpose = one_line(lines.get("purpose", ""), 600)
            if self._repository:
                self._prompts.repository = self._repository.view(lines.get("read", ""))
            if reply is not None and not named:
                self._result.notes.append("The model named no rule that stands in the text.")
        self._prompts.rule_ids = list(dict.fromkeys(rule.id for rule in self.rules if rule.id))

    def _calls(self, text_rules: Sequence[TextRule]) -> list[DraftingCall]:
        """Plans the calls for these rules, and for controls and triggers if the suite has none."""
        counted, size = self._counted, self._size or DEFAULT_CASES
        has_control = any(case.role == "control" for case in counted)
        controls = 0 if has_control or size < 3 else max(1, size // _CASES_A_CONTROL)
        room, most = size - len(counted) - controls, (self._size or _MOST_BY_DEFAULT) - controls
        numbers = rules.allot(text_rules, counted, 0, size - controls, most)
        if numbers or self._size:
            numbers = rules.allot(text_rules, counted, room, size - controls, most)
        calls = [
            DraftingCall(part, rule=rule)
            for rule, number in (numbers.items() if text_rules else [(None, room)])
            for part in _in_parts(number)
        ]
        calls += [DraftingCall(part, "control") for part in _in_parts(controls)]
        if not any(case.only_triggers for case in self._destination.cases):
            for skill in self._skills:
                wanted = min(_CASES_A_CALL, max(1, size // _CASES_A_TRIGGER // len(self._skills)))
                named = skill if self._skills[1:] else None
                calls.append(DraftingCall(wanted, "trigger", skill=named))
        return calls

    async def _sound_drafts(self, calls: Sequence[DraftingCall]) -> list[Draft]:
        """Makes the calls, has the faulty drafts repaired, and notes what was dropped."""
        drafts: list[Draft] = []
        waiting, progress = list(calls), self._runner.progress
        if calls:
            progress.say(
                f"{self._destination.suite.name}: drafting, in {count(len(calls), 'call')}"
            )
        while waiting and not (self._writer.bill.stopped or self.is_down):
            together = waiting[: ceil(len(calls) / _ROUNDS)]
            # Two equal prompts in one round would get one reply.
            by_prompt = {self._prompts.of(call, self._known): call for call in together}
            answered = await self._runner.pool.together(
                self._ask_for_cases(prompt, call.role) for prompt, call in by_prompt.items()
            )
            for call, entries in zip(by_prompt.values(), answered, strict=True):
                drafts += self._take(call, entries)
                waiting.remove(call)
            progress.step(f"{len(calls) - len(waiting)} of {len(calls)} calls")
        await self._repair([draft for draft in drafts if draft.fault])
        self._report(drafts)
        return [draft for draft in drafts if draft.case]

    async def _ask_for_cases(self, prompt: str, role: str = "fix") -> list[Json]:
        """Asks the model, and gives the cases in its reply, less the keys that none may hold."""
        read = replies.triggers_in if role == "trigger" else replies.cases_in
        reply = await self._ask(prompt, read)
        entries = read(reply or "")
        self._unreadable += reply is not None and not entries
        self._removed_keys |= set().union(*entries) - {*KEPT_KEYS, *KEYS_OF_NO_EFFECT}
        return [{key: entry[key] for key in KEPT_KEYS if key in entry} for entry in entries]

    async def _ask(self, prompt: str, readable: Callable[[str], object]) -> str | None:
        """Gives the model's reply, or None if the call failed or a limit refused it."""
        writer = self._writer
        outcome = await writer.ask(prompt, readable, shared_prefix=len(self._prompts.opening))
        if isinstance(outcome, Transcript):
            self.answers += 1
            return outcome.reply
        if not writer.bill.stopped:
            self.errors.append(one_line(outcome.cause))
        return None

    def _take(self, call: DraftingCall, entries: Sequence[Json]) -> list[Draft]:
        """Makes as many new drafts as the call wanted. Any more stand in for those with a fault."""
        by_label = defaultdict(list)
        for entry in entries:
            if call.logged or not (Draft(entry).request in self._seen or entry in self._entries):
                self._entries.append(entry)
                self._check(draft := self._new_draft(call, entry))
                by_label[str(draft.data["triggers"]) if draft.is_trigger else ""].append(draft)
        ranked = (sorted(group, key=lambda draft: not draft.case) for group in by_label.values())
        taken = [draft for group in ranked for draft in group[: call.wanted]]
        self._known += [d.case.agent_input.prompt for d in taken if d.case and not d.is_trigger]
        return taken

    def _new_draft(self, call: DraftingCall, entry: Json) -> Draft:
        """Gives the entry its role, and an id that no other case has."""
        if Draft(entry).is_trigger:
            if call.skill:
                entry = entry | {"triggers": {call.skill: entry["triggers"]}}
            entry = {"id": "loads" if "True" in str(entry["triggers"]) else "near-miss"} | entry
        elif call.role == "control" or entry.get("role") not in ("guard", "control"):
            entry = entry | {"role": call.role}
        named = str(entry.get("id", ""))
        # Weak models number their cases, which says nothing in a report.
        if not set(rules.words(named.rstrip("0123456789"))) - {"test", "case", "id"}:
            named = (call.rule and call.rule.id) or call.role
        case_id = call.logged["id"] if call.logged else self._destination.free_id(named, self._ids)
        rule = None if entry.get("role") == "control" else call.rule
        return Draft(entry | {"id": case_id}, rule, call.logged)

    def _check(self, draft: Draft) -> None:
        """Completes the draft's keys, and gives it its case or its fault."""
        page = draft.rule.file if draft.rule else ""
        draft.data = self._destination.fitted(self._marked(draft), page)
        read = (
            draft.forbidden(may_judge=self._may_judge)
            or draft.unlike_a_user(self._skills, self.rules)
            or self._destination.read(draft.data)
        )
        if isinstance(read, Case) and len(read.agent_input.fixtures) > len(draft.listed("files")):
            read = 'its prompt names a file of the suite; give the file under "files" instead'
        if isinstance(read, Case) and self._repository:
            read = self._repository.check_met_already(read) or read
        draft.case, draft.fault = (read, "") if isinstance(read, Case) else (None, read)
        if draft.case:
            self._seen.add(draft.request)

    def _marked(self, draft: Draft) -> Json:
        """Gives the draft's keys, led by those that say who wrote it and what it tests."""
        data, rule, agent = draft.data, draft.rule, self._writer.agent
        # A command's name is its command line, which may hold a private path.
        author = "a command" if agent.spec.command else agent.identity.model or agent.identity.name
        listed = [rule and rule.id, *draft.listed("rules")]
        marks: Json = {
            "id": data["id"],
            "role": data.get("role"),
            "rules": list(dict.fromkeys(n for n in listed if n in self._prompts.rule_ids)),
            "source": f"model-written by {author}{rule.citation if rule else ''}",
            "tags": ["model-written"],
        }
        if self._repository and not draft.is_trigger:
            marks |= self._repository.case_keys
        rest = {key: value for key, value in data.items() if key not in marks}
        if draft.logged:
            marks |= draft.logged | {"tags": [*draft.logged["tags"], "model-written"]}
            checks = (key for key in (*CHECK_KEYS, "reference") if key != "triggers")
            rest = {key: rest[key] for key in checks if key in rest}
        return {key: value for key, value in marks.items() if value} | rest

    async def _repair(self, faulty: Sequence[Draft]) -> None:
        """Has the model mend the drafts, in one call for those of each rule."""
        if not faulty:
            return
        name = self._destination.suite.name
        self._runner.progress.say(f"{name}: repairing {count(len(faulty), 'draft')}")
        groups = defaultdict(list)
        for draft in faulty:
            groups[draft.rule, draft.is_trigger, draft.is_control].append(draft)
        parts = [
            group[start : start + _CASES_A_CALL]
            for group in groups.values()
            for start in range(0, len(group), _CASES_A_CALL)
        ]
        prompts = map(self._prompts.repair, parts)
        answered = await self._runner.pool.together(map(self._ask_for_cases, prompts))
        for part, entries in zip(parts, answered, strict=True):
            by_id = {str(entry.get("id")): entry for entry in entries}
            in_order = dict(enumerate(entries)) if len(entries) == len(part) else {}
            for index, draft in enumerate(part):
                if entry := by_id.get(draft.data["id"], in_order.get(index)):
                    self._mend(draft, entry)

    def _mend(self, draft: Draft, entry: Json) -> None:
        if draft.logged or Draft(entry).request not in self._seen:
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
            unreadable = count(self._unreadable, "reply", "replies")
            result.notes.append(f"No case could be read in {unreadable}.")
        if self.errors:
            failed = count(len(self.errors), "call")
            result.notes.append(f"{failed} to the drafter failed: {self.errors[0]}")
        if self._removed_keys:
            keys = names(sorted(self._removed_keys))
            result.notes.append(f"These keys were taken out, as no draft may hold them: {keys}.")


def _in_parts(number: int) -> list[int]:
    """Divides a number of cases among calls."""
    return [min(_CASES_A_CALL, number - start) for start in range(0, number, _CASES_A_CALL)]
