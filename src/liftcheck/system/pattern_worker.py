"""Applies a regex or a JSON Schema. As a program, it serves such requests under a time limit.

The program starts without liftcheck on its path, so this file imports none of it.
"""

import contextlib
import functools
import itertools
import json
import marshal
import re
import signal
import sys
import threading
import warnings
from typing import Any

PYTHON_FLAGS = {"a": re.A, "i": re.I, "m": re.M, "s": re.S, "u": re.U, "x": re.X}
_MEMORY_BYTES = 768 * 1024 * 1024
# Two threads inside `catch_warnings` at once would leave the filters changed.
_COMPILING = threading.Lock()


@functools.lru_cache(maxsize=2048)
def compiled(pattern: str, flavour: str, flags: str) -> Any:
    if flavour == "javascript":
        import regress

        return regress.Regex(pattern, flags)
    with _COMPILING, warnings.catch_warnings(action="ignore"):
        return re.compile(pattern, sum(PYTHON_FLAGS[letter] for letter in set(flags)))


def scan(pattern: str, text: str, flavour: str, flags: str, every: bool) -> tuple[int, str | None]:
    """Returns the number of matches (at most 1 unless `every`), and the text of the first."""
    regex = compiled(pattern, flavour, flags)
    if flavour == "python":
        matches = itertools.islice(regex.finditer(text), None if every else 1)
        first = next(matches, None)
        return (1 + sum(1 for _ in matches), first.group()) if first else (0, None)
    # regress refuses lone surrogates, and counts its positions in bytes.
    encoded = text.encode("utf-8", errors="replace")
    text = encoded.decode("utf-8")
    js_matches = regex.find_iter(text) if every else [regex.find(text)]
    if not js_matches or js_matches[0] is None:
        return 0, None
    return len(js_matches), encoded[js_matches[0].range()].decode("utf-8")


@functools.lru_cache(maxsize=256)
def _validator(schema: str) -> Any:
    import jsonschema
    import referencing

    parsed = json.loads(schema)
    kind = jsonschema.validators.validator_for(parsed, jsonschema.Draft202012Validator)
    kind.check_schema(parsed)
    # Given a registry of its own, jsonschema does not download what a $ref names.
    return kind(parsed, registry=referencing.Registry())


def _references(resource: Any, resolver: Any) -> None:
    resolver = resolver.in_subresource(resource)
    if isinstance(resource.contents, dict) and "$ref" in resource.contents:
        resolver.lookup(resource.contents["$ref"])
    for part in resource.subresources():
        _references(part, resolver)


def validate(schema: str, document: str | None) -> tuple[str | None, list[str]]:
    """Returns what is wrong with the schema, and the first ways that the document breaks it."""
    import jsonschema
    import referencing.exceptions
    import referencing.jsonschema
    from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]

    try:
        validator = _validator(schema)
        if document is None:
            draft = referencing.jsonschema.specification_with(
                validator.ID_OF(validator.META_SCHEMA)
            )
            root = draft.create_resource(validator.schema)
            _references(root, REGISTRY.resolver_with_root(root))
            return None, []
        errors = itertools.islice(validator.iter_errors(json.loads(document)), 3)
        return None, [f"{error.json_path}: {error.message}" for error in errors]
    except jsonschema.SchemaError as error:
        return f"the schema is invalid at {error.json_path}: {error.message}", []
    except referencing.exceptions.Unresolvable as error:
        return f'the $ref "{error.ref}" is not in the schema, and nothing is fetched', []
    except Exception as error:  # Such as a $ref that leads back to itself.
        return f"the schema cannot be applied: {type(error).__name__}: {error}", []


def _serve(seconds: float) -> None:
    """Answers requests on stdin until it closes. With no `seconds`, the parent keeps the time."""
    if seconds:
        import resource

        with contextlib.suppress(ValueError):  # The limit may be lower already.
            resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    jobs: dict[str, Any] = {"scan": scan, "validate": validate}
    with contextlib.suppress(EOFError):
        while True:
            name, request = marshal.load(sys.stdin.buffer)
            # The kernel ends this process when the timer runs out, even inside native code. The
            # timer counts CPU time, so a busy machine does not turn a sound pattern into an error.
            if seconds:
                signal.setitimer(signal.ITIMER_PROF, seconds)
            marshal.dump(jobs[name](*request), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    sys.path[:] = sys.argv[2:]
    _serve(float(sys.argv[1]))
