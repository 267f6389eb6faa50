"""Has the judge take notes on material that is too long for it to read at once."""

from collections.abc import Awaitable, Callable, Sequence

from liftcheck.checks.base import AskJudge, all_of
from liftcheck.checks.judge import prompts
from liftcheck.checks.judge.prompts import Exhibit
from liftcheck.model.transcript import TrialError

# About 30,000 tokens, which any model that is fit to judge can take.
_JUDGE_CHARACTERS = 120_000
_MOST_CHARACTERS = 5_000_000
_PIECE = 80_000
# So that no sentence is seen only in two halves.
_OVERLAP = 1_000


class TooLongError(Exception):
    """The material could not be brought down to what a judge can read."""


async def fit(
    exhibits: Sequence[Exhibit], notes_on: Callable[[Exhibit], Awaitable[Exhibit]]
) -> tuple[Exhibit, ...]:
    """Puts notes in place of the longest exhibits, until a judge can read them all."""
    fitted = list(exhibits)
    while (size := sum(len(exhibit.text) for exhibit in fitted)) > _JUDGE_CHARACTERS:
        if size > _MOST_CHARACTERS:
            reason = f"{size:,} characters are too many to judge"
            raise TooLongError(f"{reason}; the limit is {_MOST_CHARACTERS:,}")
        longest = max(fitted, key=lambda exhibit: len(exhibit.text))
        fitted[fitted.index(longest)] = await notes_on(longest)
    return tuple(fitted)


async def condense(
    ask: AskJudge, statements: Sequence[str], mask: Callable[[str], str], exhibit: Exhibit
) -> Exhibit:
    """Asks for notes on each piece of the exhibit, and joins them."""
    title, text = exhibit
    starts = range(0, len(text) - _OVERLAP, _PIECE)
    pieces = {
        f"part {number} of {len(starts)}": text[start : start + _PIECE + _OVERLAP]
        for number, start in enumerate(starts, 1)
    }
    outcomes = await all_of(
        ask(
            prompts.for_observer(statements, Exhibit(f"{title}, {part}", piece)),
            readable=lambda reply: bool(reply.strip()),
        )
        for part, piece in pieces.items()
    )
    notes = []
    for part, outcome in zip(pieces, outcomes, strict=True):
        if isinstance(outcome, TrialError) or not outcome.reply.strip():
            cause = outcome.cause if isinstance(outcome, TrialError) else "it wrote nothing"
            raise TooLongError(f"the observer that condenses long text failed: {cause}")
        notes.append(f"Notes on {part}:\n{outcome.reply.strip()}")
    condensed = mask("\n\n".join(notes))
    if len(condensed) > len(text) // 2:
        raise TooLongError("the text is too long to judge, and the observer did not shorten it")
    return Exhibit(f"an observer's notes on {title}, which was too long", condensed)
