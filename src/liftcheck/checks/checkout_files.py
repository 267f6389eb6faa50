"""The files of a coding task's checkout that checks ask about, which a trial does not store."""

import re
from pathlib import Path

from msgspec.structs import replace

from liftcheck import limits
from liftcheck.checks.focus import FileExists, Judged, Matches, glob_pattern
from liftcheck.model.agent import Checkout
from liftcheck.model.content import File
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Transcript

_PATH = re.compile(r"[\w.@/-]*\w")


def with_checkout_files(
    case: Case, transcript: Transcript, checkout: Checkout | None
) -> Transcript:
    """Adds the files that the case's checks name to those that the trial left untouched."""
    files = transcript.files
    if files is None or checkout is None:
        return transcript
    removed = tuple(f"{name}/" for name in files.layout.removed) if files.layout else ()
    known = {file.path for file in files.present}
    untouched, not_kept = list(files.untouched), list(files.not_kept)
    for name, needs_content in _wanted(case, checkout).items():
        path = Path(checkout.folder, name)
        is_inside = path.resolve().is_relative_to(checkout.folder) and path.is_file()
        if name in known or f"{name}/".startswith(removed) or not is_inside:
            continue
        is_read = needs_content and path.stat().st_size <= limits.KEPT_FILES_BYTES
        untouched.append(File(name, path.read_bytes() if is_read else b""))
        not_kept += [] if is_read else [name]
    files = replace(files, untouched=tuple(untouched), not_kept=tuple(not_kept))
    return replace(transcript, files=files)


def _wanted(case: Case, checkout: Checkout) -> dict[str, bool]:
    """The names that checks ask about, and for each whether they need its content."""
    listed, read = list[str](), list[str]()
    for rule in (check.rule for check in case.checks):
        if isinstance(rule, FileExists):
            fits = re.compile(glob_pattern(rule.glob, folders=True), re.S).match
            listed += filter(fits, checkout.entries)
        if isinstance(rule, Judged):
            read += _PATH.findall(rule.statement)
        if isinstance(rule, Judged | Matches) and rule.focus and rule.focus.path:
            read.append(rule.focus.path)
    plain = (name.removeprefix("./") for name in read)
    return dict.fromkeys(listed, False) | {name: True for name in plain if name in checkout.entries}
