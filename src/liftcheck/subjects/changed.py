"""Which of a suite's cases a change since some commit can have affected."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from msgspec import Struct, structs

from liftcheck import limits
from liftcheck.checks import Custom, Script
from liftcheck.diagnostics import Place, UsageError
from liftcheck.model.checks import Check
from liftcheck.model.content import File, digest
from liftcheck.model.subject import Arm
from liftcheck.model.suite import Case, Suite
from liftcheck.subjects import sections
from liftcheck.subjects.git import Git, NoOldVersion, repository_top
from liftcheck.subjects.reading import MANIFESTS
from liftcheck.subjects.repos import COMMIT_HASH
from liftcheck.subjects.sections import Passage
from liftcheck.subjects.sources import named_files
from liftcheck.subjects.tree import Tree, is_excluded
from liftcheck.subjects.versions import Versions, same_file

_NOWHERE = Place("")
_ITEM = re.compile(r"(?:[-*+]|\d+[.)])\s")
# A label that opens a line, as in `- **Links**: keep them` or `links: keep them`.
_LABEL = re.compile(r"^\s*(?:(?:[-*+|]|\d+[.)])\s+)?(?:\*\*(.+?)\*\*|`(.+?)`:|([\w-]+):\s)", re.M)

_WORD = re.compile(r"[\w@.-]+(?:/[\w@.-]+)*")
_PROSE = (".md", ".markdown", ".mdx", ".rst")
_DATA = (*_PROSE, ".txt", ".yaml", ".yml", ".jsonl", ".csv", ".html", ".png", ".jpg", ".svg")
# These stand for their folder in an import.
_ENTRY_POINTS = ("__init__", "__main__", "index", "mod")
# These change what code does without being named in it.
_SETTINGS = re.compile(
    r".*[.-]lock(\..+)?|requirements.*\.txt|(pyproject|Cargo)\.toml|(package|tsconfig)\.json"
    r"|go\.(mod|sum)|conftest\.py|setup\.cfg|(pytest|tox)\.ini|.*\.config\.\w+"
)
# Code that names more files than this is taken to run all of the repository.
_MOST_FOLLOWED = 500


class Changes(Struct, frozen=True):
    """`cases` is the selection, empty when nothing changed; `edited` were added or edited."""

    cases: tuple[str, ...]
    edited: tuple[str, ...]
    why: str


class _CannotTellError(Exception):
    """Any case may be affected, for the reason given."""


async def changes(
    suite: Suite, ref: str, old_suite: Callable[[Path], Suite | None], versions: Versions
) -> Changes:
    every = tuple(case.id for case in suite.cases)
    edited = every
    since = ref
    git = Git(top, versions.env) if (top := repository_top(suite.root)) else None
    _refuse_unclear(ref, git, suite)
    # What others changed on `ref` in the meantime is not this branch's to pay or to answer for.
    if git and (fork := git.fork_point(ref)):
        ref, since = fork, f"this branch left {ref}"
    try:
        old, tree = _old(suite, ref, since, old_suite, versions)
        edited = _edited(suite, old, tree, versions)
        if old.scoring != suite.scoring:
            raise _CannotTellError("its scoring changed")
        touched = await _touched_rules(suite, old, ref, versions)
    except _CannotTellError as reason:
        return Changes(every, edited, f"the whole suite, because {reason}")
    if not edited and not touched:
        return Changes((), (), f"neither the subject nor a case changed since {since}")
    ruled = [c.id for c in suite.cases if c.id not in edited and not touched.isdisjoint(c.rules)]
    chosen = {*edited, *ruled}
    controls = [c.id for c in suite.cases if c.role == "control" and c.id not in chosen]
    reasons = (
        (edited, f"added or edited since {since}"),
        (ruled, f"for the changed rules {_listed(sorted(touched))}"),
        (controls, "as controls"),
    )
    chosen.update(controls)
    why = "; ".join(f"{_listed(ids)} {reason}" for ids, reason in reasons if ids)
    cases = tuple(name for name in every if name in chosen)
    return Changes(cases, edited, f"{len(cases)} of {len(every)} cases: {why}")


def _refuse_unclear(name: str, git: Git | None, suite: Suite) -> None:
    """`--changed` takes the next word, which may have been meant as the path to run."""
    folder = Path(name)
    if not name or not os.path.isdir(folder):  # noqa: PTH112 (a ref may be too long for a path)
        return
    as_path = f"to run only the suites in it, put it first: `{name} --changed`"
    if git and git.lookup(name):
        hint = f'write "{name}^0" for the ref, or "./{name}" for an old copy; {as_path}'
        raise UsageError(f'--changed "{name}" is both a folder and a git ref', hint)
    if suite.path.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f'--changed "{name}" is the working tree, not an old version', as_path)


def _old(
    suite: Suite,
    ref: str,
    since: str,
    old_suite: Callable[[Path], Suite | None],
    versions: Versions,
) -> tuple[Suite, Tree]:
    path = suite.path.resolve()
    try:
        tree = versions.old_tree(suite, ref, path)
        if tree.commit and suite.subject and not suite.instructions:
            with_subject = versions.subject_tree(suite, ref)
            tree = with_subject if with_subject.working == tree.working else tree
    except NoOldVersion as absent:
        raise _CannotTellError(absent.message) from None
    tree.fetch(*map(tree.at, _likely_read(suite, tree.working)))
    if not tree.at(path).exists():
        raise _CannotTellError(f"it is new since {since}")
    old = old_suite(tree.at(path))
    if tree.commit and (old is None or _scaffold_files(suite) - _scaffold_files(old)):
        # It reads files from further away.
        tree.fetch(tree.folder)
        old = old_suite(tree.at(path))
    if old is None:
        raise _CannotTellError("its old version cannot be read")
    return old, tree


def _likely_read(suite: Suite, top: Path) -> Iterator[Path]:
    """What reading the suite takes, short of the whole repository."""
    root = suite.root.resolve()
    yield from (path.resolve() for path in (suite.path, *suite.private))
    yield root / "evals" if root == top else root
    yield from (path for case in suite.cases for path in case.test_sources)
    for folder in (root, *root.parents):
        yield from (folder / name for name in (*MANIFESTS, "plugin.json", "SKILL.md"))
    for source in (suite.instructions, suite.tools):
        if source and source.how == "file":
            yield root / source.value


def _scaffold_files(suite: Suite) -> set[str]:
    scaffolds = filter(None, (case.agent_input.scaffold for case in suite.cases))
    return {Path(file.path).name for scaffold in scaffolds for file in scaffold.beside}


def _edited(suite: Suite, old: Suite, tree: Tree, versions: Versions) -> tuple[str, ...]:
    before = {case.id: _substance(case, old.root) for case in old.cases}
    recoded = _affected_cases(suite, tree, versions)
    return tuple(
        c.id
        for c in suite.cases
        if before.get(c.id) != _substance(c, suite.root) or c.id in recoded
    )


def _substance(case: Case, root: Path) -> Case:
    """The case without where it was read from."""

    def placeless(check: Check) -> Check:
        rule = Script(check.rule.target, "") if isinstance(check.rule, Script) else check.rule
        return structs.replace(check, place=_NOWHERE, rule=rule)

    checks = tuple(map(placeless, case.checks))
    return structs.replace(
        case,
        place=_NOWHERE,
        reference_place=None,
        checks=checks,
        agent_input=structs.replace(case.agent_input, checkout=None),
        repo=case.repo
        and structs.replace(case.repo, path=_from(root, case.repo.path), place=_NOWHERE),
        setup=case.setup and structs.replace(case.setup, place=_NOWHERE),
        test_sources=(),
    )


def _from(root: Path, path: Path | None) -> Path | None:
    return path and Path(os.path.relpath(path, root.resolve()))


async def _touched_rules(suite: Suite, old: Suite, ref: str, versions: Versions) -> set[str]:
    if _sources(suite) != _sources(old):
        raise _CannotTellError("it now takes its instructions or tools from elsewhere")
    if not (suite.subject or suite.instructions or suite.tools):
        return set()
    if suite.tools and suite.tools.how == "url":
        raise _CannotTellError("a server at an address has no old version to compare with")
    now = await versions.working(suite)
    try:
        before = await versions.at(suite, ref)
    except NoOldVersion as absent:
        raise _CannotTellError(absent.message) from None
    if before.content_hash() == now.content_hash():
        return set()
    if other := _other_parts(before).items() ^ _other_parts(now).items():
        raise _CannotTellError(f"{_listed(sorted({name for name, _ in other}))} changed")
    named = {sections.rule_key(rule) for case in suite.cases for rule in case.rules}
    if not named:
        raise _CannotTellError("the subject changed, and no case names its `rules`")
    keys = _changed_rules(_sections(before), _sections(now), named)
    return {rule for case in suite.cases for rule in case.rules if sections.rule_key(rule) in keys}


def _changed_rules(old: list[Passage], new: list[Passage], named: set[str]) -> set[str]:
    """Those of the `named` rules that account, beyond doubt, for every difference."""
    before, after = _by_place(old), _by_place(new)
    if added := [f'"{after[place].title}"' for place in after if place not in before]:
        raise _CannotTellError(f"{_listed(added)} is new, and may bear on any case")
    differing = [place for place in before if before[place] != after.get(place)]
    if not differing or list(after) != [place for place in before if place in after]:
        raise _CannotTellError("the subject's sections were moved or respaced")
    found = {place: _rules_of(before[place], after.get(place), named) for place in differing}
    if bare := [f'"{before[place].title}"' for place in differing if not found[place]]:
        raise _CannotTellError(f"{_listed(bare)} changed, and no case names a rule from there")
    return set().union(*found.values())


def _by_place(passages: list[Passage]) -> dict[object, Passage]:
    seen: Counter[object] = Counter()
    places: dict[object, Passage] = {}
    for passage in passages:
        seen[passage.file, passage.headings] += 1
        places[passage.file, passage.headings, seen[passage.file, passage.headings]] = passage
    return places


def _rules_of(old: Passage, new: Passage | None, named: set[str]) -> set[str]:
    """Empty where a part of the change belongs to no rule that a case names."""
    texts = (old.text, new.text if new else "")
    whole = old.heading_ids() & named
    if not old.file:  # A tool, whose text is JSON.
        return whole
    differing = set(texts[0].split("\n")) ^ set(texts[1].split("\n"))
    for line in differing:
        # A rule beside the named ones can bear on anything.
        declared = sections.declared_ids(line)
        if declared - named or (not whole and _ITEM.match(line) and not _ids(line) & named):
            return set()
    is_frontmatter = not old.headings and old.text.startswith("---")
    return set() if is_frontmatter else whole | (_ids("\n".join(texts)) & named)


def _ids(text: str) -> set[str]:
    labels = (label for found in _LABEL.findall(text) for label in found if label)
    return sections.declared_ids(text) | set(map(sections.rule_key, labels))


def _sources(suite: Suite) -> list[object]:
    return [
        source and structs.replace(source, place=_NOWHERE)
        for source in (suite.instructions, suite.tools)
    ]


def _sections(arm: Arm) -> list[Passage]:
    """A tool counts as a section, and its name as a rule."""
    tools = [
        Passage(
            "", (tool.name,), json.dumps([tool.description, tool.input_schema, tool.annotations])
        )
        for tool in (arm.toolset.tools if arm.toolset else ())
    ]
    return [*(sections.of_subject(arm.subject) if arm.subject else ()), *tools]


def _other_parts(arm: Arm) -> dict[str, str]:
    """A hash of each part that has no sections."""
    files: tuple[File, ...] = (
        arm.subject.files if arm.subject and arm.subject.kind != "file" else ()
    )
    parts = {file.path: digest(file) for file in files if not file.path.lower().endswith(".md")}
    if arm.toolset:
        parts["the server's instructions"] = digest(arm.toolset.name, arm.toolset.instructions)
        parts["code that a live tool may run"] = digest(arm.toolset.code_version)
    return parts


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def _affected_cases(suite: Suite, old: Tree, versions: Versions) -> set[str]:
    """Those with a check that runs code which has changed.

    No import statement is parsed, since a check may be in any language. A file counts as run if
    code that is run so much as names it, which errs on the side of running more.
    """
    commands = {case.id: found for case in suite.cases if (found := tuple(_commands(case)))}
    if not commands:
        return set()
    written = {suite.path.resolve(), *(Path(case.place.file).resolve() for case in suite.cases)}
    changed = {file for file in versions.changed_files(old) if _differs(file, old)} - written
    tracked = Git(old.working, versions.env).files() if old.commit else []
    index = _Index({*changed, *(old.working / name for name in tracked)} - written, old.working)
    if not old.commit:
        index.add(set(Tree(old.working, old.working, old.bounds).files(old.working, written)))
        index.add({file for path in suite.private for file in path.resolve().rglob("*")} - written)
    root = suite.root.resolve()
    starts = {command: named_files(command, root) for each in commands.values() for command in each}
    runs = {command: index.reached(files) for command, files in starts.items()}
    # A file that git ignores has no old version to be compared with.
    named = {file for files in starts.values() for file in files if not _is_installed(file, old)}
    changed |= {file for file in named - index.files - written if _differs(file, old, fetch=True)}
    code = {file for file in changed if file.suffix not in _PROSE}
    unexplained = code.difference(*filter(None, runs.values()), _fixtures(suite, code))
    home = suite.path.resolve() if suite.path.is_dir() else suite.path.resolve().parent
    general = any(
        file.is_relative_to(home) or (_SETTINGS.fullmatch(file.name) and file.parent in around)
        for around in [(root, *root.parents)]
        for file in unexplained
    )

    def affected(files: set[Path] | None) -> bool:
        return bool(code) if files is None else general or not changed.isdisjoint(files)

    return {case for case, each in commands.items() if any(affected(runs[one]) for one in each)}


def _commands(case: Case) -> Iterator[str]:
    for check in case.checks:
        if isinstance(check.rule, Script):
            yield check.rule.target
        elif isinstance(check.rule, Custom):
            # Its package may be this repository's own.
            yield ""
    if case.repo and case.repo.path and not COMMIT_HASH.fullmatch(case.repo.ref):
        # The task itself moves with the repository.
        yield ""


def _differs(file: Path, old: Tree, *, fetch: bool = False) -> bool:
    """Git takes each file of a skill that was moved for a new one, and a deleted one."""
    if _is_installed(file, old):
        return False
    if old.moved and file.is_relative_to(old.moved[1]) and not file.is_relative_to(old.moved[0]):
        file = old.moved[0] / file.relative_to(old.moved[1])
    if not fetch and not (old.moved and file.is_relative_to(old.moved[0])):
        return True
    old.fetch(old.at(file))
    return not same_file(file, old.at(file))


def _is_installed(file: Path, old: Tree) -> bool:
    inside = file.is_relative_to(old.working)
    return not inside or any(map(is_excluded, file.relative_to(old.working).parts))


def _fixtures(suite: Suite, files: Iterable[Path]) -> set[Path]:
    """Those that a case holds a copy of, so that it counts as edited itself."""
    held = {file.content for case in suite.cases for file in case.agent_input.fixtures}
    sizes = set(map(len, held))
    return {
        f for f in files if f.is_file() and f.stat().st_size in sizes and f.read_bytes() in held
    }


class _Index:
    """The repository's files, by the words that code would name them with."""

    def __init__(self, files: set[Path], top: Path) -> None:
        self.files: set[Path] = set()
        self._depth = len(top.parts)
        self._by_name: defaultdict[str, set[Path]] = defaultdict(set)
        self._by_module: defaultdict[str, set[Path]] = defaultdict(set)
        self.add(files)

    def add(self, files: set[Path]) -> None:
        self.files |= files
        for file in files:
            for step in file.parts[self._depth :]:
                self._by_name[step].add(file)
            stem, _, suffix = file.name.rpartition(".")
            if f".{suffix}" not in _DATA:
                self._by_module[file.parent.name if stem in _ENTRY_POINTS else stem].add(file)

    def reached(self, start: list[Path]) -> set[Path] | None:
        """None where it could be any file, as with `npm test`."""
        queue, seen = list(start), set(start)
        for file in queue:
            if len(seen) > _MOST_FOLLOWED:
                return None
            found = self._named_in(file) - seen
            seen |= found
            queue += found
        return seen or None

    def _named_in(self, file: Path) -> set[Path]:
        if file.suffix in _DATA or not file.is_file():
            return set()
        with file.open("rb") as opened:
            text = opened.read(limits.MIB).decode(errors="replace")
        found: set[Path] = set()
        for word in set(_WORD.findall("" if "\0" in text else text)):
            last = word.rpartition("/")[2].rstrip(".")
            found.update(self._by_name.get(last, ()))
            found.update(*(self._by_module.get(part, ()) for part in last.split(".")))
        return found
