"""The case folders of `claude plugin eval`, as one suite for each eval folder and subject."""

from pathlib import Path

from msgspec import structs

from liftcheck.diagnostics import Place, shown
from liftcheck.formats import locate
from liftcheck.formats.fixtures import Fixtures
from liftcheck.formats.plugin_eval import folders, tags
from liftcheck.formats.plugin_eval.case import CaseFolder, read_case
from liftcheck.formats.plugin_eval.case_files import CaseFiles
from liftcheck.formats.plugin_eval.mocks import Mocks
from liftcheck.formats.reader import Claim, Search
from liftcheck.formats.values import Log
from liftcheck.model.suite import Loaded, Suite


def read(path: Path, search: Search, /) -> Claim | None:
    if not path.is_dir():
        if path != search.start or path.name not in folders.CASE_FILES:
            return None
        path = path.parent
        search = structs.replace(search, start=path)
    log = Log(strict=True)
    suites: list[Suite] = []
    entries: list[CaseFolder] = []
    for evals in folders.eval_folders(path, search, log):
        cases = [c for c in folders.case_folders(evals, log) if c.is_relative_to(search.start)]
        if cases and folders.require_inside([evals], search.top, log):
            own_entries = _read_cases(evals, cases, search.top, log)
            subject, place = own_entries[0].subject, Place(shown(evals))
            log += locate.doubt_about(subject, evals.parent, place, search)
            suites += _suites(evals, own_entries)
            entries += own_entries
    if not entries:
        return Claim(Loaded(problems=tuple(log))) if log else None
    by_folder = {entry.folder: entry.tags for entry in entries if entry.tags is not None}
    tags.report_missing(by_folder, _subject(suites[0].path) or suites[0].root, search.require_tag)
    taken = [entry.folder for entry in entries]
    taken += (suite.path / name for suite in suites for name in ("mocks", "results"))
    return Claim(Loaded(tuple(suites), tuple(log), len(suites), len(entries)), tuple(taken))


def _subject(evals: Path) -> Path | None:
    """Finds the subject. A skill's cases run with its whole plugin, as in the other runner."""
    root = evals.parent
    plugin, skill = locate.enclosing_plugin(root), locate.enclosing_skill(root)
    if plugin and skill and plugin in skill.parents and plugin / "skills" not in skill.parents:
        return skill
    return plugin or skill or (root if locate.skills_in(root) else locate.subject_in(root))


def _read_cases(evals: Path, cases: list[Path], top: Path, log: Log) -> list[CaseFolder]:
    subject = _subject(evals)
    reach = subject if subject and subject in evals.parents else evals.parent
    fixtures = Fixtures(evals.parent, locate.wider(top, reach), log, (), ())
    mocks, ids = Mocks(evals, fixtures), dict[str, Place]()
    return [read_case(CaseFiles(folder, fixtures), subject, mocks, ids) for folder in cases]


def _suites(evals: Path, entries: list[CaseFolder]) -> list[Suite]:
    # A broken case may not have got as far as naming its plugin.
    valid = [entry for entry in entries if entry.case] or entries[:1]
    subjects = list(dict.fromkeys(entry.subject for entry in valid))
    root = evals.parent
    return [
        Suite(
            name=f"{root.name}/{subject.name}" if subject and len(subjects) > 1 else root.name,
            format="plugin-eval",
            path=evals,
            root=root,
            cases=tuple(entry.case for entry in valid if entry.case and entry.subject == subject),
            subject=subject,
            private=(evals,),
            scoring="share",
            check_only=tuple(problem for entry in entries for problem in entry.check_only),
        )
        for subject in subjects
    ]
