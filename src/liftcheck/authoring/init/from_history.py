"""`--from-history`: chooses among the user's requests, and makes cases of them."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

from liftcheck.authoring.init import logs, rules, templates
from liftcheck.authoring.init.context import InitContext
from liftcheck.authoring.init.destination import Destination
from liftcheck.authoring.init.draft import Draft
from liftcheck.authoring.init.drafting import DEFAULT_CASES
from liftcheck.authoring.init.logs import LoggedRequest
from liftcheck.diagnostics import UsageError, shown
from liftcheck.display.wording import count
from liftcheck.lint import secrets
from liftcheck.model.content import Json
from liftcheck.subjects import repository_top

INTRODUCTION = """\
# These requests come from your own conversations. Read them before you commit this file.
# `liftcheck run` leaves out a case that still holds a TODO.
"""
_EARLIER_CHARACTERS = 2_000
# Fewer, as in "yes" or "go on", ask for nothing of their own.
_LEAST_WORDS = 2


def requests(context: InitContext) -> dict[Destination, list[Json]]:
    """Finds cases with no checks for each suite, and leaves out a suite that gets none."""
    project, notes, folder = (
        context.runner.project,
        context.result.notes,
        context.wanted.from_history,
    )
    named = Path(folder).expanduser() if folder else None
    if named and not named.exists():
        hint = "name a folder of logs, such as ~/.claude/projects, or give the flag alone"
        raise UsageError(f"--from-history {named} does not exist", hint)
    # For a personal skill, the conversations that count are those of the current repository.
    repository = repository_top(project.top) or repository_top(Path.cwd()) or project.top
    places, counts = logs.folders(named, project.env), Counter[str]()
    choices = {suite: _Choice(context, suite, repository) for suite in context.suites}
    typed = headless = False
    for request in logs.requests(places, repository, counts):
        typed, headless = typed or not request.headless, headless or request.headless
        for choice in choices.values():
            choice.offer(request)
    conversations = count(counts.pop("conversation", 0), "conversation")
    notes.append(f"Read {conversations} in {repository}, from {' and '.join(map(str, places))}.")
    if counts:
        notes.append(f"Skipped {', '.join(count(counts[noun], noun) for noun in sorted(counts))}.")
    if headless:
        notes.append(
            "Headless runs, as of `claude -p` or `codex exec`, were passed over."
            if typed
            else "There were only headless runs, as of `claude -p` or `codex exec`, so those count."
        )
    chosen = {suite: choice.cases(notes, headless=not typed) for suite, choice in choices.items()}
    return {suite: cases for suite, cases in chosen.items() if cases}


def unfilled(request: Json, suite: Destination) -> Draft:
    """Gives the request a check for the user to fill in."""
    check = {"judge": [templates.todo("a statement that is true of a good reply")]}
    return Draft(suite.fitted(request | check))


class _Choice:
    """The best requests for one suite so far, and no others, so that memory has a bound."""

    def __init__(self, context: InitContext, suite: Destination, repository: Path) -> None:
        self._suite, self._repository, self._project = suite, repository, context.runner.project
        self._most, self._alone = context.wanted.cases or DEFAULT_CASES, not context.suites[1:]
        subject = suite.arm.subject
        self._skills = {subject.name, *subject.skills} if subject and subject.skills else set()
        # A model can add checks to requests that the suite holds in unfilled cases.
        known = suite.cases if context.writer else (*suite.cases, *suite.suite.cases)
        self._known = {rules.fingerprint(case.agent_input.prompt) for case in known}
        # Those that were typed and those of headless runs, each by its fingerprint.
        self._best: dict[bool, dict[str, LoggedRequest]] = {True: {}, False: {}}

    def offer(self, request: LoggedRequest) -> None:
        # Among several skills, a correction belongs only to one that was used.
        if not (self._used(request) or (request.correction and self._alone)):
            return
        if len(request.text) > logs.REQUEST_CHARACTERS:
            return
        # A chain of corrections makes one case, of the request that began it.
        if request.earlier and logs.is_correction(request.text):
            return
        best = self._best[request.headless]
        worst = min(best, key=lambda key: self._rank(best[key]), default="")
        if len(best) == self._most and self._rank(request) <= self._rank(best[worst]):
            return
        key = rules.fingerprint(self._prompt(request))
        if key in self._known or len(key.split()) < _LEAST_WORDS:
            return
        best[key] = max(request, best.get(key, request), key=self._rank)
        if len(best) > self._most:
            del best[worst]

    def cases(self, notes: list[str], *, headless: bool) -> list[Json]:
        taken: set[str] = set()
        chosen = sorted(self._best[headless].values(), key=self._rank, reverse=True)
        readable = []
        for case in (self._case(request, taken) for request in chosen):
            read = self._suite.read(unfilled(case, self._suite).data, strict=False)
            if isinstance(read, str):
                notes.append(f"{case['id']} was left out: {read}")
            else:
                readable.append(case)
        if not readable:
            note = "no new request used the skill, or had to be corrected."
            self._suite.result.notes.append(f"{shown(self._suite.suite.root)}: {note}")
        return readable

    def _used(self, request: LoggedRequest) -> bool:
        return not self._skills.isdisjoint(request.skills)

    def _rank(self, request: LoggedRequest) -> tuple[bool, bool, str, str]:
        return self._used(request), bool(request.correction), request.time, request.text

    def _prompt(self, request: LoggedRequest) -> str:
        """Gives the request less `$tidy`, which the arm that lacks the skill could not follow."""
        text = request.text
        for name in map(re.escape, self._skills):
            text = re.sub(rf"(?<!\S)\$(?:[\w-]+:)?{name}(?![\w-]) ?", "", text)
        return self._redacted(text).strip()

    def _redacted(self, text: str) -> str:
        """Takes out keys, home paths and the repository's path."""
        top = re.escape(str(self._repository))
        text = re.sub(rf"{top}(?![\w.-])", ".", re.sub(rf"{top}/(?=\S)", "", text))
        return secrets.removed(self._project.masker.mask(text), self._project.env.get("HOME"))

    def _excerpt(self, text: str) -> str:
        text = self._redacted(text)
        return text if len(text) <= _EARLIER_CHARACTERS else f"{text[:_EARLIER_CHARACTERS]} […]"

    def _case(self, request: LoggedRequest, taken: set[str]) -> Json:
        prompt = self._prompt(request)
        case: Json = {
            "id": self._suite.free_id("-".join(rules.words(prompt)[:5]), taken),
            "role": "fix" if request.correction else "guard",
            "source": f"a conversation with {request.agent}, {request.time[:10]}".rstrip(", "),
            "tags": ["from-history"],
        }
        # Whole exchanges, since agents want the two sides to take turns.
        for (first, asked), (second, answer) in pairwise(request.earlier):
            if (first, second) == ("user", "assistant") and asked:
                exchange = [{"user": self._excerpt(asked)}, {"assistant": self._excerpt(answer)}]
                case.setdefault("history", []).extend(exchange)
        case["prompt"] = prompt
        if request.correction:
            correction = self._excerpt(request.correction)
            case["context"] = f"An agent once got this wrong, and the user answered: {correction}"
        return case
