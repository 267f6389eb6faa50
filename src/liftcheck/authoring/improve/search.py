"""The search for the best edit. Only the training cases have a part in its choice.

Nothing here is a verdict: luck can only waste calls, or choose an edit that then fails its test.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import unified_diff
from math import fsum
from statistics import fmean

from msgspec.structs import replace

from liftcheck.agents.chat import without_thinking
from liftcheck.authoring.experiment import Experiment
from liftcheck.authoring.improve import proposals
from liftcheck.authoring.improve.editor import Brief, Editor
from liftcheck.authoring.improve.target import EditedFile, RefusedError
from liftcheck.display import wording
from liftcheck.engine.budget import Bill
from liftcheck.engine.compare import feed
from liftcheck.engine.side import Side, live_side
from liftcheck.engine.trial import run_trials
from liftcheck.lint.copying import copied_case
from liftcheck.model.authoring import EditOutcome, TriedEdit
from liftcheck.model.record import Trial
from liftcheck.model.sampling import Observation, Sampling, Score, Slot
from liftcheck.model.subject import Arm
from liftcheck.model.transcript import Transcript, TrialError
from liftcheck.reports import tables
from liftcheck.verdict import call_range, confirmation
from liftcheck.verdict.schedule import Samples, Schedule, ScoreTable, mean_score
from liftcheck.verdict.summary import observed
from liftcheck.verdict.usage import PairRatios, tokens_of

_OPENING_SAMPLES = 2
# For a case in which two texts seem to differ.
_MOST_SAMPLES = 3
# How many edits in a row may bring nothing: while all failures remain, and otherwise.
_PATIENCE = (5, 2)
_ROUNDING = 1e-9
# An edit that mends nothing is kept if it takes at most this share of the tokens.
_SAVING = 0.8
_FAILED = Score(0.0, False)


@dataclass
class Version:
    text: str
    arm: Arm
    side: Side
    scores: dict[str, list[Score | None]] = field(default_factory=dict)
    # By case: the first trial that failed.
    failures: dict[str, Trial] = field(default_factory=dict)
    # By case: the first trial that passed, and told its tokens.
    measured: dict[str, Trial] = field(default_factory=dict)

    def mean(self, case: str) -> float:
        """The case's mean score. With only errors it is 0, since the edit may be their cause."""
        return mean_score(self.scores.get(case, ())) or 0.0


class _StoppedError(Exception):
    """A limit, or an agent that is down, refused a call."""


class EditSearch:
    def __init__(self, training: Experiment, target: EditedFile, editor: Editor) -> None:
        self._training, self._target, self._editor = training, target, editor
        self._runner = training.runner
        self._cases = {case.id: case for case in training.cases}
        self.opening = training.plan(None, training.original, Sampling(runs=_OPENING_SAMPLES))
        sampling = replace(
            self._runner.options.sampling, runs=_MOST_SAMPLES, confirm=True, quick=False
        )
        self._plan = replace(self.opening.spec.plan, two_arms=True, sampling=sampling)
        self.original = self.best = self._version(target.text, training.original)
        self.bill = Bill()
        self.tried: list[TriedEdit] = []
        self.errors: list[str] = []
        self.unscored: list[str] = []
        # Why it ended before its time.
        self.stopped: str | None = None
        self._texts = {tuple(target.text.split())}
        self._earlier: list[str] = []
        self._ever_lost: set[str] = set()
        # Two texts are equal unless they differ by over half of one check of one case.
        checks = max(len(case.checks) for case in training.cases)
        self._slack = _ROUNDING + 0.5 / (checks if training.suite.scoring == "share" else 1)

    async def run(self) -> None:
        try:
            await self._sample([self.original], self._cases, _OPENING_SAMPLES)
            self.unscored = [case for case in self._cases if not any(self.original.scores[case])]
            self._cases = {n: case for n, case in self._cases.items() if n not in self.unscored}
            fruitless = 0
            mends = bool(self.original.failures)
            most_edits = self._runner.options.edits if mends or self.original.measured else 0
            while len(self.tried) < most_edits:
                is_last = mends and not self.best.failures
                outcome = await self._next_edit()
                fruitless = 0 if outcome == "kept" else fruitless + 1
                patience = _PATIENCE[self.best is not self.original or not mends]
                if is_last or outcome == "error" or fruitless >= patience:
                    break
        except _StoppedError as why:
            self.stopped = str(why)

    def score(self, version: Version) -> float | None:
        ran = self._cases and all(version.scores.get(case) for case in self._cases)
        return fmean(map(version.mean, self._cases)) if ran else None

    def most_calls_an_edit(self) -> int:
        return call_range(self._plan)[1]

    def brief(self) -> Brief:
        best = self.best
        failing = sorted((case for case in self._cases if case in best.failures), key=best.mean)
        passing = [case for name, case in self._cases.items() if name not in best.failures]
        # Where nothing fails, what is left to gain is effort.
        measured = () if failing or self.original.failures else best.measured.values()
        dearest = sorted(measured, key=lambda trial: -(trial.outcome.usage.tokens or 0))
        return Brief(
            best.text,
            self._target.patch(best.text),
            [(self._cases[case], best.failures[case]) for case in failing],
            sorted(passing, key=lambda case: case.role != "control"),
            tuple(self._earlier),
            [(self._cases[trial.case], trial) for trial in dearest],
        )

    async def _next_edit(self) -> EditOutcome:
        number, before = len(self.tried) + 1, self.best.text
        self._runner.progress.step(f"Asking the editor for edit {number}")
        answer = await self._editor.ask(self.brief(), self.best.side.grading.isolation)
        if isinstance(answer, TrialError):
            if self._editor.bill.stopped or self.best is self.original:
                raise _StoppedError(
                    self._editor.bill.stopped or f"the editor failed: {answer.cause}"
                )
            # The best edit so far is still worth its test.
            self.tried.append(TriedEdit(number, "error", f"the editor failed: {answer.cause}"))
            return "error"
        text, version = None, None
        try:
            text = self._read(answer)
            if refusal := self._refusal(text):
                outcome, reason = refusal
            else:
                version = self._version(text, self._target.arm(text, f"edit {number}"))
                outcome, reason = await self._try(version)
        except proposals.UnreadableError as why:
            outcome, reason = "unreadable", f"the reply cannot be read: {why}"
        except RefusedError as why:
            outcome, reason = "refused", str(why)
        patch = None if text is None else self._target.patch(text)
        self.tried.append(
            TriedEdit(number, outcome, reason, patch, self.score(version) if version else None)
        )
        self._earlier.append(f"{number}. {_change(before, text or before)}Result: {reason}.")
        self._runner.progress.say(self._runner.masker.mask(f"Edit {number}: {reason}."))
        return outcome

    def _read(self, answer: Transcript) -> str:
        reply = without_thinking(answer.reply).replace("\r\n", "\n")
        if answer.ending_reason:
            raise proposals.UnreadableError(f"it was cut off ({answer.ending_reason})")
        return self._target.allowed(proposals.read(reply, self.best.text), self.best.text)

    def _refusal(self, text: str) -> tuple[EditOutcome, str] | None:
        """Why an edit is not run, if it is not. Notes its text as seen."""
        if (words := tuple(text.split())) in self._texts:
            same = words == tuple(self.best.text.split())
            return (
                "repeated",
                "it leaves the text as it is" if same else "it was seen before",
            )
        self._texts.add(words)
        suite = replace(self._training.suite, cases=tuple(self._training.cases))
        old, new = map(self._target.subject, (self.original.text, text))
        if copied := copied_case(suite, old, new):
            return "copies", f"it copies {copied[1]} from case {copied[0]}"
        return None

    async def _try(self, edit: Version) -> tuple[EditOutcome, str]:
        """Runs an edit on the training cases, and keeps it as the best if it is a clear gain."""
        best = self.best
        may_tie = best is not self.original and len(edit.text) < len(best.text)
        if not may_tie and best.failures:
            # Most edits mend nothing, and the failing cases alone show that.
            failing = [case for case in self._cases if case in best.failures]
            await self._sample([edit], failing, 1)
            mends = any(edit.mean(case) > best.mean(case) + _ROUNDING for case in failing)
            if not mends and _token_ratio(edit, best) > _SAVING:
                return "no-gain", "it mends no failing training case"
        await self._sample([edit], self._cases, 1)
        for samples in range(_OPENING_SAMPLES, _MOST_SAMPLES + 1):
            moved = [c for c in self._cases if abs(edit.mean(c) - best.mean(c)) > _ROUNDING]
            await self._sample([edit, best], moved, samples)
            if self._gain(edit, best) < (-self._slack if may_tie else _ROUNDING):
                break
        old, new = (wording.percent(self.score(version)) for version in (best, edit))
        scores = f"{new} against {old} on the training cases"
        gain = self._gain(edit, best)
        ties = may_tie and gain > -self._slack and self._gain(edit, self.original) > self._slack
        ratio = _token_ratio(edit, best)
        saves = gain > -_ROUNDING and ratio <= _SAVING
        if gain <= self._slack and not ties and not saves:
            return "no-gain", f"it is no clear gain, at {scores}"
        if broken := await self._lost(self.original, edit, self._cases):
            self._ever_lost.update(broken)
            asked = wording.one_line(self._cases[broken[0]].agent_input.prompt, 100)
            return "regressed", f'it breaks {wording.names(broken, 3)}, as in "{asked}"'
        self.best = edit
        if saves and gain <= self._slack:
            return "kept", f"it takes {wording.times(ratio)} times the tokens, and scores {scores}"
        return "kept", f"it {'scores' if gain > self._slack else 'is shorter, and scores'} {scores}"

    def _gain(self, edit: Version, over: Version) -> float:
        return fsum(edit.mean(case) - over.mean(case) for case in self._cases)

    async def lost_by_best(self, cases: Collection[str]) -> list[str]:
        """Finds which of these other cases the best edit loses, once the search is over."""
        original, edit = (Version(v.text, v.arm, v.side) for v in (self.original, self.best))
        try:
            await self._sample([original, edit], cases, 1)
            return await self._lost(original, edit, cases)
        except _StoppedError as why:
            self.stopped = str(why)
            return []

    async def _lost(self, original: Version, edit: Version, cases: Collection[str]) -> list[str]:
        """Finds the cases that the original passes, and in which the edit fails or errs.

        One lucky sample clears no case, and fresh pairs decide about those in doubt, as in `run`.
        """
        # Nor does one unlucky sample of the original, where the edit fails.
        failing = [case for case in cases if edit.mean(case) < 1]
        await self._sample([original], failing, _OPENING_SAMPLES)
        split = [case for case in failing if 0 < original.mean(case) < 1]
        await self._sample([original], split, _MOST_SAMPLES)
        at_stake = [case for case in cases if original.mean(case) > 0]
        await self._sample([edit], at_stake, _OPENING_SAMPLES)
        plan, table = self._plan, ScoreTable(())
        table.cases = {
            case: Samples(original.scores[case], [score or _FAILED for score in edit.scores[case]])
            for case in at_stake
        }
        # Of several edits that break one case, some edit's samples will be lucky.
        suspects = {*confirmation.suspects(plan, table), *self._ever_lost}
        doubtful = [case for case in at_stake if case in suspects]
        claims = confirmation.claims_about(plan, table, doubtful, "regression")
        old, new = original.side, edit.side
        sides = {"baseline": old.paired_with(new), "candidate": new.paired_with(old)}

        async def draw(slots: list[Slot]) -> list[Observation]:
            trials = await self._trials([(sides[slot.arm], slot) for slot in slots])
            return [
                _FAILED
                if trial.arm == "candidate" and observed(trial) == "error"
                else observed(trial)
                for trial in trials
            ]

        await feed(confirmation.confirm(Schedule(plan), table, claims), draw)
        # A suspect that errors keep from being cleared is not given the benefit of the doubt.
        return [claim.case for claim in claims if claim.outcome != "dropped"]

    def _version(self, text: str, arm: Arm) -> Version:
        runner, suite, _, roles, _, _ = self._training
        grading = self.opening.sides["candidate"].grading
        return Version(text, arm, live_side(runner, roles, suite, arm, grading))

    async def _sample(self, versions: Sequence[Version], cases: Iterable[str], most: int) -> None:
        wanted = [
            (version, Slot(case, "candidate", sample))
            for case in cases
            for version in versions
            for sample in range(len(version.scores.get(case, ())) + 1, most + 1)
        ]
        trials = await self._trials([(version.side, slot) for version, slot in wanted])
        for (version, slot), trial in zip(wanted, trials, strict=True):
            seen = observed(trial)
            score = seen if isinstance(seen, Score) else None
            version.scores.setdefault(slot.case, []).append(score)
            if score and not score.passed:
                version.failures.setdefault(slot.case, trial)
            elif score and score.tokens:
                version.measured.setdefault(slot.case, trial)

    async def _trials(self, wanted: list[tuple[Side, Slot]]) -> list[Trial]:
        trials = list(filter(None, await run_trials(self._runner, wanted, self.bill)))
        if self.bill.stopped:
            raise _StoppedError(self.bill.stopped)
        for trial in trials:
            if isinstance(trial.outcome, Transcript) and trial.outcome.leaks:
                leak = trial.outcome.leaks[0]
                raise _StoppedError(f"the agent loaded {leak}, from outside its arm")
            if observed(trial) == "error":
                self.errors += tables.reasons(trial)[:1] or ["no check could be applied"]
        return trials


def _token_ratio(edit: Version, over: Version) -> float:
    """The edit's tokens over the other's, in a typical pair of their trials. 1 if unknown."""
    pairs = (
        pair
        for case, scores in edit.scores.items()
        for pair in zip(over.scores.get(case, ()), scores, strict=False)
    )
    ratios = PairRatios(tokens_of(pairs))
    return ratios.typical if ratios.known else 1.0


def _change(old: str, new: str) -> str:
    _, _, *lines = [*unified_diff(old.split("\n"), new.split("\n"), n=0, lineterm="")] or ["", ""]
    verbs = {"+": "Added", "-": "Removed"}
    sentences = (f'{verbs[ln[0]]} "{ln[1:].strip()}".' for ln in lines if ln[0] in verbs and ln[1:])
    return f"{wording.one_line(' '.join(sentences), 600)} ".lstrip()
