"""Asks a model whether a statement holds of a trial, telling it nothing of the arm."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import TypeVar

from liftcheck.checks.base import AskJudge, CheckContext, Finding
from liftcheck.checks.focus import Judged
from liftcheck.checks.judge import material, observer, prompts
from liftcheck.checks.judge.material import Material
from liftcheck.checks.judge.prompts import Exhibit, Judgement
from liftcheck.checks.reasons import listed, quoted, shortened
from liftcheck.model.transcript import Outcome, TrialError

T = TypeVar("T")

# No provider caches fewer than about 1,000 tokens.
_CACHED_BYTES = 2_500
_ABOUT_IMAGES = re.compile("image|vision|multimodal", re.I)


def _shared(work: Callable[..., Awaitable[T]]) -> Callable[..., Awaitable[T]]:
    """Wraps an async function, so that all callers with equal arguments await one call of it."""
    return cache(lambda *given, **named: asyncio.ensure_future(work(*given, **named)))


class TrialJudge:
    """Decides the judged statements of one trial, which share all the work that they can."""

    def __init__(self, context: CheckContext, ask: AskJudge) -> None:
        rules = [check.rule for check in context.case.checks if isinstance(check.rule, Judged)]
        self._ask, self._together = ask, context.grading.judge_together
        self._mask = material.masker(rules, context)
        statements = [self._mask(rule.statement) for rule in rules]
        self._gather = _shared(partial(material.gather, rules, context, self._mask))
        self._condense = _shared(partial(observer.condense, ask, statements, self._mask))
        # Any joint reply will do, since what it leaves out is asked alone.
        self._ask_together = _shared(partial(ask, readable=lambda _: True))

    async def decide(self, rule: Judged, *, with_images: bool = True) -> Finding:
        """Asks the judge whether the statement holds."""
        materials = await self._gather(with_images)
        shown = materials[rule]
        if isinstance(shown, Finding):
            return shown
        try:
            fitted = await observer.fit(shown.exhibits, self._condense)
        except observer.TooLongError as error:
            return Finding("error", str(error))
        peers = {
            peer: other
            for peer, other in materials.items()
            if isinstance(other, Material) and other.opens_like(shown)
        }
        answered = await self._jointly(rule, peers, fitted)
        outcome, judgement = answered or await self._alone(rule, peers, fitted)
        if isinstance(outcome, TrialError):
            # A model that cannot see may still decide the statement from the text.
            if shown.images and outcome.kind == "agent" and _ABOUT_IMAGES.search(outcome.cause):
                return await self.decide(rule, with_images=False)
            return Finding("error", f"the judge failed: {outcome.cause}")
        return _finding(outcome.reply, judgement, shown, is_condensed=fitted != shown.exhibits)

    async def _alone(
        self, rule: Judged, peers: dict[Judged, Material], fitted: tuple[Exhibit, ...]
    ) -> tuple[Outcome, Judgement | None]:
        shown, opening = peers[rule], prompts.opening(fitted)
        in_text = prompts.verdicts_in(shown.exhibits)
        is_cached = len(peers) > 1 and (shown.images or len(opening.encode()) >= _CACHED_BYTES)
        statement = self._mask(rule.statement)
        outcome = await self._ask(
            opening + prompts.question(statement, rule.compared_with is not None, shown.gaps),
            readable=lambda reply: prompts.read_verdict(reply, in_text) is not None,
            images=shown.images,
            shared_prefix=len(opening) if is_cached else 0,
        )
        if isinstance(outcome, TrialError):
            return outcome, None
        return outcome, prompts.read_verdict(outcome.reply, in_text)

    async def _jointly(
        self, rule: Judged, peers: dict[Judged, Material], fitted: tuple[Exhibit, ...]
    ) -> tuple[Outcome, Judgement | None] | None:
        """The statement's part of one reply to all of its peers, or None if it is to go alone."""
        if not self._together or len(peers) < 2 or rule.compared_with is not None:
            return None
        gaps = list(dict.fromkeys(gap for shown in peers.values() for gap in shown.gaps))
        prompt = prompts.together([self._mask(peer.statement) for peer in peers], fitted, gaps)
        if prompt is None:
            return None
        outcome = await self._ask_together(prompt, images=peers[rule].images)
        if isinstance(outcome, TrialError):
            return outcome, None
        judgement = prompts.read_verdicts(outcome.reply).get(list(peers).index(rule) + 1)
        return (outcome, judgement) if judgement else None


def _finding(
    reply: str, judgement: Judgement | None, shown: Material, *, is_condensed: bool
) -> Finding:
    """Turns the judge's reply into a finding, whose reason also says what the judge lacked."""
    if judgement is None:
        problem = f"the judge's reply ends in no VERDICT line of its own: {quoted(reply)}"
        return Finding("error", problem, judge_reply=reply)
    reason = shortened(" ".join(judgement.reasoning.split()), 600) or "the judge gave no reason"
    if is_condensed:
        reason += " (judged from an observer's notes, as the text was too long)"
    unseen = f" (the judge was not shown {listed(shown.gaps, '; ')})" if shown.gaps else ""
    if judgement.passed is None:
        problem = f"the judge cannot tell{unseen or f': {reason}'}"
        return Finding("error", problem, judge_reply=reply)
    reason += unseen + (f" (damaged: {listed(shown.damaged)})" if shown.damaged else "")
    return Finding("pass" if judgement.passed else "fail", reason, judge_reply=reply)
