"""Recognises `evals.json` files and trigger sets, whose names and wrappers vary, by content."""

import re
from pathlib import Path

from liftcheck.diagnostics import Place, Problem, shown
from liftcheck.formats import locate
from liftcheck.formats.documents import parse_data, read_data, read_text
from liftcheck.formats.evals_json import keys, subject, unused
from liftcheck.formats.evals_json.cases import ItemReader, ListedCase
from liftcheck.formats.evals_json.files import CaseFixtures
from liftcheck.formats.evals_json.triggers import labelled_queries
from liftcheck.formats.fixtures import fixture_folders
from liftcheck.formats.nodes import Node
from liftcheck.formats.reader import DATA_SUFFIXES, Claim, Search
from liftcheck.formats.text_files import TextFiles
from liftcheck.formats.values import Fields, Log, Value
from liftcheck.model.suite import Case, Loaded, Suite

_WRAPPERS = ("evals", "cases", "eval_queries", "queries", "triggers", "test_cases", "tests")
_RESULT_LISTS = ("results", "runs")
_RESULT_KEYS = ("trigger_rate", "triggered", "pass_rate", "passed", "grade", "arm")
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
# Where the tool that writes evals.json keeps its results, and a copy of the old skill and suite.
_COPIES = re.compile(r"skill-snapshot|iteration-\d+|eval_metadata\.json")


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
    log = Log(strict=True)
    text = read_text(path, log)
    looks_graded = bool(_GRADED_MARKER.search(text or ""))
    if not certain and not ((looks_graded or named or in_evals) and _MARKER.search(text or "")):
        return None
    if text is None or (document := parse_data(text, path, log)) is None:
        broken = certain or (at_home and looks_graded)
        return Claim(Loaded((), tuple(log), 1, 0)) if broken else None
    top = Fields(Value(keys.respelt(document), "", log))
    items = _items(top, path)
    prompted = [item.node for item in items if item.node.get(*keys.PROMPTS)]
    if not certain and any(item.get(*_RESULT_KEYS) for item in prompted):
        return None
    if not certain and not _is_suite(path, top.whole.node, prompted, search):
        return _passed_over(path, prompted)
    return _read_suites(path, top, items, search)


def read_trigger_cases(path: Path, problems: list[Problem]) -> tuple[tuple[Case, ...], int]:
    """Reads a trigger set that joins another suite: its valid cases, and how many it has."""
    if (document := read_data(path, problems)) is None:
        return (), 0
    root = (locate.evals_folder(path) or path).parent
    top = Fields(Value(keys.respelt(document), "", Log(strict=True)))
    items = [item._replace(prefix=f"trigger-{item.prefix}") for item in _items(top, path)]
    top.take("skill_name", "skill")
    files = CaseFixtures(path, root, root, root, top.log, [root, path.parent])
    reader = ItemReader(root.name, files, TextFiles(path.parent, (path.parent, root)))
    cases = reader.read(items, {})
    _report_leftovers(top, items)
    problems += top.log
    return cases, len(items)


def _items(top: Fields, path: Path) -> list[ListedCase]:
    """Lists the cases of every list in the file."""
    document = top.whole.node
    if _looks_like_case(document):
        top.take_all()
        return [ListedCase(document, shown(Path(path.stem)))]
    lists = [("", document.items)] if document.items else _lists(top, path.stem)
    return [
        ListedCase(node, str(position), f"{name}-" if number else "")
        for number, (name, nodes) in enumerate(lists)
        for position, node in enumerate((node for node in nodes if node.value is not None), 1)
    ]


def _lists(fields: Fields, name: str) -> list[tuple[str, list[Node]]]:
    """Takes the lists of cases in a mapping, at any depth, each with its name."""
    queries = labelled_queries(fields, about_triggers="trigger" in name.lower())
    unread = [key for key in fields.unused() if key not in _RESULT_LISTS]
    lists = []
    for key in sorted(unread, key=lambda key: (*_WRAPPERS, key).index(key)):
        node = fields[key].node
        if node.items and _holds_cases(key, node.items):
            lists.append((key, node.items))
        elif node.mapping and all(item.get(*keys.PROMPTS) for item in node.mapping.values()):
            lists.append((key, [_with_id(item, id_) for id_, item in node.mapping.items()]))
        elif node.mapping and (inner_lists := _lists(inner := Fields(fields[key]), key)):
            unused.note_rest(inner, "file")
            lists += inner_lists
        else:
            continue
        fields.take(key)
    return [*lists, ("trigger", queries)] if queries else lists


def _holds_cases(key: str, items: list[Node]) -> bool:
    if key in _WRAPPERS:
        return key in ("evals", "cases") or any(item.get(*keys.PROMPTS) for item in items)
    return any(item.get("prompt") or _looks_like_case(item) for item in items)


def _looks_like_case(node: Node) -> bool:
    return bool(node.get(*keys.PROMPTS)) and (keys.is_labelled(node) or keys.is_graded(node))


def _with_id(item: Node, case_id: str) -> Node:
    values = {"id": Node.of_text(case_id, item.place), **(item.mapping or {})}
    return Node(values, item.file, item.line, None, item.key_lines)


def _is_suite(path: Path, document: Node, items: list[Node], search: Search) -> bool:
    if any(map(keys.is_labelled, items)):
        return True
    at_skill = path == search.start or locate.evals_folder(path) or locate.is_skill(path.parent)
    if at_skill or keys.skill_of(document) or document.get("evals"):
        return any(map(keys.is_graded, items))
    # Away from a skill, a prompt and an expected answer may be any program's test data.
    about_evals = any("eval" in part.lower() for part in path.parts[len(search.top.parts) :])
    return about_evals and any(item.get("prompt") and keys.is_graded(item) for item in items)


def _passed_over(path: Path, items: list[Node]) -> Claim | None:
    if path.parent.name == "evals" and any(item.get("prompt", "query") for item in items):
        message = "this file holds prompts, but no check that liftcheck knows, so it does not run"
        hint = 'give its cases "assertions" or "should_trigger", or move it to evals/fixtures/'
        return Claim.not_run(path, message, hint)
    if any(item.get("prompt") and item.get("assertions", "expectations") for item in items):
        message = "this looks like a suite, but only runs when it is named on the command line"
        return Claim.not_run(path, message, 'add "skill_name", or move it into an evals/ folder')
    return None


def _read_suites(path: Path, top: Fields, items: list[ListedCase], search: Search) -> Claim:
    """Reads one suite, or one for each skill where the cases name theirs."""
    evals, log = locate.evals_folder(path), top.log
    root = (evals or path).parent
    declared = top.take("skill_name", "skill").node.text or ""
    usual = subject.of_file(path, root, top, declared, search)
    groups: dict[Path | None, list[ListedCase]] = {}
    for item in items:
        own = subject.of_case(keys.skill_of(item.node), usual, root, search)
        groups.setdefault(own, []).append(item)
    if usual in groups:
        log += locate.doubt_about(usual, root, Place(shown(path)), search)
    suites, sources, ids = [], list[Path](), dict[str, Place]()
    texts = TextFiles(evals or path.parent, (path.parent, evals or root, root, search.top))
    for own, own_items in groups.items():
        skill = (own == usual and declared) or (locate.skill_name(own) if own else root.name)
        names = {skill, own.name} if own else {skill}
        bases = list(dict.fromkeys(filter(None, (own, root, path.parent, evals, search.top))))
        files = CaseFixtures(path, own, root, locate.wider(search.top, root), log, bases)
        files.hidden_names |= names
        files.read_shared(top, [item.node for item in items])
        cases = ItemReader(skill, files, texts).read(own_items, ids)
        sources += (*files.used, *texts.paths)
        graded = any(keys.is_graded(item.node) for item in own_items)
        suites.append(
            Suite(
                name=skill if path.stem in ("evals", skill) else f"{skill}/{path.stem}",
                format="evals.json" if graded else "triggers",
                path=path,
                root=root,
                cases=cases,
                subject=subject.widened(own, names, cases),
                private=(evals,) if evals else (path, *texts.paths),
                scoring="share" if graded else "all",
                read_from=(path, *fixture_folders(evals or path.parent), *sources),
            )
        )
    _report_leftovers(top, items)
    if differing := next((c for suite in suites for c in suite.cases if c.baseline_prompt), None):
        message = 'the baseline gets its own "prompt_baseline", so a lift may be due to the prompts'
        log.warn(differing.place, "two-prompts", message, 'remove "prompt_baseline"')
    return Claim(Loaded(tuple(suites), tuple(log), len(suites) or 1, len(items)), tuple(sources))


def _report_leftovers(top: Fields, items: list[ListedCase]) -> None:
    """Names all that the file holds and is not applied, or else that it holds no case."""
    if items:
        unused.note_rest(top, "file")
        unused.warn(top.log)
    else:
        hint = 'write a list of cases, bare or under "evals"'
        top.whole.error("no-cases", "the file holds no cases", hint)
