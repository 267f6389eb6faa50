"""Where a scaffold runs, and what it leaves in a trial's folder that leads back there."""

import os
from pathlib import Path

from liftcheck.model.agent import Isolation
from liftcheck.model.suite import Scaffold
from liftcheck.system import folders
from liftcheck.system.snapshot import Snapshot


def own_place(scaffold: Scaffold, isolation: Isolation) -> str | None:
    """The folder that the scaffold's files were read from, if it is here and still holds them."""
    if scaffold.base is None or isolation.suite_root is None or isolation.confines_own_code:
        return None
    base = Path(os.path.normpath(Path(isolation.suite_root, scaffold.base))).resolve()
    files = (f for f in (scaffold.script, *scaffold.beside) if not f.path.startswith(".git/"))
    try:
        is_same = all((base / file.path).read_bytes() == file.content for file in files)
    except OSError:
        return None
    return str(base) if is_same else None


def files_naming(base: str, made: Snapshot) -> list[str]:
    """The links and the text files that hold a path below `base`, as a stub may."""
    texts = (state.file for state in made.files.values() if not state.file.is_binary)
    return [
        *(name for name, target in made.links.items() if f"{target}/".startswith(f"{base}/")),
        *(file.path for file in texts if os.fsencode(f"{base}/") in file.content),
    ]


def redirect(folder: Path, names: list[str], base: str, copy: str) -> None:
    """Makes these links and files lead to the copy, since a trial cannot read the repository."""
    for name in names:
        if (path := folder / name).is_symlink():
            target = copy + str(path.readlink()).removeprefix(base)
            folders.cleared(folder, name).symlink_to(target)
        else:
            mode, content = path.stat().st_mode, path.read_bytes()
            content = content.replace(os.fsencode(f"{base}/"), os.fsencode(f"{copy}/"))
            # It may be a hard link to one of the user's files.
            folders.cleared(folder, name).write_bytes(content)
            path.chmod(mode)
