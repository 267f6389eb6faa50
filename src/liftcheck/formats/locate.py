"""Finds the repository, and the subject that a suite is about."""

from pathlib import Path

from liftcheck.model.subject import INSTRUCTION_FILES

_MARKERS = (
    ".claude-plugin/plugin.json",
    ".codex-plugin/plugin.json",
    "gemini-extension.json",
    "SKILL.md",
)


def top_of(path: Path) -> Path:
    """The repository; without one, the folder that holds `evals/`, or else that of `path`."""
    folder = path if path.is_dir() else path.parent
    above = (folder, *folder.parents)
    return next((one for one in above if (one / ".git").exists()), root_of(path))


def root_of(path: Path) -> Path:
    """The folder that a suite's paths start from."""
    folder = path if path.is_dir() else path.parent
    for one in (folder, *folder.parents[:2]):
        if one.name.lower() == "evals":
            return one.parent
        if (one / "evals").is_dir() or is_skill_or_plugin(one):
            break
    return folder


def is_skill_or_plugin(folder: Path) -> bool:
    return any((folder / marker).is_file() for marker in _MARKERS)


def instruction_files(folder: Path) -> list[Path]:
    return [folder / name for name in INSTRUCTION_FILES if (folder / name).is_file()]


def subject_in(folder: Path) -> Path | None:
    """A skill or plugin; else an instruction file; else the skills that the folder holds."""
    if is_skill_or_plugin(folder):
        return folder
    if files := instruction_files(folder):
        return files[0]
    skills = list(folder.glob("skills/*/SKILL.md"))
    if len(skills) > 1 or (folder / "hooks/hooks.json").is_file():
        return folder
    skills = skills or list(folder.glob(".claude/skills/*/SKILL.md"))
    return skills[0].parent if len(skills) == 1 else None
