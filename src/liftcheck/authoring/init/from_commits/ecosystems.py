"""The `setup` and the `test` that suit a commit of a Python, Node, Go or Rust project."""

import posixpath
import re
import shlex
import shutil
from collections.abc import Iterator
from typing import Any, NamedTuple

from liftcheck.authoring.init.from_commits.dependencies import DEPENDENCY_FILE
from liftcheck.authoring.init.from_commits.history import Commit, CommitTree
from liftcheck.authoring.init.from_commits.unfit import NO_COMMAND, UnfitError
from liftcheck.model.content import Json

# In --test, this stands for the commit's test files.
_PLACEHOLDER = "{tests}"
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
    # Makes what `setup` installed the first to be found.
    activate: list[str]
    test: list[str]


def commands_for(
    commit: Commit, before: CommitTree, setup: str | None, test: str | None, path: str | None
) -> TaskCommands:
    """Proposes commands, which the user's `setup` and `test` overrule. `path` is the PATH."""
    commands, files = TaskCommands([], [], []), commit.runnable
    for suffix, propose in _PROPOSERS.items():
        if own := [name for name in files if re.search(suffix, name)]:
            commands = propose(before, own, path)
            break
    if setup is not None:
        # Only npm's folder has the same name, whoever wrote the setup.
        folders = "node_modules|[.]venv" if ".venv" in setup else "node_modules"
        activate = [line for line in commands.activate if re.search(folders, line)]
        commands = TaskCommands([setup] if setup.strip() else [], activate, commands.test)
    if test and (files or _PLACEHOLDER not in test):
        commands = commands._replace(test=[test.replace(_PLACEHOLDER, shlex.join(files))])
    elif test or not commands.test:
        raise UnfitError(NO_COMMAND)
    if commit.deleted_tests:
        # The agent cannot know that a test is obsolete.
        commands.test.insert(-1, f"rm -f -- {shlex.join(commit.deleted_tests)}")
    return commands


def _table(data: Any, *keys: str) -> Json:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _ignoring(folder: str) -> str:
    """Gives the command that keeps an agent's `git add` and `git clean` away from an install."""
    return f"echo '*' > {folder}/.gitignore"


def _python(tree: CommitTree, files: list[str], path: str | None) -> TaskCommands:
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
    listed = [n for n in tree.entries if "requirements" in n and DEPENDENCY_FILE.fullmatch(n)]
    for_tests = [n for n in listed if "test" in n] or [n for n in listed if "dev" in n]
    for flag, name in (("-r", "requirements.txt"), ("-c", "constraints.txt")):
        wanted += [flag, name] * (name in tree.entries)
    wanted += ["-r", for_tests[0]] if for_tests else []
    packages = shlex.join(wanted)
    install = f"python3 -m venv .venv && .venv/bin/pip install -q {packages}"
    if shutil.which("uv", path=path):
        install = f"uv venv -q .venv && uv pip install -q -p .venv {packages}"
    setup = [f"{install} && {_ignoring('.venv')}"]
    settings = "".join(map(tree.text, ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini")))
    # A part of the tests would miss a least coverage.
    flags = " --no-cov" if re.search(r"addopts[^\]]*?--cov", settings) else ""
    test = f"python3 -m pytest -q{flags} {shlex.join(files)}"
    return TaskCommands(setup, [". .venv/bin/activate"], [test])


def _group(groups: Json, name: str) -> Iterator[str]:
    """Yields a dependency group's packages, since only a recent pip can install it by name."""
    others = {key: value for key, value in groups.items() if key != name}
    for item in groups.get(name, ()):
        yield from [item] if isinstance(item, str) else _group(others, item.get("include-group"))


def _node(tree: CommitTree, files: list[str], path: str | None) -> TaskCommands:
    manifest = tree.data("package.json")
    locked = (command for lock, command in _NODE_INSTALLS.items() if lock in tree.entries)
    possible = (command for command in locked if shutil.which(command.split()[0], path=path))
    is_needed = any(map(manifest.get, ("dependencies", "devDependencies", "workspaces")))
    setup = [next(possible, "npm install --no-package-lock")] if is_needed else []
    scripts = _table(manifest, "scripts")
    ours = sorted((name for name in scripts if re.match("test|unit", name)), key="test".__ne__)
    steps = (step for name in ours for step in re.split(r"&&|\|\|?|;", str(scripts[name])))
    runner = next(filter(None, map(_node_runner, steps)), None if "test" in ours else "node --test")
    test = f"{runner} {shlex.join(files)}" if runner else "npm test"
    activate = ['export PATH="$PWD/node_modules/.bin:$PATH"'] if is_needed else []
    return TaskCommands(setup, activate, [test])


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


def _go(tree: CommitTree, files: list[str], path: str | None) -> TaskCommands:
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
    return TaskCommands(
        setup, [caches], [undo, f"go test -trimpath -count=1 {shlex.join(packages)}"]
    )


def _rust(tree: CommitTree, files: list[str], path: str | None) -> TaskCommands:
    targets = [re.search(r"(?:^|(?<!src)/)tests/([\w-]+)(?:/main)?\.rs$", name) for name in files]
    flags = dict.fromkeys(f"--test {target[1]}" for target in targets if target)
    chosen = " ".join(flags) if all(targets) else "--tests"
    return TaskCommands(["cargo fetch"], [], [f"cargo test --workspace {chosen}"])


_PROPOSERS = {r"\.py$": _python, r"\.[cm]?[jt]sx?$": _node, r"_test\.go$": _go, r"\.rs$": _rust}
