"""Asks a model whether a statement holds of a trial, telling it nothing of the arm."""

import asyncio
import re
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from liftcheck import documents
from liftcheck.checks.base import AskJudge, Finding, Grading, listed, quoted, shortened
from liftcheck.checks.blinding import NameMasker
from liftcheck.checks.focus import Judged
from liftcheck.checks.judge import material, prompts
from liftcheck.checks.judge.attachments import FileReader
from liftcheck.checks.judge.material import Exhibit
from liftcheck.checks.judge.prompts import Judgement
from liftcheck.model.content import File
from liftcheck.model.suite import Case
from liftcheck.model.transcript import Files, Outcome, Transcript, TrialError

T = TypeVar("T")

# About 30,000 tokens, which any model that is fit to judge can take.
JUDGE_CHARACTERS = 120_000
OBSERVED_CHARACTERS = 5_000_000
_PIECE = 80_000
# So that no sentence is seen only in two halves.
_OVERLAP = 1_000
# No provider caches fewer than about 1,000 tokens.
_CACHED_BYTES = 2_500
_ABOUT_IMAGES = re.compile("image|vision|multimodal", re.I)


class _TooLongError(Exception):
    """The material could not be brought down to what a judge can read."""


async def all_of(work: Iterable[Awaitable[T]]) -> list[T]:
    """Awaits them all, and only then raises the first exception, so no paid call is cut off."""
    results = []
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


@dataclass
class _Group:
    """Statements that are shown the same material."""

    sections: tuple[Exhibit, ...]
    images: tuple[File, ...]
    damaged: list[str]
    # For each statement, what the judge is not shown although it may be about that.
    gaps: dict[Judged, list[str]] = field(default_factory=dict)
    # The judge's one reply to them all, under `--judge-together`.
    joint: asyncio.Future[Outcome | None] | None = None


class TrialJudge:
    """The judged statements of one trial. They share the observer's notes, if any are needed."""

    def __init__(
        self, case: Case, transcript: Transcript, statements: Sequence[Judged], grading: Grading
    ) -> None:
        self._ask, self._together = grading.judge, grading.judge_together
        self._case, self._transcript, self._isolation = case, transcript, grading.isolation
        self._rules = list(dict.fromkeys(statements))
        self._statements = [rule.statement for rule in statements]
        own_words = (case.agent_input.prompt, case.context or "", *self._statements)
        traces = (transcript.trace, *(rule.compared_with for rule in statements))
        models = (name for trace in traces for name in material.models_in(trace))
        self._names = NameMasker((*grading.hidden_names, *models), own_words)
        self._notes: dict[Exhibit, Exhibit | _TooLongError] = {}
        self._observing = asyncio.Lock()
        self._gathering = asyncio.Lock()
        # By whether images go with the prompt.
        self._groups: dict[bool, dict[Judged, _Group | Finding]] = {}

    def _group_by_material(self, with_images: bool) -> dict[Judged, _Group | Finding]:
        present = (self._transcript.files or Files()).present
        reader = FileReader(present, self._isolation, draws=with_images)
        groups: dict[Judged, _Group | Finding] = {}
        by_material: dict[object, _Group] = {}
        for rule in self._rules:
            shown = material.gather(rule, self._case, self._transcript, self._names, reader)
            if isinstance(shown, Finding):
                groups[rule] = shown
                continue
            if (key := (tuple(shown.sections), shown.images)) not in by_material:
                masked = tuple(Exhibit(*map(self._names.mask, section)) for section in key[0])
                by_material[key] = _Group(masked, shown.images, shown.damaged)
            groups[rule] = by_material[key]
            by_material[key].gaps[rule] = list(map(self._names.mask, shown.gaps))
        return groups

    async def _group_of(self, rule: Judged, with_images: bool) -> _Group | Finding:
        given, made = self._case.agent_input, self._transcript.files or Files()
        files = (*given.fixtures, *given.added_files, *made.present)
        async with self._gathering:
            if with_images not in self._groups:
                is_slow = any(documents.has_pages(file.path) for file in files)
                group = partial(self._group_by_material, with_images)
                self._groups[with_images] = await asyncio.to_thread(group) if is_slow else group()
        return self._groups[with_images][rule]

    async def decide(self, rule: Judged, *, with_images: bool = True) -> Finding:
        """Asks the judge whether the statement holds."""
        if self._ask is None:
            return Finding("error", "there is no judge; name one with --judge or --judge-cmd")
        group = await self._group_of(rule, with_images)
        if isinstance(group, Finding):
            return group
        try:
            fitted = await self._fit(group.sections, self._ask)
        except _TooLongError as error:
            return Finding("error", str(error))
        answered = await self._joint_judgement(rule, group, fitted, self._ask)
        outcome, judgement = answered or await self._ask_alone(rule, group, fitted, self._ask)
        if isinstance(outcome, TrialError):
            # A model that cannot see may still decide the statement from the text.
            if group.images and outcome.kind == "agent" and _ABOUT_IMAGES.search(outcome.cause):
                return await self.decide(rule, with_images=False)
            return Finding("error", f"the judge failed: {outcome.cause}")
        if judgement is None:
            problem = (
                f"the judge's reply ends in no VERDICT line of its own: {quoted(outcome.reply)}"
            )
            return Finding("error", problem, judge_reply=outcome.reply)
        reason = shortened(" ".join(judgement.reasoning.split()), 600) or "the judge gave no reason"
        if tuple(fitted) != group.sections:
            reason += " (judged from an observer's notes, as the text was too long)"
        gaps = group.gaps[rule]
        unseen = f" (the judge was not shown {listed(gaps, '; ')})" if gaps else ""
        if judgement.passed is None:
            problem = f"the judge cannot tell{unseen or f': {reason}'}"
            return Finding("error", problem, judge_reply=outcome.reply)
        reason += unseen + (f" (damaged: {listed(group.damaged)})" if group.damaged else "")
        return Finding("pass" if judgement.passed else "fail", reason, judge_reply=outcome.reply)

    async def _ask_alone(
        self, rule: Judged, group: _Group, fitted: list[Exhibit], ask: AskJudge
    ) -> tuple[Outcome, Judgement | None]:
        in_text = prompts.verdicts_in(section.text for section in group.sections)
        opening = prompts.opening(fitted)
        cached = len(group.gaps) > 1 and (group.images or len(opening.encode()) >= _CACHED_BYTES)
        statement = self._names.mask(rule.statement)
        outcome = await ask(
            opening + prompts.question(statement, rule.compared_with is not None, group.gaps[rule]),
            readable=lambda reply: prompts.read_verdict(reply, in_text) is not None,
            images=group.images,
            shared_prefix=len(opening) if cached else 0,
        )
        if isinstance(outcome, TrialError):
            return outcome, None
        return outcome, prompts.read_verdict(outcome.reply, in_text)

    async def _joint_judgement(
        self, rule: Judged, group: _Group, fitted: list[Exhibit], ask: AskJudge
    ) -> tuple[Outcome, Judgement | None] | None:
        """The statement's part of a reply to its whole group. None if it has to be asked alone."""
        if not self._together or len(group.gaps) < 2 or rule.compared_with is not None:
            return None
        if group.joint is None:
            group.joint = asyncio.ensure_future(self._ask_together(group, fitted, ask))
        outcome = await group.joint
        if outcome is None:
            return None
        if isinstance(outcome, TrialError):
            return outcome, None
        judgement = prompts.read_verdicts(outcome.reply).get(list(group.gaps).index(rule) + 1)
        return (outcome, judgement) if judgement else None

    async def _ask_together(
        self, group: _Group, fitted: list[Exhibit], ask: AskJudge
    ) -> Outcome | None:
        statements = [self._names.mask(rule.statement) for rule in group.gaps]
        gaps = list(dict.fromkeys(gap for gaps in group.gaps.values() for gap in gaps))
        prompt = prompts.together(statements, fitted, gaps)
        # Any reply will do, since what it leaves out is asked alone.
        return await ask(prompt, readable=lambda _: True, images=group.images) if prompt else None

    async def _fit(self, shown: Sequence[Exhibit], ask: AskJudge) -> list[Exhibit]:
        """The sections, with the longest condensed until a judge can read them all."""
        if (size := material.size(shown)) > OBSERVED_CHARACTERS:
            reason = f"{size:,} characters are too many to judge"
            raise _TooLongError(f"{reason}; the limit is {OBSERVED_CHARACTERS:,}")
        fitted = list(shown)
        while material.size(fitted) > JUDGE_CHARACTERS:
            longest = max(fitted, key=lambda section: len(section.text))
            async with self._observing:
                if longest not in self._notes:
                    self._notes[longest] = await self._condense(longest, ask)
            notes = self._notes[longest]
            if isinstance(notes, _TooLongError):
                raise notes
            fitted[fitted.index(longest)] = notes
        return fitted

    async def _condense(self, section: Exhibit, ask: AskJudge) -> Exhibit | _TooLongError:
        text, statements = section.text, list(map(self._names.mask, self._statements))
        starts = range(0, len(text) - _OVERLAP, _PIECE)
        pieces = [
            Exhibit(
                f"{section.title}, part {part} of {len(starts)}",
                text[start : start + _PIECE + _OVERLAP],
            )
            for part, start in enumerate(starts, 1)
        ]
        outcomes = await all_of(
            ask(prompts.for_observer(statements, piece), readable=lambda reply: bool(reply.strip()))
            for piece in pieces
        )
        notes = []
        for number, outcome in enumerate(outcomes, 1):
            if isinstance(outcome, TrialError) or not outcome.reply.strip():
                cause = outcome.cause if isinstance(outcome, TrialError) else "it wrote nothing"
                return _TooLongError(f"the observer that condenses long text failed: {cause}")
            notes.append(f"Notes on part {number} of {len(pieces)}:\n{outcome.reply.strip()}")
        condensed = self._names.mask("\n\n".join(notes))
        if len(condensed) > len(text) // 2:
            return _TooLongError(
                "the text is too long to judge, and the observer did not shorten it"
            )
        return Exhibit(f"an observer's notes on {section.title}, which was too long", condensed)
