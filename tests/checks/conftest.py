import pytest
from support.workers import kept_workers  # noqa: F401

import liftcheck


@pytest.fixture
def graded(project):
    """Grades one reply against one case, and gives the trial as results.jsonl has it."""

    def grade(reply, **case):
        skill = project.skill([{"id": "one", "prompt": "Do it.", **case}])
        result = liftcheck.grade(skill, outputs={"one": reply}, store=":memory:")
        return result.trials()[0]

    return grade


@pytest.fixture
def checked(graded):
    """The result of a case's only check."""

    def check(reply, **case):
        (result,) = graded(reply, **case)["grade"]["checks"]
        return {"reason": "", "marks": [], **result}

    return check


@pytest.fixture
def ran(project):
    """Runs one case once on an agent that writes these files, and gives the trial."""

    def run(writes=None, reply="Done.", options=None, **case):
        def agent(request):
            for path, content in (writes or {}).items():
                (request.folder / path).parent.mkdir(parents=True, exist_ok=True)
                data = content if isinstance(content, bytes) else content.encode()
                (request.folder / path).write_bytes(data)
            return reply

        skill = project.skill([{"id": "one", "prompt": "Do it.", **case}])
        settings = {"against": "none", "runs": 1, "store": ":memory:", **(options or {})}
        return liftcheck.run(skill, agent=agent, **settings).trials()[0]

    return run
