"""The search for the best edit. Only the training cases have a part in its choice.

Nothing here is a verdict: luck can only waste calls, or choose an edit that then fails its test.
"""

from difflib import unified_diff
from math import fsum
from statistics import fmean

from msgspec.structs import replace

from liftcheck.authoring.experiment import Experiment
from liftcheck.authoring.improve import proposals
from liftcheck.authoring.improve.editor import Brief, Editor
from liftcheck.authoring.improve.proposals import RefusedError
from liftcheck.authoring.improve.target import EditedSubject, Texts
from liftcheck.authoring.improve.versions import Sampler, StoppedError, Version
from liftcheck.display import wording
from liftcheck.lint.copying import copied_case
from liftcheck.model.authoring import EditOutcome, TriedEdit
from liftcheck.model.sampling import Sampling
from liftcheck.model.subject import Arm
from liftcheck.model.transcript import TrialError
from liftcheck.verdict import losses
from liftcheck.verdict.schedule import pass_rate
from liftcheck.verdict.usage import PairRatios, tokens_of

_OPENING_SAMPLES = 2
# For a case in which two texts seem to differ.
_MOST_SAMPLES = 3
# How many edits in a row may bring nothing: while all failures remain, and otherwise.
_PATIENCE_AT_FIRST, _PATIENCE_LATER = 5, 2
_ROUNDING = 1e-9
# An edit that mends nothing is kept if it takes at most this share of the tokens.
_SAVING = 0.8
# An edit that passes a case more often than this has mended it.
_MOSTLY = 2 / 3


class EditSearch:
    def __init__(
        self, training: Experiment, target: EditedSubject, editor: Editor, sampler: Sampler
    ) -> None:
        self._training, self._target, self._editor = training, target, editor
        self._sampler = sampler
        self._runner = training.runner
        self._cases = {case.id: case for case in training.cases}
        self.opening = training.plan(None, training.original, Sampling(runs=_OPENING_SAMPLES))
        self.original = self.best = self._version(target.texts, training.original)
        self.tried: list[TriedEdit] = []
        self.unscored: list[str] = []
        self._seen = {_words(target.texts)}
        self._earlier: list[str] = []
        self._ever_lost: set[str] = set()
        # Two texts are equal unless they differ by over half of one check of one case.
        checks = max(len(case.checks) for case in training.cases)
        self._slack = _ROUNDING + 0.5 / (checks if training.suite.scoring == "share" else 1)

    async def run_original(self) -> None:
        await self._sampler.sample([self.original], self._cases, _OPENING_SAMPLES)
        self.unscored = [case for case in self._cases if not any(self.original.scores[case])]
        self._cases = {n: case for n, case in self._cases.items() if n not in self.unscored}

    async def try_edits(self) -> None:
        """Asks for edits until nothing fails, or too many in a row have brought nothing."""
        original, fruitless = self.original, 0
        most_edits = self._runner.options.edits if original.failures or original.measured else 0
        while len(self.tried) < most_edits:
            # Once all is mended, the editor gets one chance to say it in fewer words.
            is_last = original.failures and not self._failing()
            outcome = await self._next_edit()
            fruitless = 0 if outcome == "kept" else fruitless + 1
            is_at_first = original.failures and self.best is original
            patience = _PATIENCE_AT_FIRST if is_at_first else _PATIENCE_LATER
            if is_last or outcome == "error" or fruitless >= patience:
                break

    def score(self, version: Version) -> float | None:
        ran = self._cases and all(version.scores.get(case) for case in self._cases)
        return fmean(map(version.mean, self._cases)) if ran else None

    def most_calls_an_edit(self) -> int:
        return 2 * losses.MOST_SAMPLES * len(self._cases)

    def brief(self) -> Brief:
        best = self.best
        failing = sorted(self._failing(), key=best.mean)
        passing = [case for name, case in self._cases.items() if name not in failing]
        # Where nothing fails, what is left to gain is effort.
        measured = () if failing or self.original.failures else best.measured.values()
        dearest = sorted(measured, key=lambda trial: -(trial.outcome.usage.tokens or 0))
        return Brief(
            best.texts,
            self._target.patch(best.texts),
            [(self._cases[case], best.failures[case]) for case in failing],
            sorted(passing, key=lambda case: case.role != "control"),
            tuple(self._earlier),
            [(self._cases[trial.case], trial) for trial in dearest],
        )

    async def _next_edit(self) -> EditOutcome:
        """Asks for one edit, tries it if it may be tried, and notes what became of it."""
        number, before = len(self.tried) + 1, self.best.texts
        self._runner.progress.step(f"Asking the editor for edit {number}")
        answer = await self._editor.ask(self.brief(), self.best.side.grading.isolation)
        if isinstance(answer, TrialError):
            stopped, reason = self._editor.writer.bill.stopped, f"the editor failed: {answer.cause}"
            if stopped or self.best is self.original:
                raise StoppedError(stopped or reason)
            # The best edit so far is still worth its test.
            self.tried.append(TriedEdit(number, "error", reason))
            return "error"
        texts, version = None, None
        try:
            proposed = proposals.read(answer, before, self._target.read_only)
            texts = self._target.allowed(proposed, before)
            self._require_new(texts)
            version = self._version(texts, self._target.arm(texts, f"edit {number}"))
            outcome, reason = await self._try(version)
        except RefusedError as refusal:
            outcome, reason = refusal.outcome, str(refusal)
        patch = None if texts is None else self._target.patch(texts)
        score = self.score(version) if version else None
        self.tried.append(TriedEdit(number, outcome, reason, patch, score))
        self._earlier.append(f"{number}. {_change(before, texts or before)}Result: {reason}.")
        self._runner.progress.say(self._runner.masker.mask(f"Edit {number}: {reason}."))
        return outcome

    def _require_new(self, texts: Texts) -> None:
        """Refuses an edit that was seen before or copies from a case, and notes it as seen."""
        if (words := _words(texts)) == _words(self.best.texts):
            raise RefusedError("it leaves the text as it is", "repeated")
        if words in self._seen:
            raise RefusedError("it was seen before", "repeated")
        self._seen.add(words)
        suite = replace(self._training.suite, cases=tuple(self._training.cases))
        old, new = map(self._target.subject, (self.original.texts, texts))
        if copied := copied_case(suite, old, new):
            raise RefusedError(f"it copies {copied[1]} from case {copied[0]}", "copies")

    async def _try(self, edit: Version) -> tuple[EditOutcome, str]:
        """Runs an edit on the training cases, and keeps it as the best if it is a clear gain."""
        best = self.best
        may_tie = best is not self.original and edit.length < best.length
        if not may_tie and (failing := self._failing()):
            # Most edits mend nothing, and the failing cases alone show that.
            await self._sampler.sample([edit], failing, 1)
            mends = any(edit.mean(case) > best.mean(case) + _ROUNDING for case in failing)
            if not mends and _token_ratio(edit, best) > _SAVING:
                return "no-gain", "it mends no failing training case"
        await self._sampler.sample([edit], self._cases, 1)
        for samples in range(_OPENING_SAMPLES, _MOST_SAMPLES + 1):
            moved = [c for c in self._cases if abs(edit.mean(c) - best.mean(c)) > _ROUNDING]
            await self._sampler.sample([edit, best], moved, samples)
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
        if broken := await self._sampler.lost(self.original, edit, self._cases, self._ever_lost):
            self._ever_lost.update(broken)
            asked = wording.one_line(self._cases[broken[0]].agent_input.prompt, 100)
            return "regressed", f'it breaks {wording.names(broken, 3)}, as in "{asked}"'
        self.best = edit
        if saves and gain <= self._slack:
            return "kept", f"it takes {wording.times(ratio)} times the tokens, and scores {scores}"
        return "kept", f"it {'scores' if gain > self._slack else 'is shorter, and scores'} {scores}"

    def _gain(self, edit: Version, over: Version) -> float:
        return fsum(edit.mean(case) - over.mean(case) for case in self._cases)

    def _failing(self) -> list[str]:
        """Lists the cases that the best text fails. In an edit, a rare slip does not count."""
        best = self.best
        return [
            case
            for case in self._cases
            if case in best.failures
            and (best is self.original or (pass_rate(best.scores[case]) or 0) <= _MOSTLY)
        ]

    def _version(self, texts: Texts, arm: Arm) -> Version:
        grading = self.opening.sides["candidate"].grading
        return Version(texts, arm, self._training.side(arm, grading))


def _token_ratio(edit: Version, over: Version) -> float:
    """Divides the edit's tokens by the other's, in a typical pair of trials. 1 if unknown."""
    pairs = (
        pair
        for case, scores in edit.scores.items()
        for pair in zip(over.scores.get(case, ()), scores, strict=False)
    )
    ratios = PairRatios(tokens_of(pairs))
    return ratios.typical if ratios.known else 1.0


def _words(texts: Texts) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(text.split()) for text in texts.values())


def _change(before: Texts, after: Texts) -> str:
    """Words an edit for the editor's later prompts."""
    old, new = ("\n".join(texts.values()).split("\n") for texts in (before, after))
    lines = [*unified_diff(old, new, n=0, lineterm="")][2:]
    verbs = {"+": "Added", "-": "Removed"}
    changed = (line for line in lines if line[0] in verbs and line[1:])
    sentences = (f'{verbs[line[0]]} "{line[1:].strip()}".' for line in changed)
    return f"{wording.one_line(' '.join(sentences), 600)} ".lstrip()
