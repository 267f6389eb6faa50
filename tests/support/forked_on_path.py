"""Lets a shell script call `liftcheck`, and has `forked_cli` run each of those commands."""

import os
import threading
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from support import forked_cli
from support.project import LIFTCHECK

_PROGRAM = r"""#!/bin/bash
here=${0%/*}
{ printf '%s\0' "$PWD" "$#" "$@"; env -0; } > "$here/request"
read -r code < "$here/reply"
cat "$here/err" >&2
cat "$here/out"
exit "$code"
"""


@contextmanager
def forked_on_path(*libraries):
    """Gives a folder to put first on PATH. The commands find these libraries imported already."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "liftcheck").write_text(_PROGRAM, encoding="utf-8")
        (folder / "liftcheck").chmod(0o755)
        os.mkfifo(folder / "request")
        os.mkfifo(folder / "reply")
        thread = threading.Thread(target=_serve, args=(folder, libraries), daemon=True)
        thread.start()
        try:
            yield folder
        finally:
            # While a command hangs, nobody reads this, and the test has to fail all the same.
            stop = (folder / "request").write_bytes
            threading.Thread(target=stop, args=(b"",), daemon=True).start()
            thread.join(10)


def _serve(folder, libraries):
    while request := (folder / "request").read_text(encoding="utf-8"):
        cwd, count, *words = request.removesuffix("\0").split("\0")
        arguments, variables = words[: int(count)], words[int(count) :]
        env, code = dict(variable.split("=", 1) for variable in variables), 127
        try:
            code, out, err = forked_cli.run([LIFTCHECK, *arguments], env, cwd, libraries)
            (folder / "out").write_text(out, encoding="utf-8")
            (folder / "err").write_text(err, encoding="utf-8")
        finally:
            (folder / "reply").write_text(f"{code}\n", encoding="utf-8")
