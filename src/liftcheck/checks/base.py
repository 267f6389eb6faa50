"""What every check is: its settings, and a `grade` method that gives a Finding."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, Protocol, TypeVar

from msgspec import Struct, field

from liftcheck.checks.text import normal
from liftcheck.model.agent import Isolation
from liftcheck.model.checks import Mark, Route, Rule
from liftcheck.model.content import File
from liftcheck.model.subject import Subject
from liftcheck.model.suite import Case, Scoring
from liftcheck.model.transcript import Files, Outcome, Transcript
from liftcheck.system.checkouts import ReadyCheckouts

T = TypeVar("T")


class Finding(Struct, frozen=True):
    """What one rule says of one trial."""

    status: Literal["pass", "fail", "unknown", "error"]
    reason: str = ""
    marks: tuple[Mark, ...] = ()
    judge_reply: str | None = None
    expected: str | None = None
    observed: str | None = None
    route: Route | None = None


PASSED = Finding("pass")


def within(number: int, least: int, most: int | None) -> bool:
    return least <= number and (most is None or number <= most)


async def all_of(work: Iterable[Awaitable[T]]) -> list[T]:
    """Awaits them all, and only then raises the first exception, so no paid call is cut off."""
    tasks = list(map(asyncio.ensure_future, work))
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]


class AskJudge(Protocol):
    """Sends a prompt to the judge. Other prompts begin with the same `shared_prefix` characters."""

    def __call__(
        self,
        prompt: str,
        *,
        readable: Callable[[str], bool] = ...,
        images: tuple[File, ...] = ...,
        shared_prefix: int = ...,
    ) -> Awaitable[Outcome]: ...


class Grading(Struct, frozen=True):
    """What grading needs to know of the run."""

    scoring: Scoring
    against_without: bool = False
    # The candidate subject's skills.
    skills: tuple[str, ...] = ()
    # The subject's and the model's names, which must never reach the judge.
    hidden_names: tuple[str, ...] = ()
    judge: AskJudge | None = None
    # Whether statements that share their material go to the judge in one call.
    judge_together: bool = False
    isolation: Isolation = Isolation()
    checkouts: ReadyCheckouts = field(default_factory=ReadyCheckouts)
    # By case key: called with the key's value and the transcript, as a `script` function is.
    custom: Mapping[str, Callable[..., Any]] = {}
    # The suite files whose cases took long to grade. Their later trials are graded in a thread, so
    # that a runaway regex does not hold up the trials in flight again and again.
    slow_files: set[str] = set()
    # The other skills that both arms have.
    siblings: tuple[Subject, ...] = ()

    @property
    def competing_skills(self) -> tuple[str, ...]:
        return (*self.skills, *(sibling.name for sibling in self.siblings))


class CheckContext:
    """What the checks of one trial share, or those that name one of its turns."""

    def __init__(
        self, case: Case, transcript: Transcript, grading: Grading, stored: Files | None = None
    ) -> None:
        """`stored` is the folder as the trial left it, where `transcript` has been given more."""
        self.case, self.transcript, self.grading = case, transcript, grading
        self.stored_files = stored or transcript.files or Files()

    @cached_property
    def reply(self) -> str:
        """The reply in normal form, like `original`."""
        return normal(self.transcript.reply)

    @cached_property
    def all_replies(self) -> list[str]:
        """All that the agent said, the last reply first: between its calls, and in each turn."""
        transcript = self.transcript
        is_one_turn = all(check.turn for check in self.case.checks)
        earlier = () if is_one_turn else transcript.earlier_replies
        remarks = (event.text for event in transcript.events if event.kind == "assistant")
        return list(dict.fromkeys((self.reply, *map(normal, (*earlier, *remarks)))))

    @cached_property
    def original(self) -> str:
        return normal(self.case.agent_input.prompt if self.case.input is None else self.case.input)


class LocalRule(Rule, frozen=True):
    """A rule that is free and runs no code of the suite's, so `liftcheck check` may apply it."""

    def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        raise NotImplementedError


class AwaitedRule(Rule, frozen=True):
    """A rule that runs the suite's code."""

    async def grade(self, transcript: Transcript, context: CheckContext) -> Finding:
        raise NotImplementedError
