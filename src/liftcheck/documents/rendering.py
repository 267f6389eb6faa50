"""The look of a file, as images of its pages: made in a sandbox, and cached by content."""

import asyncio
import os
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import msgspec
from msgspec import Struct

from liftcheck import limits
from liftcheck.documents import kinds, programs
from liftcheck.model.agent import Isolation, Task
from liftcheck.model.content import File, digest
from liftcheck.model.suite import CaseInput
from liftcheck.system import folders, platform, sandbox, saving, threads
from liftcheck.system.workspace import Workspace

# Asks for images of the pages, where a suffix asks for another format.
_PAGES = "pages"
_DRAW_PDF = Path(__file__).with_name("draw_pdf.py")
_LOADED_BY_PAGES = (
    *(".css", ".js", ".mjs", ".json", ".csv", ".svg", ".woff", ".woff2", ".ttf", ".otf"),
    *kinds.IMAGE_TYPES,
)
# Of the folders at the root, a page can show what is in these, and in no other.
_SYSTEM_FOLDERS = frozenset(
    """
    bin dev etc lib lib32 lib64 nix opt proc run sbin snap sys tmp usr var
    Applications Library System private
    """.split()  # noqa: SIM905
)
_CAPPED = f'ulimit -d {limits.DOCUMENT_MEMORY_BYTES // 1024} 2>/dev/null; exec "$@"'
# Each key has one of these, so that few programs run at once, and no two for the same file.
_LOCKS = [threading.Lock() for _ in range(min(4, os.cpu_count() or 1))]
# By key, so that a file which hangs or crashes its converter does so once.
_failures: dict[str, str] = {}


class RenderError(Exception):
    """The file could not be converted or drawn here. The message says why."""


class Rendered(Struct, frozen=True):
    # The images of the first pages, or else the converted file.
    files: tuple[File, ...]
    page_count: int = 0


def pages(file: File, among: Iterable[File], isolation: Isolation) -> Rendered:
    """Draws the file's pages. A web page may load the files `among`. Raises RenderError."""
    is_page = kinds.suffix(file.path) in (".html", ".htm")
    beside = tuple(
        other for other in among if is_page and kinds.suffix(other.path) in _LOADED_BY_PAGES
    )
    return _cached(file, _PAGES, beside, isolation)


def converted(file: File, suffix: str, isolation: Isolation) -> bytes:
    """The file as LibreOffice saves it in this format. Raises RenderError."""
    return _cached(file, suffix, (), isolation).files[0].content


def _cached(file: File, wanted: str, beside: tuple[File, ...], isolation: Isolation) -> Rendered:
    env, converter = isolation.env, programs.converter_of(file.path)
    # Asked before the cache is, or one arm's file might be shown and the other's not.
    if problem := converter and converter.problem(env):
        raise RenderError(problem)
    program = Path((converter and converter.path(env)) or _DRAW_PDF).stat()
    # A page finds the files beside it by its own path.
    name = file.path if beside else kinds.suffix(file.path)
    key = digest(wanted, name, file.content, beside, program.st_mtime_ns)
    cache = Path(env.get("XDG_CACHE_HOME") or Path(env.get("HOME") or Path.home(), ".cache"))
    entry = cache / "liftcheck" / "pages" / key
    with _LOCKS[int(key, 16) % len(_LOCKS)]:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.msgpack.decode(entry.read_bytes(), type=Rendered)
        if key not in _failures:
            try:
                rendered = threads.complete(_render(file, wanted, beside, isolation))
            except TimeoutError:
                _failures[key] = f"rendering it took more than {limits.RENDER_SECONDS:g} s"
            except RenderError as error:
                _failures[key] = str(error)
            except OSError as error:
                raise RenderError(f"it could not be rendered: {error}") from error
            else:
                with suppress(OSError):
                    _keep(entry, rendered)
                return rendered
    raise RenderError(_failures[key])


def _keep(entry: Path, rendered: Rendered) -> None:
    """Writes the entry of the cache, and removes old ones."""
    entry.parent.mkdir(0o700, parents=True, exist_ok=True)
    saving.replace(entry, msgspec.msgpack.encode(rendered))
    for other in entry.parent.iterdir():
        if time.time() - other.stat().st_mtime > limits.CACHE_DAYS * 24 * 3600:
            other.unlink()


async def _render(
    file: File, wanted: str, beside: tuple[File, ...], isolation: Isolation
) -> Rendered:
    others = (str(top) for top in Path("/").iterdir() if top.name not in _SYSTEM_FOLDERS)
    confined = Isolation(
        hidden_paths=(*isolation.hidden_paths, *filter(os.path.isdir, others)),
        answer_paths=isolation.answer_paths,
        # A PDF, which can run and load nothing, is drawn even where no sandbox works.
        confinement="default" if sandbox.find(False, isolation.env) else "off",
        network=False,
        env=isolation.env,
    )
    async with (
        Workspace(Task(CaseInput("")), confined) as workspace,
        asyncio.timeout(limits.RENDER_SECONDS),
    ):
        if wanted != _PAGES:
            return Rendered((File(wanted, await _convert(file, wanted, beside, workspace)),))
        pdf = await _convert(file, ".pdf", beside, workspace)
        folders.put(File("drawn.pdf", pdf), workspace.folder)
        draw = [sys.executable, "-P", str(_DRAW_PDF), "drawn.pdf", str(limits.PAGES_DRAWN)]
        count = await _run("PDFium", draw, workspace)
        names = sorted(path.name for path in workspace.folder.glob("page-*"))
        return Rendered(tuple(File(name, _made(name, workspace)) for name in names), int(count))


async def _convert(
    file: File, wanted: str, beside: tuple[File, ...], workspace: Workspace
) -> bytes:
    converter = programs.converter_of(file.path)
    if converter is None:
        return file.content
    if converter is programs.CHROMIUM:
        files, arguments = programs.browser_job(file, beside, workspace.folder)
    else:
        files, arguments = programs.office_job(file, wanted, workspace.folder)
    folders.write(files, workspace.folder)
    program = converter.path(workspace.isolation.env) or ""
    await _run(converter.name, [program, *arguments], workspace)
    if not (workspace.folder / f"made{wanted}").is_file():
        raise RenderError(f"{converter.name} could not open it; see that all of it is installed")
    return _made(f"made{wanted}", workspace)


async def _run(name: str, argv: Sequence[str], workspace: Workspace) -> str:
    """Runs a program with none of the user's variables, and returns what it printed."""
    pdfium = find_spec("pypdfium2")
    packages = str(Path(pdfium.origin).parents[1]) if pdfium and pdfium.origin else ""
    env = {"PATH": os.defpath, "HOME": str(workspace.scratch), "LANG": "C.UTF-8"}
    finished = await workspace.run(
        ["/bin/sh", "-c", _CAPPED, "sh", *argv] if platform.POSIX else argv,
        env=env | ({"PYTHONPATH": packages} if argv[0] == sys.executable else {}),
        readable=[argv[0], Path(argv[0]).resolve().parent, _DRAW_PDF, packages],
        trust="untrusted",
    )
    if finished.failure:
        raise RenderError(f"{name} {' '.join(finished.failure.split())[:200]}")
    return finished.text


def _made(name: str, workspace: Workspace) -> bytes:
    return folders.inside(workspace.folder, name).read_bytes()
