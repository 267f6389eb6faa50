"""Writes files that users keep: whole or not at all, even on a full disk."""

import errno
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path


def create(file: Path, content: bytes) -> None:
    """Writes a new file. Raises FileExistsError if anything has its name."""
    opened = file.open("xb")
    try:
        with opened:
            opened.write(content)
    except BaseException:
        file.unlink()
        raise


def replace(file: Path, content: bytes) -> None:
    """Writes a file. One that exists keeps its mode, its owner and every link to it."""
    replace_all({file: [content]})


def replace_all(chunks_by_file: Mapping[Path, Iterable[bytes]]) -> None:
    """Writes files as `replace` does, and changes none until there was room for them all."""
    with ExitStack() as cleanup:
        drafts = {}
        for named, chunks in chunks_by_file.items():
            if named.exists() and not named.is_file():
                # A pipe or a device, such as /dev/stdout, has nothing to keep.
                named.write_bytes(b"".join(chunks))
                continue
            require_writable(named)
            # Subjects leave out a name that ends in a tilde, should a kill leave the draft behind.
            draft = Path(os.path.realpath(named)).with_name(f".liftcheck-{os.urandom(6).hex()}~")
            cleanup.callback(draft.unlink, missing_ok=True)
            _write_draft(draft, chunks, like=named)
            drafts[named] = draft
        for named, draft in drafts.items():
            _put_in_place(draft, named)


def replace_together(contents: Mapping[Path, bytes]) -> None:
    """Replaces files that exist. If one cannot be, those before it get their old content back."""
    old = {file: file.read_bytes() for file in contents}
    try:
        replace_all({file: [content] for file, content in contents.items()})
    except BaseException:
        replace_all({file: [was] for file, was in old.items() if file.read_bytes() != was})
        raise


def require_writable(file: Path) -> None:
    """Raises PermissionError if the file, or the folder that it lies in, is read-only."""
    for path in (file, Path(os.path.realpath(file)).parent):
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))


def _write_draft(draft: Path, chunks: Iterable[bytes], like: Path) -> None:
    with draft.open("xb") as opened:
        if like.exists():
            with suppress(OSError, AttributeError):
                os.chown(draft, like.stat().st_uid, like.stat().st_gid)
            shutil.copystat(like, draft)
            os.utime(draft)
        opened.writelines(chunks)
        opened.flush()
        os.fsync(opened.fileno())


def _put_in_place(draft: Path, file: Path) -> None:
    new = draft.stat()
    old = file.stat() if file.exists() else new
    # A rename would part the file from its hard links, or give it another owner.
    if old.st_nlink == 1 and (old.st_uid, old.st_gid) == (new.st_uid, new.st_gid):
        try:
            draft.replace(file.resolve())
            return
        except OSError as error:
            # A file that is mounted by itself, as in a container, cannot be renamed over.
            if error.errno != errno.EBUSY:
                raise
    overwrite(file, draft.read_bytes())


def overwrite(file: Path, content: bytes) -> None:
    """Writes in place, the part that needs new room first, so that a failure can be undone."""
    old_size = file.stat().st_size
    try:
        with file.open("ab") as opened:
            opened.write(content[old_size:])
            opened.flush()
            os.fsync(opened.fileno())
    except BaseException:
        os.truncate(file, old_size)
        raise
    with file.open("r+b") as opened:
        opened.write(content[:old_size])
        opened.truncate(len(content))
