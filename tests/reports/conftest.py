import pytest
from support.browser import browser, visit  # noqa: F401


@pytest.fixture
def project(project, monkeypatch):
    """The working folder too, so that the store is the project's own."""
    monkeypatch.chdir(project.root)
    return project
