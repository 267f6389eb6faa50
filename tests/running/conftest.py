import pytest

import liftcheck


@pytest.fixture
def run(project, monkeypatch):
    """`liftcheck.run` from inside the project, giving the result as plain data."""
    monkeypatch.chdir(project.root)
    return lambda path=".", **options: liftcheck.run(path, **options).to_dict()
