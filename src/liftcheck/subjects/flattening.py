"""A subject's files as one text, for agents that cannot open a file when they need it."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from liftcheck import limits
from liftcheck.model.content import File

PAGE_SUFFIXES = (
    ".md",
    ".markdown",
    ".mdx",
    ".txt",
    ".rst",
    ".csv",
    ".tsv",
    ".json",
    ".yaml",
    ".yml",
)
REFERENCE_FOLDERS = {"references", "reference"}
_PROMPT_FOLDERS = {"commands", "agents", "output-styles"}
_LICENCE = re.compile(
    r"((?i:licen[cs]e)|(LICEN[CS]E|COPYING|NOTICE|THIRD.PARTY.NOTICES)([-_.][A-Z\d.-]+)?)\.\w+"
)
PATH = re.compile(r"[\w./-]+")


class Pages(NamedTuple):
    main: Sequence[File]
    # Those that the main ones lead to, the nearest first, and of them those past the limit.
    named: Sequence[File]
    too_long: Sequence[File]


def is_for_people(path: str) -> bool:
    """Tells whether the page is one that no agent is meant to follow, such as a README."""
    name = PurePosixPath(path).name.lower()
    return name.startswith(("readme.", "readme_", "readme-", "changelog.", "contributing."))


def of_skill(files: Sequence[File]) -> Pages:
    return _chosen([file for file in files if file.path == "SKILL.md"], [], files)


def of_plugin(files: Sequence[File], skills: Sequence[File]) -> Pages:
    prompts = [f for f in files if _top(f) in _PROMPT_FOLDERS and f.path.endswith(".md")]
    # A hook cannot run here, but the page that it would inject can be given.
    hooks = [file for file in files if _top(file) == "hooks" and not file.is_binary]
    return _chosen([*skills, *prompts], hooks, files)


def flattened(pages: Pages) -> str:
    main, too_long = pages.main, [page.path for page in pages.too_long]
    parts = [main[0].text.strip()] if len(main) == 1 else [_quoted(file) for file in main]
    parts += [_quoted(p) for p in pages.named if not p.is_binary and p.path not in too_long]
    if too_long:
        parts.append(f"(Too long to include: {', '.join(too_long)})")
    return "\n\n".join(parts)


def _chosen(main: Sequence[File], hooks: Sequence[File], files: Sequence[File]) -> Pages:
    named = _pages([*main, *hooks], files)
    room = limits.PAGES_IN_PROMPT_BYTES
    too_long = []
    for page in (page for page in named if not page.is_binary):
        if len(page.content) > room:
            too_long.append(page)
        else:
            room -= len(page.content)
    return Pages(main, named, too_long)


def _pages(start: Sequence[File], files: Sequence[File]) -> list[File]:
    """Lists the pages that `start` leads to, directly or through other pages, the nearest first."""
    by_mention: dict[str, list[File]] = {}
    tops = {PurePosixPath(), *(PurePosixPath(file.path).parent for file in start)}
    for file in files:
        path = PurePosixPath(file.path)
        # Further down, a page of that name is what a skill about licences works with.
        is_licence = path.parent in tops and _LICENCE.fullmatch(path.name)
        if file.path.lower().endswith(PAGE_SUFFIXES) and not is_licence:
            for mention in (path.name, *(f"{folder}/" for folder in path.parts[:-1])):
                by_mention.setdefault(mention, []).append(file)
    seen = {file.path for file in start}
    reached = list(start)
    usual = [f"{folder}/" for folder in sorted(REFERENCE_FOLDERS)]
    for file in reached:
        for mention in (*_mentions("" if file.is_binary else file.text), *usual):
            new = [page for page in by_mention.pop(mention, ()) if page.path not in seen]
            seen.update(page.path for page in new)
            reached += new
    return reached[len(start) :]


def _mentions(text: str) -> list[str]:
    """Lists the last step of each path in the text: `a.md` for `docs/a.md`, `docs/` for `docs/`."""
    paths = (path.rstrip(".") for path in dict.fromkeys(PATH.findall(text)))
    return [path[path.rfind("/", 0, -1) + 1 :] for path in paths]


def _top(file: File) -> str:
    return file.path.partition("/")[0]


def _quoted(file: File) -> str:
    return f'<file path="{file.path}">\n{file.text.strip()}\n</file>'
