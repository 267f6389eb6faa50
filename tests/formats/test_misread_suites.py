"""Suites that could be taken for something else, and those of tools that liftcheck leaves alone."""

import pytest
from support.checking import only_problem, passes, problems, prompts

import liftcheck

SCENARIO = "scenarios:\n- name: one\n  prompt: Go.\n  assertions: [{}]\n"


def judged(path):
    """Runs a suite, and gives all that the agent and the judge were sent."""
    to_agent, to_judge = [], []

    def agent(request):
        to_agent.append(request.prompt)
        return "Done."

    def judge(request):
        to_judge.append(request.prompt)
        return "VERDICT: PASS"

    liftcheck.run(path, agent=agent, judge=judge, against="none", runs=1, store=":memory:")
    return "\n".join(to_agent), "\n".join(to_judge)


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("evals.json", {"prompt": "prompts/a.md", "expected_output": "expected/a.md"}),
        ("evals.json", {"promptFile": "evals/prompts/a.md", "assertions": ["expected/a.md"]}),
        ("eval.json", {"query": "./prompts/a.md", "expected": "expected/a.md", "criteria": "Ok."}),
        ("cases.json", {"prompt": "evals/prompts/a.md", "judge": "expected/a.md"}),
    ],
)
def test_a_prompt_or_an_expectation_that_is_a_path_means_the_file(project, name, case):
    skill = project.skill()
    project.write("skills/tidy/evals/prompts/a.md", "Shorten the ZEBRA report.\n")
    project.write("skills/tidy/evals/expected/a.md", "It is about a GIRAFFE.\n")
    project.write(f"skills/tidy/evals/{name}", [{"id": "a", **case}])

    to_agent, to_judge = judged(skill)

    assert problems(skill) == []
    assert "ZEBRA" in to_agent and "GIRAFFE" not in to_agent
    assert "GIRAFFE" in to_judge and "a.md" not in to_agent + to_judge


def test_a_path_beside_the_suite_must_exist_and_one_elsewhere_is_only_text(project):
    skill = project.skill()
    project.write("skills/tidy/evals/prompts/a.md", "Go.")
    project.write("skills/tidy/references/style.md", "Be brief.")
    project.write("skills/tidy/evals/evals.json", [{"prompt": "prompts/b.md", "expected": "Ok."}])
    assert only_problem(skill)["code"] == "missing-file"

    case = {"prompt": "SKILL.md", "expected": ["references/style.md"]}
    project.write("skills/tidy/evals/evals.json", [case])
    to_agent, to_judge = judged(skill)
    assert to_agent.endswith("SKILL.md") and "references/style.md" in to_judge


@pytest.mark.parametrize("name", ["behavior.jsonl", "cases.jsonl", "evals.json"])
def test_keys_in_camel_case_and_faults_to_avoid_are_applied(project, name):
    skill = project.skill()
    case = '{"userPrompt": "Go.", "expectedBehavior": ["Is SHORT."], "anti-behavior": ["SHOUTS."]}'
    project.write(f"skills/tidy/evals/{name}", case)

    _, to_judge = judged(skill)

    assert problems(skill) == []
    assert "Is SHORT." in to_judge and "SHOUTS." in to_judge


@pytest.mark.parametrize(
    "path", [".", "tests/text/tidy", "tests/text/tidy/eval.yaml", "plugins/text/skills/tidy"]
)
def test_scenarios_kept_apart_from_their_skill_read_the_same_however_reached(project, path):
    for plugin in ("text", "code"):
        page = f"---\nname: tidy\ndescription: Tidies.\n---\nRULES OF {plugin}"
        project.write(f"plugins/{plugin}/skills/tidy/SKILL.md", page)
    project.write("tests/text/tidy/note.txt", "BESIDE")
    assertions = "{type: output_matches, pattern: rules of TEXT}, {type: exit_success}"
    assertions += ", {type: output_matches, pattern: beside\\s*listed}"
    setup = "  setup: {copy_test_files: true, files: [{path: z.txt, content: LISTED}]}\n"
    project.write("tests/text/tidy/eval.yaml", SCENARIO.format(assertions) + setup)
    project.commit()

    result = liftcheck.run(
        project.root / path, cmd="cat; cat ./*", against="none", runs=1, store=":memory:"
    )

    assert problems(project.root / path) == []
    assert [case["candidate"]["score"] for case in result.to_dict()["cases"]] == [1]
    assert "scenarios" not in result.trials()[0]["outcome"]["reply"]


def test_a_type_that_is_unknown_is_left_out_and_named(project):
    skill = project.skill()
    assertions = "{type: no_crash}, {type: exit_success}"
    project.write("skills/tidy/evals/eval.yaml", SCENARIO.format(assertions))

    assert '"no_crash"' in only_problem(skill)["message"]
    assert passes(skill, one="Yes.") == {"one": True}


def test_a_run_names_the_instruction_file_that_it_sends_and_null_sends_none(project):
    project.write("AGENTS.md", "HOUSE RULES")
    cases = "cases: [{id: a, prompt: Go., must_not: HOUSE}]"
    project.write("evals/titles/cases.yaml", cases)
    done = project.liftcheck("run", "--cmd", "cat", "--against", "none", "--runs", 1)
    assert "titles on cat: 1 case of AGENTS.md" in done.err

    project.write("evals/titles/cases.yaml", f"subject: null\n{cases}")

    result = liftcheck.run(project.root, cmd="cat", against="none", runs=1, store=":memory:")

    assert problems(project.root) == []
    assert result.trials()[0]["outcome"]["reply"].strip() == "Go."


@pytest.mark.parametrize("source", ["{file: prompts/title.md}", "{command: cat prompts/title.md}"])
def test_the_text_of_one_of_several_suites_is_found_from_above_evals(project, source):
    project.write("prompts/title.md", "OLD")
    cases = "cases: [{id: a, prompt: Go., must_keep: NEW}]"
    project.write("evals/titles/cases.yaml", f"instructions: {source}\n{cases}")
    project.commit()
    project.write("prompts/title.md", "NEW")

    result = liftcheck.run(project.root, cmd="cat", against="HEAD", runs=1, store=":memory:")

    (case,) = result.to_dict()["cases"]
    assert (case["baseline"]["score"], case["candidate"]["score"]) == (0, 1)


OTHER_TOOLS = {
    "promptfoo": {
        "promptfooconfig.yaml": "prompts: ['{{q}}']\nproviders: [echo]\ntests: file://cases.yaml",
        "cases.yaml": "- vars: {q: Go.}\n  assert: [{type: contains, value: ok}]",
    },
    "Tessl": {"one/task.md": "Go.", "one/criteria.json": {"checklist": [{"name": "Short"}]}},
    "waza": {
        "tidy/eval.yaml": "skill: tidy\ntasks: ['tasks/*.yaml']",
        "tidy/tasks/one.yaml": "id: one\ninputs: {prompt: Go.}\nexpected: {output_contains: [ok]}",
        "tidy/graders/tone.md": "Is kind.",
    },
    "Vally": {"eval.yaml": "stimuli:\n- {name: one, prompt: Go., rubric: [Is short.]}"},
    "skill-up": {
        "eval.yaml": "schema_version: v1alpha1\ncases: {files: [evals/cases/one.yaml]}",
        "cases/one.yaml": "id: one\ninput:\n  prompt: Go.\nexpect: {must_contain: [ok]}",
    },
}


@pytest.mark.parametrize("tool", OTHER_TOOLS)
def test_another_tools_suite_is_named_once_and_never_read(project, tool):
    skill = project.skill()
    files = [project.write(f"skills/tidy/evals/{n}", c) for n, c in OTHER_TOOLS[tool].items()]

    for path in (skill, *(file for file in files if file.suffix != ".md")):
        problem = only_problem(path)
        assert problem["code"] == "no-suite" and f"format of {tool}," in problem["message"]

    project.write("skills/tidy/evals/evals.json", [{"prompt": "Hi.", "expected": "contains 'k'"}])
    assert only_problem(skill)["severity"] == "warning" and prompts(skill) == ["Hi."]
