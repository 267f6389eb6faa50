"""Skills as agents list them: the Agent Skills specification, and the room that a list has."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from liftcheck.diagnostics import Place, Problem, closest, shown
from liftcheck.formats import locate
from liftcheck.formats.documents import read_markdown
from liftcheck.formats.nodes import Node, quoted
from liftcheck.model.agent import AgentIdentity
from liftcheck.model.content import File
from liftcheck.model.subject import Subject
from liftcheck.subjects import Siblings

# The specification's limits, in characters. Codex cuts a description at the same length.
_NAME, _DESCRIPTION, _COMPATIBILITY = 64, 1024, 500
# Claude Code shows this much of `description` and `when_to_use` together.
_ENTRY = 1536
# Claude Code's whole list at a context of 200,000 tokens, its own skills included.
_LIST = 8000
# What its own skills leave of that, and of its list at a million tokens.
_CLAUDE_ROOM, _CLAUDE_LARGE_ROOM = 1600, 23_400
# Codex gives each entry the path of its file too.
_CODEX_ROOM, _CODEX_PATH = 21_760, " (file: r0/{}/SKILL.md)"
_KEYS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_SKILL_FILE = re.compile(r"(skills/[^/]+/)?SKILL\.md")
_SHELVED_SKILL_FILE = re.compile(r"(skills/)?[^/]+/SKILL\.md")


class Skill(NamedTuple):
    folder: Path
    front: Node

    def text(self, key: str) -> str:
        node = self.front.get(key)
        return ((node and node.text) or "").strip()

    @property
    def name(self) -> str:
        return self.text("name") or self.folder.name

    @property
    def is_listed(self) -> bool:
        return self.text("disable-model-invocation").lower() != "true"

    @property
    def summary(self) -> str:
        return " - ".join(filter(None, (self.text("description"), self.text("when_to_use"))))


class SkillList(NamedTuple):
    """What is wrong with the skills that an agent has together."""

    problems: tuple[Problem, ...]
    # The names of those that the model is not told of.
    unlisted: frozenset[str]


ListReader = Callable[[Path | None, frozenset[Path]], SkillList]


def read_list(shelf: Path | None, elsewhere: frozenset[Path]) -> SkillList:
    """Judges the list of the skills that lie in the folder `shelf`, and of these others."""
    skills = read_skills(sorted(elsewhere.union(locate.skills_on(shelf) if shelf else ())))
    unlisted = frozenset(skill.name for skill in skills if not skill.is_listed)
    return SkillList(tuple(list_problems(skills)), unlisted)


class Neighbours(NamedTuple):
    """The skills around a subject."""

    # Those that the settings load.
    loaded: Siblings = Siblings()
    # The names of those that a bare `--siblings` would load. It reads them, so it is called late.
    beside: Callable[[], Collection[str]] = tuple
    read_list: ListReader = read_list


def skill_files(subject: Subject) -> list[File]:
    """Lists the SKILL.md of each skill that an agent finds in the subject."""
    place = _SHELVED_SKILL_FILE if subject.own_names else _SKILL_FILE
    files = subject.files if subject.kind in ("skill", "plugin") else ()
    return [file for file in files if place.fullmatch(file.path)]


def read_skills(folders: Sequence[Path]) -> list[Skill]:
    """Reads the skills whose frontmatter parses. The others are reported with the subject."""
    skills = []
    for folder in folders:
        if page := read_markdown(folder / "SKILL.md", []):
            skills.append(Skill(folder, page.front or Node({}, shown(folder / "SKILL.md"), 1)))
    return skills


def problems_at(path: Path) -> Iterator[Problem]:
    """Checks a skill, or a folder or plugin of skills, that has no suite yet."""
    path = path.parent if path.name == "SKILL.md" else path
    folders = (
        [path] if locate.is_skill(path) else [*locate.skills_on(path), *locate.skills_in(path)]
    )
    skills = read_skills(folders)
    for skill in skills:
        yield from frontmatter_problems(skill)
    yield from list_problems(skills)


def frontmatter_problems(skill: Skill) -> Iterator[Problem]:
    """Warns of faults in the frontmatter, which some agents forgive and others refuse."""
    for key, fault, hint in _faults(skill):
        message = f"{fault}, which breaks the Agent Skills specification"
        yield skill.front.key_place(key).warning("skill-frontmatter", message, hint)
    description, summary = skill.text("description"), skill.summary
    if len(description) > _DESCRIPTION:
        claude = f" and Claude Code after {_ENTRY:,}" if len(summary) > _ENTRY else ""
        message = (
            f"the description has {len(description):,} characters, and the specification allows"
            f" {_DESCRIPTION:,}: Codex cuts it there{claude}, from"
            f" {quoted(description[_DESCRIPTION:], 40)} on"
        )
    elif len(summary) > _ENTRY:
        message = (
            f'"description" and "when_to_use" have {len(summary):,} characters, and Claude Code'
            f" cuts them after {_ENTRY:,}, from {quoted(summary[_ENTRY:], 40)} on"
        )
    else:
        return
    hint = "shorten it, and say first when the skill is to be used"
    yield skill.front.key_place("description").warning("description-cut", message, hint)


def list_problems(skills: Sequence[Skill]) -> Iterator[Problem]:
    """Finds what is wrong with these skills as one set."""
    first_called: dict[str, Skill] = {}
    for skill in skills:
        if (first := first_called.setdefault(skill.name, skill)) is not skill:
            message = f"{shown(first.folder)} is called {quoted(skill.name)} too"
            hint = "rename one, since an agent can load only one of them"
            yield skill.front.key_place("name").warning("duplicate-id", message, hint)
    sizes = _claude_entries(skills)
    if sum(sizes.values()) > _LIST:
        message = "; ".join(filter(None, (_claude_overflow(sizes), _codex_overflow(skills))))
        longest = ", ".join(sorted(sizes, key=sizes.__getitem__, reverse=True)[:3])
        hint = f"shorten them, starting with {longest}"
        yield Place(shown(skills[0].folder.parent)).warning("description-cut", message, hint)


def list_overflow(skills: Sequence[Skill], agent: AgentIdentity) -> str | None:
    """Says how this agent may fail to show the model every description."""
    if agent.name == "codex":
        return _codex_overflow(skills)
    model, sizes = agent.model or "", _claude_entries(skills)
    # Its aliases, and models from version 5 on, have the large context.
    may_be_small = re.search(r"claude\D*[34]\b", model) and "[1m]" not in model
    fits = sum(sizes.values()) <= (_CLAUDE_ROOM if may_be_small else _CLAUDE_LARGE_ROOM)
    return None if agent.name != "claude" or fits else _claude_overflow(sizes)


def _claude_entries(skills: Sequence[Skill]) -> dict[str, int]:
    listed = (skill for skill in skills if skill.is_listed)
    return {skill.name: len(f"- {skill.name}: {skill.summary[:_ENTRY]}\n") for skill in listed}


def _claude_overflow(sizes: dict[str, int]) -> str:
    return (
        f"the names and descriptions of these {len(sizes)} skills take {sum(sizes.values()):,}"
        f" characters, and Claude Code drops whole descriptions past about {_CLAUDE_ROOM:,} at a"
        f" context of 200,000 tokens, or {_CLAUDE_LARGE_ROOM:,} at a million"
    )


def _codex_overflow(skills: Sequence[Skill]) -> str | None:
    entries = (
        f"- {skill.name}: {skill.text('description')[:_DESCRIPTION]}"
        f"{_CODEX_PATH.format(skill.name)}\n"
        for skill in skills
    )
    if (size := sum(map(len, entries))) <= _CODEX_ROOM:
        return None
    return f"Codex shortens descriptions, as its list needs {size:,} characters of {_CODEX_ROOM:,}"


def _faults(skill: Skill) -> Iterator[tuple[str, str, str]]:
    """Yields each faulty key, what is wrong with it, and the remedy."""
    front = skill.front
    if not front.mapping:
        hint = "start the file with name and description between two lines of ---"
        yield "name", "there is no frontmatter", hint
        return
    meant = {near: key for key in front.mapping if (near := closest(key, _KEYS)) and near != key}
    for near, key in meant.items():
        if near not in front.mapping:
            yield key, f"the key {quoted(key)} is misspelt", f'write "{near}"'
    for key in ("name", "description", "license", "compatibility"):
        node = front.get(key)
        if node and node.text is None:
            yield key, f'"{key}" is {node.describe()}, not text', "put it in quotes"
        elif key in _KEYS[:2] and not skill.text(key) and key not in meant:
            yield key, f'there is no "{key}"', "add it, or some agents will not load the skill"
    if fault := _name_fault(skill.text("name"), skill.folder):
        yield "name", f"the name {quoted(skill.text('name'))} {fault[0]}", fault[1]
    if len(skill.text("compatibility")) > _COMPATIBILITY:
        yield "compatibility", f'"compatibility" is over {_COMPATIBILITY} characters', "shorten it"
    metadata = front.get("metadata")
    if metadata and metadata.mapping is None:
        yield "metadata", f'"metadata" is {metadata.describe()}', "write lines of `key: text`"


def _name_fault(name: str, folder: Path) -> tuple[str, str] | None:
    if len(name) > _NAME:
        return f"is over {_NAME} characters", "shorten it"
    if name and (name != name.lower() or not all(part.isalnum() for part in name.split("-"))):
        return "is not lower-case words with single hyphens between", "write it like pdf-forms"
    # The top of a repository is called whatever it was cloned as.
    if name and name != folder.name and not locate.exists(folder, ".git"):
        return f"is not that of its folder, {quoted(folder.name)}", "rename one of them"
    return None
