"""Which of a suite's cases a change since some commit can have affected."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec import Struct, structs

from liftcheck.checks import Script, Triggers
from liftcheck.diagnostics import LiftcheckError, Place, UsageError, shown
from liftcheck.display.wording import names
from liftcheck.model.checks import Check
from liftcheck.model.content import File, digest
from liftcheck.model.subject import INSTRUCTION_FILES, Arm
from liftcheck.model.suite import Case, Loaded, Suite
from liftcheck.subjects import components, sections
from liftcheck.subjects.check_code import affected_cases
from liftcheck.subjects.git import Git, NoOldVersion, repository_top
from liftcheck.subjects.reading import MANIFESTS, marker, text_path
from liftcheck.subjects.sections import Passage
from liftcheck.subjects.tree import Tree
from liftcheck.subjects.versions import Versions
from liftcheck.text import opens_frontmatter

# To read this many old suites costs about what it does to list all changes of a large repository.
_FEW_SUITES = 5
_listed = partial(names, most=8)
_NOWHERE = Place("")
# A suite that names no subject finds it by these.
_MARKERS = (*MANIFESTS, *INSTRUCTION_FILES, "plugin.json", "SKILL.md", "hooks/hooks.json")
_ITEM = re.compile(r"(?:[-*+]|\d+[.)])\s")
# A label that opens a line, as in `- **Links**: keep them` or `links: keep them`.
_LABEL = re.compile(r"^\s*(?:(?:[-*+|]|\d+[.)])\s+)?(?:\*\*(.+?)\*\*|`(.+?)`:|([\w-]+):\s)", re.M)


class Changes(Struct, frozen=True):
    """The cases that were chosen, and the reason."""

    cases: tuple[str, ...]
    # Those that were added or edited.
    edited: tuple[str, ...]
    # Those that are to run even if the text is as it was.
    for_own_sake: tuple[str, ...]
    why: str


class Surroundings(Protocol):
    """What bears on a command's suites from outside them."""

    suite_count: int

    @property
    def program_files(self) -> set[Path]:
        """The repository's files that the agent is made of."""

    def load(self, path: Path) -> Loaded:
        """Reads the suites at a path, with no regard to the flags."""

    def changed_settings(self, old: Tree) -> list[str]:
        """Names the settings that shape a trial or its grade, and were otherwise in `old`."""

    def changed_siblings(self, suite: Suite, old: Tree) -> list[Path]:
        """Lists the skills beside the subject that the agent is now told otherwise about."""


class _CannotTellError(LiftcheckError):
    """Any case may be affected, for the reason given."""


async def changes(suite: Suite, ref: str, versions: Versions, around: Surroundings) -> Changes:
    """Chooses the cases of a suite that a change since `ref` can have affected."""
    every = tuple(case.id for case in suite.cases)
    edited = for_own_sake = every
    since = ref
    git = versions.git(top) if (top := repository_top(suite.root)) else None
    ref = _as_ref(ref, git, suite)
    # What others changed on `ref` in the meantime is not this branch's to pay or to answer for.
    if git and (fork := git.fork_point(ref)):
        ref, since = fork, f"this branch left {ref}"
    unchanged = Changes((), (), (), f"neither the text nor a case has changed since {since}")
    is_one_of_many = around.suite_count > _FEW_SUITES
    if is_one_of_many and git and git.lookup(ref) and _is_untouched(suite, ref, versions, around):
        return unchanged
    try:
        old, tree = _old(suite, ref, since, versions, around)
        edited = _edited(suite, old, tree, versions)
        _require_same_footing(suite, old, tree, versions, around)
        siblings = _rivals(suite, tree, around)
        rivalled = [c.id for c in suite.cases if siblings and c.id not in edited and _triggers(c)]
        for_own_sake = (*edited, *rivalled)
        _require_same_program(suite, tree, versions, around)
        touched, cause = await _touched_cases(suite, ref, versions)
    except (_CannotTellError, NoOldVersion) as reason:
        return Changes(every, edited, for_own_sake, f"the whole suite, because {reason.message}")
    if not for_own_sake and not touched:
        return unchanged
    ruled = [c.id for c in suite.cases if c.id not in for_own_sake and c.id in touched]
    chosen = {*for_own_sake, *ruled}
    controls = [c.id for c in suite.cases if c.role == "control" and c.id not in chosen]
    reasons = (
        (edited, f"added or edited since {since}"),
        (rivalled, f"for the change to {_listed([skill.name for skill in siblings])}"),
        (ruled, cause),
        (controls, "as controls"),
    )
    chosen.update(controls)
    why = "; ".join(f"{_listed(ids)} {reason}" for ids, reason in reasons if ids)
    cases = tuple(name for name in every if name in chosen)
    return Changes(cases, edited, for_own_sake, f"{len(cases)} of {len(every)} cases: {why}")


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


def _is_untouched(suite: Suite, ref: str, versions: Versions, around: Surroundings) -> bool:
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
    if around.changed_settings(old) or _rivals(suite, old, around):
        return False
    return not (
        _may_have_read(suite, differences.deleted) or affected_cases(suite, old, differences)
    )


def _may_have_read(suite: Suite, deleted: list[Path]) -> bool:
    """Tells whether the suite may have used one of these, and now finds another file or none."""
    scaffolds = (case.agent_input.scaffold for case in suite.cases)
    if any(scaffold and scaffold.base is not None for scaffold in scaffolds):
        return bool(deleted)
    if suite.subject is None or suite.subject == suite.root:
        return False
    # A skill that is called like the suite can only have taken the place of a namesake.
    name = suite.root.name
    skill = f"{name}/SKILL.md" if suite.subject.name == name else "SKILL.md"
    markers = tuple(f"/{skill if file == 'SKILL.md' else file}" for file in _MARKERS)
    inside = f"{suite.root.as_posix()}/"
    return any(f.startswith(inside) or f.endswith(markers) for f in map(Path.as_posix, deleted))


def _old(
    suite: Suite, ref: str, since: str, versions: Versions, around: Surroundings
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
    versions.differences(tree).fetch_deleted()
    old = _old_suite(suite, tree, around)
    is_alike = old and _has_same_subject(suite, old, tree)
    if not (old and is_alike) or _scaffold_files(suite) - _scaffold_files(old):
        # It reads files from further away.
        tree.fetch(tree.folder)
        old = _old_suite(suite, tree, around)
    if old is None:
        raise _CannotTellError("its old version cannot be read")
    return old, tree


def _old_suite(suite: Suite, tree: Tree, around: Surroundings) -> Suite | None:
    """Picks the old suite of the same subject, if any, as a file may hold the cases of several."""
    path = suite.path.resolve()
    alike = [old for old in around.load(tree.at(path)).suites if old.format == suite.format]
    same = [old for old in alike if _has_same_subject(suite, old, tree)]
    if same or not (alike and suite.subject):
        return next(iter(same or alike), None)
    # What the old suite names is no guide to a subject that a flag names, or that is a submodule's.
    is_typed = all(own.subject != suite.subject for own in around.load(path).suites)
    if is_typed or repository_top(suite.subject) != tree.working:
        subject = tree.at(text_path(suite))
        return structs.replace(alike[0], subject=subject, instructions=suite.instructions)
    return alike[0]


def _has_same_subject(suite: Suite, old: Suite, tree: Tree) -> bool:
    if not (suite.subject and old.subject):
        return suite.subject == old.subject
    return os.path.realpath(tree.at(text_path(suite))) == os.path.realpath(text_path(old))


def _likely_read(suite: Suite, top: Path) -> Iterator[Path]:
    """Yields what reading the suite takes, short of the whole repository."""
    root = suite.root.resolve()
    yield from (path.resolve() for path in (suite.path, *suite.private))
    yield root / "evals" if root == top else root
    yield from (path for path in suite.read_from or () if path != top)
    yield from (path for case in suite.cases for path in case.test_sources)
    for folder in (above for above in (root, *root.parents) if above.is_relative_to(top)):
        yield from (folder / name for name in _MARKERS)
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


def _rivals(suite: Suite, old: Tree, around: Surroundings) -> list[Path]:
    """Lists the changed siblings that may now win or lose the prompt of a `triggers` case."""
    return around.changed_siblings(suite, old) if any(map(_triggers, suite.cases)) else []


def _triggers(case: Case) -> bool:
    return any(isinstance(check.rule, Triggers) for check in case.checks)


def _require_same_footing(
    suite: Suite, old: Suite, tree: Tree, versions: Versions, around: Surroundings
) -> None:
    """Rules out a change to what all cases share, which no edit to the text would show."""
    if old.scoring != suite.scoring:
        raise _CannotTellError("its scoring changed")
    if _sources(suite) != _sources(old) or not _has_same_subject(suite, old, tree):
        raise _CannotTellError("it now takes its text or tools from elsewhere")
    if settings := around.changed_settings(tree):
        raise _CannotTellError(f"the settings changed in {_listed(settings)}")
    # An old version has today's submodules.
    home = suite.subject and repository_top(suite.subject)
    if home and home != tree.working and home in versions.differences(tree).files:
        raise _CannotTellError(f"the submodule {shown(home)} changed")


def _require_same_program(
    suite: Suite, tree: Tree, versions: Versions, around: Surroundings
) -> None:
    """Rules out an edit to the agent's own code, which holds the text if the suite names none."""
    if suite.subject or suite.instructions or suite.tools:
        return
    if edited := around.program_files & versions.differences(tree).files:
        raise _CannotTellError(f"{_listed(sorted(map(shown, edited)))} changed")


async def _touched_cases(suite: Suite, ref: str, versions: Versions) -> tuple[set[str], str]:
    """Finds the ids of the cases that a change of the subject bears on, and words the reason."""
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
