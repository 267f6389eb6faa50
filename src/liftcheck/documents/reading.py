"""The text of a file, as a person who opens it reads it."""

import functools
from typing import Literal, NamedTuple

from liftcheck import limits
from liftcheck.documents import kinds, rendering
from liftcheck.documents.rendering import RenderError
from liftcheck.model.agent import Isolation
from liftcheck.model.content import File
from liftcheck.system import workers

_SERVE = "import sys; sys.path[:] = sys.argv[1:]; import liftcheck.documents.worker as w; w.serve()"


class Reading(NamedTuple):
    """`damaged` is the fault of whoever made the file. `unread` and `partial` are not."""

    text: str
    state: Literal["whole", "partial", "unread", "damaged", "binary"] = "whole"
    # Why it is not whole, with the remedy if there is one.
    cause: str = ""


def read(file: File, isolation: Isolation) -> Reading:
    """Reads any file. A document may take seconds, so keep that off the event loop."""
    suffix = kinds.suffix(file.path)
    if not kinds.is_document(file.path):
        return Reading("", "binary") if file.is_binary else Reading(file.text)
    reading = Reading("", "unread")
    try:
        if newer := kinds.NEWER_FORMAT.get(suffix):
            return _extracted(newer, rendering.converted(file, newer, isolation))
        reading = _extracted(suffix, file.content)
        if reading.state == "partial" and suffix in kinds.WORKBOOKS:
            return _extracted(suffix, file.content, rendering.converted(file, ".xlsx", isolation))
    except RenderError as error:
        return reading._replace(cause=f"{reading.cause}, and {error}".removeprefix(", and "))
    return reading


@functools.lru_cache(maxsize=16)
def _extracted(suffix: str, content: bytes, calculated: bytes | None = None) -> Reading:
    try:
        request = (suffix, content, calculated)
        return Reading(*workers.ask(("-c", _SERVE), limits.DOCUMENT_SECONDS, request))
    except workers.WorkerError as error:
        return Reading("", "unread", f"its reader {error}")
