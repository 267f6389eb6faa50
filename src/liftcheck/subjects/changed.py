"""Which of a suite's cases a change since some commit can have affected."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct, structs

from liftcheck.checks import Script
from liftcheck.diagnostics import LiftcheckError, Place, UsageError
from liftcheck.display.wording import names
from liftcheck.model.checks import Check
from liftcheck.model.content import File, digest
from liftcheck.model.subject import INSTRUCTION_FILES, Arm
from liftcheck.model.suite import Case, Suite
from liftcheck.subjects import components, sections
from liftcheck.subjects.check_code import affected_cases
from liftcheck.subjects.git import Git, NoOldVersion, repository_top
from liftcheck.subjects.reading import MANIFESTS, marker
from liftcheck.subjects.sections import Passage
from liftcheck.subjects.tree import Tree
from liftcheck.subjects.versions import Versions
from liftcheck.text import opens_frontmatter

# To read this many old suites costs about what it does to list all changes of a large repository.
_FEW_SUITES = 5
_listed = partial(names, most=8)
_NOWHERE = Place("")
_ITEM = re.compile(r"(?:[-*+]|\d+[.)])\s")
# A label that opens a line, as in `- **Links**: keep them` or `links: keep them`.
_LABEL = re.compile(r"^\s*(?:(?:[-*+|]|\d+[.)])\s+)?(?:\*\*(.+?)\*\*|`(.+?)`:|([\w-]+):\s)", re.M)


class Changes(Struct, frozen=True):
    """The cases that were chosen, those of them that were added or edited, and the reason."""

    cases: tuple[str, ...]
    edited: tuple[str, ...]
    why: str


class _CannotTellError(LiftcheckError):
    """Any case may be affected, for the reason given."""


async def changes(
    suite: Suite,
    ref: str,
    old_suite: Callable[[Path], Suite | None],
    versions: Versions,
    suite_count: int,
) -> Changes:
    """Chooses the cases of a suite, which is one of `suite_count`, that changed since `ref`."""
    every = tuple(case.id for case in suite.cases)
    edited = every
    since = ref
    git = versions.git(top) if (top := repository_top(suite.root)) else None
    ref = _as_ref(ref, git, suite)
    # What others changed on `ref` in the meantime is not this branch's to pay or to answer for.
    if git and (fork := git.fork_point(ref)):
        ref, since = fork, f"this branch left {ref}"
    unchanged = Changes((), (), f"neither the text nor a case has changed since {since}")
    is_one_of_many = suite_count > _FEW_SUITES
    if is_one_of_many and git and git.lookup(ref) and _is_untouched(suite, ref, versions):
        return unchanged
    try:
        old, tree = _old(suite, ref, since, old_suite, versions)
        edited = _edited(suite, old, tree, versions)
        if old.scoring != suite.scoring:
            raise _CannotTellError("its scoring changed")
        touched, cause = await _touched_cases(suite, old, ref, versions)
    except (_CannotTellError, NoOldVersion) as reason:
        return Changes(every, edited, f"the whole suite, because {reason.message}")
    if not edited and not touched:
        return unchanged
    ruled = [c.id for c in suite.cases if c.id not in edited and c.id in touched]
    chosen = {*edited, *ruled}
    controls = [c.id for c in suite.cases if c.role == "control" and c.id not in chosen]
    reasons = (
        (edited, f"added or edited since {since}"),
        (ruled, cause),
        (controls, "as controls"),
    )
    chosen.update(controls)
    why = "; ".join(f"{_listed(ids)} {reason}" for ids, reason in reasons if ids)
    cases = tuple(name for name in every if name in chosen)
    return Changes(cases, edited, f"{len(cases)} of {len(every)} cases: {why}")


def _as_ref(name: str, git: Git | None, suite: Suite) -> str:
    """Spells the word after `--changed` as a ref. Refuses it if it may be the path to run."""
    if not os.path.exists(os.path.expanduser(name)):  # noqa: PTH110, PTH111 (a ref may be too long)
        return name
    hint = f"to run only the suites in it, put it first: `{name} --changed`"
    if git and git.lookup(name):
        if Path(name).is_file():  # As a built program called `main` is.
            return f"{name}^0"
        hint = f'write "{name}^0" for the ref; {hint}'
        raise UsageError(f'--changed "{name}" is both a folder and a git ref', hint)
    is_own = suite.path.resolve().is_relative_to(Path(name).resolve())
    what = "the working tree" if is_own else "a path"
    raise UsageError(f'--changed "{name}" is {what}, not a commit, branch or tag', hint)


def _is_untouched(suite: Suite, ref: str, versions: Versions) -> bool:
    """Tells whether git's list of changes alone clears the suite, so that no old file is read."""
    if suite.read_from is None or suite.subject is None or suite.instructions or suite.tools:
        return False
    main = marker(suite.subject)
    # An instruction file may import any other.
    if main is None or main == suite.subject or main.name in INSTRUCTION_FILES:
        return False
    old = versions.old_tree(suite, ref, suite.path.resolve())
    differences = versions.differences(old)
    if not differences.surely_spare((suite.subject, suite.path, *suite.read_from)):
        return False
    return not affected_cases(suite, old, differences)


def _old(
    suite: Suite,
    ref: str,
    since: str,
    old_suite: Callable[[Path], Suite | None],
    versions: Versions,
) -> tuple[Suite, Tree]:
    """Reads the suite as it was at `ref`, and gives that version's files."""
    path = suite.path.resolve()
    tree = versions.old_tree(suite, ref, path)
    if suite.subject and not suite.instructions:
        with_subject = versions.subject_tree(suite, ref)
        tree = with_subject if with_subject.working == tree.working else tree
    tree.fetch(*map(tree.at, _likely_read(suite, tree.working)))
    if not tree.at(path).exists():
        raise _CannotTellError(f"it is new since {since}")
    old = old_suite(tree.at(path))
    if old is None or _scaffold_files(suite) - _scaffold_files(old):
        # It reads files from further away.
        tree.fetch(tree.folder)
        old = old_suite(tree.at(path))
    if old is None:
        raise _CannotTellError("its old version cannot be read")
    return old, tree


def _likely_read(suite: Suite, top: Path) -> Iterator[Path]:
    """Yields what reading the suite takes, short of the whole repository."""
    root = suite.root.resolve()
    yield from (path.resolve() for path in (suite.path, *suite.private))
    yield root / "evals" if root == top else root
    yield from (path for path in suite.read_from or () if path != top)
    yield from (path for case in suite.cases for path in case.test_sources)
    for folder in (above for above in (root, *root.parents) if above.is_relative_to(top)):
        yield from (folder / name for name in (*MANIFESTS, "plugin.json", "SKILL.md"))
    for source in (suite.instructions, suite.tools):
        if source and source.how == "file":
            yield Path(os.path.normpath(root / source.value))


def _scaffold_files(suite: Suite) -> set[str]:
    scaffolds = filter(None, (case.agent_input.scaffold for case in suite.cases))
    return {Path(file.path).name for scaffold in scaffolds for file in scaffold.beside}


def _edited(suite: Suite, old: Suite, tree: Tree, versions: Versions) -> tuple[str, ...]:
    before = {case.id: _substance(case, old.root) for case in old.cases}
    recoded = affected_cases(suite, tree, versions.differences(tree))
    return tuple(
        c.id
        for c in suite.cases
        if before.get(c.id) != _substance(c, suite.root) or c.id in recoded
    )


def _substance(case: Case, root: Path) -> Case:
    """Strips a case of where it was read from."""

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


async def _touched_cases(
    suite: Suite, old: Suite, ref: str, versions: Versions
) -> tuple[set[str], str]:
    """Finds the ids of the cases that a change of the subject bears on, and words the reason."""
    if _sources(suite) != _sources(old):
        raise _CannotTellError("it now takes its instructions or tools from elsewhere")
    if not (suite.subject or suite.instructions or suite.tools):
        return set(), ""
    if suite.tools and suite.tools.how == "url":
        raise _CannotTellError("a server at an address has no old version to compare with")
    now, before = await versions.working(suite), await versions.at(suite, ref)
    if before.content_hash() == now.content_hash():
        return set(), ""
    try:
        rules = _touched_rules(suite, before, now)
    except _CannotTellError:
        if not (affected := components.affected(suite, before, now)):
            raise
        changed, ids = affected
        return ids, f"for the change to {_listed(sorted(changed))}"
    ids = {case.id for case in suite.cases if not rules.isdisjoint(case.rules)}
    return ids, f"for the changed rules {_listed(sorted(rules))}"


def _touched_rules(suite: Suite, before: Arm, now: Arm) -> set[str]:
    if other := _other_parts(before).items() ^ _other_parts(now).items():
        raise _CannotTellError(f"{_listed(sorted({name for name, _ in other}))} changed")
    named = {sections.rule_key(rule) for case in suite.cases for rule in case.rules}
    if not named:
        raise _CannotTellError(
            "the text changed, and no case says under `rules` which part it tests"
        )
    keys = _changed_rules(_sections(before), _sections(now), named)
    return {rule for case in suite.cases for rule in case.rules if sections.rule_key(rule) in keys}


def _changed_rules(old: list[Passage], new: list[Passage], named: set[str]) -> set[str]:
    """Finds the `named` rules that account, beyond doubt, for every difference."""
    before, after = _by_place(old), _by_place(new)
    if added := [f'"{after[place].title}"' for place in after if place not in before]:
        raise _CannotTellError(f"{_listed(added)} is new, and may bear on any case")
    differing = [place for place in before if before[place] != after.get(place)]
    if not differing or list(after) != [place for place in before if place in after]:
        raise _CannotTellError("sections of the text were moved, or only its spacing changed")
    rules = {place: _rules_of(before[place], after.get(place), named) for place in differing}
    if bare := [f'"{before[place].title}"' for place in differing if not rules[place]]:
        raise _CannotTellError(f"{_listed(bare)} changed, and no case names a rule from there")
    return set().union(*rules.values())


def _by_place(passages: list[Passage]) -> dict[object, Passage]:
    seen: Counter[object] = Counter()
    places: dict[object, Passage] = {}
    for passage in passages:
        seen[passage.file, passage.headings] += 1
        places[passage.file, passage.headings, seen[passage.file, passage.headings]] = passage
    return places


def _rules_of(old: Passage, new: Passage | None, named: set[str]) -> set[str]:
    """Finds the rules of a changed section; none if a part of the change has no named rule."""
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
    is_frontmatter = not old.headings and opens_frontmatter(old.text)
    return set() if is_frontmatter else whole | (_ids("\n".join(texts)) & named)


def _ids(text: str) -> set[str]:
    labels = (label for forms in _LABEL.findall(text) for label in forms if label)
    return sections.declared_ids(text) | set(map(sections.rule_key, labels))


def _sources(suite: Suite) -> list[object]:
    return [
        source and structs.replace(source, place=_NOWHERE)
        for source in (suite.instructions, suite.tools)
    ]


def _sections(arm: Arm) -> list[Passage]:
    """Lists an arm's sections. A tool counts as one, and its name as a rule."""
    tools = [
        Passage("", (tool.name,), json.dumps(structs.astuple(tool)[1:]))
        for tool in (arm.toolset.tools if arm.toolset else ())
    ]
    return [*(sections.of_subject(arm.subject) if arm.subject else ()), *tools]


def _other_parts(arm: Arm) -> dict[str, str]:
    """Hashes each part that has no sections."""
    files: tuple[File, ...] = arm.subject.files if arm.subject else ()
    if arm.subject and arm.subject.kind == "file":
        files = tuple(file for file in files if file not in arm.subject.instruction_pages)
    parts = {file.path: digest(file) for file in files if not file.path.lower().endswith(".md")}
    if arm.toolset:
        parts["the server's instructions"] = digest(arm.toolset.name, arm.toolset.instructions)
        parts["code that a live tool may run"] = digest(arm.toolset.code_version)
    return parts
