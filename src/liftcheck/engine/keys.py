"""Every key under which an answer is stored: what has to be the same for it to be used again."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from liftcheck.model.agent import Abilities, AgentIdentity, Isolation, Task
from liftcheck.model.content import File, digest
from liftcheck.model.record import ComparisonSpec, RecordedScore
from liftcheck.model.sampling import Slot
from liftcheck.model.subject import Arm
from liftcheck.model.transcript import Outcome


def series(
    tasks: Iterable[Task],
    arm: Arm,
    agent: AgentIdentity,
    abilities: Abilities,
    isolation: Isolation,
    *,
    shell_player: object,
    user: object,
    taken: Collection[str],
) -> list[str]:
    """Names the series of trials that each task begins in this arm. None is a name that is `taken`.

    A name holds all that the agent can tell apart, and no check. Tasks and arms that look the same
    still get names of their own, or equal arms would count one trial as two.
    """
    if arm.subject and "skills" not in abilities.reports:
        arm = replace(arm, subject=replace(arm.subject, own_names=False))
    text = arm.content_hash() if abilities.sees_subject_files else arm.text_hash()
    setting = None
    lookalikes: Counter[str] = Counter()
    names = []
    for task in tasks:
        # The siblings are the same in every task, and may be large.
        setting = setting or digest(
            agent,
            text,
            [s if abilities.sees_subject_files else replace(s, files=()) for s in task.siblings],
            (isolation.confinement, isolation.network),
        )
        seen = digest(
            setting,
            task.agent_input,
            (task.stop_on_skills, task.stop_on_first),
            None if task.agent_input.played_shell is None else shell_player,
            user if task.agent_input.user else None,
        )
        while (name := digest(seen, lookalikes[seen])) in taken:
            lookalikes[seen] += 1
        lookalikes[seen] += 1
        names.append(name)
    return names


def trial(series_name: str, sample: int) -> str:
    return f"{series_name}:{sample}"


def recheck(series_name: str, other_arm: str) -> str:
    """The key of the trial that tells whether a stored arm still holds, as of the other's runs."""
    return f"{series_name}:{other_arm}"


def forced(series_name: str) -> str:
    """Names the series in which the prompt itself runs the skill."""
    return digest(series_name, "forced")


def series_of(trial_key: str) -> str:
    return trial_key.partition(":")[0]


def timed_out(trial_key: str, limit: float) -> str:
    """The key of the time-out that a stored trial is under a lower limit."""
    return f"{trial_key}/{limit:g}"


def given_reply(slot: Slot, outcome: Outcome | RecordedScore | None) -> str:
    """The key of a reply or a score that was made elsewhere, or of the lack of one."""
    return digest(slot, outcome)


def shared_judgement(judge: object, prompt: str, images: Sequence[File]) -> str:
    """The key of a judgement that every trial with this reply may use."""
    return digest(judge, prompt, images)


def own_judgement(judge: object, trial_key: str, prompt: str, images: Sequence[File]) -> str:
    """The key of a judgement that only one trial may use."""
    return digest(judge, trial_key, prompt, images)


def reply(model: AgentIdentity, purpose: str, *asked: object) -> str:
    """The key of a drafter's or an editor's reply, or of a mock that a model plays."""
    return digest(model, purpose, *asked)


def checkout(repo_hash: str | None, setup: str | None, fixtures: Sequence[File]) -> str:
    """The key of the folder that a coding task starts from."""
    return digest(repo_hash, setup, fixtures)


def held_out_test(
    spec: ComparisonSpec, isolation: Isolation, inputs: Sequence[str], grading: object
) -> str:
    """The key of one of `improve`'s tries. To repeat one that has the same key risks nothing."""
    texts = [arm and arm.content_hash() for arm in (spec.baseline, spec.candidate)]
    models = spec.agent, spec.judge, spec.judges, spec.user
    confinement = isolation.confinement, isolation.network
    return digest(models, texts, spec.siblings, confinement, inputs, grading)
