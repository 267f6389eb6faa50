"""Finds the repository, and the skills and plugins around a path."""

import os
from pathlib import Path

from liftcheck.diagnostics import Place, Problem, shown
from liftcheck.formats.documents import read_data, read_text
from liftcheck.formats.nodes import Node
from liftcheck.formats.reader import Search
from liftcheck.model.subject import INSTRUCTION_FILES
from liftcheck.text import folded, frontmatter_fields

_MANIFEST = ".claude-plugin/plugin.json"
_MARKERS = ("SKILL.md", _MANIFEST, ".codex-plugin/plugin.json", "gemini-extension.json")
SKIPPED_FOLDERS = frozenset(
    (
        *(".git", ".hg", ".svn", ".jj", ".liftcheck", "node_modules", "site-packages"),
        *(".venv", ".tox", ".nox", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"),
        *(".hypothesis", ".cache", ".next", ".yarn", ".pnpm-store", ".terraform", ".gradle"),
        *(".worktrees", "__MACOSX"),
    )
)
SHELVES = ("skills", "agents", "commands", "hooks")
_SKILL_HOMES = ("skills", ".", ".claude/skills", ".agents/skills")
_PROJECT_SKILLS = (".claude/skills", ".agents/skills", "skills")
_LEVELS_OUTSIDE_A_REPOSITORY = 5


def as_on_disk(path: Path) -> Path:
    """Respells an absolute path as the disk lists it, where the disk ignores letter case.

    Git does not, and would find nothing under the other spelling.
    """
    respelt = Path(path.anchor)
    for step in path.parts[1:]:
        # A listing is slow, and needless where the disk tells the two cases apart.
        may_differ = not step.isascii() or exists(respelt, step.swapcase())
        if may_differ and exists(respelt, step) and step not in (names := entries(respelt)):
            step = next((name for name in names if folded(name) == folded(step)), step)
        respelt /= step
    return respelt


def top_of(path: Path) -> Path:
    """Finds the repository; without one, the folder that holds `evals/`, or else that of `path`."""
    return repository_of(path) or root_of(path)


def repository_of(path: Path) -> Path | None:
    return next((folder for folder in (path, *path.parents) if exists(folder, ".git")), None)


def root_of(path: Path) -> Path:
    """Finds the folder that a suite's paths start from."""
    folder = path if path.is_dir() else path.parent
    for candidate in (folder, *folder.parents[:2]):
        if candidate.name.lower() == "evals":
            return candidate.parent
        if (candidate / "evals").is_dir() or is_skill_or_plugin(candidate):
            break
    return folder


def is_skill_or_plugin(folder: Path) -> bool:
    return any(exists(folder, marker) for marker in _MARKERS)


def instruction_files(folder: Path) -> list[Path]:
    return [folder / name for name in INSTRUCTION_FILES if (folder / name).is_file()]


def subject_in(folder: Path) -> Path | None:
    """Finds a skill or plugin; else an instruction file; else the skills that the folder holds."""
    if is_skill_or_plugin(folder):
        return folder
    if files := instruction_files(folder):
        return files[0]
    skills = list(folder.glob("skills/*/SKILL.md"))
    if len(skills) > 1 or (folder / "hooks/hooks.json").is_file():
        return folder
    skills = skills or list(folder.glob(".claude/skills/*/SKILL.md"))
    if len(skills) == 1:
        return skills[0].parent
    shelves = (folder / home for home in _SKILL_HOMES)
    return next((shelf for shelf in shelves if len(skills_on(shelf)) > 1), None)


def exists(folder: Path, name: str) -> bool:
    """Tells whether the name exists. One that is invalid or out of reach does not."""
    return os.path.exists(f"{folder}/{name}")  # noqa: PTH110


def entries(folder: Path) -> dict[str, bool]:
    """Lists the folder's names in order, each with whether it is a folder; or nothing."""
    try:
        with os.scandir(folder) as listing:
            # The entry's own `is_dir` would raise for a link that leads in a circle.
            return dict(sorted((entry.name, os.path.isdir(entry)) for entry in listing))  # noqa: PTH112
    except OSError:
        return {}


def upwards(folder: Path) -> list[Path]:
    """Lists the folder and those above it, as far as the top of its repository."""
    chain, top = [folder, *folder.parents], repository_of(folder)
    return chain[: chain.index(top) + 1 if top else _LEVELS_OUTSIDE_A_REPOSITORY]


def wider(top: Path, folder: Path) -> Path:
    """Moves `top` up to `folder` where it lies inside that, and is no repository."""
    return folder if folder in top.parents and not exists(top, ".git") else top


def is_skill(folder: Path) -> bool:
    return exists(folder, "SKILL.md")


def manifest_of(folder: Path) -> Path | None:
    if exists(folder, _MANIFEST):
        return folder / _MANIFEST
    # Plugins of other programs have a bare plugin.json too.
    if exists(folder, "plugin.json") and any(exists(folder, shelf) for shelf in SHELVES):
        return folder / "plugin.json"
    return None


def manifest_value(plugin: Path, key: str) -> Node | None:
    """Reads one key of a plugin's manifest. Its faults are reported where the subject is read."""
    path = manifest_of(plugin)
    manifest = read_data(path, []) if path else None
    return manifest.get(key) if manifest else None


def enclosing_plugin(folder: Path) -> Path | None:
    return next(filter(manifest_of, upwards(folder)), None)


def enclosing_skill(folder: Path) -> Path | None:
    return next(filter(is_skill, upwards(folder)), None)


def skills_in(plugin: Path) -> list[Path]:
    return skills_on(plugin / "skills")


def skills_on(shelf: Path) -> list[Path]:
    """Lists the skills that lie directly in this folder."""
    return [shelf / name for name in entries(shelf) if is_skill(shelf / name)]


def skills_of(subject: Path) -> list[Path]:
    """Lists the skills of a skill, a plugin or a folder of skills."""
    return [subject] if is_skill(subject) else skills_in(subject) or skills_on(subject)


def neighbours(subject: Path | None, root: Path) -> list[Path]:
    """Lists the skills that are installed together with the subject, which may be among them."""
    if subject and is_skill(subject):
        # What lies beside a repository is other projects.
        is_alone = exists(subject, ".git") and subject.parent.name != "skills"
        return [subject] if is_alone else skills_on(subject.parent)
    folder = subject.parent if subject and subject.is_file() else root
    shelves = (above / home for above in (folder, top_of(folder)) for home in _PROJECT_SKILLS)
    own = (subject, subject / "skills") if subject else ()
    return next(filter(None, (skills_on(shelf) for shelf in shelves if shelf not in own)), [])


def skill_name(skill: Path) -> str:
    name = frontmatter_fields(read_text(skill / "SKILL.md", []) or "").get("name")
    return (isinstance(name, str) and name) or skill.name


def is_called(skill: Path, name: str) -> bool:
    """Tells whether the skill goes by this name, which may be given as `plugin:skill`."""
    return name.rpartition(":")[2] in (skill.name, skill_name(skill))


def skills_under(top: Path, search: Search) -> list[Path]:
    """Lists every skill in the repository, but for copies and test data."""
    if top not in search.skills:
        skills = search.skills[top] = []
        for folder, folders, files in os.walk(top):
            skills += [Path(folder)] if "SKILL.md" in files else []
            skipped = (*SKIPPED_FOLDERS, "evals", "fixtures", "skill-snapshot", "worktrees")
            folders[:] = [] if "pyvenv.cfg" in files else sorted(set(folders).difference(skipped))
    return search.skills[top]


def outermost_skills(folder: Path) -> list[Path]:
    """Lists the skills at any depth, but for those among another's examples or templates."""
    skills = skills_under(folder, Search(folder, folder))
    return [skill for skill in skills if set(skill.parents).isdisjoint(skills)]


def skill_called(name: str, root: Path, search: Search) -> Path | None:
    """Finds the nearest skill of this name, or else the one whose path is most like `root`."""
    if near := skill_near(name, root):
        return near
    skills = skills_under(search.top, search)
    anywhere = [skill for skill in skills if skill.name == name]
    anywhere = anywhere or [skill for skill in skills if is_called(skill, name)]
    shared = [len(set(skill.parts) & set(root.parts)) for skill in anywhere]
    best = [skill for skill, steps in zip(anywhere, shared, strict=True) if steps == max(shared)]
    return best[0] if len(best) == 1 else None


def doubt_about(subject: Path | None, root: Path, place: Place, search: Search) -> list[Problem]:
    """Warns where a format for skills took an instruction file, which may be for contributors."""
    if subject is None or not subject.is_file() or not (skills := skills_under(root, search)):
        return []
    message = (
        f"the suite names no skill, so {subject.name} is taken as its subject,"
        f" though {shown(skills[0])} is a skill"
    )
    hint = 'name the subject with --subject PATH, or with "skill_name" in an evals.json'
    return [place.warning("two-subjects", message, hint)]


def evals_folder(file: Path) -> Path | None:
    return next((folder for folder in upwards(file.parent) if folder.name == "evals"), None)


def skill_near(name: str, root: Path) -> Path | None:
    """Finds the skill of this name that holds `root`, or lies on a shelf above it."""
    around = enclosing_skill(root)
    if around and name in (around.name, skill_name(around)):
        return around
    above = (skill for folder in upwards(root) for skill in skills_in(folder))
    return shelved_skill(name, root) or next((s for s in above if skill_name(s) == name), None)


def shelved_skill(name: str, root: Path) -> Path | None:
    """Finds the nearest skill whose folder has this name."""
    if "/" in name or name in (".", ".."):
        return None
    places = (folder / shelf / name for folder in upwards(root) for shelf in _SKILL_HOMES)
    return next(filter(is_skill, places), None)
