"""The keys of a suite that stand beside `cases`."""

import itertools
import os
import re
import shlex
from typing import Literal, get_args

from liftcheck.diagnostics import shown
from liftcheck.formats import locate
from liftcheck.formats.native.layout import Layout
from liftcheck.formats.nodes import quoted
from liftcheck.formats.values import Fields, Value
from liftcheck.model.suite import ReviewQuestion, Source

SourceKind = Literal["file", "python", "command", "url"]
QuestionKind = Literal["choice", "flag", "mark"]

KEYS = (
    *("cases", "name", "subject", "defaults", "scoring", "instructions", "tools", "mocks"),
    *("live", "shell", "labels", "positive_label", "review", "version"),
)
MISNOMERS = {"positive": "positive_label", "questions": "review", "review_questions": "review"}
VERSION = 1
_ATTRIBUTE = re.compile(r"[\w./-]+:[\w.]+")
_FILE_IN_COMMAND = re.compile(r"(?<![\w./:$}-])[\w.][\w-]*[./][\w./-]+")
_JSON_FILE = re.compile(r"\S+\.json")
_TOOLS_KEYS = ("command", "url", "file", "args", "name", "live", "env", "headers")


def version(value: Value) -> None:
    if value.count(1) > VERSION:
        message = f"this suite is in version {value.node.text} of the format"
        hint = f"upgrade liftcheck, since this one reads only version {VERSION}"
        raise value.error("bad-value", message, hint)


def instructions(value: Value, layout: Layout) -> Source:
    kinds: tuple[SourceKind, ...] = ("file", "python", "command")
    typed = (value.node.text or "").strip()
    if value.node.mapping is not None:
        return _source(value.fields(kinds), kinds, layout)
    if _ATTRIBUTE.fullmatch(typed):
        return Source("python", typed, value.place)
    if not re.fullmatch(r"\S+\.\w+", typed):
        hint = "say where the text comes from, as in {file: prompt.md}"
        raise value.wrong("{file: ...}, {python: ...} or {command: ...}", hint)
    return _source(Fields(value, {"file": value}), kinds, layout)


def tools(value: Value, layout: Layout, live_beside: Value) -> Source:
    """Reads the server. `live` may stand under `tools` or beside it."""
    if value.node.items is not None:
        hint = "say where the tools come from, as in {command: python server.py}"
        raise value.wrong("{command: ...}, {url: ...} or {file: ...}", hint)
    if value.node.mapping is None:
        is_url, is_file = re.match("https?://", value.word()), _JSON_FILE.fullmatch(value.word())
        fields = Fields(value, {"url" if is_url else "file" if is_file else "command": value})
    else:
        fields = value.fields(_TOOLS_KEYS)
    live, name = fields["live"].read(_live) or (), fields["name"].read(Value.word)
    env, headers = (fields[key].read(Value.texts_by_name) or {} for key in ("env", "headers"))
    source = _source(fields, ("command", "url", "file"), layout)
    if live and source.how == "file":
        message = "a tool cannot be live when the tools come from a file"
        raise fields["live"].error("bad-value", message, 'give the server\'s "command" or "url"')
    live += live_beside.read(_live) or ()
    return Source(source.how, source.value, source.place, name, live, env, headers)


def review(value: Value) -> tuple[ReviewQuestion, ...]:
    if "questions" in (value.node.mapping or ()):
        value = value.fields(("questions",))["questions"]
    if not value or value.is_flag():
        return ()
    numbers = itertools.count(1)
    questions = value.each(lambda item: _question(item, f"q{next(numbers)}"))
    if len({question.id for question in questions}) < len(questions):
        raise value.error("duplicate-id", "two review questions have one id", "rename one")
    return questions


def _question(value: Value, default_id: str) -> ReviewQuestion:
    example = "{text: Which title fits best?, kind: choice}"
    misnomers = {"question": "text", "ask": "text", "type": "kind"}
    fields = value.entry(("text", "id", "kind"), example, misnomers)
    return ReviewQuestion(
        fields["id"].read(Value.word) or default_id,
        fields["text"].stripped(),
        fields["kind"].read(Value.choice, get_args(QuestionKind)) or "choice",
    )


def _live(value: Value) -> tuple[str, ...]:
    if value.is_flag() and value.flag():
        raise value.wrong("the names of the tools that may really run", "write live: [get_thread]")
    return () if value.is_flag() else value.words()


def _source(fields: Fields, kinds: tuple[SourceKind, ...], layout: Layout) -> Source:
    given, whole = [kind for kind in kinds if kind in fields], fields.whole
    if len(given) != 1:
        message = f"{quoted(whole.key)} needs exactly one of {', '.join(kinds)}"
        raise whole.error("bad-value", message, f"write {whole.key}: {{{kinds[0]}: ...}}")
    kind, where = given[0], fields[given[0]]
    if kind == "command":
        command = where.stripped() if where.node.items is None else shlex.join(where.texts())
        command = f"{command} {shlex.join(fields['args'].read(Value.texts) or ())}".strip()
        command = _FILE_IN_COMMAND.sub(lambda word: _from_root(word[0], layout), command)
        return Source(kind, command, where.place)
    typed = _from_root(where.word(), layout) if kind == "file" else where.word()
    if kind == "python" and not _ATTRIBUTE.fullmatch(typed):
        raise where.wrong("module:attribute", 'write it like "app.prompts:TITLE"')
    if kind == "url" and not re.match(r"https?://|\$\{", typed):
        raise where.wrong("an http or https address", "write it like http://127.0.0.1:8000/mcp")
    if kind == "file" and not os.path.isfile(layout.root / typed):  # noqa: PTH113
        message = f"the file {quoted(typed, 200)} does not exist"
        hint = f"fix the path, which starts from {quoted(shown(layout.root), 200)}"
        raise where.error("subject-missing", message, hint)
    return Source(kind, typed, where.place)


def _from_root(typed: str, layout: Layout) -> str:
    """Respells the path of a file that exists only from the folder above `evals/`."""
    root, outer = layout.root, layout.outer_root or layout.root
    if locate.exists(root, typed) or not os.path.isfile(f"{outer}/{typed}"):  # noqa: PTH113
        return typed
    return os.path.relpath(outer / typed, root)
