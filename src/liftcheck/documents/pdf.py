"""The text of a PDF, with its links, its notes and what was filled into its form."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

from pypdfium2 import raw

from liftcheck.documents import styles
from liftcheck.text import decode_lossy


def lines(pdf: Any) -> Iterator[str]:
    pdf.init_forms()
    for number, page in enumerate(pdf, start=1):
        text = page.get_textpage()
        yield f"⟦page {number}⟧"
        # PDFium writes U+0002 for a hyphen that breaks a word at the end of a line.
        yield text.get_text_bounded().replace("\x02", "")
        for index in range(raw.FPDFPage_GetAnnotCount(page)):
            annotation = raw.FPDFPage_GetAnnot(page, index)
            yield from _annotation(annotation, pdf, text)
            raw.FPDFPage_CloseAnnot(annotation)


def is_scan(pdf: Any) -> bool:
    """Whether its pages hold something, but no text."""
    has_text = any(page.get_textpage().get_text_bounded().strip() for page in pdf)
    return not has_text and any(any(page.get_objects()) for page in pdf)


def _annotation(annotation: Any, pdf: Any, text: Any) -> Iterator[str]:
    form = pdf.formenv
    if link := raw.FPDFAnnot_GetLink(annotation):
        yield _link(link, pdf, text)
    elif form and (value := _wide(raw.FPDFAnnot_GetFormFieldValue, form, annotation)):
        yield f"⟦field {_wide(raw.FPDFAnnot_GetFormFieldName, form, annotation)}⟧ {value}"
    elif raw.FPDFAnnot_GetSubtype(annotation) != raw.FPDF_ANNOT_POPUP and (
        note := _wide(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    ):
        yield f"⟦note⟧ {note}"


def _link(link: Any, pdf: Any, text: Any) -> str:
    """Says on which line of its page the link stands, and where it leads."""
    action = raw.FPDFLink_GetAction(link)
    page = raw.FPDFDest_GetDestPageIndex(pdf, raw.FPDFLink_GetDest(pdf, link))
    target = (
        _narrow(raw.FPDFAction_GetURIPath, pdf, action)
        or _narrow(raw.FPDFAction_GetFilePath, action)
        or (f"page {page + 1}" if page >= 0 else "")
    )
    raw.FPDFLink_GetAnnotRect(link, box := raw.FS_RECTF())
    described = styles.link(text.get_text_bounded(box.left, box.bottom, box.right, box.top), target)
    centre = (box.left + box.right) / 2, (box.top + box.bottom) / 2
    character = text.get_index(*centre, abs(box.right - box.left), abs(box.top - box.bottom))
    if character is None:
        return f"⟨{described}⟩"
    line = text.get_text_range(0, character + 1).count("\n") + 1
    return f"⟨line {line}: {described}⟩"


def _filled(read: Callable[..., int], *arguments: object) -> bytes:
    """Calls a function of PDFium twice: for the size of its text, and then for the text."""
    size = read(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2 + 1))()
    read(*arguments, buffer, size)
    return bytes(buffer)


def _wide(read: Callable[..., int], *arguments: object) -> str:
    return _filled(read, *arguments).decode("utf-16-le", "replace").rstrip("\0")


def _narrow(read: Callable[..., int], *arguments: object) -> str:
    return decode_lossy(_filled(read, *arguments)).rstrip("\0")
