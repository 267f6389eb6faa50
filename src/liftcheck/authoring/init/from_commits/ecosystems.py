"""The `setup` and the `test` that suit a commit of a Python, Node, Go or Rust project."""

import json
import posixpath
import re
import shlex
import shutil
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from liftcheck.authoring.init.from_commits.history import Commit, History, UnfitError
from liftcheck.model.content import Json, digest

NO_COMMAND = "no test that liftcheck knows how to run"
# In --test, this stands for the commit's test files.
_PLACEHOLDER = "{tests}"
_DEPENDENCY_FILE = re.compile(
    r"(.*/)?(package\.json|Cargo\.toml|go\.(mod|sum)|pyproject\.toml)|setup\.(py|cfg)"
    r"|[\w-]*(requirements|constraints)[\w/-]*\.txt|package-lock\.json|pnpm-lock\.yaml|\w+\.lock"
)
# A project's own version. That of a locked package comes with a checksum, which is compared.
_VERSION_LINE = re.compile(r'^\s*"?version"?\s*[:=].*', re.M)
_DEPENDENCY_KEY = re.compile(r"depend|requires|workspace|overrides|^(scripts|name|poetry)$", re.I)
_TEST_GROUPS = ("test", "tests", "testing", "dev")
_NODE_RUNNERS = {
    "vitest": "--run --coverage.enabled=false",
    "jest": "--coverage=false --runTestsByPath",
    **dict.fromkeys(("mocha", "ava", "tape", "tap", "jasmine", "--test"), ""),
}
_NODE_INSTALLS = {
    "package-lock.json": "npm ci",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
}
_TAKES_A_FILE = ("-r", "--require", "--import", "--loader", "-c", "--config", "--file")


class TaskCommands(NamedTuple):
    setup: list[str]
    test: list[str]


class _Proposal(NamedTuple):
    setup: Sequence[str] = ()
    # Makes what `setup` installed the first to be found.
    activate: Sequence[str] = ()
    test: Sequence[str] = ()


class _Tree:
    """The files of one commit."""

    def __init__(self, history: History, commit: str) -> None:
        self._history = history
        self.entries = history.entries(commit)

    def text(self, name: str) -> str:
        return self._history.text(self.entries.get(name))

    def data(self, name: str) -> Json:
        with suppress(ValueError):
            data = (json.loads if name.endswith(".json") else tomllib.loads)(self.text(name))
            return data if isinstance(data, dict) else {}
        return {}


class Proposer:
    """`setup` and `test` are the user's own commands, which overrule a proposal."""

    def __init__(
        self, history: History, setup: str | None, test: str | None, env: Mapping[str, str]
    ) -> None:
        self._history, self._setup, self._test = history, setup, test
        self._has = lambda program: bool(shutil.which(program, path=env.get("PATH")))
        self._fingerprints: dict[str, str] = {}

    def commands(self, commit: Commit) -> TaskCommands:
        """Raises UnfitError if there is no test to run."""
        proposal, files = _Proposal(), list(commit.runnable)
        for suffix, propose in _PROPOSERS.items():
            if own := [name for name in commit.runnable if re.search(suffix, name)]:
                proposal = propose(_Tree(self._history, commit.parent), own, self._has)
                break
        setup, activate, test = proposal
        if self._setup is not None:
            setup = [self._setup] if self._setup.strip() else []
            # Only npm's folder has the same name, whoever wrote the setup.
            has_venv = ".venv" in self._setup
            activate = [a for a in activate if "node_modules" in a or (has_venv and ".venv" in a)]
        if self._test and (files or _PLACEHOLDER not in self._test):
            test = [self._test.replace(_PLACEHOLDER, shlex.join(files))]
        elif self._test or not test:
            raise UnfitError(NO_COMMAND)
        # The agent cannot know that a test is obsolete.
        removal = [f"rm -f -- {shlex.join(commit.deleted_tests)}"] if commit.deleted_tests else []
        return TaskCommands(list(setup), [*activate, *test[:-1], *removal, test[-1]])

    def changes_dependencies(self, commit: Commit) -> bool:
        return self._fingerprint(commit.parent) != self._fingerprint(commit.hash)

    def first_with_same_dependencies(self, commit: str) -> str:
        """Finds the oldest ancestor whose install serves this commit.

        An install from a later commit could hold the very change that a task asks for.
        """
        names = list(filter(_DEPENDENCY_FILE.fullmatch, self._history.entries(commit)))
        earliest = commit
        for ancestor in self._history.changes_to(names, commit) if names else ():
            if self._fingerprint(ancestor) != self._fingerprint(commit):
                break
            earliest = ancestor
        return earliest

    def _fingerprint(self, commit: str) -> str:
        if commit not in self._fingerprints:
            tree = _Tree(self._history, commit)
            self._fingerprints[commit] = digest(
                {
                    name: repr(list(_dependencies(tree.data(name))))
                    if name.endswith(("package.json", "pyproject.toml"))
                    else _VERSION_LINE.sub("", tree.text(name))
                    for name in filter(_DEPENDENCY_FILE.fullmatch, tree.entries)
                }
            )
        return self._fingerprints[commit]


def _dependencies(manifest: Json) -> Iterator[tuple[str, Any]]:
    for key, value in manifest.items():
        if _DEPENDENCY_KEY.search(key):
            yield key, value
        elif key in ("project", "tool", "build-system") and isinstance(value, dict):
            yield from _dependencies(value)


def _table(data: Any, *keys: str) -> Json:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _ignoring(folder: str) -> str:
    """The command that keeps an agent's `git add` and `git clean` away from an install."""
    return f"echo '*' > {folder}/.gitignore"


def _python(tree: _Tree, files: list[str], has: Callable[[str], bool]) -> _Proposal:
    manifest, wanted = tree.data("pyproject.toml"), ["pytest"]
    if "setup.py" in tree.entries or {"project", "build-system"} & manifest.keys():
        declared = tree.text("setup.py") + tree.text("setup.cfg")
        extras = [*_table(manifest, "project", "optional-dependencies")]
        extras += re.findall(r"""^\s*["']?(\w+)["']?\s*[:=]""", declared, re.M)
        extra = next((f"[{name}]" for name in _TEST_GROUPS if name in extras), "")
        wanted += ["-e", f".{extra}"]
    groups = _table(manifest, "dependency-groups")
    wanted += _group(groups, next((name for name in _TEST_GROUPS if name in groups), ""))
    for name in _TEST_GROUPS:
        wanted += _table(manifest, "tool", "poetry", "group", name, "dependencies")
    listed = [n for n in tree.entries if "requirements" in n and _DEPENDENCY_FILE.fullmatch(n)]
    for_tests = [n for n in listed if "test" in n] or [n for n in listed if "dev" in n]
    for flag, name in (("-r", "requirements.txt"), ("-c", "constraints.txt")):
        wanted += [flag, name] * (name in tree.entries)
    wanted += ["-r", for_tests[0]] if for_tests else []
    packages = shlex.join(wanted)
    install = f"python3 -m venv .venv && .venv/bin/pip install -q {packages}"
    if has("uv"):
        install = f"uv venv -q .venv && uv pip install -q -p .venv {packages}"
    setup = [f"{install} && {_ignoring('.venv')}"]
    settings = "".join(map(tree.text, ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini")))
    # A part of the tests would miss a least coverage.
    flags = " --no-cov" if re.search(r"addopts[^\]]*?--cov", settings) else ""
    test = f"python3 -m pytest -q{flags} {shlex.join(files)}"
    return _Proposal(setup, [". .venv/bin/activate"], [test])


def _group(groups: Json, name: str) -> Iterator[str]:
    """Yields a dependency group's packages, since only a recent pip can install it by name."""
    others = {key: value for key, value in groups.items() if key != name}
    for item in groups.get(name, ()):
        yield from [item] if isinstance(item, str) else _group(others, item.get("include-group"))


def _node(tree: _Tree, files: list[str], has: Callable[[str], bool]) -> _Proposal:
    manifest = tree.data("package.json")
    locked = (c for lock, c in _NODE_INSTALLS.items() if lock in tree.entries and has(c.split()[0]))
    is_needed = any(map(manifest.get, ("dependencies", "devDependencies", "workspaces")))
    setup = [next(locked, "npm install --no-package-lock")] if is_needed else []
    scripts = _table(manifest, "scripts")
    ours = sorted((name for name in scripts if re.match("test|unit", name)), key="test".__ne__)
    steps = (step for name in ours for step in re.split(r"&&|\|\|?|;", str(scripts[name])))
    runner = next(filter(None, map(_node_runner, steps)), None if "test" in ours else "node --test")
    test = f"{runner} {shlex.join(files)}" if runner else "npm test"
    activate = ['export PATH="$PWD/node_modules/.bin:$PATH"'] if is_needed else []
    return _Proposal(setup, activate, [test])


def _node_runner(script: str) -> str | None:
    """Gives a script's call of a test runner, less the files that it names and any wrapper."""
    words = re.findall(r"""(?:[^\s"']|"[^"]*"|'[^']*')+""", script)
    runners = (re.sub(r".*/|\.js$", "", word) for word in words)
    index, runner = next(((i, r) for i, r in enumerate(runners) if r in _NODE_RUNNERS), (0, None))
    if runner is None:
        return None
    starts = (i for i, word in enumerate(words[:index]) if word in ("node", "tsx"))
    start = next(starts, index)
    kept = [word for word in words[:start] if re.match(r"\w+=", word)]
    for position, word in enumerate(words[start:], start):
        names_tests = re.search(r"""\*|^["']?(\./)?(tests?|spec|src|lib)\b""", word)
        is_value = position <= index or word[0] == "-" or words[position - 1] in _TAKES_A_FILE
        is_overruled = runner in ("jest", "vitest") and re.match("--(coverage|watch)", word)
        kept += [word] if (is_value or not names_tests) and not is_overruled else []
    return " ".join((*kept, _NODE_RUNNERS[runner])).strip()


def _go(tree: _Tree, files: list[str], has: Callable[[str], bool]) -> _Proposal:
    # A test has an empty home, where Go would download and compile everything each time.
    caches = 'export GOMODCACHE="$PWD/.go/mod" GOCACHE="$PWD/.go/build"'
    setup = [
        f"{caches} && go mod download -modcacherw",
        "go test -trimpath -run '^$' ./... || :",
        f"mkdir -p .go; {_ignoring('.go')}",
    ]
    hidden = shlex.join(f":!{name}" for name in files)
    # A package's tests are compiled together, so one of the agent's could clash with a hidden one.
    undo = (
        "git add -- '*_test.go' && git restore -SW -s $(git rev-list --max-parents=0 HEAD)"
        f" -- '*_test.go' {hidden} 2>/dev/null || :"
    )
    packages = dict.fromkeys(f"./{posixpath.dirname(name)}" for name in files)
    return _Proposal(setup, [caches], [undo, f"go test -trimpath -count=1 {shlex.join(packages)}"])


def _rust(tree: _Tree, files: list[str], has: Callable[[str], bool]) -> _Proposal:
    targets = [re.search(r"(?:^|(?<!src)/)tests/([\w-]+)(?:/main)?\.rs$", name) for name in files]
    flags = dict.fromkeys(f"--test {target[1]}" for target in targets if target)
    chosen = " ".join(flags) if all(targets) else "--tests"
    return _Proposal(["cargo fetch"], [], [f"cargo test --workspace {chosen}"])


_PROPOSERS = {r"\.py$": _python, r"\.[cm]?[jt]sx?$": _node, r"_test\.go$": _go, r"\.rs$": _rust}
