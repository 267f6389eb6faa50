"""Which files are documents, pictures or generated bulk, by their names."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath

from liftcheck.model.content import File

WORKBOOKS = (".xlsx", ".xlsm")
# What LibreOffice turns each of these into, so that a library can read it.
NEWER_FORMAT = {
    **dict.fromkeys((".ods", ".xls"), ".xlsx"),
    **dict.fromkeys((".odt", ".doc"), ".docx"),
    **dict.fromkeys((".odp", ".ppt"), ".pptx"),
}
OFFICE = (*WORKBOOKS, ".docx", ".pptx", *NEWER_FORMAT)
WEB = (".html", ".htm", ".svg")
IMAGE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}

_BULK_FOLDER = re.compile(
    r"(?:[^/]+/)*?(?:\.git|\.?venv|node_modules|__pycache__|\.(?:pytest|mypy|ruff)_cache|\.next)/"
)
_BULK_FILE = re.compile(
    r".*(?:\.lockb?|\.lockfile|[-.]lock\.(?:json|ya?ml|hcl)|\.min\.(?:js|css)|\.(?:js|css)\.map"
    r"|\.pyc|\.tsbuildinfo)|go(?:\.work)?\.sum|npm-shrinkwrap\.json|Package\.resolved"
    r"|pylock\.toml|\.DS_Store"
)


def suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def is_document(path: str) -> bool:
    """Whether the file's text is something other than its bytes."""
    return suffix(path) in (*OFFICE, ".pdf")


def has_pages(path: str) -> bool:
    return is_document(path) or suffix(path) in WEB


def bulk_name(path: str) -> str | None:
    """If a tool generated the file, the name that stands for it: its own, or its folder's."""
    if folder := _BULK_FOLDER.match(path):
        return folder[0]
    return path if _BULK_FILE.fullmatch(path.rpartition("/")[2]) else None


def split_bulk(files: Iterable[File]) -> tuple[list[File], Counter[str]]:
    """Parts the agent's own work from generated bulk, which is counted under its name."""
    with_names = [(file, bulk_name(file.path)) for file in files]
    return [file for file, name in with_names if not name], Counter(
        name for _, name in with_names if name
    )
