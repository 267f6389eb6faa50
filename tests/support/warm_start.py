"""Runs the command line in a process forked from one that has imported liftcheck already.

`make quick` asks for this, since imports take most of a short command's time. `make test` starts
the installed program each time.
"""

import atexit
import multiprocessing
import os
import pkgutil
import sys
import tempfile
from functools import cache
from pathlib import Path

import liftcheck

# Python reads these once, as it starts.
_READ_AT_START = ("PYTHON", "LC_", "LANG", "TZ")
_VARIABLES_AT_START = dict(os.environ)


def is_possible(env):
    changed = {name for name, _ in env.items() ^ _VARIABLES_AT_START.items()}
    return not any(name.startswith(_READ_AT_START) for name in changed)


def run(argv, env, cwd):
    """Gives the exit code, and what was printed on stdout and on stderr."""
    with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
        process = _forks().Process(target=_main, args=(argv, env, cwd, out.name, err.name))
        process.start()
        process.join()
        return process.exitcode, *(Path(file.name).read_text("utf-8") for file in (out, err))


@cache
def _forks():
    modules = [module.name for module in pkgutil.walk_packages(liftcheck.__path__, "liftcheck.")]
    context = multiprocessing.get_context("forkserver")
    wanted = [name for name in modules if not name.endswith("__main__")]
    context.set_forkserver_preload([*wanted, "anthropic", "openai", "pytest"])
    return context


def _main(argv, env, cwd, out, err):
    from liftcheck.cli import main

    for number, path in ((1, out), (2, err)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv, tempfile.tempdir = argv, None
    try:
        main()
    finally:
        atexit._run_exitfuncs()
