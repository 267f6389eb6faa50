"""Runs the command line in a process of its own, forked from one that has done the imports.

Imports take four fifths of a short command's time. `Project.start`, and the guides for an agent
CLI, start the installed program.
"""

import atexit
import gc
import json
import os
import pkgutil
import re
import subprocess
import sys
import tempfile
import threading
from functools import cache
from importlib import import_module
from pathlib import Path

# Python reads these once, as it starts.
_READ_AT_START = ("PYTHON", "LC_", "LANG", "TZ")
_VARIABLES_AT_START = dict(os.environ)
# These bring in large libraries that few commands need, or are programs themselves.
_NOT_IMPORTED = re.compile(r"acp|cluster|worker|pytest|documents\.|__main__")


def is_possible(env):
    changed = {name for name, _ in env.items() ^ _VARIABLES_AT_START.items()}
    return not any(name.startswith(_READ_AT_START) for name in changed)


def run(argv, env, cwd, libraries=()):
    """Gives the exit code, and what was printed on stdout and on stderr.

    `libraries` are large ones that the command needs. Each set of them has a server of its own, so
    that what a command finds imported does not depend on earlier tests.
    """
    server = _server(*libraries)
    with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
        request = [argv, env, str(Path(cwd).absolute()), out.name, err.name]
        try:
            print(json.dumps(request, default=str), file=server.stdin, flush=True)
            code = int(server.stdout.readline())
        except BaseException:
            # After a test's time-out, the next test would get this command's exit code.
            server.kill()
            _server.cache_clear()
            raise
        return code, *(Path(file.name).read_text("utf-8") for file in (out, err))


@cache
def _server(*libraries):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    argv = [sys.executable, "-P", __file__, *libraries]
    server = subprocess.Popen(argv, env=_VARIABLES_AT_START, **pipes)
    atexit.register(server.communicate)
    return server


def _import_all(package):
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if not _NOT_IMPORTED.search(module.name):
            imported = import_module(module.name)
            if module.ispkg:
                _import_all(imported)


def _serve(libraries):
    _import_all(import_module("liftcheck"))
    for name in libraries:
        import_module(name)
    gc.freeze()
    while request := sys.stdin.readline():
        if not (child := os.fork()):
            _become_the_command(*json.loads(request))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _become_the_command(argv, env, cwd, out, err):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, path in ((1, out), (2, err)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv, tempfile.tempdir = argv, None
    try:
        import_module("liftcheck.cli").main()
    except SystemExit as ending:
        # It ends as Python does, so that a thread which would hold up a user's exit holds up this.
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        # To free every object would copy every page that is shared with the server.
        os._exit(ending.code or 0)


if __name__ == "__main__":
    _serve(sys.argv[1:])
