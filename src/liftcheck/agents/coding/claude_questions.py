"""Turns Claude Code's AskUserQuestion into a turn of the conversation.

A hook defers the call, which ends the process. When the session is resumed, the hook runs again
and hands over the user's answer.
"""

import json
import shlex
from pathlib import Path

from liftcheck.model.content import File, Json
from liftcheck.system import folders

TOOL = "AskUserQuestion"
# Without somebody to ask, Claude Code does not offer the tool. `dontAsk` still denies the rest.
OPTIONS = ("--permission-prompt-tool", "stdio")

_REASON = "the user is asked"


class Questions:
    def __init__(self, folder: Path) -> None:
        self._answer = folder / "answer.json"
        # The arguments of the call that waits for its answer.
        self.waiting: Json = {}

    def hooks(self) -> Json:
        """The settings' hook that defers each question, or hands over its answer once."""
        answer, defer = shlex.quote(self._answer.as_posix()), shlex.quote(_decision("defer"))
        command = f"cat {answer} 2>/dev/null && rm {answer} || echo {defer}"
        return {
            "PreToolUse": [{"matcher": TOOL, "hooks": [{"type": "command", "command": command}]}]
        }

    def shown(self) -> str:
        """The waiting questions, as the user would see them."""
        return "\n\n".join(map(_shown, self.waiting["questions"]))

    def answer(self, text: str) -> None:
        """Saves `text` as the answer to the waiting questions."""
        answers = {question["question"]: text for question in self.waiting["questions"]}
        decision = _decision("allow", updatedInput=self.waiting | {"answers": answers})
        # The agent can write here, and may have left a link in the file's place.
        folders.put(File(self._answer.name, decision.encode()), self._answer.parent)
        self.waiting = {}


def is_our_hook(event: Json) -> bool:
    return event.get("hook_name") == f"PreToolUse:{TOOL}" and _REASON in (event.get("output") or "")


def _decision(decision: str, **more: Json) -> str:
    fields = {"permissionDecision": decision, "permissionDecisionReason": _REASON, **more}
    return json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **fields}})


def _shown(question: Json) -> str:
    options = (
        f"- {': '.join(filter(None, (option.get('label'), option.get('description'))))}"
        for option in question.get("options", ())
    )
    return "\n".join((question["question"], *options))
