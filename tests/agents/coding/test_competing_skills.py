"""Many skills at once in the real programs: what each lists, and who takes which prompt."""

import re

import pytest
from support.agent_dialects import AGENTS, MODELS, load_skill, next_step
from support.model_server import Fail


def taking(request, *then):
    """Loads the skills that the prompt names as `<<name>>`, and never answers after that."""
    steps = [load_skill(name) for name in re.findall(r"<<([\w-]+)>>", request.text)]
    return next_step(request, steps, *(then or ["Done."]))


def rows(arm):
    return {
        (row["skill"], row["wanted"]): (row["passed"], row["taken_by"], row["untaken"])
        for row in arm["routing"]
    }


@pytest.mark.parametrize("agent", AGENTS)
def test_of_30_skills_each_program_lists_what_lint_says(agent, project, run, model_server):
    described = {f"skill-{n:02}": f"Topic {n:02}. {'x' * 890}" for n in range(30)}
    for name, description in described.items():
        project.skill(name=name, description=description, body=f"The rules of {name}.")
    project.write(
        "skills/skill-29/evals/cases.yaml", "- {id: a, prompt: <<skill-07>>, triggers: skill-29}"
    )
    sent = []

    def script(request):
        sent.append("\n".join([request.text, *(tool.description for tool in request.tools)]))
        return taking(request, Fail(hang=True))

    model_server.script = script

    ran = run(agent, "skills/skill-29", "--siblings")

    found = (re.search(rf"Topic {n:02}\. x*", sent[0]) for n in range(30))
    shown = [len(one[0]) if one else 0 for one in found]
    listed = sum(map(len, re.findall(r"^- skill-.*\n", sent[0], re.M)))
    assert all(name in sent[0] for name in described)
    if agent == "claude":
        assert sorted(shown) == [0] * 29 + [900] and 1600 - 900 < listed <= 1700
    elif agent == "codex":
        assert 0 < min(shown) <= max(shown) < 900 and listed == pytest.approx(21_760, rel=0.01)
    else:
        assert shown == [900] * 30
    assert ("description-cut" in ran.warnings) == (agent in ("claude", "codex"))
    assert ran.transcript()["ending"] == "stopped_early"
    assert ran.transcript()["usage"]["input_tokens"] == 10
    assert rows(ran.result["arms"]["candidate"]) == {("skill-29", True): (0, {"skill-07": 1}, 0)}


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_sibling_loads_under_its_own_name_with_and_without_a_plugin(
    agent, project, run, model_server
):
    project.write("desk/.claude-plugin/plugin.json", {"name": "desk"})
    project.write("desk/skills/reply/SKILL.md", "---\ndescription: Answers.\n---\nREPLY-RULES")
    project.write("desk/evals/cases.yaml", "- {id: a, prompt: <<pdf>>, equals: read it}")
    project.skill(name="pdf", description="Fills forms.", body="PDF-RULES")
    lists = []

    def script(request):
        lists.append(re.findall(r"^- ([\w:]*(?:pdf|reply)):", request.text, re.M))
        return taking(request, "read it" if "PDF-RULES" in request.text else "missed it")

    model_server.script = script

    ran = run(agent, "desk", "--siblings")

    assert {frozenset(names) for names in lists} == {
        frozenset({"pdf"}),
        frozenset({"pdf", "desk:reply"}),
    }
    for arm in ("baseline", "candidate"):
        assert ran.trial(arm=arm)["passed"] and ran.transcript(arm=arm)["skills"] == ["pdf"]
    assert "contaminated" not in ran.warnings
    assert "pdf instead" in ran.warnings["skill-never-fired"]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_folder_of_skills_loads_without_a_prefix(agent, project, run, model_server):
    project.skill(name="pdf", description="Fills forms.")
    project.skill()
    project.write("evals/triggers.json", [{"query": "<<pdf>>", "expected_skill": "pdf"}])

    def script(request):
        assert "- pdf: Fills forms." in request.text and "- tidy: Tidies" in request.text
        return taking(request, Fail(hang=True))

    model_server.script = script

    assert rows(run(agent).result["arms"]["candidate"]) == {("pdf", True): (1, {"pdf": 1}, 0)}


def test_every_report_shows_who_took_whose_prompts(project, run, model_server, agent_env):
    project.skill(name="pdf", description="Fills forms.")
    project.skill(
        """
        - {id: lost, prompt: <<pdf>> <<tidy>>, triggers: tidy}
        - {id: second, prompt: <<pdf>> <<tidy>> too, triggers: true}
        - {id: stolen, prompt: <<tidy>>, triggers: pdf}
        - {id: theirs, prompt: <<pdf>>, triggers: pdf}
        - {id: nobody, prompt: Hello., triggers: false}
        """
    )
    model_server.script = taking

    refused = run("claude", "skills/tidy")
    arm = run("claude", "skills/tidy", "--siblings").result["arms"]["candidate"]

    assert refused.finished.code == 2 and "add --siblings" in refused.finished.text
    assert rows(arm) == {
        ("pdf", True): (1, {"pdf": 1, "tidy": 1}, 0),
        ("tidy", True): (1, {"pdf": 1, "tidy": 1}, 0),
        ("tidy", False): (1, {}, 1),
    }
    assert (arm["triggers"]["precision"], arm["triggers"]["recall"]) == (0.5, 0.5)
    again = ("run", "--agent", "claude", "--model", MODELS["claude"], "--runs", 1, "--siblings")
    for command in (
        (*again, "--verbose"),
        ("report", "--format", "md"),
        ("report", "--format", "html"),
    ):
        shown = project.liftcheck(*command, env=agent_env("claude")).text
        assert "Who took whose prompts" in shown and "pdf 1, tidy 1" in shown


def test_a_sibling_that_the_trials_folder_holds_is_listed_once(project, run, model_server):
    page = (project.skill(name="pdf", description="Fills forms.") / "SKILL.md").read_text()
    project.write("desk/.claude-plugin/plugin.json", {"name": "desk"})
    project.write("desk/skills/reply/SKILL.md", "---\ndescription: Answers.\n---\nREPLY-RULES")
    project.write("desk/evals/fixtures/pdf.md", page)
    staged = {"from": "evals/fixtures/pdf.md", "to": ".agents/skills/pdf/SKILL.md"}
    case = {"id": "a", "prompt": "<<pdf>>", "files": [staged], "triggers": "pdf"}
    project.write("desk/evals/cases.json", [case])

    def script(request):
        assert request.text.count("- pdf: Fills forms.") == 1
        return taking(request, Fail(hang=True))

    model_server.script = script

    ran = run("codex", "desk", "--siblings")

    assert ran.trial()["passed"] and "contaminated" not in ran.warnings
