"""Puts an instruction file where a program loads it by its own rules, imports included."""

import os
import posixpath
import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from liftcheck.agents.coding.launch import Launch
from liftcheck.model.content import File
from liftcheck.model.subject import IMPORTED_PAGES, INSTRUCTION_FILES, Subject
from liftcheck.system.workspace import Workspace, moved_to
from liftcheck.text import decode_lossy

# Claude Code loads these with the folder's CLAUDE.md, and so would in one arm only.
_LOADED_ALONG = (".claude", "CLAUDE.local.md")


class StagedInstructions(NamedTuple):
    # For the file in the program's own folder, where the subject has no place in the trial's.
    user_text: str | None
    # Where the program is to look in the trial's folder: at its top, and beside a nested subject.
    project_files: list[Path]


def stage_instructions(launch: Launch, name: str) -> StagedInstructions:
    """Stages a subject that is an instruction file, for a program that looks for `name`."""
    subject, checkout = launch.task.subject, launch.workspace.checkout
    real = PurePosixPath((checkout and checkout.instruction_path) or name)
    is_nested = real.name in INSTRUCTION_FILES and not real.parent.name.startswith(".")
    wanted = str(real.with_name(name)) if is_nested else name
    project_files = [launch.workspace.folder / path for path in dict.fromkeys((name, wanted))]
    if not subject or subject.kind != "file":
        return StagedInstructions(None, project_files if checkout else [])
    user_text = _stage(launch, subject, name, wanted)
    return StagedInstructions(user_text, project_files if checkout or user_text is None else [])


def _stage(launch: Launch, subject: Subject, name: str, wanted: str) -> str | None:
    """Puts the subject at `wanted`, or else returns the text for the program's own folder."""
    workspace, real = launch.workspace, launch.workspace.instruction_path
    main, *imported = files = subject.instruction_pages if workspace.checkout else subject.files
    # Only the programs that have a name of their own for the file follow an import.
    follows_imports = name != "AGENTS.md"
    # An imported file that the program looks for itself, as where CLAUDE.md is only `@AGENTS.md`.
    native = next((f for f in imported if f.path.removeprefix("../") == name != main.path), None)
    if not follows_imports:
        unread = (file.path for file in subject.files[1:] if file is not native)
        launch.cannot_load("a file through an @import", unread)
    if real == wanted or (real, name) == (".claude/CLAUDE.md", "CLAUDE.md"):
        return None
    if native:
        is_imported = follows_imports and f"@{main.path}" in native.text
        if main.text.strip() != f"@{native.path}" and not is_imported:
            launch.cannot_load(f"an instruction file beside {name}", [main.path])
        wanted = real or main.path
    if _place_in_project(workspace, moved_to(wanted, files), name):
        return None
    if real and follows_imports and _imports(workspace.folder, wanted, real):
        return None
    if native or not (follows_imports and imported):
        return (native or main).text
    # Deep enough for the imports that lead upwards.
    depth = max(file.path.count("../") for file in imported)
    path = f"instructions/{'sub/' * depth}{main.path}"
    launch.place(moved_to(path, files), launch.config)
    return f"@./{path}\n"


def _place_in_project(workspace: Workspace, files: list[File], name: str) -> bool:
    """Places the files, unless one would leave the folder or take the place of another."""
    folder = workspace.folder
    has_company = name == "CLAUDE.md" and any((folder / n).exists() for n in _LOADED_ALONG)
    if (has_company and not workspace.checkout) or any(f.path.startswith("../") for f in files):
        return False
    new = [file for file in files if file.path not in workspace.placed]
    taken = [file for file in new if os.path.lexists(folder / file.path)]
    # The case's own package.json is the one that an import of it means.
    if any(file is files[0] or file.path.endswith(IMPORTED_PAGES) for file in taken):
        return False
    for file in new:
        if file not in taken:
            workspace.place_in_project(file)
    return True


def _imports(folder: Path, path: str, imported: str) -> bool:
    """Whether the repository's file at `path` mentions the other as an import."""
    relative = posixpath.relpath(f"/{imported}", f"/{posixpath.dirname(path)}")
    text = decode_lossy((folder / path).read_bytes()) if (folder / path).is_file() else ""
    return bool(re.search(rf"@(\./)?{re.escape(relative)}", text))
