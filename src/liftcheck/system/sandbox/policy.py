"""What a confined process may reach, as plain data that every back end can enforce."""

# This runs for every process of a trial, so paths are text: pathlib costs three times as much.

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from liftcheck.model.agent import Isolation
from liftcheck.system import folders
from liftcheck.system.folders import upwards
from liftcheck.system.sandbox import toolchains

# `private` is hidden too, but a back end that can puts an empty, writable folder in its place.
# `unreadable` is hidden, except that a back end need not stop writes there.
Access = Literal["hidden", "private", "unreadable", "readable", "writable"]

# Sockets live in these, and a read-only mount does not stop a connection to one.
_SHARED = ("/tmp", "/var/tmp", "/run")
_SYSTEM = ("/etc/resolv.conf", "/run/current-system")
# Each of these can move settings and logins out of the home folder.
_PERSONAL_VARIABLES = (
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "CARGO_HOME", "GNUPGHOME"),
)


class Policy(Struct, frozen=True):
    # Where the process starts.
    folder: str
    # By real path. Of nested paths, the innermost decides.
    places: Mapping[str, Access]
    # Places as they were named, which may be by way of links in hidden folders.
    named: tuple[str, ...] = ()
    network: bool = True
    # Whether all else is the user's as usual. If not, other files are read-only, and other
    # processes are out of reach.
    keeps_rights: bool = False


class Sandbox(Protocol):
    """A way to enforce a policy. If it fails, it exits with 1 and says `error_prefix` first."""

    name: str
    error_prefix: bytes

    def wrap(self, argv: Sequence[str], policy: Policy) -> list[str]:
        """The command that runs `argv` under the policy."""


def confined(
    isolation: Isolation,
    folder: str,
    env: Mapping[str, str],
    readable: Sequence[str] = (),
    writable: Sequence[str] = (),
) -> Policy:
    """Hides the user's files but for toolchains, and lets the process write only where named."""
    readable = _outside(folder, readable)
    temporary = (*_SHARED, *folders.bases(), str(Path(folder).parent))
    places: dict[str, Access] = dict.fromkeys(real(temporary), "private")
    personal = filter(None, map(isolation.env.get, _PERSONAL_VARIABLES))
    for path in real([*homes(isolation.env), *personal, *_repositories(isolation)]):
        places.setdefault(path, "hidden")
    tools = _show_toolchains(places, isolation, folder, env, readable)
    places.update(dict.fromkeys(real([*_SYSTEM, *readable]), "readable"))
    places.update({os.path.realpath(path): "writable" for path in (folder, *writable)})
    named = (*tools, *_SYSTEM, *readable, *writable)
    return Policy(folder, places, named, isolation.network)


def without_answers(
    isolation: Isolation,
    folder: str,
    env: Mapping[str, str],
    readable: Sequence[str] = (),
    writable: Sequence[str] = (),
    *,
    is_coding_task: bool,
) -> Policy:
    """Leaves the user's own program its rights, but for what would spoil the trial."""
    places: dict[str, Access] = {}
    readable = _outside(folder, readable)
    named = [*readable, *_modules_beside(readable, isolation)]
    if is_coding_task:
        places.update(dict.fromkeys(real(_repositories(isolation)), "hidden"))
        tools = _show_toolchains(places, isolation, folder, env, readable)
        # `pip install -e .` would leave these leading to a folder that is soon gone.
        shared = [top for top in real(tools) if toolchains.is_python_environment(top)]
        places.update({top: "readable" for top in shared if top not in places})
        named += tools
    else:
        histories = (f"{git}/objects" for git in _git_folders(isolation.hidden_paths))
        places.update(dict.fromkeys(real([*isolation.answer_paths, *histories]), "unreadable"))
    for path in real(named):
        if access_at(path, places) in ("hidden", "unreadable"):
            places[path] = "readable"
    places.update(dict.fromkeys(real([folder, *writable]), "writable"))
    return Policy(folder, places, tuple(named), keeps_rights=True)


def active_environments(env: Mapping[str, str]) -> dict[str, Access]:
    """The Python environments into which pip, uv and Poetry would install, as read-only places."""
    named = filter(None, map(env.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    return dict.fromkeys(real(named), "readable")


def access_at(path: str, places: Mapping[str, Access]) -> Access | None:
    """What the innermost of the places that hold `path` allows."""
    return next((places[top] for top in upwards(path) if top in places), None)


def homes(env: Mapping[str, str]) -> Iterator[str]:
    """Yields the home folder that the variables name, and that of the user's account."""
    import pwd

    yield env.get("HOME") or "/"
    with suppress(KeyError):  # A container's user may have no account.
        yield pwd.getpwuid(os.getuid()).pw_dir


def real(paths: Iterable[str | Path]) -> list[str]:
    """Those that exist, with their links followed. The root is never one of them."""
    existing = (os.path.realpath(path) for path in paths if os.access(path, os.F_OK))
    return [path for path in existing if path != os.sep]


def _show_toolchains(
    places: dict[str, Access],
    isolation: Isolation,
    folder: str,
    env: Mapping[str, str],
    named: Sequence[str],
) -> list[str]:
    """Makes the hidden toolchains readable, less their credentials, and returns all toolchains."""
    repositories = set(real(isolation.hidden_paths))
    entries = (entry for entry in env.get("PATH", "").split(":") if entry.startswith("/"))
    search = _outside(folder, entries)
    hidden_search = [path for path in real(search) if access_at(path, places)]
    linked = [
        program
        for program in toolchains.linked_programs(hidden_search)
        if repositories.isdisjoint(upwards(os.path.realpath(program)))
    ]
    tools = toolchains.find(search, [*named, *linked], isolation.env)
    shown = [path for path in real(tools) if path not in places and access_at(path, places)]
    places.update(dict.fromkeys(shown, "readable"))
    places.update(dict.fromkeys(real(toolchains.credentials(shown)), "hidden"))
    return tools


def _outside(folder: str, paths: Iterable[str]) -> list[str]:
    """Leaves out those in the trial's folder, where an agent can put a link to any place."""
    return [path for path in map(str, map(Path, paths)) if folder not in upwards(path)]


def _repositories(isolation: Isolation) -> list[str | Path]:
    """The hidden paths, and the main work tree of each that is a linked one."""
    git_folders = _git_folders(isolation.hidden_paths)
    tops = (git.parent if git.name == ".git" else git for git in git_folders)
    return [*isolation.hidden_paths, *isolation.answer_paths, *tops]


def _git_folders(tops: Iterable[str]) -> Iterator[Path]:
    for top in tops:
        git = Path(top, ".git")
        with suppress(OSError):
            if git.is_file():
                git = Path(top, os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip())
                git = git.parents[1] if git.parent.name == "worktrees" else git
            if git.is_dir():
                yield git


def _modules_beside(named: Iterable[str], isolation: Isolation) -> Iterator[str]:
    """What a script may import from its own folder, unless that is the project's top."""
    tops = {*isolation.hidden_paths} - {*isolation.answer_paths}
    for script in map(Path, named):
        if script.suffix in (".py", ".js", ".mjs", ".ts", ".rb") and str(script.parent) not in tops:
            yield from map(str, script.parent.glob(f"*{script.suffix}"))
