"""The peak memory of `init --from-history`, on 1 GB of generated logs in a temporary folder."""

import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from peak_memory import LAUNCHER

# By file: half in one conversation, and the rest in many.
SIZES = [500_000_000, *[5_000_000] * 100]


def exchange(number: int, folder: str, *, codex: bool) -> Iterator[dict[str, object]]:
    """Every request is new and is corrected, so each one competes for a place in the suite."""
    output = "x" * {0: 20_000_000, 1: 8_000_000}.get(number % 5_000, 20_000)
    time = f"2026-01-01T{number:09}"
    said = (f"Mend case {number} of the pager. " * 30, "Done. " * 300, "No, the other.", "Done.")
    for at, text in enumerate(said):
        if codex:
            payload = {"type": "agent_message" if at % 2 else "user_message", "message": text}
            yield {"type": "event_msg", "timestamp": time, "payload": payload}
        else:
            kind = "assistant" if at % 2 else "user"
            yield {"type": kind, "timestamp": time, "cwd": folder, "message": {"content": text}}
    if codex:
        yield {
            "type": "response_item",
            "payload": {"type": "function_call_output", "output": output},
        }
    else:
        yield {"type": "user", "message": {"content": [{"type": "tool_result", "content": output}]}}


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        app, logs, numbers = Path(temporary, "app").resolve(), Path(temporary, "logs"), count(2)
        app.mkdir()
        logs.mkdir()
        (app / "AGENTS.md").write_text("Use tabs.", encoding="utf-8")
        for index, size in enumerate(SIZES):
            with (logs / f"{index}.jsonl").open("wb") as file:
                if codex := bool(index % 2):
                    opening = {"type": "session_meta", "payload": {"cwd": str(app)}}
                    file.write(f"{json.dumps(opening)}\n".encode())
                while file.tell() < size:
                    lines = exchange(next(numbers), str(app), codex=codex)
                    file.writelines(f"{json.dumps(line)}\n".encode() for line in lines)
        size = sum(file.stat().st_size for file in logs.iterdir())
        command = [sys.executable, "-m", "liftcheck", "init", "--from-history", str(logs)]
        subprocess.run([*LAUNCHER, *command], cwd=app, check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = used.ru_utime + used.ru_stime
    print(f"{size / 1e9:.2f} GB: {seconds:.0f} s of CPU")


if __name__ == "__main__":
    main()
