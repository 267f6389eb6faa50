"""A small suite, and agents whose answers a test can foresee."""

import shlex
from pathlib import Path

RULE = "Always say good."
# The source of an agent that always passes, and whose tokens grow with its instructions.
METERED = """
    def reply(request):
        tokens = 10 + len(request.instructions or "")
        return {"reply": "good", "usage": {"input_tokens": tokens, "output_tokens": 1}}
"""


def cases(count=8, **keys):
    return [
        {"id": f"case-{n}", "prompt": f"Question {n}", "must_have_any": [["good"]], **keys}
        for n in range(1, count + 1)
    ]


class Obedient:
    """Says "good" only where its instructions ask for it, and remembers every request."""

    def __init__(self):
        self.requests = []

    def __getstate__(self):
        """What it has been asked makes it no other agent."""
        return {**vars(self), "requests": []}

    async def __call__(self, request):
        self.requests.append(request)
        return self.answer(request)

    def answer(self, request):
        return "good" if RULE in (request.instructions or "") else "bad"


class Logged:
    """The same agent as a command. `before` is Python that runs first, with `text` and `calls`."""

    def __init__(self, project, before=""):
        self.log = Path(project.root.parent, "calls.log")
        self.log.touch()
        if not before:
            # A shell starts in a tenth of Python's time.
            script = f"printf . >> '{self.log}'\ngrep -qF '{RULE}' && echo good || echo bad\n"
            self.command = shlex.join(["sh", str(project.write("../bin/agent.sh", script))])
            return
        self.command = project.command(
            "import os, sys, time\n"
            "text = sys.stdin.read()\n"
            f"log = os.open({str(self.log)!r}, os.O_WRONLY | os.O_APPEND)\n"
            "os.write(log, b'.')\n"
            "calls = os.lseek(log, 0, os.SEEK_CUR)\n"
            f"{before}\n"
            f"print('good' if {RULE!r} in text else 'bad')\n"
        )

    @property
    def calls(self):
        return self.log.stat().st_size


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


def warning(result, code):
    return " ".join(each["message"] for each in result["warnings"] if each["code"] == code)


def findings(result):
    """What must not depend on when, where or in how many goes a run was made."""
    arms = {
        name: arm and {key: value for key, value in arm.items() if key != "per_trial"}
        for name, arm in result["arms"].items()
    }
    kept = ("status", "verdict", "lift", "cases", "regressions", "fixes", "suspects")
    return {"arms": arms, **{key: result[key] for key in kept}}
