"""The text that a native suite tests: named by `subject`, or implied by where the suite lies."""

import os
from collections.abc import Iterable
from pathlib import Path

from liftcheck.diagnostics import Place, Problem, shown
from liftcheck.formats import locate
from liftcheck.formats.documents import read_text
from liftcheck.formats.native.layout import Layout
from liftcheck.formats.nodes import quoted
from liftcheck.formats.reader import Search
from liftcheck.formats.values import Fields, Value
from liftcheck.model.suite import Suite


def find(fields: Fields, layout: Layout, top: Path, search: Search) -> Path | None:
    if "subject" in fields and "instructions" in fields:
        message = 'both "subject" and "instructions" name the text under test'
        fields["instructions"].error("two-subjects", message, "keep one of them")
    if _is_settled(fields):
        return fields["subject"].read(_named, layout, top)
    root, outer = layout.root, layout.outer_root
    if "tools" in fields:
        # Beside a server, AGENTS.md is about working on the server.
        return next(filter(locate.is_skill_or_plugin, (root, outer or root)), None)
    return (
        _beside(root, layout, fields)
        or (locate.skill_called(root.name, outer or root, search) if root != top else None)
        or (outer and _beside(outer, layout, fields))
    )


def lack_of(suite: Suite, fields: Fields, search: Search) -> tuple[Problem, ...]:
    """Warns of a suite with no subject, unless no skill is near and it is only for `grade`."""
    is_known = suite.subject or _is_settled(fields) or "tools" in fields
    if is_known or not (skills := locate.skills_under(suite.root, search)):
        return ()
    message = "the suite names no subject, so `run` has nothing to compare"
    hint = f"add a line such as subject: {skills[0].relative_to(suite.root)}"
    return (Place(shown(suite.path)).warning("no-subject", message, hint),)


def private_paths(subject: Path | None, layout: Layout, used: Iterable[Path]) -> tuple[Path, ...]:
    """Lists the suite's own files, and those inside the subject that only the suite uses."""
    own = layout.files if layout.home == layout.root else (layout.home,)
    if layout.outer_root and not (subject and subject.is_relative_to(layout.home.parent)):
        own = (layout.home.parent,)
    inside = [p for p in used if subject in p.parents and not any(map(p.is_relative_to, own))]
    # A page or a script that the skill itself names stays part of the skill.
    text = (read_text(subject / "SKILL.md", []) or "") if subject and inside else ""
    return (*own, *(path for path in inside if path.name not in text and path.name != "SKILL.md"))


def _is_settled(fields: Fields) -> bool:
    """Tells whether the suite names its text, or says with `subject: null` that it has none."""
    return "subject" in fields or "subject" in fields.typed_keys or "instructions" in fields


def _named(value: Value, layout: Layout, top: Path) -> Path | None:
    if (typed := value.word()) == "none":
        return None
    for base in layout.bases:
        if os.path.exists(path := Path(os.path.normpath(base / typed))):  # noqa: PTH110
            path = locate.as_on_disk(path)
            path = path.parent if path.name == "SKILL.md" else path
            if _within_reach(path.resolve(), top):
                return path
            message = f"the subject {quoted(typed, 200)} lies outside the repository"
            raise value.error("unreadable", message, "name it with --subject instead")
    message = f"the subject {quoted(typed, 200)} does not exist"
    hint = f"fix the path, which starts from {quoted(shown(layout.root), 200)}"
    raise value.error("subject-missing", message, hint)


def _within_reach(path: Path, top: Path) -> bool:
    """Tells whether a suite may name this subject, which will be sent to a model."""
    if path.is_relative_to(top) or (top / ".git").exists():
        return path.is_relative_to(top)
    # Without a repository, nothing says where the project ends.
    return locate.is_skill_or_plugin(path)


def _beside(folder: Path, layout: Layout, fields: Fields) -> Path | None:
    """Finds the subject in a folder, and warns where two instruction files could be it."""
    subject, files = locate.subject_in(folder), locate.instruction_files(folder)
    for other in files[1:] if subject in files else ():
        first, text, other_text = files[0].name, read_text(files[0], []), read_text(other, [])
        if text and other.name in text and len(text) < 200:
            return other
        if other_text != text and first not in (other_text or ""):
            message = f"both {first} and {other.name} could be the subject"
            hint = f"{first} is used; say so with subject: {first}"
            fields.log.warn(Place(shown(layout.path)), "two-subjects", message, hint)
            break
    return subject
