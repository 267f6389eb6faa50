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
    jsonschema.validate(YAML(typ="safe", pure=True).load(file), SCHEMA)


def test_the_manuals_first_suite_fits_the_schema_and_passes_check(project):
    text = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]

    jsonschema.validate(YAML(typ="safe", pure=True).load(text), SCHEMA)
    assert problems(project.skill(text)) == []


@pytest.mark.parametrize("page", ["suites.md", "checks.md"])
def test_every_example_in_the_reference_fits_the_schema(page):
    text = (TOP / "docs/reference" / page).read_text(encoding="utf-8")
    examples = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    validator = jsonschema.Draft202012Validator(SCHEMA)

    assert examples
    assert [
        e for e in examples if not validator.is_valid(YAML(typ="safe", pure=True).load(e))
    ] == []


@pytest.mark.parametrize(
    ("keys", "valid"),
    [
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
    ],
)
def test_the_schema_and_the_reader_accept_and_refuse_the_same(project, keys, valid):
    suite = {"cases": [{"id": "a", "prompt": "Go.", "input": "Text.", "must_keep": "T", **keys}]}

    assert jsonschema.Draft202012Validator(SCHEMA).is_valid(suite) is valid
    assert (problems(project.skill(suite)) == []) is valid
