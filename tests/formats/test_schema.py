"""The published schema and the reader have to agree."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML
from support.checking import problems

from liftcheck.formats.native import header
from liftcheck.formats.native.case import CaseReader
from liftcheck.formats.native.files import SuiteFiles
from liftcheck.formats.native.layout import Layout
from liftcheck.formats.values import Log

TOP = Path(__file__).parents[2]
SCHEMA = json.loads((TOP / "schemas/suite.schema.json").read_text(encoding="utf-8"))
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
MANUAL = (TOP / "docs/reference/suites.md").read_text(encoding="utf-8")
CASE_KEYS = CaseReader(SuiteFiles(Layout(TOP, TOP, ()), TOP, Log()), frozenset()).readers.keys()
SHIPPED = sorted(
    f for top in ("examples", "skills", "src") for f in TOP.glob(f"{top}/**/cases.yaml")
)


def test_the_schema_has_exactly_the_keys_that_are_read():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    assert SCHEMA["$defs"]["keys"]["properties"].keys() == CASE_KEYS
    assert SCHEMA["$defs"]["suite"]["properties"].keys() == {*header.KEYS, "$schema"}


@pytest.mark.parametrize("file", SHIPPED, ids=lambda file: file.parents[1].name)
def test_every_suite_that_we_ship_fits_the_schema(file):
    VALIDATOR.validate(YAML(typ="safe", pure=True).load(file))


def test_the_manuals_first_suite_fits_the_schema_and_passes_check(project):
    text = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]

    VALIDATOR.validate(YAML(typ="safe", pure=True).load(text))
    assert problems(project.skill(text)) == []


@pytest.mark.parametrize("page", ["suites.md", "checks.md"])
def test_every_example_in_the_reference_fits_the_schema(page):
    text = (TOP / "docs/reference" / page).read_text(encoding="utf-8")
    examples = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)

    assert examples
    assert [
        e for e in examples if not VALIDATOR.is_valid(YAML(typ="safe", pure=True).load(e))
    ] == []


VALID_OR_NOT = [
    ({"must_not": "one"}, True),
    ({"must_have_any": [["a", 2], "c"]}, True),
    ({"max_change": "30%"}, True),
    ({"matches": [{"pattern": "a", "flags": "i", "max": 2}]}, True),
    ({"calls": ["a", {"tool": "b", "with": {"n": 1}, "min": 2}]}, True),
    ({"files": [{"path": "a.txt", "content": "a"}], "timeout": "2m"}, True),
    ({"judge": [{"statement": "It is kind.", "weight": 2}], "must_not": None}, True),
    ({"repo": {"url": "https://git.example/acme/app", "ref": 1234567}, "setup": ["a"]}, True),
    ({"test": {"command": "make test", "timeout": "2m"}, "test_files": {"a": "b"}}, True),
    ({"repo": {"path": ".", "url": "https://git.example/acme/app"}}, False),
    ({"test": {"timeout": 5}}, False),
    ({"must_kep": ["a"]}, False),
    ({"max_change": 3}, False),
    ({"role": "boss"}, False),
    ({"max_calls": -1}, False),
    ({"calls": [{"min": 1}]}, False),
    ({"must_not": [{"a": "b"}]}, False),
    ({"call_order": ["a", {"tool": "b", "with": {"n": 1}}]}, True),
    ({"call_order": [{"tool": "a", "weight": 2}]}, False),
]


def test_the_schema_and_the_reader_accept_and_refuse_the_same(project):
    sound = {"prompt": "Go.", "input": "Text.", "must_keep": "T"}
    cases = [{"id": f"c{n}", **sound, **keys} for n, (keys, _) in enumerate(VALID_OR_NOT)]
    project.write("skills/tidy/evals/cases.jsonl", "\n".join(map(json.dumps, cases)))

    refused = {problem["line"] for problem in problems(project.skill())}

    for line, (case, (_, valid)) in enumerate(zip(cases, VALID_OR_NOT, strict=True), 1):
        assert VALIDATOR.is_valid({"cases": [case]}) is valid, case
        assert (line not in refused) is valid, case
