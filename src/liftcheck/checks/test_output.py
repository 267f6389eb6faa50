"""Reads what pytest, unittest, node, Jest, Vitest, Go and Cargo print."""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_COUNT = re.compile(r"(\d+) ([a-z]+)")
_PYTEST = re.compile(
    r"^(?:=+ )?((?:\d+ [a-z ]+(?:, )?)+?|no tests ran) in [\d.]+s(?: \([\d:]+\))?(?: =+)?$", re.M
)
# All that `pytest -qq` prints.
_PYTEST_PROGRESS = re.compile(r"^([.FEsxX]+) +\[ *\d+%\]$", re.M)
_UNITTEST = re.compile(r"^Ran (\d+) tests? in [\d.]+s\n\n(?:OK|FAILED|NO TESTS RAN)(.*)", re.M)
_NODE = re.compile(r"^[#ℹ] (pass|fail|cancelled|skipped|todo) (\d+)$", re.M)
_JEST = re.compile(r"^Tests: +(.*\d+ total)$|^No tests found", re.M)
_VITEST = re.compile(r"^ +Tests +(\d.*\(\d+\)|no tests)$|^No test files found", re.M)
_GO_IS_VERBOSE = re.compile(r"=== RUN |^testing: warning: no tests to run", re.M)
_GO = re.compile(r'(?:^|"Output":") *--- (PASS|FAIL|SKIP): ', re.M)
_CARGO_START = re.compile(r"^running (\d+) tests?$", re.M)
_CARGO = re.compile(r"^test result: \w+\. (.*? measured)", re.M)

# A line that names a failing test or install, or begins its message.
_FAILURE = re.compile(
    r"(?:FAILED|ERROR|FAIL):? |_{3,} \S|E {2,}\S|---- \S+ std|thread '.*panicked|panic: "
    r"|\s*(?:not ok |[✖●×] |FAIL |--- FAIL|[\w.]*(?:Error|Exception)\b)|\s+\w+_test\.go:\d+: "
    # pip's own "error:" only says that a subprocess failed.
    r"|\s*(?:error(?:\[\w+\])?: (?!subprocess)|npm error )"
)
_LINES_OF_A_FAILURE, _LINE = 4, 300
_HEAD, _MIDDLE, _TAIL = 1200, 6000, 1800


class TestCounts(Struct, frozen=True):
    """What the runners of one command reported, added up."""

    runners: frozenset[str] = frozenset()
    passed: int = 0
    failed: int = 0
    # With those that are expected to fail, or still to be written.
    skipped: int = 0
    deselected: int = 0
    # Failures that are no whole test: of a subtest, a fixture, an import or a program that exited.
    errors: int = 0


def plain(output: str) -> str:
    return _COLOUR.sub("", output).replace("\r\n", "\n")


def counts(output: str) -> TestCounts:
    runners, total = set(), Counter[str]()
    for runner, reported in _reports(plain(output)):
        runners.add(runner)
        total.update(reported)
    return TestCounts(
        frozenset(runners),
        total["passed"] + total["pass"] + total["xpassed"],
        total["failed"] + total["fail"] + total["cancelled"],
        total["skipped"] + total["skip"] + total["xfailed"] + total["todo"] + total["ignored"],
        total["deselected"],
        total["error"] + total["errors"],
    )


def _reports(text: str) -> Iterator[tuple[str, dict[str, int]]]:
    """Yields each runner's counts, under its own words for them."""
    if summaries := _PYTEST.findall(text):
        subtests = text.count("\nSUBFAIL")
        yield "pytest", _by_word(" ".join(summaries)) + Counter(failed=-subtests, errors=subtests)
    elif signs := Counter("".join(_PYTEST_PROGRESS.findall(text))):
        skipped = signs["s"] + signs["x"]
        yield "pytest", {"passed": signs["."] + signs["X"], "fail": signs["F"], "skip": skipped}
    for ran, details in _UNITTEST.findall(text):
        totals = Counter({word: int(n) for word, n in re.findall(r"(\w[\w ]*)=(\d+)", details)})
        skipped = totals["skipped"] + totals["expected failures"]
        # A test with subtests can fail more than once.
        failed = min(totals["failures"] + totals["errors"], max(int(ran) - skipped, 0))
        passed = max(int(ran) - skipped - failed, 0)
        yield "unittest", {"passed": passed, "failed": failed, "skipped": skipped}
    for word, number in _NODE.findall(text):
        yield "node", {word: int(number)}
    for summary in _JEST.findall(text):
        yield "Jest", _by_word(summary)
    if unloaded := set(re.findall(r"^ ?FAIL +(.+)\n +● Test suite failed to run", text, re.M)):
        yield "Jest", {"failed": len(unloaded)}
    for summary in _VITEST.findall(text):
        yield "Vitest", _by_word(summary)
    for number in re.findall(r"⎯ Failed Suites (\d+) ⎯", text):
        yield "Vitest", {"failed": int(number)}
    if _GO_IS_VERBOSE.search(text):
        yield "Go", Counter(map(str.lower, _GO.findall(text)))
    if started := _CARGO_START.findall(text):
        finished = _by_word(" ".join(_CARGO.findall(text)))
        unfinished = max(sum(map(int, started)) - finished.total(), 0)
        yield "Cargo", finished + Counter(errors=unfinished, skipped=unfinished)


def _by_word(summary: str) -> Counter[str]:
    return sum((Counter({word: int(n)}) for n, word in _COUNT.findall(summary)), Counter())


def failing_lines(output: str) -> list[str]:
    """Picks the lines that name a failure, less their decoration."""
    lines = (line[:_LINE] for line in output.split("\n"))
    return [line.strip(" _-:") for line in lines if _FAILURE.match(line)]


def excerpt(output: str) -> str:
    """Keeps both ends of long output, and from between them each failure's name and message."""
    text = plain(output).strip()
    if len(text) <= _HEAD + _TAIL:
        return text
    start = text.rfind("\n", 0, _HEAD) + 1 or _HEAD
    end = text.find("\n", len(text) - _TAIL) + 1 or len(text) - _TAIL
    kept, room, wanted = [], _MIDDLE, 0
    for line in filter(str.strip, text[start:end].split("\n")):
        wanted = _LINES_OF_A_FAILURE if _FAILURE.match(line[:_LINE]) else wanted - 1
        if wanted > 0 and room > 0:
            kept.append(line[:_LINE])
            room -= len(kept[-1])
    left_out = f"[{end - start - sum(map(len, kept)):,} characters left out]"
    return "\n".join((text[:start].rstrip("\n"), left_out, *kept, text[end:]))
