"""Runs a plugin's hook for a program that does not report its hooks, and logs what it said.

Usage: run_hook.py LOG EVENT PLUGIN_FOLDER COMMAND_FILE. It uses the standard library only.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

# Claude Code gives the model what these print, JSON or not.
CONTEXT_EVENTS = ("SessionStart", "UserPromptSubmit")


def main(log: str, event: str, root: str, command_file: str) -> int:
    folders = {
        "CLAUDE_PLUGIN_ROOT": root,
        "CLAUDE_PLUGIN_DATA": os.environ.get("TMPDIR", root),
        "CLAUDE_PROJECT_DIR": str(Path.cwd()),
    }
    done = subprocess.run(
        ["bash", command_file], env={**os.environ, **folders}, stdout=subprocess.PIPE, check=False
    )
    output = done.stdout.decode(errors="replace")
    hook = {"event": event, "output": output, "failed": done.returncode != 0}
    with Path(log).open("a", encoding="utf-8") as file:
        file.write(json.dumps({"at": time.time(), "hook": hook}) + "\n")
    if event in CONTEXT_EVENTS and output.strip() and not output.lstrip().startswith("{"):
        context = {"hookEventName": event, "additionalContext": output}
        output = json.dumps({"hookSpecificOutput": context})
    sys.stdout.buffer.write(output.encode())
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
