"""JUnit XML: a test for each case, and one for each thing that is wrong with the whole run."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from liftcheck.display import wording
from liftcheck.model import gates
from liftcheck.model.record import ComparisonRecord
from liftcheck.model.result import CaseResult, Comparison
from liftcheck.reports import tables

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(records: Sequence[ComparisonRecord]) -> str:
    root = Element("testsuites", name="liftcheck")
    root.extend([_suite(record) for record in records])
    for element in (root, *root):
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    for element in root.iter():
        element.attrib = {name: wording.visible(value) for name, value in element.items()}
        element.text = element.text and wording.visible(element.text)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(record: ComparisonRecord) -> Element:
    result = record.result
    failed = gates.failed(result, record.spec)
    name = wording.title(result)
    suite = Element("testsuite", name=name, timestamp=result.started, time=f"{result.seconds:.3f}")
    properties = SubElement(suite, "properties")
    for key, value in _properties(result).items():
        SubElement(properties, "property", name=key, value=value)

    cases = {case.id: case for case in result.cases}
    fresh = {test.id: wording.confirmation(test) for test in result.confirmations}
    not_run = set(result.not_run)
    for info in record.spec.cases:
        place = {"file": info.file, "line": str(info.line)}
        test = SubElement(suite, "testcase", {"name": info.id, "classname": name, **place})
        if info.id not in cases or (info.id in not_run and not cases[info.id].candidate.fails):
            SubElement(test, "skipped", message="not run")
        else:
            _describe(test, cases[info.id], fresh.get(info.id))

    for test_name, tag, message in _beyond_cases(result, failed):
        test = SubElement(suite, "testcase", name=test_name, classname=name)
        SubElement(test, tag, message=message).text = result.headline
    SubElement(suite, "system-out").text = "\n".join(
        [result.headline, *(f"{notice.code}: {notice.message}" for notice in result.warnings)]
    )
    return suite


def _properties(result: Comparison) -> dict[str, str]:
    return {
        "run": result.id,
        "status": result.status,
        "graded": wording.graded(result),
        "verdict": wording.verdict(result),
        "lift": wording.interval(result.lift),
        "agent": wording.runner(result),
        "cost": wording.cost(result),
    }


def _describe(test: Element, case: CaseResult, fresh: str | None) -> None:
    arms = {"baseline": case.baseline, "candidate": case.candidate}
    passes = "; ".join(f"{name} {wording.passes(tally)}" for name, tally in arms.items() if tally)
    why = tables.why(case)
    details = "\n".join([passes, *filter(None, [fresh]), *why])
    if tag := _tag(case):
        message = f"{case.standing}: {passes}" + (f"; {why[0]}" if why else "")
        SubElement(test, tag, message=wording.one_line(message)).text = details
    else:
        SubElement(test, "system-out").text = details


def _tag(case: CaseResult) -> str | None:
    """The element that marks the case's test. None for one that passes."""
    if any(tally.errors and not tally.scored for tally in tables.tallies(case)):
        return "error"
    if case.standing == "regressed" or case.candidate.fails:
        return "failure"
    return None if case.candidate.scored else "skipped"


def _beyond_cases(result: Comparison, failed: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """What is wrong with the run as a whole: a test's name, its tag and its message."""
    for gate in failed:
        if gate not in ("regression", "failing"):
            yield f"gate: {gate}", "failure", wording.one_line(result.headline)
    if result.status == "incomplete":
        yield "run: complete", "error", f"incomplete: {wording.graded(result)}"
