"""A Codex hook that holds its shell to reading and writing files, unless more was granted.

Codex has no other way to read a file, or even a skill, so its shell cannot simply be switched off.
This keeps an honest model to the grant; what confines the commands is the sandbox.

Usage: shell_gate.py RULES_FILE, with the hook's input on stdin. It uses the standard library only.
"""

import glob
import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

# Codex drops the event of a command that prints "permission denied".
DENIAL = "Not allowed: the shell may only read and write files in the working folder."
FILE_COMMANDS = frozenset(
    {"cat", "head", "tail", "sed", "nl", "wc", "ls", "find", "rg", "grep", "sort", "uniq", "cut"}
    | {"tr", "diff", "stat", "file", "cd", "pwd", "test", "true", "echo", "printf", "tee"}
    | {"touch", "mkdir", "cp", "mv", "rm", "apply_patch"}
)
_RUNS_A_PROGRAM = re.compile(r"-(exec|execdir|ok|okdir)|--(pre|compress-program)(=.*)?")
_HERE_DOCUMENT = re.compile(r"<<-?[ \t]*(['\"]?)(\w+)\1([^\n]*)\n(.*?)^\t*\2$", re.S | re.M)
_QUOTED = re.compile(r"""'[^']*'|\\.|"(?:[^"\\]|\\.)*\"""", re.S)
_OPERATORS = "();<>|&\n"


def allowed(script: str, folders: list[str], prefixes: list[str]) -> bool:
    # The text of a quoted here-document is data; that of another is still expanded.
    script = _HERE_DOCUMENT.sub(lambda m: m[3] if m[1] or not _substitutes(m[4]) else "``", script)
    if _substitutes(_QUOTED.sub(lambda m: m[0] if m[0][0] == '"' else "", script)):
        return False
    granted = [prefix.split() for prefix in prefixes]
    try:
        return all(
            any(words[: len(prefix)] == prefix for prefix in granted) or _on_files(words, folders)
            for words in _commands(script)
        )
    except ValueError:  # A quotation mark is left open.
        return False


def refusal(script: str) -> str:
    """A command that only fails. It carries the original, since a blocked call has no event."""
    return f": {shlex.quote(script)}; echo {shlex.quote(DENIAL)}; exit 126"


def refused(script: str) -> str | None:
    """The original of a `refusal`."""
    suffix = refusal("").removeprefix(": ''")
    if script.startswith(": ") and script.endswith(suffix):
        return shlex.split(script.removesuffix(suffix))[-1]
    return None


def _substitutes(text: str) -> bool:
    return any(mark in text for mark in ("$(", "`", "<(", ">("))


def _commands(script: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(script, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    for word in (*lexer, ";"):
        if not word or word.strip(_OPERATORS) or "<" in word or ">" in word:
            words.append(word)
        elif words:
            yield words
            words = []


def _on_files(words: list[str], folders: list[str]) -> bool:
    if words[0] not in FILE_COMMANDS or any(map(_RUNS_A_PROGRAM.fullmatch, words)):
        return False
    patterns = (os.path.expandvars(word).replace("~", str(Path.home()), 1) for word in words[1:])
    paths = [Path(match).resolve() for pattern in patterns for match in _paths(pattern)]
    inside = [*folders, os.devnull]
    return words[0] in ("echo", "printf") or all(any(map(p.is_relative_to, inside)) for p in paths)


def _paths(word: str) -> list[str]:
    """The paths that a word means. `/TODO/p` is none, but a script for sed."""
    parts = Path(word).parts
    # The sandbox may hide all but the start of a path.
    is_long_path = word.startswith("/") and len(parts) > 3 and os.access(f"/{parts[1]}", os.F_OK)
    return glob.glob(word) or ([word] if is_long_path else [])  # noqa: PTH207


def main(rules_file: str) -> None:
    rules = json.loads(Path(rules_file).read_bytes())
    script = json.loads(sys.stdin.buffer.read())["tool_input"]["command"]
    if not allowed(script, **rules):
        answer = {
            "hookEventName": "PreToolUse",
            "permissionDecision": "allow",
            "updatedInput": {"command": refusal(script)},
        }
        sys.stdout.write(json.dumps({"hookSpecificOutput": answer}))


if __name__ == "__main__":
    main(*sys.argv[1:])
