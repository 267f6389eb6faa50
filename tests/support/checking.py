"""`check`, and a run that records what the agent was given, in a line each."""

import liftcheck


def problems(path):
    return liftcheck.check(path).to_dict()["problems"]


def only_problem(path):
    found = problems(path)
    assert len(found) == 1, found
    return found[0]


def codes(path):
    return [problem["code"] for problem in problems(path)]


def passes(path, **replies):
    """By case id, whether its reply passes."""
    result = liftcheck.grade(path, outputs=replies, case=list(replies), store=":memory:")
    return {case["id"]: case["candidate"]["passed"] == 1 for case in result.to_dict()["cases"]}


def run_once(path, **options):
    return liftcheck.run(path, against="none", runs=1, store=":memory:", **options)


def prompts(path):
    seen = []

    def agent(request):
        seen.append(request.prompt)
        return "ok"

    run_once(path, agent=agent)
    return sorted(seen)
