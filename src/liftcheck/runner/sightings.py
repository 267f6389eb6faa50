"""What the trials showed besides their scores, gathered for the run's warnings."""

from collections import Counter, defaultdict

from liftcheck.model.record import Setup, Trial
from liftcheck.model.transcript import Transcript

# Shorter lines of a subject turn up in replies by chance.
_TELLING_LINE = 60
_LINES_LOOKED_FOR = 40


class Sightings:
    def __init__(self, setup: Setup) -> None:
        self.reused: Counter[str] = Counter()
        self.oldest_reused = float("inf")
        self.leaks: set[str] = set()
        self.quoting_subject: set[str] = set()
        self.not_loaded: set[str] = set()
        self.denied_tools: set[str] = set()
        self.unexpected_calls: set[str] = set()
        self.unscored_checks: defaultdict[str, set[str]] = defaultdict(set)
        # Candidate trials whose agent reports skills, by whether one of the subject's fired.
        self.fired: Counter[bool] = Counter()
        subject = setup.candidate.subject
        self._skills = subject.skills if subject else ()
        self._prompts = {case.id: case.prompt for case in setup.cases}
        against_nothing = subject and setup.baseline and not setup.baseline.subject
        lines = map(str.strip, subject.text.splitlines()) if subject and against_nothing else ()
        self._lines = [line for line in lines if len(line) >= _TELLING_LINE][:_LINES_LOOKED_FOR]

    def add(self, trial: Trial) -> None:
        if not isinstance(transcript := trial.outcome, Transcript):
            return
        if trial.reused:
            self.reused[trial.arm] += 1
            self.oldest_reused = min(self.oldest_reused, trial.made)
        self.leaks.update(f"{leak} (in the {trial.arm})" for leak in transcript.leaks)
        self.not_loaded.update(transcript.not_loaded)
        for call in transcript.tool_calls or ():
            if call.denied:
                self.denied_tools.add(call.name)
            if call.unexpected:
                self.unexpected_calls.add(trial.case)
        for check in trial.grade.checks if trial.grade else ():
            if check.status == "unknown":
                self.unscored_checks[check.reason].add(trial.case)
        if trial.arm == "baseline":
            self._look_for_subject(trial.case, transcript)
        elif self._skills and transcript.skills is not None:
            names = (name.rpartition(":")[2] for name in transcript.skills)
            self.fired[any(name in self._skills for name in names)] += 1

    def _look_for_subject(self, case: str, transcript: Transcript) -> None:
        if not self._lines:
            return
        results = (call.result or "" for call in transcript.tool_calls or ())
        seen = "\n".join((transcript.reply, *results))
        if any(line in seen and line not in self._prompts[case] for line in self._lines):
            self.quoting_subject.add(case)
