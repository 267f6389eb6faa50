"""Which two things a comparison compares."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from liftcheck import limits, lint, subjects
from liftcheck.checks import Triggers
from liftcheck.diagnostics import Problem, SuiteError, UsageError, shown
from liftcheck.display.wording import names
from liftcheck.engine.runner import Runner
from liftcheck.formats.documents import read_text
from liftcheck.model.agent import Abilities
from liftcheck.model.record import Trial
from liftcheck.model.result import Notice
from liftcheck.model.sampling import Slot
from liftcheck.model.subject import Arm
from liftcheck.model.suite import Case, Suite

# The label of the baseline of `--against self`.
ITSELF = "itself"


class NothingToCompareError(UsageError):
    """Among several suites, this one is passed over; alone, it is refused."""


class Pairing(NamedTuple):
    baseline: Arm | None
    candidate: Arm
    notices: tuple[Notice, ...] = ()
    # Trials that were made earlier or elsewhere.
    recorded: Mapping[Slot, Trial] = {}
    baseline_runnable: bool = True
    # Series of trials that neither arm may use, since they had a part in choosing the candidate.
    avoid: Collection[str] = ()

    @property
    def against_without(self) -> bool:
        if not (self.baseline and self.baseline_runnable):
            return False
        return self.baseline.subject is None and self.candidate.subject is not None


async def candidate_of(runner: Runner, suite: Suite, named: str | None = None) -> Arm:
    """Reads the candidate: the working tree's, or the version that `--candidate` named."""
    candidate = await runner.versions.working(suite)
    if not (candidate.subject or candidate.toolset) and runner.options.against not in (
        "none",
        "self",
    ):
        raise NothingToCompareError(
            f"{runner.project.relative(suite.path)} has no text to test: no SKILL.md, plugin or "
            "instruction file was found for it",
            "name one with --subject PATH, or run the cases alone with --against none. If your "
            "--cmd holds the text itself, use --against HEAD",
        )
    if named is None:
        return candidate
    file, subject = Path(os.path.expanduser(named)), candidate.subject  # noqa: PTH111
    if subject and subject.kind == "skill" and os.path.isfile(file):  # noqa: PTH113
        # Another wording of SKILL.md, among the skill's other files as they are now.
        problems: list[Problem] = []
        if (text := read_text(file, problems, limits.SUBJECT_BYTES)) is None:
            raise SuiteError(problems)
        subject = subjects.with_contents(suite, subject, {"SKILL.md": text})
        return structs.replace(candidate, label=named, subject=subject)
    try:
        return await runner.versions.at(suite, named)
    except subjects.NewSubject as absent:
        raise UsageError(absent.message, "give --candidate a version that has it") from None


async def pair(
    runner: Runner,
    suite: Suite,
    cases: Sequence[Case],
    against: str | None,
    abilities: Abilities,
    named: str | None = None,
) -> Pairing:
    """Chooses the two arms. `named` is what `--candidate` named."""
    runs_repository = abilities.command_files is not None and bool(abilities.program.files)
    old_version = None if against in (None, "without", "none", "self") else against
    if runs_repository and old_version and not (suite.subject or suite.instructions or suite.tools):
        return with_mocks_checked(
            suite, _against_old_code(runner, suite, old_version, named, abilities)
        )
    candidate = await candidate_of(runner, suite, named)
    only_tools = against is None and suite.tools and not candidate.subject
    if named and (only_tools or against == "self"):
        pairing = _differing(suite, await candidate_of(runner, suite), candidate)
        _refuse_unseen_edit(suite, pairing, abilities)
    elif only_tools:
        pairing = await _against_head_if_edited(runner, suite, candidate)
    elif against in (None, "without"):
        pairing = _against_without(candidate, cases)
    elif against == "none":
        pairing = Pairing(None, candidate)
    elif against == "self":
        message = "Both arms have the same text, so any lift is only chance."
        itself = structs.replace(candidate, label=ITSELF)
        pairing = Pairing(itself, candidate, (Notice("other-baseline", message),))
    else:
        pairing = await _against_old(runner, suite, cases, candidate, against)
        _refuse_unseen_edit(suite, pairing, abilities)
    if runs_repository and suite.instructions and suite.instructions.how != "file":
        # The command may import the text as well, and would then have today's in both arms.
        old = pairing.baseline
        if old_version and old and old.subject:
            pairing = pairing._replace(
                baseline=_with_code(runner, suite, old, old_version, abilities)
            )
        if named:
            pairing = pairing._replace(
                candidate=_with_code(runner, suite, candidate, named, abilities)
            )
    return with_mocks_checked(suite, pairing)


def _against_old_code(
    runner: Runner, suite: Suite, against: str, named: str | None, abilities: Abilities
) -> Pairing:
    """Compares two versions of the repository that a command runs, where there is no subject."""
    candidate = Arm(named or "working tree")
    if named:
        candidate = _with_code(runner, suite, candidate, named, abilities)
    return _differing(suite, _with_code(runner, suite, Arm(against), against, abilities), candidate)


def _with_code(runner: Runner, suite: Suite, arm: Arm, version: str, abilities: Abilities) -> Arm:
    """Has the command run from this version of the repository, if that differs from today's."""
    code, edited = runner.versions.code_at(suite, version, abilities)
    if not edited:
        return arm
    if runner.options.cluster and not code.is_committed:
        raise UsageError(
            f"the folder {version} may hold private files, so it is not sent to workers",
            "commit that version, and name the commit",
        )
    files = names([shown(file) for file in edited])
    runner.say_once(
        f"The baseline runs your command as it was in {version}, since these files differ: {files}."
    )
    return structs.replace(arm, code=code)


def with_mocks_checked(suite: Suite, pairing: Pairing) -> Pairing:
    """Checks the suite's mocks against the tools of both arms, which are only now known."""
    problems = lint.mock_problems(suite, *filter(None, (pairing.baseline, pairing.candidate)))
    if any(problem.severity == "error" for problem in problems):
        raise SuiteError(problems)
    notices = (Notice("suite-warning", str(problem)) for problem in problems)
    return pairing._replace(notices=(*pairing.notices, *notices))


def _against_without(candidate: Arm, cases: Sequence[Case]) -> Pairing:
    if candidate.subject is None:
        raise UsageError(
            "--against without does not work for tools, since the cases need them",
            "compare with a git ref, as in --against HEAD, or use --against none",
        )
    if all(map(needs_subject, cases)):
        return Pairing(None, candidate)
    return Pairing(subjects.without(candidate), candidate)


async def _against_head_if_edited(runner: Runner, suite: Suite, candidate: Arm) -> Pairing:
    try:
        head = await runner.versions.at(suite, "HEAD")
    except subjects.NoOldVersion as absent:
        why = absent.message
    else:
        if head.content_hash() != candidate.content_hash():
            return Pairing(head, candidate)
        why = "the tools are the same as at HEAD"
    return Pairing(
        None, candidate, (Notice("one-arm", f"There is no baseline to compare with, since {why}."),)
    )


async def _against_old(
    runner: Runner, suite: Suite, cases: Sequence[Case], candidate: Arm, against: str
) -> Pairing:
    try:
        old = await runner.versions.at(suite, against)
    except subjects.NewSubject as new:
        pairing = _against_without(candidate, cases) if candidate.subject else None
        pairing = pairing or Pairing(None, candidate)
        instead = (
            "the baseline is the agent without it" if pairing.baseline else "there is no baseline"
        )
        return pairing._replace(
            notices=(Notice("other-baseline", f"{new.message}, so {instead}."),)
        )
    return _differing(suite, old, candidate)


def _differing(suite: Suite, old: Arm, candidate: Arm) -> Pairing:
    if old.content_hash() == candidate.content_hash():
        first, second = (re.sub("^working tree$", r"the \g<0>", a.label) for a in (old, candidate))
        raise NothingToCompareError(
            f"the arms are identical: the subject of {suite.name} is the same in {first} and "
            f"in {second}",
            "edit it, name an older commit, or see how much scores vary by chance with --against "
            "self",
        )
    return Pairing(old, candidate)


def _refuse_unseen_edit(suite: Suite, pairing: Pairing, abilities: Abilities) -> None:
    old, new = pairing.baseline, pairing.candidate
    if old and not abilities.sees_subject_files and old.text_hash() == new.text_hash():
        raise NothingToCompareError(
            f"the arms are identical to this agent: {suite.name} differs from {old.label} only in "
            "files that it is never shown, such as scripts",
            "test those with a coding agent, or with --cmd and --point-to-skill",
        )


def needs_subject(case: Case) -> bool:
    """Whether the case says nothing about an arm that has no subject."""
    return bool(case.checks) and all(
        check.needs_subject or isinstance(check.rule, Triggers) for check in case.checks
    )
