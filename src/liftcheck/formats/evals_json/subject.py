"""Finds the skill or plugin that an `evals.json` is about. `root` holds its `evals/`."""

import os
import re
from pathlib import Path

from liftcheck.checks import Triggers
from liftcheck.formats import locate
from liftcheck.formats.reader import Search
from liftcheck.formats.values import Fields
from liftcheck.model.suite import Case

_PATH_KEYS = ("skill_path", "skill_dir", "skill_file", "skill_md", "plugin_path")
_NAME_ENDING = re.compile(r"([-_.](evals?|tests?|cases|triggers?|queries))+$")


def of_file(path: Path, root: Path, top: Fields, declared: str, search: Search) -> Path | None:
    """Finds the subject of the cases that name none. `declared` is the file's name for it."""
    given = top.first(*_PATH_KEYS)
    typed = given.node.text if given else declared if "/" in declared else None
    for base in (root, path.parent, search.top) if typed else ():
        folder = locate.as_on_disk(Path(os.path.normpath(base / (typed or ""))))
        folder = folder.parent if folder.name == "SKILL.md" else folder
        is_subject = locate.is_skill(folder) or locate.manifest_of(folder)
        if is_subject and folder.resolve().is_relative_to(search.top):
            top.take(given.key)
            return folder
    subject = _declared(root, declared) if declared else _undeclared(root)
    is_skill = subject is not None and locate.is_skill(subject)
    if subject and is_skill and (declared or path.is_relative_to(subject)):
        return subject
    # That was a guess, which a skill beats that is called like the suite, its folder or its file.
    names = [path.parent.name] if path.parent not in (root, root / "evals") else []
    if subject is None or subject.is_file() or is_skill:
        names = [*filter(None, [declared]), *names, _NAME_ENDING.sub("", path.stem)]
    if root != search.top and not declared and not (subject and subject.is_relative_to(root)):
        names.append(root.name)
    return next(filter(None, (locate.skill_called(name, root, search) for name in names)), subject)


def of_case(named: str | None, usual: Path | None, root: Path, search: Search) -> Path | None:
    if named is None or (usual and locate.is_skill(usual) and locate.is_called(usual, named)):
        return usual
    own = locate.skill_called(named, root, search)
    # A plugin's skills are tested together.
    is_in_plugin = own and usual and usual in own.parents and locate.manifest_of(usual)
    return usual if is_in_plugin else own or usual


def widened(subject: Path | None, own_names: set[str], cases: tuple[Case, ...]) -> Path | None:
    """Gives the subject's plugin where the cases choose between its skills, else the subject."""
    rules = (check.rule for case in cases for check in case.checks)
    others = {rule.skill for rule in rules if isinstance(rule, Triggers) and rule.skill} - own_names
    plugin = locate.enclosing_plugin(subject) if subject and others else None
    return plugin if plugin and any(s.name in others for s in locate.skills_in(plugin)) else subject


def _declared(root: Path, name: str) -> Path | None:
    if locate.is_skill(root):
        return root
    if skill := locate.skill_near(name, root) or locate.enclosing_skill(root):
        return skill
    is_plugin = locate.manifest_of(root) or (name == root.name and locate.skills_of(root))
    return root if is_plugin else None


def _undeclared(root: Path) -> Path | None:
    if locate.manifest_of(root):
        return root
    skill = locate.enclosing_skill(root) or locate.shelved_skill(root.name, root)
    if skill is None and (skills := locate.skills_in(root)):
        return skills[0] if len(skills) == 1 else root
    return skill or locate.enclosing_plugin(root) or locate.subject_in(root)
