"""What the editor is shown, and its replies, which are stored. It is given no test case."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from liftcheck.authoring.improve.page import DESCRIPTION_CHARACTERS, description_of
from liftcheck.authoring.improve.target import EditedSubject, Texts
from liftcheck.authoring.writer import Writer
from liftcheck.display import wording
from liftcheck.engine import keys
from liftcheck.model.agent import Isolation
from liftcheck.model.record import Trial
from liftcheck.model.subject import Subject
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Outcome, Transcript
from liftcheck.reports import tables

_FAILURES_SHOWN = 8
_PASSES_SHOWN = 4
_CALLS_SHOWN = 20
_TEXT_CHARACTERS = 1500
_LONG_FILE_CHARACTERS = 4000
_NEIGHBOUR_CHARACTERS = 8000

_TASK = """\
An AI agent is given the file below{pages}. Make one small edit to it, so that the agent {aim}.

- Find the cause that the failures share, and state a general rule. The edit will be tested on \
other requests.
- Do not copy a request, or the answer to one, into the text.
- Mend a rule in the file that states it.
- Keep what works, and add as few words as you can.
- {scope}"""
_AS_A_FILE = "Answer with the whole edited file in one code fence."
_AS_FILES = (
    "For each file that you change, answer with a line that says `File:` and its name, and then "
    "the whole edited file in one code fence."
)
# Only for a long file, since a small model that is shown this example answers with it.
_AS_EDITS = """\
Answer with edits like this one, where the old lines stand exactly once in the file:

File: its name
<<<<<<< SEARCH
the old lines
=======
the new lines
>>>>>>> REPLACE"""
_SHORTEN = (
    "No request fails with the text as it is now. Put the latest edit in fewer words, and leave "
    "the rest alone. That edit was:"
)
_SAVE = (
    "No request fails with the text as it is now, but these took the most tokens. Edit it so that "
    "the agent gets the same results with less reading, fewer steps and fewer words."
)


class Brief(NamedTuple):
    """All that one edit is made from."""

    texts: Texts
    # From the original to `texts`.
    patch: str
    failures: Sequence[tuple[Case, Trial]]
    passes: Sequence[Case]
    # A line for each earlier edit, and what became of it.
    earlier: Sequence[str]
    # Where no case has failed: a trial of each, those that took the most tokens first.
    dearest: Sequence[tuple[Case, Trial]]


class Editor:
    def __init__(self, writer: Writer, target: EditedSubject, siblings: Sequence[Subject]) -> None:
        self.writer = writer
        self._task = _task(target, siblings)
        self._read_only = target.read_only

    async def ask(self, brief: Brief, isolation: Isolation) -> Outcome:
        # Each edit starts further down the list, so that a long one is seen in the end.
        start = len(brief.earlier) * _FAILURES_SHOWN % max(1, len(brief.failures))
        if len(brief.failures) > _FAILURES_SHOWN:
            turned = [*brief.failures[start:], *brief.failures[:start]]
            brief = brief._replace(failures=turned[:_FAILURES_SHOWN])
        # A reason may hold a time or a temporary path, so the key names the trials instead.
        trials = [(trial.origin, _failed_checks(case, trial)) for case, trial in brief.failures]
        without_failures = self.prompt(brief._replace(failures=()))
        key = keys.reply(self.writer.agent.identity, "editor", without_failures, trials)
        # An unreadable reply is stored too, or the same command would take another path.
        return await self.writer.ask(
            self.prompt(brief), lambda _: True, key=key, isolation=isolation
        )

    def prompt(self, brief: Brief) -> str:
        parts = [self._task, *(_quoted(f"File: {n}", text) for n, text in brief.texts.items())]
        parts += (_quoted(f"You cannot edit {n}:", text) for n, text in self._read_only.items())
        parts += (_failure(case, trial) for case, trial in brief.failures)
        if brief.dearest:
            parts += [_SAVE, *(_effort(*trial) for trial in brief.dearest[:_PASSES_SHOWN])]
        elif not brief.failures:
            parts += [_SHORTEN, _tagged("edit", brief.patch)]
        if passes := brief.passes[:_PASSES_SHOWN]:
            listed = (f"- {wording.one_line(case.agent_input.prompt, 200)}" for case in passes)
            parts.append("\n".join(["These requests go well, and must go on doing so:", *listed]))
        if brief.earlier:
            parts.append("\n".join(["These edits were tried. Propose another:", *brief.earlier]))
        if max(map(len, brief.texts.values())) > _LONG_FILE_CHARACTERS:
            parts.append(_AS_EDITS)
        else:
            parts.append(_AS_FILES if len(brief.texts) > 1 else _AS_A_FILE)
        return "\n\n".join(parts)


def _task(target: EditedSubject, siblings: Sequence[Subject]) -> str:
    pages = target.editable.values()
    has_pages = len(pages) + len(target.read_only) > 1
    tunes_description = any(page.may_edit_description for page in pages)
    aim, scope = "no longer fails as shown", "Add no file."
    if not any(page.may_edit_body for page in pages):
        aim = "loads this skill when it should, and only then"
        scope = (
            "Change only `description`, which is all that the agent sees as it chooses a skill. "
            f"It may have {DESCRIPTION_CHARACTERS:,} characters."
        )
    elif tunes_description:
        scope += " Of the frontmatter, change only `description`, by which the skill is chosen."
    elif any(page.frontmatter for page in pages):
        scope += " Leave the frontmatter as it is."
    task = _TASK.format(pages=", with the pages after it" * has_pages, aim=aim, scope=scope)
    if siblings and tunes_description:
        listed = (f"- {sibling.name}: {description_of(sibling.page) or ''}" for sibling in siblings)
        shown = wording.clipped("\n".join(listed), _NEIGHBOUR_CHARACTERS)
        task += f"\n\nThese skills stand beside it, and have to keep their own requests:\n{shown}"
    return task


def _failed_checks(case: Case, trial: Trial) -> object:
    statuses = [check.status for check in trial.grade.checks] if trial.grade else []
    return statuses, [check.name for check in case.checks], failed_statements(trial)


def failed_statements(trial: Trial) -> list[str]:
    checks = trial.grade.checks if trial.grade else ()
    return [c.statement for c in checks if c.statement and c.counted and c.status == "fail"]


def _failure(case: Case, trial: Trial) -> str:
    asked, outcome = case.agent_input, trial.outcome
    parts = {"earlier_turns": "\n".join(f"{m.role}: {m.text}" for m in asked.history)}
    parts["request"] = asked.prompt
    if isinstance(outcome, Transcript) and not case.only_triggers:
        turns = zip(outcome.earlier_replies, outcome.turn_ends, strict=False)
        parts["conversation"] = "\n".join(f"agent: {r}\nuser: {t.next_message}" for r, t in turns)
        parts["tool_calls"] = _tool_calls(outcome)
        parts["diff"] = (outcome.files and outcome.files.diff) or ""
        parts["reply"] = outcome.reply
    shown = [_tagged(name, text) for name, text in parts.items() if text]
    shown += (_tagged("failed_statement", statement) for statement in failed_statements(trial))
    shown += (_tagged("why_it_failed", wording.one_line(r, 500)) for r in tables.reasons(trial))
    return "\n".join(["<failure>", *shown, "</failure>"])


def _effort(case: Case, trial: Trial) -> str:
    outcome = trial.outcome
    parts = {"request": case.agent_input.prompt, "tokens": wording.tokens(outcome.usage.tokens)}
    if isinstance(outcome, Transcript):
        parts |= {"tool_calls": _tool_calls(outcome), "reply": outcome.reply}
    shown = (_tagged(name, text) for name, text in parts.items() if text)
    return "\n".join(["<trial>", *shown, "</trial>"])


def _tool_calls(transcript: Transcript) -> str:
    return "\n".join(
        wording.one_line(f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}", 200)
        for call in (transcript.tool_calls or ())[:_CALLS_SHOWN]
    )


def _quoted(heading: str, text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{heading}\n{fence}markdown\n{text.rstrip()}\n{fence}"


def _tagged(name: str, text: str) -> str:
    return f"<{name}>{wording.clipped(text.strip(), _TEXT_CHARACTERS)}</{name}>"
