"""What both arms of a comparison have in common: their siblings, isolation and grading."""

import os
from pathlib import Path

from msgspec.structs import replace

from liftcheck import registry, subjects
from liftcheck.checks import Grading
from liftcheck.engine.runner import Runner
from liftcheck.model.subject import Subject
from liftcheck.model.suite import Suite


def siblings_of(runner: Runner, suite: Suite, *versions: Subject | None) -> subjects.Siblings:
    """Reads the working tree's siblings, whichever `versions` of the subject are compared."""
    options = runner.options
    # One candidate's folder is no sibling of another candidate.
    named = filter(os.path.exists, map(os.path.expanduser, options.candidate))
    return runner.project.siblings(suite, options.siblings, *versions, but=list(map(Path, named)))


def grading_of(
    runner: Runner,
    suite: Suite,
    subject: Subject | None,
    model: str | None,
    siblings: subjects.Siblings,
    *,
    against_without: bool,
) -> Grading:
    """Says how both arms are isolated and graded. `subject` is the candidate's."""
    own_names = (subject.name, *subject.skills) if subject else ()
    places = (runner.project.top, suite.root, suite.subject, *suite.private, *siblings.folders)
    places += runner.checkouts.hidden_paths(suite)
    isolation = replace(
        runner.project.isolation,
        hidden_paths=tuple(dict.fromkeys(str(place) for place in places if place)),
        hidden_names=own_names,
        answer_paths=tuple(map(str, suite.private)),
        suite_root=str(suite.root),
        subject_text=subject.text if subject else None,
        subject_pages=subjects.main_pages(subject),
    )
    return Grading(
        suite.scoring,
        against_without,
        skills=subject.skills if subject else (),
        hidden_names=(*own_names, *filter(None, [model])),
        isolation=isolation,
        checkouts=runner.checkouts.ready,
        custom=registry.checks(),
        siblings=siblings.skills,
    )
