"""The child process that takes the text out of documents, under a cap on memory and time."""

import io
import marshal
import signal
import sys
import warnings
from contextlib import closing, suppress
from zipfile import ZipFile

from liftcheck import limits
from liftcheck.documents import kinds
from liftcheck.text import well_formed

# Expat and libxml2 report a lack of memory as a fault in the XML, with these codes.
_PARSER_NO_MEMORY = (("ParseError", 1), ("XMLSyntaxError", 2))


def extract(suffix: str, content: bytes, calculated: bytes | None) -> tuple[str, str, str]:
    """Gives the fields of a `Reading`."""
    try:
        if suffix == ".pdf":
            return _pdf(content)
        return _office(suffix, content, calculated)
    except ImportError as error:
        return "", "unread", f"{error}; install liftcheck again"
    except Exception as error:  # Each library has many ways to refuse a file.
        if _is_out_of_memory(error):
            most = limits.DOCUMENT_MEMORY_BYTES >> 30
            return "", "unread", f"it takes more than {most} GiB to read"
        return "", "damaged", well_formed(str(error))[:200] or type(error).__name__


def _is_out_of_memory(error: Exception) -> bool:
    kind = (type(error).__name__, getattr(error, "code", None))
    return isinstance(error, MemoryError) or kind in _PARSER_NO_MEMORY


def _pdf(content: bytes) -> tuple[str, str, str]:
    import pypdfium2

    from liftcheck.documents.pdf import is_scan, lines

    try:
        pdf = pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            return "", "unread", "it needs a password"
        raise
    with closing(pdf):
        if len(pdf) > limits.DOCUMENT_PAGES:
            return "", "unread", f"it has {len(pdf):,} pages; the limit is {limits.DOCUMENT_PAGES}"
        text = well_formed("\n".join(lines(pdf)).replace("\r\n", "\n"))
        if is_scan(pdf):
            return text, "partial", "its pages hold only pictures"
        return text, "whole", ""


def _office(suffix: str, content: bytes, calculated: bytes | None) -> tuple[str, str, str]:
    with ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > limits.DOCUMENT_UNPACKED_BYTES:
            most = limits.DOCUMENT_UNPACKED_BYTES // limits.MIB
            return "", "unread", f"it unpacks to more than {most} MiB"
    if suffix in kinds.WORKBOOKS:
        from liftcheck.documents.workbook import WorkbookText

        book = WorkbookText(content, calculated)
        text = "\n".join(book.lines())
        if book.lacks_values:
            return text, "partial", "its formulas have no values"
        return text, "whole", ""
    if suffix == ".docx":
        from liftcheck.documents import word

        text = "\n".join(word.lines(content))
        if word.INSERTED_FILE in text:
            return text, "partial", "it holds another file, which only Word merges in"
        return text, "whole", ""
    from liftcheck.documents.slides import lines

    return "\n".join(lines(content)), "whole", ""


def serve() -> None:
    """Answers requests until stdin is closed."""
    warnings.simplefilter("ignore")
    # openpyxl would import it if it is installed, and has no use for it here.
    sys.modules["numpy"] = None  # type: ignore[assignment]
    # Windows has no such limit, and macOS refuses it.
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (limits.DOCUMENT_MEMORY_BYTES,) * 2)
    with suppress(EOFError):
        while True:
            request = marshal.load(sys.stdin.buffer)
            if hasattr(signal, "setitimer"):
                signal.setitimer(signal.ITIMER_PROF, limits.DOCUMENT_SECONDS)
            marshal.dump(extract(*request), sys.stdout.buffer)
            sys.stdout.buffer.flush()
