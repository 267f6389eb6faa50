"""Keys and real home paths in what a case sends to a model, and usually commits."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from liftcheck.diagnostics import Place, Problem, shown
from liftcheck.formats.nodes import quoted
from liftcheck.model.content import File
from liftcheck.model.suite import Case, CaseInput, Suite
from liftcheck.text import decode_lossy, encode_lossy

# Each starts with a literal, which lets the search skip through a large file.
_KEYS = {
    re.compile(pattern): name
    for pattern, name in (
        (rb"sk-(?<![\w-]sk-)(?:(?:ant|proj|or)-[\w-]{16}|[A-Za-z0-9]{20})", "an API key"),
        (rb"gh(?:[pousr]_[A-Za-z0-9]{20})", "a GitHub token"),
        (rb"github_pat_\w{20}", "a GitHub token"),
        (rb"glpat-[\w-]{20}", "a GitLab token"),
        (rb"A(?<!\wA)[KS]IA[A-Z0-9]{16}\b", "an AWS access key"),
        (rb"AIza[\w-]{30}", "a Google API key"),
        (rb"xox[abprs]-[0-9][\w-]{10}", "a Slack token"),
        (rb"k_live_[A-Za-z0-9]{16}", "a Stripe key"),
        (rb"hf_(?<!\whf_)[A-Za-z0-9]{30}", "a Hugging Face token"),
        (rb"npm_(?<!\wnpm_)[A-Za-z0-9]{36}", "an npm token"),
        (rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY", "a private key"),
    )
}
_HOMES = (
    re.compile(rb"/home/(?<![\w.}-]/home/)([A-Za-z][\w-]*(?:\.\w+)*)"),
    re.compile(rb"/Users/(?<![\w.}-]/Users/)([A-Za-z][\w-]*(?:\.\w+)*)"),
    re.compile(rb":\\{1,2}Users\\{1,2}([A-Za-z][\w-]*(?:\.\w+)*)"),
)
_NOBODY = re.compile(
    rb"(user|you|your|my|example|test|some)[\w-]*|me|name|dev|foo|acme|app|runner|ubuntu|node"
    rb"|vscode|shared|public|default|linuxbrew|jovyan|ec2-user|[\w-]+\.(html|[jt]sx?|php|vue)",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(
    rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY.*?(?:-----END [A-Z ]{0,40}-----|\Z)", re.DOTALL
)
# Too loose to warn of, but better taken out of what a user has typed. The first group stays.
_LIKELY_SECRETS = (
    rb"(?i)((?:api[_-]?key|access[_-]?key|secret(?:[_-]?key)?|token|passw(?:or)?d)[\"']?"
    rb"(?: ?[=:] ?| is )[\"']?)(?=[^\s\"',;]{0,200}\d)[^\s\"',;(]{6,}+(?!\()",
    rb"(\b(?:Bearer|Basic) )(?=[\w.~+/=-]{0,200}[\d=])[\w.~+/=-]{12,}",
    rb"(://[^/\s:@]*:)[^/\s@]+(?=@)",
    rb"()(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    rb"()(?<![\w-])sk-(?=[\w-]{0,200}\d)[\w-]{16,}",
    rb"()[sr]k_(?:live|test)_\w{16,}",
)
_ALLOWED = b"liftcheck: allow"
_OR_ALLOW = ", or mark its line `liftcheck: allow`"
_UNSEARCHED = frozenset({".git", "node_modules", ".venv", ".liftcheck"})


def problems(suite: Suite) -> Iterator[Problem]:
    seen: set[tuple[str, bytes]] = set()
    by_size = cache(lambda: _files_by_size(suite.root))
    for case in suite.cases:
        for key_name, text in _texts(case).items():
            content = encode_lossy(text)
            for position, code, what, hint in _findings(content) if content else ():
                # A text from `defaults` is one fault, however many cases get it.
                if (key := (code, content[position : position + 60].split(b"\n")[0])) not in seen:
                    seen.add(key)
                    message = f'"{key_name}" of case {quoted(case.id)} holds {what}'
                    yield case.place.warning(code, message, hint + _OR_ALLOW)
        for file in _files(case.agent_input):
            if (key := (PurePosixPath(file.path).name, file.content)) in seen:
                continue
            seen.add(key)
            for position, code, what, hint in () if file.is_binary else _findings(file.content):
                line = 1 + file.content.count(b"\n", 0, position)
                source = _origin(file, case, by_size())
                place = case.place if source is None else Place(shown(source), line)
                message = f"{quoted(file.path)} of case {quoted(case.id)} holds {what}"
                yield place.warning(code, message, hint + _OR_ALLOW)


def removed(text: str, home: str | None) -> str:
    """Replaces all that looks like a key with a placeholder, and each home's owner with `user`."""
    content = _PRIVATE_KEY.sub(b"[removed]", encode_lossy(text))
    for likely in _LIKELY_SECRETS:
        content = re.sub(likely, rb"\1[removed]", content)
    for key in _KEYS:
        content = re.sub(key.pattern + rb"[\w-]*", b"[removed]", content)
    if home and (home := home.rstrip("/")):
        own = re.escape(os.fsencode(home))
        content = re.sub(rb"(?<![\w.-])%b(?![\w-])" % own, b"/home/user", content)
    for pattern in _HOMES:
        content = pattern.sub(lambda match: match[0].removesuffix(match[1]) + b"user", content)
    return decode_lossy(content)


def _texts(case: Case) -> dict[str, str]:
    """Gathers the texts that stand in the case itself, by their keys."""
    given, user = case.agent_input, case.agent_input.user
    earlier: list[str] = []
    for turn in () if given.session else given.history:
        earlier += (turn.text, *(f"{json.dumps(c.arguments)}\n{c.result}" for c in turn.calls))
    return {
        "prompt": given.prompt.removesuffix(case.input or ""),
        "input": case.input or "",
        "system": given.system_suffix or "",
        "context": case.context or "",
        "reference": case.reference or "",
        "history": "\n".join(earlier),
        "follow_ups": "\n".join(given.follow_ups),
        "user": "\n".join((user.goal, *user.knows)) if user else "",
        "env": "\n".join(given.env.values()),
    }


def _files(agent_input: CaseInput) -> Iterator[File]:
    yield from agent_input.fixtures
    yield from agent_input.added_files
    if agent_input.scaffold:
        yield agent_input.scaffold.script
        yield from agent_input.scaffold.beside
    if agent_input.session:
        yield File("history", agent_input.session.encode())
    for mock in agent_input.mocks:
        yield from mock.template_files
        results = (reply.result for reply in mock.replies)
        texts = (result if isinstance(result, str) else json.dumps(result) for result in results)
        yield File(f"the mock of {mock.tool}", "\n".join(texts).encode())
    printed = (rule.stdout + rule.stderr for rule in agent_input.shell or ())
    yield File("shell", "\n".join(printed).encode())


def _findings(content: bytes) -> Iterator[tuple[int, str, str, str]]:
    """Yields the position, code, wording and remedy of the first key and the first home path."""
    keys = (
        (match.start(), name)
        for pattern, name in _KEYS.items()
        for match in pattern.finditer(content)
        if not _allowed(content, match.start())
    )
    if key := next(keys, None):
        # The key itself is never repeated.
        hint = "revoke it and put a plain placeholder in its place"
        yield key[0], "key-in-fixture", f"what looks like {key[1]}", hint
    homes = (
        match
        for pattern in _HOMES
        for match in pattern.finditer(content)
        if not _NOBODY.fullmatch(match[1]) and not _allowed(content, match.start())
    )
    if home := next(homes, None):
        what = f"a real home path, {quoted(home[0].decode().lstrip(':'))}"
        yield home.start(), "home-path-in-fixture", what, "write /home/user"


def _allowed(content: bytes, position: int) -> bool:
    return _ALLOWED in content[position : position + 500].partition(b"\n")[0]


def _origin(file: File, case: Case, by_size: dict[int, list[Path]]) -> Path | None:
    """Finds a file by its content: a File keeps no origin, which would change a trial's key."""
    near, name = Path(case.place.file).absolute().parent, PurePosixPath(file.path).name
    same_size = by_size.get(len(file.content), [])
    for path in sorted(same_size, key=lambda p: (p.name != name, not p.is_relative_to(near))):
        with suppress(OSError):
            if path.read_bytes() == file.content:
                return path
    return None


def _files_by_size(root: Path) -> dict[int, list[Path]]:
    by_size: dict[int, list[Path]] = {}
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(set(folders) - _UNSEARCHED)
        for path in filter(os.path.isfile, (Path(folder, name) for name in sorted(names))):
            by_size.setdefault(path.stat().st_size, []).append(path)
    return by_size
