"""Versions of the text, and the trials that are run on them outside the final test."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from liftcheck.authoring.experiment import why_unscored
from liftcheck.authoring.improve.target import Texts
from liftcheck.engine.budget import Bill
from liftcheck.engine.compare import feed
from liftcheck.engine.runner import Runner
from liftcheck.engine.side import Side
from liftcheck.engine.trial import run_trials
from liftcheck.model.record import Trial
from liftcheck.model.sampling import Observation, Score, Slot
from liftcheck.model.subject import Arm
from liftcheck.model.transcript import Transcript
from liftcheck.verdict.losses import lost_cases
from liftcheck.verdict.schedule import Samples, mean_score, pass_rate
from liftcheck.verdict.summary import observed


@dataclass
class Version:
    texts: Texts
    arm: Arm
    side: Side
    scores: dict[str, list[Score | None]] = field(default_factory=dict)
    # By case: the first trial that failed.
    failures: dict[str, Trial] = field(default_factory=dict)
    # By case: the first trial that passed, and told its tokens.
    measured: dict[str, Trial] = field(default_factory=dict)

    @property
    def length(self) -> int:
        return sum(map(len, self.texts.values()))

    def anew(self, side: Side) -> "Version":
        """Gives the same texts on this side, with no trials yet."""
        return Version(self.texts, self.arm, side)

    def never_passes(self, case: str) -> bool:
        return case in self.failures and not pass_rate(self.scores[case])

    def mean(self, case: str) -> float:
        """Gives the case's mean score. With only errors it is 0, as the edit may cause them."""
        return mean_score(self.scores.get(case, ())) or 0.0


class StoppedError(Exception):
    """A limit, or an agent that is down, refused a call."""


class Sampler:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.bill = Bill()
        self.errors: list[str] = []

    async def sample(self, versions: Sequence[Version], cases: Iterable[str], most: int) -> None:
        """Runs trials until each version has `most` of each case."""
        await self._run(
            [
                (version, Slot(case, "candidate", sample))
                for case in cases
                for version in versions
                for sample in range(len(version.scores.get(case, ())) + 1, most + 1)
            ]
        )

    async def lost(
        self, original: Version, edit: Version, cases: Iterable[str], before: Collection[str] = ()
    ) -> list[str]:
        """Samples the cases until it is clear which of them the edit loses."""
        versions = {"baseline": original, "candidate": edit}
        so_far = {c: Samples([*original.scores[c]], [*edit.scores[c]]) for c in cases}

        async def draw(slots: list[Slot]) -> list[Observation]:
            return await self._run([(versions[s.arm], s._replace(arm="candidate")) for s in slots])

        return await feed(lost_cases(so_far, before), draw)

    async def _run(self, wanted: list[tuple[Version, Slot]]) -> list[Observation]:
        sides = [(version.side, slot) for version, slot in wanted]
        trials = list(filter(None, await run_trials(self._runner, sides, self.bill)))
        if self.bill.stopped:
            raise StoppedError(self.bill.stopped)
        for (version, slot), trial in zip(wanted, trials, strict=True):
            if isinstance(trial.outcome, Transcript) and trial.outcome.leaks:
                raise StoppedError(why_unscored(trial))
            seen = observed(trial)
            score = seen if isinstance(seen, Score) else None
            version.scores.setdefault(slot.case, []).append(score)
            if not score:
                self.errors += filter(None, [why_unscored(trial)])
            elif not score.passed:
                version.failures.setdefault(slot.case, trial)
            elif score.tokens:
                version.measured.setdefault(slot.case, trial)
        return list(map(observed, trials))
