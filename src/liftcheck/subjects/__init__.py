"""The text and the tools under test, read from the working tree or from an old version."""

from liftcheck.subjects.changed import Changes, changes
from liftcheck.subjects.git import NoOldVersion, repository_top
from liftcheck.subjects.mocks import mock_problems
from liftcheck.subjects.reading import read_subject
from liftcheck.subjects.rules import rule_ids
from liftcheck.subjects.toolsets import read_toolset
from liftcheck.subjects.versions import NewSubject, Versions, without

__all__ = [
    "Changes",
    "NewSubject",
    "NoOldVersion",
    "Versions",
    "changes",
    "mock_problems",
    "read_subject",
    "read_toolset",
    "repository_top",
    "rule_ids",
    "without",
]
