"""liftcheck's own format: evals/cases.yaml, cases.json, or one file a case in evals/cases/."""

from pathlib import Path

from liftcheck.diagnostics import Place, shown
from liftcheck.formats.native import layout
from liftcheck.formats.native.suite import SuiteReader
from liftcheck.formats.reader import DATA_SUFFIXES, Claim, Search
from liftcheck.model.suite import Loaded


def read(path: Path, search: Search) -> Claim | None:
    if found := layout.at(path, search):
        return SuiteReader(found, search).read()
    stray = path.parent.name.lower() == "evals" and path.suffix.lower() in DATA_SUFFIXES
    if stray and layout.looks_like_suite(path):
        # It may be an old copy, and running that would double the cost.
        message = "this looks like a suite, but only runs when it is named on the command line"
        hint = "call it cases.yaml, or move it into evals/cases/"
        return Claim(Loaded(problems=(Place(shown(path)).warning("not-run", message, hint),)))
    return None
