"""Finds the user's compilers and package managers, and gives a trial a home in which they work."""

# ruff: noqa: PTH113, PTH115, PTH118, PTH120 (as in policy.py, most paths are text)

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from liftcheck import limits
from liftcheck.text import decode_lossy

# The variable that tells each version manager where its installations are, and its default.
_INSTALLATIONS = {
    "RUSTUP_HOME": ".rustup",
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "VOLTA_HOME": ".volta",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "PLAYWRIGHT_BROWSERS_PATH": ".cache/ms-playwright",
}
# These name certificates, and toolchains that need not be on PATH.
_READ_PLACES = (
    *("JAVA_HOME", "ANDROID_HOME", "GOROOT", "DOTNET_ROOT"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO", "GIT_SSL_CAINFO"),
)
# Without these, each tool writes under the trial's home.
_WRITTEN_PLACES = re.compile(
    r"XDG_\w+_HOME|XDG_RUNTIME_DIR|\w+_CACHE_(DIR|FOLDER)|(?i:npm_config_(cache|prefix|userconfig))"
    r"|CARGO_(HOME|TARGET_DIR)|GO(PATH|CACHE|MODCACHE|BIN)|GRADLE_USER_HOME|GIT_CONFIG_GLOBAL"
    r"|UV_PROJECT_ENVIRONMENT|ZDOTDIR|TMP|TEMP"
)
# These name mirrors and versions.
_SETTINGS = (
    *(".npmrc", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml"),
    *(".cargo/config.toml", ".config/go/env", ".tool-versions", ".config/mise/config.toml"),
)
_WITHHELD_SETTING = re.compile(
    rb"^[^=\n]*(token|password|secret|auth|key|cache|prefix|target-dir|store-dir)[^=\n]*=.*"
    # Also further along a line, as in an inline table or a URL's query.
    rb"|^.*(token|password|secret)\w*\W{0,2}=.*"
    # The variables that mise and Cargo would set, among which a key may have any name.
    rb"|^[ \t]*\[+(.*\.)?(env|vars)[].].*(\n(?![ \t]*\[).*)*|^[ \t]*(env|vars)[ .=].*"
    rb"|^[ \t]*[#;].*|(?<=://)[^/\s]+@",
    re.I | re.M,
)
_GIT_SETTINGS = "[user]\n\tname = User\n\temail = user@example.com\n"
_CREDENTIALS = (
    *(".env", ".netrc", ".npmrc", "etc/npmrc", ".condarc", "pip.conf"),
    *("credentials", "credentials.toml"),
)
# A folder with one of these holds an installation and nothing else: of Python, Go, Java or Maven.
_INSTALLATION_MARKS = ("pyvenv.cfg", "conda-meta", "go.env", "lib/jvm.cfg", "bin/m2.conf")
_INSTALLED_PARTS = ("lib", "lib64", "libexec", "include", "share", "pyvenv.cfg")
_NODE_MODULES = re.compile("/node_modules(?=/)")
_LOCK_FILE_BYTES = 8 * limits.MIB
_LOCKED_CRATE = re.compile(r'^name = "([\w-]+)"\s+version = "([\w.+-]+)"\s+source', re.M)


def find(search: Sequence[str], programs: Iterable[str], env: Mapping[str, str]) -> list[str]:
    """The folders on PATH, and the installations that they and the programs are part of."""
    home = _home(env)
    tools: list[str | Path] = [sys.executable, sys.prefix, sys.base_prefix, *search]
    tools += _installation_variables(env).values()
    tools += filter(None, map(env.get, _READ_PLACES))
    tools += _user_packages(home)
    program_folders = set(search)
    for program in programs:
        if os.access(program, os.X_OK) and os.path.isfile(program):
            tools.append(program)
            for executable in (program, os.path.realpath(program)):
                program_folders.add(os.path.dirname(executable))
                tools += (executable[: top.end()] for top in _NODE_MODULES.finditer(executable))
    for folder in program_folders:
        tools += _installation(Path(folder), home)
    return list(dict.fromkeys(map(str, tools)))


def linked_programs(search: Iterable[str]) -> Iterator[str]:
    """The links that lead out of these folders to another installation, as those of pipx do."""
    for folder in search:
        if not folder.endswith("/.bin"):
            with suppress(OSError), os.scandir(folder) as entries:
                links = [entry.path for entry in entries if entry.is_symlink()]
                yield from (link for link in links if "/" in os.readlink(link).removeprefix("./"))


def credentials(tools: Iterable[str]) -> list[str]:
    """The files in which these folders may keep a login."""
    return [f"{tool}/{name}" for tool in tools for name in _CREDENTIALS]


def is_python_environment(folder: str) -> bool:
    return _holds_any(folder, "pyvenv.cfg", "conda-meta")


def furnish_home(home: Path, work: Path, env: Mapping[str, str]) -> None:
    """Gives a new home the user's mirrors and packages, and none of their credentials."""
    real_home = _home(env)
    moved = {".config": env.get("XDG_CONFIG_HOME"), ".cargo": env.get("CARGO_HOME")}
    (home / ".config").mkdir(parents=True)
    (home / ".gitconfig").write_text(_GIT_SETTINGS)
    for name in _SETTINGS:
        top, _, rest = name.partition("/")
        with suppress(OSError):
            settings = Path(moved.get(top) or real_home / top, rest).read_bytes()
            _with_parents(home / name).write_bytes(_WITHHELD_SETTING.sub(b"", settings))
    for packages in _user_packages(real_home):
        pointer = home / packages.relative_to(real_home) / "user.pth"
        _with_parents(pointer).write_bytes(os.fsencode(packages))
    registry, lock = Path(moved[".cargo"] or real_home / ".cargo", "registry"), work / "Cargo.lock"
    with suppress(OSError):
        if lock.is_file() and lock.stat().st_size <= _LOCK_FILE_BYTES:
            _copy_crates(decode_lossy(lock.read_bytes()), registry, home / ".cargo/registry")


def with_home(variables: Mapping[str, str], home: Path, env: Mapping[str, str]) -> dict[str, str]:
    """A trial's variables, changed so that tools write under `home` and are still found."""
    kept = {name: value for name, value in variables.items() if not _WRITTEN_PLACES.fullmatch(name)}
    return _installation_variables(env) | kept | {"HOME": str(home)}


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def _installation_variables(env: Mapping[str, str]) -> dict[str, str]:
    home = _home(env)
    places = {name: env.get(name) or f"{home}/{usual}" for name, usual in _INSTALLATIONS.items()}
    return {name: place for name, place in places.items() if os.access(place, os.F_OK)}


def _user_packages(home: Path) -> list[Path]:
    """Where `pip install --user` has put packages."""
    return list(home.glob(".local/lib/python3*/site-packages"))


def _installation(folder: Path, home: Path) -> Sequence[str | Path]:
    """What the programs in a folder need of the folders beside it."""
    top = folder.parent
    if folder.name == ".bin" and top.name == "node_modules":
        return [top]
    if folder.name == "shims":  # Of a version manager, such as pyenv or asdf.
        return [top] if _holds_any(top, "versions", "installs") else []
    if folder.name != "bin":
        return []
    if top in (home, home / ".local") or _holds_any(top, ".git"):
        # The user's own data lies beside these.
        return [folder, top / "pyvenv.cfg", top / "lib/node_modules", *top.glob("lib/python3*")]
    parts: list[str | Path] = [folder, *(os.path.join(top, part) for part in _INSTALLED_PARTS)]
    if _holds_any(top, *_INSTALLATION_MARKS):
        parts.append(top)
    python = folder / "python"
    if _holds_any(top, "pyvenv.cfg") and (base := python.resolve().parent) != folder.resolve():
        parts += [python, *_installation(base, home)]
    return [part for part in parts if os.access(part, os.F_OK)]


def _holds_any(folder: str | Path, *names: str) -> bool:
    return any(os.access(f"{folder}/{name}", os.F_OK) for name in names)


def _copy_crates(lock_file: str, registry: Path, copy: Path) -> None:
    """Copies the crates that a project uses, since Cargo has to write where it keeps them."""
    for index in registry.glob("index/*"):
        wanted = [index / "config.json"]
        for name, version in _LOCKED_CRATE.findall(lock_file):
            short = {1: "1", 2: "2", 3: f"3/{name[0]}"}
            entry = f"{short.get(len(name), f'{name[:2]}/{name[2:4]}')}/{name}".lower()
            crate = registry / "cache" / index.name / f"{name}-{version}.crate"
            wanted += [index / ".cache" / entry, crate]
        for file in filter(Path.is_file, wanted):
            shutil.copyfile(file, _with_parents(copy / file.relative_to(registry)))


def _with_parents(file: Path) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    return file
