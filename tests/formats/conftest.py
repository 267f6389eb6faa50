import pytest
from support.plugins import Plugin


@pytest.fixture
def plugin(project):
    return Plugin(project)
