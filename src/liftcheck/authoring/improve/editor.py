"""What the editor is shown, and its replies, which are stored. It is given no test case."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from liftcheck.authoring.improve.target import DESCRIPTION_CHARACTERS, EditedFile, description_of
from liftcheck.display import wording
from liftcheck.engine import keys
from liftcheck.engine.budget import Bill
from liftcheck.engine.model import Model
from liftcheck.engine.roles import ask_writer
from liftcheck.engine.runner import Runner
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
An AI agent is given the file below, {name}. Make one small edit to it, so that the agent {aim}.

- Find the cause that the failures share, and state a general rule. The edit will be tested on \
other requests.
- Do not copy a request, or the answer to one, into the file.
- Keep what works, and add as few words as you can.
- {scope}"""
_AS_A_FILE = "Answer with the whole edited file in one code fence."
# Only for a long file, since a small model that is shown this example answers with it.
_AS_EDITS = """\
Answer with edits like this one, where the old lines stand exactly once in the file:

<<<<<<< SEARCH
the old lines
=======
the new lines
>>>>>>> REPLACE"""
_SHORTEN = (
    "No request fails with the file as it is now. Put the latest edit in fewer words, and leave "
    "the rest alone. That edit was:"
)
_SAVE = (
    "No request fails with the file as it is now, but these took the most tokens. Edit it so that "
    "the agent gets the same results with less reading, fewer steps and fewer words."
)


class Brief(NamedTuple):
    """All that one edit is made from."""

    text: str
    # From the original to `text`.
    patch: str
    failures: Sequence[tuple[Case, Trial]]
    passes: Sequence[Case]
    # A line for each earlier edit, and what became of it.
    earlier: Sequence[str]
    # Where no case has failed: a trial of each, those that took the most tokens first.
    dearest: Sequence[tuple[Case, Trial]]


class Editor:
    def __init__(
        self, runner: Runner, model: Model, target: EditedFile, siblings: Sequence[Subject]
    ) -> None:
        self.agent = model.agent
        self.bill = Bill()
        self._model = model
        self._runner = runner
        self._task = _task(target, siblings)

    async def ask(self, brief: Brief, isolation: Isolation) -> Outcome:
        # Each edit starts further down the list, so that a long one is seen in the end.
        start = len(brief.earlier) * _FAILURES_SHOWN % max(1, len(brief.failures))
        if len(brief.failures) > _FAILURES_SHOWN:
            turned = [*brief.failures[start:], *brief.failures[:start]]
            brief = brief._replace(failures=turned[:_FAILURES_SHOWN])
        # A reason may hold a time or a temporary path, so the key names the trials instead.
        trials = [(trial.origin, _failed_checks(case, trial)) for case, trial in brief.failures]
        without_failures = self.prompt(brief._replace(failures=()))
        key = keys.reply(self.agent.identity, "editor", without_failures, trials)
        # An unreadable reply is stored too, or the same command would take another path.
        answer = await ask_writer(
            self._runner, self._model, self.prompt(brief), key, self.bill, isolation=isolation
        )
        return answer.outcome

    def prompt(self, brief: Brief) -> str:
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", brief.text)), default=0))
        parts = [self._task, f"{fence}markdown\n{brief.text.rstrip()}\n{fence}"]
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
        parts.append(_AS_EDITS if len(brief.text) > _LONG_FILE_CHARACTERS else _AS_A_FILE)
        return self._runner.masker.mask("\n\n".join(parts))


def _task(target: EditedFile, siblings: Sequence[Subject]) -> str:
    aim, scope = "no longer fails as shown", "Change no other file."
    if not target.may_edit_body:
        aim = "loads this skill when it should, and only then"
        scope = (
            "Change only `description`, which is all that the agent sees as it chooses a skill. "
            f"It may have {DESCRIPTION_CHARACTERS:,} characters."
        )
    elif target.may_edit_description:
        scope = "Of the frontmatter, change only `description`, by which the skill is chosen."
    elif target.has_frontmatter:
        scope = "Leave the frontmatter as it is."
    task = _TASK.format(name=target.path.name, aim=aim, scope=scope)
    if siblings and target.may_edit_description:
        listed = (f"- {sibling.name}: {description_of(sibling.page) or ''}" for sibling in siblings)
        shown = wording.clipped("\n".join(listed), _NEIGHBOUR_CHARACTERS)
        task += f"\n\nThese skills stand beside it, and have to keep their own requests:\n{shown}"
    return task


def _failed_checks(case: Case, trial: Trial) -> object:
    statuses = [check.status for check in trial.grade.checks] if trial.grade else []
    return statuses, [check.name for check in case.checks]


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
    parts["why_it_failed"] = "\n".join(wording.one_line(r, 500) for r in tables.reasons(trial))
    shown = (_tagged(name, text) for name, text in parts.items() if text)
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


def _tagged(name: str, text: str) -> str:
    return f"<{name}>{wording.clipped(text.strip(), _TEXT_CHARACTERS)}</{name}>"
