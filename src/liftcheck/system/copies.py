"""Recognises the subject in a folder that should not hold it."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from liftcheck import limits
from liftcheck.model.content import File
from liftcheck.model.subject import INSTRUCTION_FILES
from liftcheck.system import process
from liftcheck.system.environment import inert_git
from liftcheck.text import decode_lossy

# Where instructions are kept. Code that a skill quotes as an example is no copy of the skill.
DOCUMENT = re.compile(r".*(\.(md|mdc|mdx|markdown|txt|rst)|(^|/)\.\w+rules)", re.I | re.S)
_SHORTEST_LINE = 8
# A text this long is not inside another by chance.
_UNMISTAKABLE_SIZE = 120


def telling_lines(text: str) -> set[str]:
    """The lines that are long enough to tell one text from another."""
    return {line for line in map(str.strip, text.splitlines()) if len(line) >= _SHORTEST_LINE}


def is_copy(text: str, pages: Iterable[str]) -> bool:
    """Tells whether the text holds more than half of one of the pages."""
    held = telling_lines(text)
    for page in pages:
        lines = telling_lines(page)
        shared = _size(lines & held)
        holds_most = 2 * shared > _size(lines) and (
            shared >= _UNMISTAKABLE_SIZE or 2 * shared > _size(held)
        )
        if holds_most or text.strip() == page.strip() != "":
            return True
    return False


def among(files: Iterable[File], pages: tuple[str, ...]) -> list[str]:
    return [f.path for f in files if DOCUMENT.fullmatch(f.path) and is_copy(f.text, pages)]


async def in_folder(
    folder: str, names: Collection[str], pages: tuple[str, ...], env: Mapping[str, str]
) -> list[str]:
    """The copies among these names, and in the history of each git repository among them."""
    copies = among(_read(folder, names), pages)
    for repository in (name for name in names if name.rpartition("/")[2] == ".git"):
        copies += among(await _in_history(folder, repository, env), pages)
    return list(dict.fromkeys(copies))


def _read(folder: str, names: Iterable[str]) -> Iterator[File]:
    for name in filter(DOCUMENT.fullmatch, names):
        path = Path(folder, name)
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= limits.MIB:
                yield File(name, path.read_bytes())


async def _in_history(folder: str, repository: str, env: Mapping[str, str]) -> list[File]:
    """Each version of a skill or an instruction file that the repository's commits hold."""

    async def git(*arguments: str) -> bytes:
        argv = ["git", f"--git-dir={folder}/{repository}", *arguments]
        return (await process.run(argv, env=inert_git(env))).stdout

    names = [f":(glob)**/{name}" for name in ("SKILL.md", *INSTRUCTION_FILES)]
    listed = await git("log", "--all", "--format=", "--raw", "--no-abbrev", "--", *names)
    blobs = dict(re.findall(r"^:\d+ 100\d+ \w+ (\w+) \w+\t(.*)", decode_lossy(listed), re.M))
    return [
        File(f"{repository} as {name}", await git("cat-file", "blob", blob))
        for blob, name in list(blobs.items())[: limits.VERSIONS_SEARCHED]
    ]


def _size(lines: set[str]) -> int:
    return sum(map(len, lines))
