"""Recognises `evals.json` files and trigger sets, whose names and wrappers vary, by content."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from liftcheck.diagnostics import Place, Problem, shown
from liftcheck.formats import locate
from liftcheck.formats.documents import parse_data, read_data, read_text
from liftcheck.formats.evals_json.assertions import holds_assertions
from liftcheck.formats.evals_json.cases import (
    LABELS,
    OUTCOME_KEYS,
    PROMPT_KEYS,
    ItemReader,
    labelled_lists,
    named_skills,
    skill_of,
)
from liftcheck.formats.evals_json.files import CaseFixtures
from liftcheck.formats.evals_json.spelling import respelt
from liftcheck.formats.evals_json.unused import Unused
from liftcheck.formats.fixtures import Fixtures, fixture_folders
from liftcheck.formats.nodes import Node
from liftcheck.formats.reader import DATA_SUFFIXES, Claim, Search
from liftcheck.formats.text_files import TextFiles
from liftcheck.formats.values import Fields
from liftcheck.model.suite import Case, Loaded, Suite

_WRAPPERS = ("evals", "cases", "eval_queries", "queries", "triggers", "test_cases", "tests")
_RESULT_LISTS = ("results", "runs")
_RESULT_KEYS = ("trigger_rate", "triggered", "pass_rate", "passed", "grade", "arm")
_PATH_KEYS = ("skill_path", "skill_dir", "skill_file", "skill_md", "plugin_path")
# Spares the parsing of files that can hold no case.
_MARKER = re.compile(
    r"(?:[pP]rompt(?:[_-]?[fF]ile)?|query|question|task|text|input|turns|should[\w-]{1,20}"
    r"|positives?)\"?\s*:"
)
_GRADED_MARKER = re.compile(
    r"(?:expected[\w-]{0,12}|[eE]xpectations|[aA]ssertions|[cC]riteria|scorers|rubric"
    r'|ground[_-]?[tT]ruth|should[\w-]{0,5}(?i:trigger|fire|activate))"?\s*:'
)
_USUAL_NAME = re.compile(
    r"(.*[-_.])?evals|eval[-_]queries|triggers?([-_](evals?|cases|queries)([-_]set)?)?", re.I
)
_NAME_ENDING = re.compile(r"([-_.](evals?|tests?|cases|triggers?|queries))+$")
# Where the tool that writes evals.json keeps its results, and a copy of the old skill and suite.
_COPIES = re.compile(r"skill-snapshot|iteration-\d+|eval_metadata\.json")


class _ListedCase(NamedTuple):
    node: Node
    default_id: str
    # Keeps the ids of a file's later lists apart from those of its first.
    prefix: str


def read(path: Path, search: Search, /) -> Claim | None:
    suffix, named = path.suffix.lower(), path == search.start
    is_copy = any(map(_COPIES.fullmatch, path.parts[len(search.start.parts) :]))
    if suffix not in DATA_SUFFIXES or is_copy or path.is_dir():
        return None
    in_evals = path.parent.name == "evals"
    at_home = suffix in (".json", ".jsonl") and (named or in_evals)
    # Such a file is a suite whatever it holds, so that a broken or empty one is not passed over.
    certain = bool(_USUAL_NAME.fullmatch(path.stem)) and (
        at_home or (path.name == "evals.json" and locate.is_skill(path.parent))
    )
    problems: list[Problem] = []
    text = read_text(path, problems)
    looks_graded = bool(_GRADED_MARKER.search(text or ""))
    expected = named or any("eval" in part.lower() for part in path.parts[len(search.top.parts) :])
    if not certain and not ((looks_graded or named or in_evals) and _MARKER.search(text or "")):
        return None
    document = None if text is None else parse_data(text, path, problems)
    if document is None:
        broken = certain or (at_home and looks_graded)
        return Claim(Loaded((), tuple(problems), 1, 0)) if broken else None
    document = respelt(document)
    top, unused = Fields(document, problems), Unused()
    items = _items(top, path, unused)
    prompted = [item.node for item in items if _has(item.node, PROMPT_KEYS)]
    if not certain:
        if any(_has(item, _RESULT_KEYS) for item in prompted):
            return None
        # Away from a skill, a prompt and an expected answer may be any program's test data.
        at_skill = named or locate.evals_folder(path) or locate.is_skill(path.parent)
        if not _is_suite(document, prompted, bool(at_skill), expected):
            return _passed_over(path, prompted, in_evals)
    return _read_suites(path, top, items, unused, search)


def read_trigger_cases(path: Path, problems: list[Problem]) -> tuple[tuple[Case, ...], int]:
    """Reads a trigger set that joins another suite: its valid cases, and how many it has."""
    document = read_data(path, problems)
    if document is None:
        return (), 0
    root = (locate.evals_folder(path) or path).parent
    top, unused = Fields(respelt(document), problems), Unused()
    items = _items(top, path, unused)
    top.take(top.first("skill_name", "skill"))
    files = CaseFixtures(Fixtures(root, root, [path]), (root, path.parent), root, path, unused)
    texts = TextFiles(path.parent, (path.parent, root))
    reader, seen = ItemReader(root.name, root, files, texts, unused), dict[str, Place]()
    cases = [
        reader.read(i.node, i.default_id, f"trigger-{i.prefix}", seen, problems) for i in items
    ]
    files.warn_of_own_pages(problems)
    _finish(top, items, unused)
    return tuple(filter(None, cases)), len(items)


def _items(top: Fields, path: Path, unused: Unused) -> list[_ListedCase]:
    """Lists the cases of every list in the file."""
    document = top.node
    if _has(document, PROMPT_KEYS) and _is_labelled(document) | _is_graded(document):
        for key in top:
            top.take(key)
        return [_ListedCase(document, shown(Path(path.stem)), "")]
    lists = [("", document.items)] if document.items else _lists(top, path.stem, unused)
    return [
        _ListedCase(node, str(position), f"{name}-" if number else "")
        for number, (name, nodes) in enumerate(lists)
        for position, node in enumerate((node for node in nodes if node.value is not None), 1)
    ]


def _lists(fields: Fields, name: str, unused: Unused) -> list[tuple[str, list[Node]]]:
    queries = labelled_lists(fields, about_triggers="trigger" in name.lower())
    unread = [key for key in fields.unused() if key not in _RESULT_LISTS]
    lists = []
    for key in sorted(unread, key=lambda key: (*_WRAPPERS, key).index(key)):
        node = fields.node.get(key)
        assert node is not None
        inner_lists: list[tuple[str, list[Node]]] = []
        if node.items and (
            key in _WRAPPERS[:2]
            or any(
                _has(i, PROMPT_KEYS)
                for i in node.items
                if key in _WRAPPERS or _is_graded(i) or _is_labelled(i) or i.get("prompt")
            )
        ):
            inner_lists = [(key, node.items)]
        elif node.mapping and all(_has(item, PROMPT_KEYS) for item in node.mapping.values()):
            inner_lists = [(key, [_with_id(item, id_) for id_, item in node.mapping.items()])]
        elif node.mapping:
            inner = Fields(node, fields.problems)
            if inner_lists := _lists(inner, key, unused):
                unused.add_rest(inner, "file")
        if inner_lists:
            fields.take(key)
            lists += inner_lists
    return [*lists, ("trigger", queries)] if queries else lists


def _with_id(item: Node, case_id: str) -> Node:
    keys = {"id": Node(case_id, item.file, item.line, case_id), **(item.mapping or {})}
    return Node(keys, item.file, item.line, None, item.key_lines)


def _has(item: Node, keys: tuple[str, ...]) -> bool:
    return any(map(item.get, keys))


def _is_labelled(item: Node) -> bool:
    return _has(item, tuple(LABELS))


def _is_graded(item: Node) -> bool:
    return _has(item, (*OUTCOME_KEYS, *filter(holds_assertions, item.mapping or ())))


def _is_suite(document: Node, items: list[Node], at_skill: bool, about_evals: bool) -> bool:
    if any(map(_is_labelled, items)):
        return True
    if at_skill or skill_of(document) or document.get("evals"):
        return any(map(_is_graded, items))
    return about_evals and any(item.get("prompt") and _is_graded(item) for item in items)


def _passed_over(path: Path, items: list[Node], in_evals: bool) -> Claim | None:
    """Warns of a file that only looks like a suite, in case it is one."""
    if in_evals and any(_has(item, ("prompt", "query")) for item in items):
        message = "this file holds prompts, but no check that liftcheck knows, so it does not run"
        hint = 'give its cases "assertions" or "should_trigger", or move it to evals/fixtures/'
    elif any(item.get("prompt") and _has(item, ("assertions", "expectations")) for item in items):
        message = "this looks like a suite, but only runs when it is named on the command line"
        hint = 'add "skill_name", or move it into an evals/ folder'
    else:
        return None
    return Claim(Loaded(problems=(Place(shown(path)).warning("not-run", message, hint),)))


def _read_suites(
    path: Path, top: Fields, items: list[_ListedCase], unused: Unused, search: Search
) -> Claim:
    """Reads one suite, or one for each skill where the cases name theirs."""
    evals, problems = locate.evals_folder(path), top.problems
    root = (evals or path).parent
    node = top.take(top.first("skill_name", "skill"))
    declared = node.text if node else None
    usual = _subject(path, root, top, declared, search)
    groups: dict[Path | None, list[_ListedCase]] = {}
    for item in items:
        groups.setdefault(_subject_of_case(item.node, usual, root, search), []).append(item)
    if usual in groups:
        problems += locate.doubt_about(usual, root, Place(shown(path)), search)
    suites, sources, seen = [], list[Path](), dict[str, Place]()
    texts = TextFiles(evals or path.parent, (path.parent, evals or root, root, search.top))
    for subject, own_items in groups.items():
        own_name = locate.skill_name(subject) if subject else root.name
        skill = (subject == usual and declared) or own_name
        hidden = (skill, subject.name) if subject else (skill,)
        bases = tuple(dict.fromkeys(filter(None, (subject, root, path.parent, evals, search.top))))
        fixtures = Fixtures(root, locate.wider(search.top, root), [path], hidden)
        files = CaseFixtures(fixtures, bases, subject, path, unused)
        files.read_shared(top, [item.node for item in items])
        reader = ItemReader(skill, subject, files, texts, unused)
        cases = tuple(filter(None, (reader.read(*item, seen, problems) for item in own_items)))
        files.warn_of_own_pages(problems)
        sources += (*files.sources, *texts.paths)
        graded = any(_is_graded(item.node) for item in own_items)
        suites.append(
            Suite(
                name=skill if path.stem in ("evals", skill) else f"{skill}/{path.stem}",
                format="evals.json" if graded else "triggers",
                path=path,
                root=root,
                cases=cases,
                subject=_holding(subject, named_skills(cases) - set(hidden)),
                private=(evals,) if evals else (path, *texts.paths),
                scoring="share" if graded else "all",
                read_from=(path, *fixture_folders(evals or path.parent), *sources),
            )
        )
    _finish(top, items, unused)
    if differing := next((c for suite in suites for c in suite.cases if c.baseline_prompt), None):
        message = 'the baseline gets its own "prompt_baseline", so a lift may be due to the prompts'
        problems.append(differing.place.warning("two-prompts", message, 'remove "prompt_baseline"'))
    loaded = Loaded(tuple(suites), tuple(problems), len(suites) or 1, len(items))
    return Claim(loaded, tuple(sources))


def _finish(top: Fields, items: list[_ListedCase], unused: Unused) -> None:
    if not items:
        hint = 'write a list of cases, bare or under "evals"'
        top.problems.append(top.node.place.error("no-cases", "the file holds no cases", hint))
    else:
        unused.add_rest(top, "file")
        top.problems += unused.problems()


def _subject(
    path: Path, root: Path, top: Fields, declared: str | None, search: Search
) -> Path | None:
    key = top.first(*_PATH_KEYS)
    typed = (
        node.text if (node := top.node.get(key)) else declared if "/" in (declared or "") else None
    )
    for base in (root, path.parent, search.top) if typed else ():
        folder = locate.as_on_disk(Path(os.path.normpath(base / (typed or ""))))
        folder = folder.parent if folder.name == "SKILL.md" else folder
        is_subject = locate.is_skill(folder) or locate.manifest_of(folder)
        if is_subject and folder.resolve().is_relative_to(search.top):
            top.take(key)
            return folder
    subject = locate.find_subject(root, declared)
    is_skill = subject is not None and locate.is_skill(subject)
    if subject and is_skill and (declared or path.is_relative_to(subject)):
        return subject
    # That was a guess, which a skill beats that is called like the suite, its folder or its file.
    names = [path.parent.name] if path.parent not in (root, root / "evals") else []
    if subject is None or subject.is_file() or is_skill:
        names = [*filter(None, [declared]), *names, _NAME_ENDING.sub("", path.stem)]
    if (
        root != search.top
        and not declared
        and (subject is None or root not in (subject, *subject.parents))
    ):
        names.append(root.name)
    return next(filter(None, (locate.skill_called(name, root, search) for name in names)), subject)


def _subject_of_case(item: Node, usual: Path | None, root: Path, search: Search) -> Path | None:
    named = skill_of(item)
    if named is None or (usual and locate.is_skill(usual) and locate.is_called(usual, named)):
        return usual
    own = locate.skill_called(named, root, search)
    # A plugin's skills are tested together.
    return (
        usual
        if own is None or (usual and usual in own.parents and locate.manifest_of(usual))
        else own
    )


def _holding(subject: Path | None, other_skills: set[str]) -> Path | None:
    """Widens the subject to its plugin, where cases choose between the plugin's skills."""
    plugin = locate.enclosing_plugin(subject) if subject and other_skills else None
    if plugin and any(skill.name in other_skills for skill in locate.skills_in(plugin)):
        return plugin
    return subject
