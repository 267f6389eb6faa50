"""`audit` gives each skill a row, and pays only where the answer is open."""

import json
import re
from collections import Counter

import pytest
from support.agent_dialects import MODELS, load_skill, next_step
from support.browser import browser, overflows_sideways, visit  # noqa: F401
from support.simple import RULE, cases, warning

import liftcheck

BOT = """
    async def reply(request):
        skill = (request.instructions or "").rpartition("ROLE ")[2].strip()
        needs_help = request.prompt.startswith("helpful") and request.model != "new"
        good = skill == "helpful" if needs_help else skill != "harmful"
        tokens = {"thrifty": 400, "lazy": 100}.get(skill, 1000)
        good = good and not (skill == "lazy" and request.prompt.endswith(" 1"))
        usage = {"input_tokens": tokens, "output_tokens": 0, "cost_usd": 0.01}
        return {"reply": "good" if good else "bad", "usage": usage}
"""
AGENT = "python:bot:reply"


def own_cases(name, count=12):
    return [{**case, "prompt": f"{name} {n}"} for n, case in enumerate(cases(count), 1)]


@pytest.fixture
def audit(project, monkeypatch):
    """Audits skills of the given names, each of which acts as its name says."""
    monkeypatch.chdir(project.root)
    project.write("bot.py", BOT)

    def audit(*names, path=".", **options):
        for name in names:
            project.skill(own_cases(name), f"ROLE {name}", name)
        return liftcheck.audit(path, **{"agent": AGENT, **options})

    return audit


def by_name(result, field="finding"):
    return {row["name"]: row[field] for row in result.to_dict()["skills"]}


def test_each_skill_gets_its_finding_and_those_that_need_action_come_first(project, audit):
    project.skill(name="bare", body="Word. " * 200)

    result = audit("helpful", "thrifty", "absorbed", "harmful", "lazy", out="out")

    data, lifts = result.to_dict(), by_name(result, "lift")
    assert list(by_name(result).items()) == [
        ("harmful", "harms"),
        ("absorbed", "idle"),
        ("lazy", "unsettled"),
        ("bare", "no-cases"),
        ("thrifty", "saves"),
        ("helpful", "helps"),
    ]
    assert (result.exit_code, data["status"]) == (0, "complete")
    assert by_name(result, "score_without")["helpful"] == 0 and lifts["helpful"]["estimate"] == 1
    assert by_name(result, "usage")["thrifty"]["tokens"]["ratio"] == pytest.approx(0.4)
    actions = by_name(result, "action")
    assert 0 < lifts["absorbed"]["high"] < 0.25
    assert f"at most {100 * lifts['absorbed']['high']:.0f} points" in actions["absorbed"]
    assert f"liftcheck init skills/bare --agent {AGENT}" in by_name(result, "command")["bare"]
    assert 300 < by_name(result, "size_tokens")["bare"] < 320
    assert data["cost_usd"] == pytest.approx(0.01 * data["calls"]["agent"])
    trials = liftcheck.load_run().trials()
    assert len(trials) == data["calls"]["agent"]
    arms = Counter(t["arm"] for t in trials if t["comparison"] == by_name(result, "id")["absorbed"])
    assert arms == {"baseline": 24, "candidate": 12}
    assert json.loads((project.root / "out/result.json").read_text()) == data
    markdown = (project.root / "out/summary.md").read_text()
    assert re.search(r"^\| thrifty \|.*\| saves \| 100% \|.*0\.40? × tokens", markdown, re.M)
    assert "about 1 of 4 findings may be wrong by chance" in markdown
    # It may replace its own files, and finds every trial in the store.
    again = audit(out="out")
    assert (again.to_dict()["calls"]["agent"], by_name(again)) == (0, by_name(result))
    assert not any(by_name(again, "was").values())


def test_under_a_limit_first_rounds_come_first_and_the_same_command_goes_on(audit):
    names = ("absorbed", "also-absorbed", "still-absorbed")

    cut = audit(*names, max_cost=0.75, jobs=8)
    first_rounds = Counter(t["sample"] for t in liftcheck.load_run().trials())
    resumed = audit()

    assert (cut.exit_code, first_rounds[1], first_rounds.total()) == (3, 72, 75)
    assert "--max-cost $0.75" in warning(cut.to_dict(), "stopped")
    assert set(by_name(cut).values()) == {"unsettled"}
    assert (resumed.exit_code, set(by_name(resumed).values())) == (0, {"idle"})
    assert resumed.to_dict()["calls"]["agent"] == 3 * 36 - 75
    assert not any(by_name(resumed, "was").values())


def test_a_new_model_shows_what_has_changed(audit):
    audit("helpful", "harmful", model="old")

    result = audit(model=["old", "new"])

    rows = {(row["name"], row["model"]): row for row in result.to_dict()["skills"]}
    changed = {
        key: (row["was"]["finding"], row["finding"]) for key, row in rows.items() if row["was"]
    }
    assert (len(rows), changed) == (4, {("helpful", "new"): ("helps", "idle")})
    assert f"helpful: from helps on {AGENT} (old) to idle on {AGENT} (new)." in result.report("md")


def test_a_stored_baseline_does_not_make_a_skill_look_idle_on_a_changed_agent(
    project, audit, tmp_path
):
    # What the agent can do unaided is in no file of the repository.
    (unaided := tmp_path / "unaided.txt").write_text("good")
    reply = f"'good' if request.instructions else open({str(unaided)!r}).read()"
    project.write("remote.py", f"async def reply(request):\n    return {reply}\n")

    def after_edit(body):
        project.skill(own_cases("tidy"), body)
        return audit(agent="python:remote:reply")

    assert by_name(after_edit("First.")) == by_name(after_edit("Second.")) == {"tidy": "idle"}
    unaided.write_text("bad")
    assert by_name(after_edit("Third.")) == {"tidy": "helps"}


def test_a_skill_has_one_row_however_its_cases_are_kept(project, audit, tmp_path):
    project.write("liftcheck.toml", 'against = "HEAD"\nfail-on = ["not-better"]')
    project.skill(own_cases("helpful", 4), "ROLE helpful", "helpful")
    project.write("evals/helpful/cases.json", own_cases("helpful more", 4))
    project.skill([{"id": "a", "prompt": "Tidy it.", "triggers": True}], name="only-triggers")
    project.write("docs/AGENTS.md", RULE)
    project.write("docs/evals/cases.json", cases())
    project.write("../elsewhere/linked/SKILL.md", "---\ndescription: Links.\n---\nROLE harmful")
    project.write("../elsewhere/linked/evals/cases.json", own_cases("linked"))
    (project.root / "skills/linked").symlink_to(tmp_path / "elsewhere/linked")

    result = audit()

    assert by_name(result) == {"linked": "harms", "only-triggers": "no-cases", "helpful": "helps"}
    assert len(result.to_dict()["skills"]) == 3
    assert len(liftcheck.load_run(by_name(result, "id")["helpful"]).to_dict()["cases"]) == 8
    assert "docs/evals" in warning(result.to_dict(), "passed-over")


def test_it_needs_a_skill_but_no_agent_for_skills_without_cases(project, audit):
    with pytest.raises(liftcheck.UsageError, match="holds no skill"):
        audit()
    project.skill()
    with pytest.raises(liftcheck.UsageError, match="audit takes no --against"):
        audit(against="HEAD")

    result = audit(agent=None)

    assert (by_name(result), result.exit_code) == ({"tidy": "no-cases"}, 0)
    assert "liftcheck init skills/tidy" in result.report()


def test_a_dry_run_gives_one_total_and_spends_nothing(project, audit):
    audit("helpful")
    project.skill(own_cases("absorbed"), "ROLE absorbed", "absorbed")
    project.skill(name="bare")

    done = project.liftcheck("audit", "--agent", AGENT, "--dry-run")

    assert "Cost likely $0.48; nine runs in ten stay within $0.96" in done.text
    assert "no cases, and so cost nothing: bare." in done.text
    assert len(liftcheck.load_run().trials()) == 24


def test_the_page_leads_from_each_row_to_its_trials(project, audit, visit):  # noqa: F811
    project.skill(own_cases("helpful", 8), "ROLE helpful", "helpful")
    project.skill(own_cases("harmful", 8), "ROLE harmful", "harmful")
    project.write("skills/bare/SKILL.md", "---\nname: <img src=x onerror=alert(1)>\n---\nRules.")

    done = project.liftcheck("audit", "--agent", AGENT)
    page = visit(project.root / ".liftcheck/audit.html", viewport={"width": 390, "height": 800})
    page.get_by_role("link", name="helpful", exact=True).click()

    assert done.code == 0 and "Of 3 skills: 1 harms, 1 has no cases, 1 helps." in done.out
    assert (project.root / ".liftcheck/audit.md").read_text().startswith("## liftcheck audit: ")
    assert page.locator(".audit .chip").all_inner_texts() == ["harms", "no-cases", "helps"]
    assert "helpful helps" in page.locator("article:target .headline").inner_text()
    assert page.locator("article:target .case").count() == 8
    assert not overflows_sideways(page)


def test_cases_that_always_fail_or_crash_are_no_reason_to_remove_a_skill(project, audit):
    for name in ("hopeless", "crashing"):
        project.skill(own_cases(name), name=name)

    async def agent(request):
        if request.instructions and request.prompt in ("crashing 1", "crashing 2", "crashing 3"):
            raise RuntimeError("out of memory")
        return "good" if request.prompt.startswith("crashing") else "bad"

    result = audit(agent=agent)

    assert by_name(result) == {"hopeless": "idle", "crashing": "unsettled"}
    assert by_name(result, "action")["hopeless"].endswith("mostly fail. Read the replies.")
    assert "out of memory" in by_name(result, "action")["crashing"]


def test_on_claude_code_a_forced_round_says_what_to_edit(project, agent_env, model_server):
    """The model takes up only `loaded`, and only a body with the rule makes it answer well."""
    for name in ("loaded", "overlooked"):
        project.skill(own_cases(name, 1), RULE, name, description=f"Handles {name} matters.")

    def script(request):
        wanted = "Handles loaded matters" in request.text
        answer = "good" if RULE in request.text else "bad"
        return next_step(request, [load_skill("loaded")] * wanted, answer)

    model_server.script = script
    flags, env = ("--agent", "claude", "--model", MODELS["claude"]), agent_env("claude")

    audited = project.liftcheck("audit", *flags, "--json", env=env).json
    requests = len(model_server.requests)
    ran = project.liftcheck("run", "skills/overlooked", *flags, env=env)
    assert len(model_server.requests) == requests
    project.skill(name="overlooked")
    hollow = project.liftcheck("audit", "skills/overlooked", *flags, "--runs=1", env=env)

    overlooked, loaded = audited["skills"]
    assert (loaded["finding"], overlooked["finding"]) == ("helps", "not-loaded")
    forced = {"loaded": 0, "trials": 8, "forced_score": 1, "score_without": 0}
    assert overlooked["loading"] == forced
    # Loading the skill takes a second request.
    assert audited["calls"]["agent"] == requests - loaded["loading"]["loaded"]
    advice = "Forced to load, it scored 100% against 0% without, so edit the description."
    assert advice in overlooked["action"] and f"{advice} Then run again." in ran.text
    assert "it scored 0% against 0% without, so edit the body first." in hollow.text
