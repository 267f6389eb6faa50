"""What the trials showed besides their scores, gathered for the run's warnings."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice

import msgspec

from liftcheck.model.checks import Grade
from liftcheck.model.record import ComparisonSpec, Trial
from liftcheck.model.subject import ARMS, Subject
from liftcheck.model.suite import CaseInput
from liftcheck.model.transcript import Transcript

# Shorter lines of a subject turn up by chance.
_TELLING_LINE = 40
_LINES_LOOKED_FOR = 60
_SKILL_TOOLS = ("skill", "activate_skill")
_FRONTMATTER_KEY = re.compile(r"^description:")


class LeakDetector:
    """Signs that the arm without the subject saw it all the same."""

    def __init__(self, subject: Subject, siblings: Sequence[Subject] = ()) -> None:
        self._subject = subject
        lines = (_FRONTMATTER_KEY.sub("", line).strip() for line in subject.text.splitlines())
        prose = (line for line in lines if len(line) >= _TELLING_LINE and re.search(r"\w", line))
        # What a sibling says too, both arms may read.
        files = (file for sibling in siblings for file in sibling.files)
        shared = b"\n".join(file.content for file in files if not file.is_binary)
        own = (line for line in dict.fromkeys(prose) if line.encode() not in shared)
        self.lines = tuple(islice(own, _LINES_LOOKED_FOR))

    def loaded(self, transcript: Transcript, agent_input: CaseInput) -> list[str]:
        """The certain leaks: a skill of the subject fired, or a tool or hook gave its text."""
        fired = filter(self._subject.has_skill, transcript.skills or ())
        leaks = [f"the skill {name}" for name in fired]
        results = [call.result or "" for call in transcript.tool_calls or () if not call.mocked]
        lines = self.quoted("\n".join(results + [hook.output for hook in transcript.hooks or ()]))
        if lines:
            # What the case itself hands to both arms is no leak.
            staged = msgspec.msgpack.encode(agent_input)
            if sum(line.encode() not in staged for line in lines) >= min(2, len(self.lines)):
                leaks.append(f"the text of {self._subject.name}")
        return leaks

    def quoted(self, text: str) -> list[str]:
        return [line for line in self.lines if line in text] if text else []


class TrialDiagnostics:
    """Notes what is worth a warning in each trial."""

    def __init__(self, spec: ComparisonSpec) -> None:
        self.reused: Counter[str] = Counter()
        self.oldest_reused = float("inf")
        self.models: defaultdict[str, set[str]] = defaultdict(set)
        # Cases that were graded on text in which a key stayed masked.
        self.masked: set[str] = set()
        self.graded_reasoning: set[str] = set()
        self.leaks: set[str] = set()
        self.quoting_subject: set[str] = set()
        self.not_loaded: set[str] = set()
        self.denied_tools: set[str] = set()
        self.unexpected_calls: set[str] = set()
        self.unmocked_tools: set[str] = set()
        # By arm, the trials that earned a score with no word, no call and no file.
        self.scored_silent: Counter[str] = Counter()
        self.graded: Counter[str] = Counter()
        # By arm, of the trials that make the lift: how many, and what the silent ones count for.
        self._compared: Counter[str] = Counter()
        self._silent_credit: defaultdict[str, float] = defaultdict(float)
        self.unscored_checks: defaultdict[str, set[str]] = defaultdict(set)
        # Candidate trials whose agent reports skills, by whether one of the subject's fired.
        self.fired: Counter[bool] = Counter()
        # The siblings that fired in those where none did.
        self.fired_instead: Counter[str] = Counter()
        lacking = spec.candidate.subject if spec.baseline and not spec.baseline.subject else None
        self._detector = LeakDetector(lacking) if lacking else None
        self._spec, self._paired = spec, frozenset(spec.plan.cases)
        self._prompts = {case.id: case.prompt for case in spec.cases}

    @property
    def won_by_silence(self) -> float:
        """What silence adds to the candidate's mean, less the baseline's share of silent trials."""
        # An agent that works only by side effects is silent in both arms.
        old, new = (self._silent_credit[arm] / max(1, self._compared[arm]) for arm in ARMS)
        return new - old

    def add(self, trial: Trial) -> None:
        if not isinstance(transcript := trial.outcome, Transcript):
            return
        if trial.reused:
            self.reused[trial.arm] += 1
            self.oldest_reused = min(self.oldest_reused, trial.made)
        if transcript.model:
            self.models[trial.case].update((transcript.model, *transcript.fallback_models))
        if transcript.reply[:100].lstrip().startswith("<think>"):
            self.graded_reasoning.add(trial.case)
        if transcript.masked:
            self.masked.add(trial.case)
        if trial.grade:
            self._add_grade(trial, trial.grade, not trial.recorded and _is_silent(transcript))
        self.leaks.update(f"{leak} (in the {trial.arm})" for leak in transcript.leaks)
        self.not_loaded.update(transcript.not_loaded)
        for call in transcript.tool_calls or ():
            if call.denied:
                self.denied_tools.add(call.name)
            if call.unexpected:
                self.unexpected_calls.add(trial.case)
                self.unmocked_tools.add(call.name)
        self._look_for_subject(trial, transcript)

    def _add_grade(self, trial: Trial, grade: Grade, silent: bool) -> None:
        for check in grade.checks:
            if check.status == "unknown":
                self.unscored_checks[check.reason].add(trial.case)
        proves = self._spec.plan.sampling.prove
        compared = trial.case in self._paired and (proves or not trial.confirming)
        self.graded[trial.arm] += 1
        self._compared[trial.arm] += compared
        # A case may ask for an empty reply.
        if not silent or any((c.name, c.status) == ("equals", "pass") for c in grade.checks):
            return
        if grade.score:
            self.scored_silent[trial.arm] += 1
        if compared:
            self._silent_credit[trial.arm] += (grade.score or 0) if trial.arm == "candidate" else 1

    def _look_for_subject(self, trial: Trial, transcript: Transcript) -> None:
        """Notes whether the candidate loaded the subject, and whether the baseline quotes it."""
        spec, subject = self._spec, self._spec.candidate.subject
        if trial.arm == "baseline":
            quoted = self._detector.quoted(transcript.reply) if self._detector else []
            prompt = self._prompts[trial.case]
            if any(line not in prompt and line not in spec.siblings_say for line in quoted):
                self.quoting_subject.add(trial.case)
        elif subject and subject.skills and transcript.skills is not None:
            fired = any(map(subject.has_skill, transcript.skills))
            self.fired[fired] += 1
            if not fired:
                self.fired_instead.update(spec.siblings.keys() & transcript.skills)


def _is_silent(transcript: Transcript) -> bool:
    files = transcript.files
    wrote = files and (files.created or files.changed or files.deleted)
    # Loading the skill is no work.
    acted = any(call.name.lower() not in _SKILL_TOOLS for call in transcript.tool_calls or ())
    spoke = transcript.reply.strip() or transcript.earlier_replies
    return not (spoke or wrote or acted or transcript.ending == "stopped_early")
