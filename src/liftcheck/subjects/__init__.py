"""The text and the tools under test, read from the working tree or from an old version."""

from liftcheck.subjects.changed import Changes, changes
from liftcheck.subjects.git import NoOldVersion, repository_top
from liftcheck.subjects.reading import read_subject, source_files, with_contents
from liftcheck.subjects.repos import main_pages, repo_problems
from liftcheck.subjects.siblings import SiblingReader, Siblings
from liftcheck.subjects.sources import read_toolset
from liftcheck.subjects.versions import NewSubject, Versions, without

__all__ = [
    "Changes",
    "NewSubject",
    "NoOldVersion",
    "SiblingReader",
    "Siblings",
    "Versions",
    "changes",
    "main_pages",
    "read_subject",
    "read_toolset",
    "repo_problems",
    "repository_top",
    "source_files",
    "with_contents",
    "without",
]
