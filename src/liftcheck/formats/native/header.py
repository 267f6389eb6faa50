"""The keys of a suite that stand beside `cases`."""

import itertools
import os
import re
import shlex
from pathlib import Path
from typing import Literal, get_args

from msgspec import structs

from liftcheck.diagnostics import Place, shown
from liftcheck.formats import locate
from liftcheck.formats.documents import read_text
from liftcheck.formats.nodes import quoted
from liftcheck.formats.values import Fields, Log, Value
from liftcheck.model.suite import ReviewQuestion, Scoring, Source

How = Literal["file", "python", "command", "url"]
QuestionKind = Literal["choice", "flag", "mark"]

KEYS = (
    *("cases", "name", "subject", "defaults", "scoring", "instructions", "tools", "mocks"),
    *("live", "shell", "labels", "positive_label", "review", "version"),
)
MISNOMERS = {
    "positive": "positive_label",
    "questions": "review",
    "review_questions": "review",
}
VERSION = 1
_ATTRIBUTE = re.compile(r"[\w./-]+:[\w.]+")
_FILE_IN_COMMAND = re.compile(r"(?<![\w./:$}-])[\w.][\w-]*[./][\w./-]+")
_TOOLS_KEYS = ("command", "url", "file", "args", "name", "live", "env", "headers")


def scoring(value: Value) -> Scoring:
    words: tuple[Scoring, ...] = get_args(Scoring)
    return value.choice(words)


def version(value: Value) -> None:
    if value.count(1) > VERSION:
        message = f"this suite is in version {value.node.text} of the format"
        raise value.error(
            "bad-value", message, f"upgrade liftcheck, since this one reads only version {VERSION}"
        )


def named_subject(value: Value, root: Path, home: Path, top: Path) -> Path:
    typed = value.word()
    for base in (root, home):
        if os.path.exists(path := Path(os.path.normpath(base / typed))):  # noqa: PTH110
            path = locate.as_on_disk(path)
            path = path.parent if path.name == "SKILL.md" else path
            if _within_reach(path.resolve(), top.resolve()):
                return path
            message = f"the subject {quoted(typed, 200)} lies outside the repository"
            raise value.error("unreadable", message, "name it with --subject instead")
    message = f"the subject {quoted(typed, 200)} does not exist"
    hint = f"fix the path, which starts from {quoted(shown(root), 200)}"
    raise value.error("subject-missing", message, hint)


def _within_reach(path: Path, top: Path) -> bool:
    """Tells whether a suite may name this subject, which will be sent to a model."""
    if path.is_relative_to(top) or (top / ".git").exists():
        return path.is_relative_to(top)
    # Without a repository, nothing says where the project ends.
    return locate.is_skill_or_plugin(path)


def implied_subject(root: Path, place: Place, log: Log, *, has_tools: bool) -> Path | None:
    if has_tools:
        # Beside a server, AGENTS.md is about working on the server.
        return root if locate.is_skill_or_plugin(root) else None
    subject = locate.subject_in(root)
    files = locate.instruction_files(root)
    if len(files) > 1 and subject == files[0]:
        texts = {file: read_text(file, []) or "" for file in files}
        for other in files[1:]:
            if other.name in texts[files[0]] and len(texts[files[0]]) < 200:
                return other
            if texts[other] != texts[files[0]] and files[0].name not in texts[other]:
                message = f"both {files[0].name} and {other.name} could be the subject"
                hint = f"{files[0].name} is used; say so with subject: {files[0].name}"
                log.add(place.warning("two-subjects", message, hint))
                break
    return subject


def instructions(value: Value, roots: tuple[Path, Path]) -> Source:
    if value.node.mapping is not None:
        ways: tuple[How, ...] = ("file", "python", "command")
        return _source(value, value.fields(ways), ways, roots)
    typed = (value.node.text or "").strip()
    if _ATTRIBUTE.fullmatch(typed):
        return Source("python", typed, value.place)
    if not re.fullmatch(r"\S+\.\w+", typed):
        hint = "say where the text comes from, as in {file: prompt.md}"
        raise value.wrong("{file: ...}, {python: ...} or {command: ...}", hint)
    return _source(value, value.holding({"file": value}), ("file",), roots)


def tools(value: Value, roots: tuple[Path, Path], live_beside: Value | None) -> Source:
    """Reads the server. `live` may stand under `tools` or beside it."""
    source = _server(value, roots)
    return structs.replace(source, live=source.live + (_live(live_beside) if live_beside else ()))


def _server(value: Value, roots: tuple[Path, Path]) -> Source:
    ways: tuple[How, ...] = ("command", "url", "file")
    if value.node.items is not None:
        hint = "say where the tools come from, as in {command: python server.py}"
        raise value.wrong("{command: ...}, {url: ...} or {file: ...}", hint)
    if value.node.mapping is None:
        typed = value.word()
        is_file = re.fullmatch(r"\S+\.json", typed)
        kind = "url" if re.match("https?://", typed) else "file" if is_file else "command"
        return _source(value, value.holding({kind: value}), ways, roots)
    fields = value.fields(_TOOLS_KEYS)
    live = fields.read("live", _live) or ()
    name = fields.read("name", Value.word)
    env, headers = (fields.read(key, Value.texts_by_name) or {} for key in ("env", "headers"))
    source = _source(value, fields, ways, roots)
    if live and source.how == "file":
        message = "a tool cannot be live when the tools come from a file"
        raise fields["live"].error("bad-value", message, 'give the server\'s "command" or "url"')
    return Source(source.how, source.value, source.place, name, live, env, headers)


def review(value: Value) -> tuple[ReviewQuestion, ...]:
    if value.is_flag():
        return ()
    if value.node.mapping is not None and "questions" in value.node.mapping:
        inner = value.fields(("questions",)).get("questions")
        return review(inner) if inner else ()
    numbers = itertools.count(1)
    questions = value.each(lambda item: _question(item, f"q{next(numbers)}"))
    ids = [question.id for question in questions]
    if len(set(ids)) < len(ids):
        raise value.error("duplicate-id", "two review questions have one id", "rename one")
    return questions


def _question(value: Value, default_id: str) -> ReviewQuestion:
    if value.node.mapping is None:
        return ReviewQuestion(default_id, value.filled().strip(), "choice")
    misnomers = {"question": "text", "ask": "text", "type": "kind"}
    fields = value.fields(("id", "text", "kind"), misnomers=misnomers)
    if "text" not in fields:
        raise value.lacks("text", "{text: Which title fits best?, kind: choice}")
    kinds: tuple[QuestionKind, ...] = get_args(QuestionKind)
    return ReviewQuestion(
        fields.read("id", Value.word) or default_id,
        fields["text"].filled().strip(),
        fields["kind"].choice(kinds) if "kind" in fields else "choice",
    )


def _live(value: Value) -> tuple[str, ...]:
    if not value.is_flag():
        return value.words()
    if value.flag():
        raise value.wrong("the names of the tools that may really run", "write live: [get_thread]")
    return ()


def _source(
    value: Value, fields: Fields, ways: tuple[How, ...], roots: tuple[Path, Path]
) -> Source:
    given = [kind for kind in ways if kind in fields]
    if len(given) != 1:
        message = f"{quoted(value.key)} needs exactly one of {', '.join(ways)}"
        raise value.error("bad-value", message, f"write {value.key}: {{{ways[0]}: ...}}")
    kind, where = given[0], fields[given[0]]
    if kind == "command":
        words = where.each(Value.text)
        command = shlex.join(words) if where.node.items is not None else where.filled().strip()
        arguments = fields["args"].each(Value.text) if "args" in fields else ()
        command = f"{command} {shlex.join(arguments)}".strip()
        command = _FILE_IN_COMMAND.sub(lambda word: _from_root(word[0], *roots), command)
        return Source(kind, command, where.place)
    root, typed = roots[0], _from_root(where.word(), *roots) if kind == "file" else where.word()
    if kind == "python" and not _ATTRIBUTE.fullmatch(typed):
        raise where.wrong("module:attribute", 'write it like "app.prompts:TITLE"')
    if kind == "url" and not re.match(r"https?://|\$\{", typed):
        raise where.wrong("an http or https address", "write it like http://127.0.0.1:8000/mcp")
    if kind == "file" and not os.path.isfile(root / typed):  # noqa: PTH113
        message = f"the file {quoted(typed, 200)} does not exist"
        hint = f"fix the path, which starts from {quoted(shown(root), 200)}"
        raise where.error("subject-missing", message, hint)
    return Source(kind, typed, where.place)


def _from_root(typed: str, root: Path, outer: Path) -> str:
    """Respells the path of a file that exists only from the folder above `evals/`."""
    if locate.exists(root, typed) or not os.path.isfile(f"{outer}/{typed}"):  # noqa: PTH113
        return typed
    return os.path.relpath(outer / typed, root)
