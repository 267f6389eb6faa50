"""A file as the report and the review show it: as text and images, which cannot run."""

import base64
import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from liftcheck.documents import kinds, reading, rendering
from liftcheck.masking import Masker
from liftcheck.model.agent import Isolation
from liftcheck.model.content import File

# Of one trial, since each may start a program.
_MOST_DRAWN = 10
_NOT_DRAWN = f"Only a trial's first {_MOST_DRAWN} documents are drawn."


class Preview(Struct, frozen=True):
    # The address that saves the file, and those of its pages.
    save: str = ""
    images: tuple[str, ...] = ()
    # What is missing, and why.
    note: str = ""


def has_look(path: str) -> bool:
    return kinds.has_pages(path) or kinds.suffix(path) in kinds.IMAGE_TYPES


def text_of(file: File) -> str:
    text = file.masked_text or reading.read(file, _isolation()).text
    # Earlier releases did not look for keys in documents.
    return Masker(os.environ).mask(text) if kinds.is_document(file.path) else text


def _holds_key(file: File) -> bool:
    if file.masked_text:
        return True
    return kinds.is_document(file.path) and text_of(file) != reading.read(file, _isolation()).text


def previews(files: Iterable[File], among: tuple[File, ...]) -> dict[str, Preview]:
    """By path, how one trial's files are shown. A web page may load the files `among`."""
    by_path, drawn = {}, 0
    for file in files:
        if _holds_key(file):
            by_path[file.path] = Preview(note="It holds a key, so only its masked text is shown.")
            continue
        drawn += kinds.has_pages(file.path)
        is_left_out = kinds.has_pages(file.path) and drawn > _MOST_DRAWN
        look = ((), _NOT_DRAWN) if is_left_out else _look(file, among)
        # With any other type, a browser might open an agent's HTML instead of saving it.
        by_path[file.path] = Preview(_address("application/octet-stream", file), *look)
    return by_path


def _look(file: File, among: tuple[File, ...]) -> tuple[tuple[str, ...], str]:
    if not kinds.has_pages(file.path):
        return (_image(file),) if has_look(file.path) and file.is_binary else (), ""
    text = reading.read(file, _isolation())
    if text.state in ("damaged", "unread"):
        fault = "is damaged" if text.state == "damaged" else "cannot be read"
        return (), f"This file {fault}: {text.cause}."
    try:
        drawn = rendering.pages(file, among, _isolation())
    except rendering.RenderError as error:
        return (), f"Its pages are not drawn: {error}."
    is_cut = drawn.page_count > len(drawn.files)
    note = f"The first {len(drawn.files)} of {drawn.page_count:,} pages." if is_cut else ""
    return tuple(map(_image, drawn.files)), note


def _isolation() -> Isolation:
    """A page is made outside any run, so it has this process's variables."""
    here = Path.cwd()
    return Isolation(hidden_paths=(str(here),) if here.name else (), env=os.environ)


def _image(file: File) -> str:
    return _address(kinds.IMAGE_TYPES[kinds.suffix(file.path)], file)


def _address(media_type: str, file: File) -> str:
    return f"data:{media_type};base64,{base64.b64encode(file.content).decode()}"
