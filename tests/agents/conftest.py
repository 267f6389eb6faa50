import pytest
from support.clock import Clock

import liftcheck


@pytest.fixture
def trials(project, monkeypatch):
    """Runs one case of a skill once in each arm, from the repository, and gives their outcomes."""
    monkeypatch.chdir(project.root)

    def run(case=None, against="none", body="Be brief.", suite=None, **options):
        cases = [{"id": "one", "prompt": "Say hello.", "must_not": ["nonsense"], **(case or {})}]
        skill = project.skill({"cases": cases, **(suite or {})}, body=body)
        options = {"runs": 1, "store": ":memory:", **options}
        rows = liftcheck.run(skill, against=against, **options).trials()
        return [row["outcome"] for row in sorted(rows, key=lambda row: row["arm"])]

    return run


@pytest.fixture
def trial(trials):
    def run(case=None, **options):
        (outcome,) = trials(case, **options)
        return outcome

    return run


@pytest.fixture
def temporary(tmp_path):
    """A TMPDIR of the test's own, to see what a run leaves in it."""
    folder = tmp_path / "tmp"
    folder.mkdir()
    return folder


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)
