"""The generated reference is current, and says what the commands and the reader do."""

import re
import runpy
from dataclasses import fields
from pathlib import Path

from support.checking import problems

from liftcheck import limits
from liftcheck.formats.values import Value
from liftcheck.options import DECLARED, Options

TOP = Path(__file__).parents[2]
WRITER = runpy.run_path(str(TOP / "scripts/write_reference.py"))


def test_the_pages_are_what_their_declarations_give():
    pages = WRITER["pages"]()

    stale = [page.name for page, text in pages.items() if page.read_text(encoding="utf-8") != text]

    assert pages and not stale, f"run `make docs`, which writes {' and '.join(stale)}"


def test_a_flags_help_gives_its_real_default():
    defaults = {option.name: option.default for option in fields(Options)}
    defaults |= {"timeout": limits.TRIAL_SECONDS, "max_cost": limits.DEFAULT_USD}

    for name, default in defaults.items():
        if default is not False and default not in (None, ()):
            stated = re.search(r"\(default: ([\w.%]+)", DECLARED[name].help)
            assert stated and DECLARED[name].read(stated[1]) == default, name


def test_the_keys_in_braces_are_those_that_the_reader_takes(project, monkeypatch):
    taken, read_fields = {}, Value.fields

    def recording(value, known, *args, **kwargs):
        if list(value.node.mapping or ()) == ["probe", "other"]:
            taken[value.key] = set(known)
        return read_fields(value, known, *args, **kwargs)

    monkeypatch.setattr(Value, "fields", recording)
    definitions = WRITER["SCHEMA"]["$defs"]
    of_case = ("files", "test_files", "repo", "setup", "test", "user", "shell")
    of_case += ("matches", "file_exists", "script", "judge", "calls")
    of_suite = ("instructions", "tools", "review")
    listed = {key: definitions["keys"]["properties"][key] for key in of_case}
    listed |= {key: definitions["suite"]["properties"][key] for key in of_suite}
    probe = {"probe": 1, "other": 2}
    # As a mapping, these hold the user's own paths or patterns.
    case = dict.fromkeys(of_case, probe) | {
        "files": [probe],
        "test_files": [probe],
        "shell": [probe],
    }

    problems(project.skill({**dict.fromkeys(of_suite, probe), "cases": [{"id": "a", **case}]}))

    assert taken == {key: set(WRITER["inner_keys"](schema)) for key, schema in listed.items()}
