"""`--agent`, repeated: one comparison an agent, with one judge, one budget and one risk."""

import pytest
from support.simple import RULE, Obedient, cases

import liftcheck


@pytest.fixture
def apis(project, model_server, monkeypatch):
    """Of the two APIs, only Anthropic's model heeds the skill."""
    for vendor, path in (("ANTHROPIC", ""), ("OPENAI", "/v1")):
        monkeypatch.setenv(f"{vendor}_API_KEY", "sk-dummy-0123456789")
        monkeypatch.setenv(f"{vendor}_BASE_URL", model_server.url + path)

    def script(request):
        if request.model == "referee":
            return "VERDICT: PASS"
        return "good" if request.protocol == "anthropic" and RULE in request.system else "bad"

    model_server.script = script
    monkeypatch.chdir(project.root)
    project.skill(cases(10), body=RULE)
    return model_server


def test_one_table_says_on_which_agents_the_text_helps(project, apis):
    project.skill(cases(10, judge=["It is kind."]), body=RULE)
    agents = ("--agent", "anthropic:m", "--agent", "openai:m", "--agent", "openai:m")

    done = project.liftcheck("run", *agents, "--judge", "openai:referee", "--runs", 1)

    assert "Of 2 comparisons" in done.text
    assert "tidy anthropic (m) better" in done.text and "tidy openai (m) unclear" in done.text
    assert done.text.partition("Next:")[2].count("--agent") == 1
    assert {r.protocol for r in apis.requests if r.model == "referee"} == {"openai"}


def test_a_list_in_python_or_the_settings_shares_one_budget(project, apis):
    limited = liftcheck.run(agent=["anthropic:m", "openai:m"], runs=1, max_trials=24).to_dict()
    project.write("liftcheck.toml", 'agent = ["anthropic:m", "openai:m"]\n')
    whole = liftcheck.run(runs=1).to_dict()

    assert sum(result["calls"]["agent"] for result in limited["results"]) == 24
    assert [(r["agent"], r["verdict"]) for r in whole["results"]] == [
        ("anthropic", "better"),
        ("openai", "unclear"),
    ]
    assert len(apis.requests) == 40


def test_an_edit_that_one_agent_cannot_see_is_still_compared_on_the_other(project, apis):
    project.write("skills/tidy/scripts/tidy.sh", "echo old")
    project.commit()
    project.write("skills/tidy/scripts/tidy.sh", "echo new")
    agents = ("--agent", "anthropic:m", "--agent", "acp:true")

    done = project.liftcheck("run", *agents, "--changed", "HEAD", "--against", "HEAD", "--dry-run")

    assert "acp:true" in done.text and "Not run on anthropic: the arms are" in done.text


def test_the_agents_share_one_risk_of_a_false_alarm(project):
    def contrary(request):
        return "bad" if request.instructions else "good"

    skill = project.skill(cases(5), body=RULE)

    together = liftcheck.run(skill, agent=[contrary, Obedient()], runs=1).to_dict()

    assert "Alone it would be `worse`, but 2 comparisons" in together["results"][0]["advice"]


def test_candidates_are_ranked_apart_on_agents_that_share_a_model(project, apis):
    for name in ("a", "b"):
        project.write(f"drafts/{name}/SKILL.md", f"---\nname: tidy\ndescription: d\n---\n{name}\n")
    drafts = ["drafts/a", "drafts/b"]

    run = liftcheck.run("skills/tidy", agent="anthropic:m,openai:m", candidate=drafts, runs=1)

    ranked = [rank["agent"] for rank in run.to_dict()["ranking"]]
    assert ranked == ["anthropic", "anthropic", "openai", "openai"]


def test_what_cannot_work_for_one_of_them_is_refused_before_any_call(apis, monkeypatch):
    both = ["anthropic", "openai"]
    with pytest.raises(liftcheck.UsageError, match="which of several agents"):
        liftcheck.run(agent=both, model="m")
    with pytest.raises(liftcheck.UsageError, match="ablate takes one --agent"):
        liftcheck.ablate("skills/tidy", agent=both)
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    with pytest.raises(liftcheck.UsageError, match="OPENAI_API_KEY"):
        liftcheck.run(agent=both)
    assert not apis.requests
