"""What each arm of a run was given."""

import liftcheck

CASES = [{"id": "one", "prompt": "Say ok.", "equals": "ok"}]


def run_echo(path, **options):
    """The agent replies with its instructions."""
    defaults = {"runs": 1, "store": ":memory:"}
    return liftcheck.run(path, agent=lambda ask: ask.instructions or "-", **defaults | options)


def texts(path, against):
    """The instructions of the baseline, then of the candidate."""
    replies = {t["arm"]: t["outcome"]["reply"] for t in run_echo(path, against=against).trials()}
    return replies.get("baseline"), replies["candidate"]


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}
