"""The skill that teaches liftcheck, and the examples' pages, name only what exists."""

import re

import pytest
from manual.reader import TOP

import liftcheck
from liftcheck.cli import app

SKILL = TOP / "skills/liftcheck"
PAGES = [SKILL / "SKILL.md", TOP / "README.md", *sorted(TOP.glob("examples/**/README.md"))]
FLAG = r"(?<![\w-])--[a-z][a-z-]*"


def test_our_own_skill_passes_the_strict_check():
    result = liftcheck.check(SKILL, strict=True)

    assert (result.suites, result.problems) == (1, ())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(TOP).as_posix())
def test_every_command_and_flag_that_a_page_names_exists(page):
    text = page.read_text(encoding="utf-8")
    flags_of = {
        name: {flag for param in command.params for flag in param.opts}
        for name, command in app.commands.items()
    }
    commands = re.findall(r"^liftcheck (\w+)(.*)", _code(text), re.MULTILINE)

    assert commands
    for name, arguments in commands:
        assert set(re.findall(FLAG, arguments)) <= flags_of[name], f"liftcheck {name}{arguments}"
    assert set(re.findall(f"`({FLAG})", text)) <= set().union(*flags_of.values())


def _code(text):
    """The page's blocks of commands and spans of code, one a line."""
    return "\n".join(
        map("".join, re.findall(r"```sh\n(.*?)```|```.*?```|`(.+?)`", text, re.DOTALL))
    )
