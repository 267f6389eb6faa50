"""Measures the literal checker on the model-labelled edits in tests/checks/literal_edits.

Run as `python -m support.labelled_edits [NAME...]` in tests/. Once a rule is changed to suit one
of a file's edits, that file is no longer held out: write a new one.

A line is `original ==> reply`, under the heading of its language. Under `# translations` it is
English, Turkish, German and Chinese, and gives a pair from English and one into English for each.
Every pair is sound. `⟦sound¦damaged⟧` adds a damaged pair, and `⟦sound¦¦damaged⟧` a swap.
"""

import re
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from liftcheck.checks import literals

FOLDER = Path(__file__).parent.parent / "checks" / "literal_edits"
LANGUAGES = ("en", "tr", "de", "zh")
_CHOICE = re.compile("⟦(.*?)¦(¦?)(.*?)⟧")


class Edit(NamedTuple):
    language: str
    kind: str
    label: str
    original: str
    reply: str


def read(name):
    for line in (FOLDER / f"{name}.txt").read_text(encoding="utf-8").splitlines():
        original, *replies = line.replace("\\n", "\n").split(" ==> ")
        if not replies:
            heading = line.removeprefix("# ")
        elif heading in LANGUAGES:
            yield from _variants(heading, "revise", original, *replies)
        else:
            for language, reply in zip(LANGUAGES[1:], replies, strict=True):
                yield from _variants(language, "translate", original, reply)
                yield Edit(language, "translate", "sound", _CHOICE.sub(r"\1", reply), original)


def _variants(language, kind, original, reply):
    yield Edit(language, kind, "sound", original, _CHOICE.sub(r"\1", reply))
    for choice in _CHOICE.finditer(reply):
        damaged = reply[: choice.start()] + choice[3] + reply[choice.end() :]
        label = "swap" if choice[2] else "damaged"
        yield Edit(language, kind, label, original, _CHOICE.sub(r"\1", damaged))


def misjudged(edits):
    """Each edit that the checker gets wrong, with what it said."""
    findings = (
        literals.check(original, reply, f"Edit this.\n\n{original}", kind == "translate")
        for _, kind, _, original, reply in edits
    )
    return [
        (edit, finding.reason or "missed")
        for edit, finding in zip(edits, findings, strict=True)
        if (finding.status == "pass") != (edit.label == "sound")
    ]


def tally(edits):
    """Sound pairs by their language, and the rest by their label."""
    return Counter(edit.language if edit.label == "sound" else edit.label for edit in edits)


def main(names):
    for name in names or sorted(path.stem for path in FOLDER.glob("*.txt")):
        edits = list(read(name))
        wrong = misjudged(edits)
        errors, totals = tally(edit for edit, _ in wrong), tally(edits)
        groups = (*LANGUAGES, "damaged", "swap")
        print(f"{name}, wrong:", ", ".join(f"{key} {errors[key]}/{totals[key]}" for key in groups))
        for edit, reason in wrong:
            print(f"  {edit.original!r} -> {edit.reply!r}: {reason}")


if __name__ == "__main__":
    main(sys.argv[1:])
