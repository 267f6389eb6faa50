"""The progress that goes to a log."""

import re

import pytest
from click.testing import CliRunner
from support.simple import RULE, cases

from liftcheck.cli import app, progress


@pytest.mark.parametrize(
    ("arguments", "trials"),
    [(["audit"], 8), (["run", "--candidate", "one.md", "--candidate", "two.md"], 12)],
    ids=["an audit's first round", "a race"],
)
def test_a_trial_that_a_command_comes_back_to_is_counted_once(
    project, monkeypatch, arguments, trials
):
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    project.skill(cases(4), body=RULE)
    for name in ("one", "two"):
        project.write(f"{name}.md", f"---\nname: tidy\ndescription: Tidies text.\n---\n{name}")

    done = CliRunner().invoke(app, [*arguments, "--cmd", "cat", "--runs", "1"])

    assert re.findall(r"(\d+) of (\d+) trials", done.stderr)[-1] == (str(trials), str(trials))
