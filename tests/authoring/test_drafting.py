import asyncio
import json
import random
import shlex
from collections import Counter

import pytest
from ruamel.yaml import YAML
from support.checking import problems
from support.drafters import BODY, draft, init
from support.model_server import Say, Tokens

import liftcheck
from liftcheck.authoring.experiment import Experiment
from liftcheck.authoring.init.held_out import draft_held_out
from liftcheck.diagnostics import UsageError
from liftcheck.engine.budget import Bill
from liftcheck.engine.roles import new_writer
from liftcheck.engine.runner import open_runner

SOUND = {"id": "sound", "prompt": "Announce version 2.", "must_not": ["excited"]}


@pytest.fixture
def skill(project, monkeypatch):
    monkeypatch.chdir(project.root)
    return project.skill(body=BODY)


def written(skill):
    return YAML(typ="safe").load(skill / "evals/cases.yaml")["cases"]


def good_drafter(request):
    return draft(request.prompt)


def test_two_commands_lead_from_a_bare_skill_to_a_verdict(project, skill, model_server):
    def model(request):
        if drafted := draft(request.prompt, judge=["It is sober."]):
            return Say(drafted, usage=Tokens(fresh=1000, output=100))
        if "VERDICT" in request.text:
            return f"VERDICT: {'FAIL' if 'So excited' in request.text else 'PASS'}"
        return "Added it." if "past tense" in request.system else "So excited!"

    model_server.script = model
    project.write(".env", "OPENAI_API_KEY=dummy")
    agent = ("--agent", "openai", "--model", "gpt-4.1", "--base-url", f"{model_server.url}/v1")

    drafted = project.liftcheck("init", "skills/tidy", *agent, "--out", "out")
    paid = len(model_server.requests)
    ran = project.liftcheck(*shlex.split(drafted.out.splitlines()[-1], comments=True)[1:], "--json")

    assert (drafted.code, ran.code, ran.json["verdict"]) == (0, 0, "better")
    result = json.loads((project.root / "out/result.json").read_text(encoding="utf-8"))
    assert result["calls"]["drafter"] == paid == 6
    assert result["cost_usd"] == pytest.approx(6 * (1000 * 2 + 100 * 8) / 1e6)
    assert [len(rule["cases"]) for rule in result["suites"][0]["rules"]] == [4, 3, 3]
    assert 'Never use the word "excited".  (3 cases)' in drafted.out and "cake" not in drafted.out
    cases = written(skill)
    kinds = Counter((case.get("role", case.get("triggers")), case["split"]) for case in cases)
    for split in ("train", "test"):
        assert [kinds[kind, split] for kind in ("fix", "control", True, False)] == [5, 1, 2, 2]
    assert all(case["tags"] == ["model-written"] for case in cases) and problems(skill) == []


def test_run_again_it_adds_only_what_is_not_covered(skill):
    first = init(skill, good_drafter, cases=3)
    before = (skill / "evals/cases.yaml").read_text(encoding="utf-8")
    second = init(skill, good_drafter, cases=3)
    third = init(skill, good_drafter)

    assert [len(rule.cases) for rule in first.suites[0].rules] == [1, 1, 0]
    assert "Rules with no case:\n  Keep every version" in "\n".join(first.lines())
    assert list(second.suites[0].written.values()) == [["keep-every-version-number-exactly"]]
    assert (skill / "evals/cases.yaml").read_text(encoding="utf-8").startswith(before)
    assert (third.suites[0].written, third.calls.drafter, third.exit_code) == ({}, 0, 0)
    init(skill, good_drafter, cases=8)
    assert sum("role" in case for case in written(skill)) == 8


def test_a_dry_run_spends_nothing_and_a_run_cut_short_goes_on(skill):
    forecast = init(skill, good_drafter, dry_run=True)
    assert not (skill / "evals").exists() and forecast.calls is None

    cut = init(skill, good_drafter, pilot=True, max_trials=3)
    assert (cut.exit_code, cut.calls.drafter) == (3, 3) and not (skill / "evals").exists()

    rest = init(skill, good_drafter)
    assert (rest.exit_code, rest.calls.drafter, rest.suites[0].reused) == (0, 3, 3)
    assert forecast.forecast.calls.least <= 6 <= forecast.forecast.calls.most


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"must_keep": ["so excited"]}, "can never pass"),
        ({"reference": "We are excited."}, "fails must_not"),
        ({"must_not": ["This is not a good note, as it says little."]}, "word for word"),
        ({"matches": "(unclosed"}, "regular expression"),
        ({"prompt": "Announce it, and keep every version number exactly."}, "gives away the rule"),
        ({"prompt": "Announce it with the tidy skill."}, "names the skill"),
        ({"files": ["SKILL.md"]}, '"path" and a "content"'),
        ({"files": {".claude/settings.json": "{}"}}, "settings"),
        ({"json_schema": "SKILL.md"}, "not a schema"),
        ({"must_not": None, "test": "true", "script": "true", "setup": "true"}, "no check"),
    ],
)
def test_a_faulty_draft_is_repaired_once_or_dropped_with_the_reason(skill, fault, reason):
    faulty = [{**SOUND, **fault, "id": name, "input": name} for name in ("mended", "hopeless")]
    repairs = []

    def drafter(request):
        if "List the rules" in request.prompt:
            return "- Keep every version number exactly."
        if "have faults" not in request.prompt:
            return json.dumps(faulty)
        repairs.append(request.prompt)
        return json.dumps([faulty[1], {**SOUND, "id": "mended"}])

    (suite,) = init(skill, drafter, cases=2).suites

    assert len(repairs) == 1 and reason in repairs[0]
    assert [(each.id, reason in each.reason) for each in suite.dropped] == [("hopeless", True)]
    assert [case["id"] for case in written(skill)] == ["mended"] and problems(skill) == []


@pytest.mark.parametrize(
    "reply",
    [
        'Sure! [{"prompt": "Go on.", "must_keep": [1.10]}, {"prompt": "It was cut o',
        "```\n[{'Query': 'Go on.', 'checks': {'contains': ['1.10'],}, 'judge': []},]\n```",
        "cases:\n- prompt: Go on.\n  must-keep: [1.10]\n  description: A test.",
        '{"prompt": "Go on.", "must_not": ["..."],\n"must_keep": ["1.10"],\n"matches": /^[A-Z]/\n}',
        '1. {"prompt": "Go on.", "must_keep": ["1.10"]}\n2. {"prompt" oops}',
    ],
)
def test_replies_are_read_leniently(skill, reply):
    init(skill, lambda request: reply)

    assert [(c["prompt"], c["must_keep"]) for c in written(skill)] == [("Go on.", ["1.10"])]


def test_whatever_a_drafter_writes_the_suite_is_sound_or_absent(project, monkeypatch):
    monkeypatch.chdir(project.root)
    chance = random.Random(5)
    odd = ["", "a: b\n- c \n", "\x1b[2J\u2028\x85é\n  x\n", "\ud83d", 7, True, None, ["x", ["y"]]]
    odd += [{"path": "a.py", "content": " x\n\ty\n"}, {"goal": "To ship."}, "no", "1e3", "../x"]
    keys = ["id", "role", "rules", "input", "files", "user", "judge", "matches", "triggers", "kind"]

    def drafter(request):
        cases = [
            {**SOUND, "prompt": f"Say {chance.random()}", chance.choice(keys): chance.choice(odd)}
            for _ in range(4)
        ]
        return chance.choice([json.dumps(cases), json.dumps(cases)[:-30], "[" * 3000, "Sorry."])

    outcomes = set()
    for number in range(6):
        skill = project.skill(body=BODY, name=f"skill{number}")
        result = init(skill, drafter, cases=8, store=":memory:")
        outcomes.add(bool(result.suites[0].written))
        assert problems(skill) == [] if result.suites[0].written else result.exit_code == 3
    assert True in outcomes


def test_a_drafter_that_writes_no_case_leaves_a_message_and_no_file(skill):
    result = init(skill, lambda request: "I would be glad to help.")

    assert result.exit_code == 3 and [file.name for file in skill.iterdir()] == ["SKILL.md"]
    assert "Nothing was written" in "\n".join(result.lines())


def test_with_only_triggers_the_next_step_is_a_case_and_not_a_run(skill):
    result = init(skill, lambda request: '{"load": ["Note my fix."], "near_miss": ["Unlock it."]}')

    assert [case["triggers"] for case in written(skill)] == [True, False]
    assert result.next[0].command == "liftcheck init skills/tidy --case first-fix"


def test_drafts_fit_the_suite_that_they_join(project, skill):
    project.skill(body="- R1: Start each entry with a verb.\n- R2: Never use the word excited.")
    project.write("liftcheck.toml", 'require-tag = ["notes"]')
    project.write(
        "skills/tidy/evals/cases.yaml",
        """
        defaults: {kind: revise, prompt: Tidy this., max_change: 0.5}
        cases:
          - {id: mine, rules: [R1], tags: [notes], input: So we add it., must_not: [so]}
        """,
    )

    init(skill, good_drafter)

    assert {tuple(case.get("rules", ())) for case in written(skill)[1:]} == {("R2",), ()}
    assert problems(skill) == []


def test_drafts_replace_an_untouched_template_in_each_skill_of_a_folder(project, skill):
    edited = project.skill(body=BODY, name="edited")
    init(project.root / "skills")
    with (edited / "evals/cases.yaml").open("a") as file:
        file.write("# Mine.\n")

    result = init(project.root / "skills", good_drafter, cases=3)

    assert problems(skill) == [] and result.next[0].command.startswith("liftcheck run skills ")
    assert "# Mine." in (edited / "evals/cases.yaml").read_text(encoding="utf-8")
    assert len(written(edited)) == 5 + len(written(skill))


def test_each_tool_is_a_rule_and_cannot_be_piloted(project, monkeypatch):
    monkeypatch.chdir(project.root)
    tools = project.write("tools.json", {"tools": [{"name": "getUser", "inputSchema": {}}]})

    with pytest.raises(UsageError, match="needs its tools"):
        init(tools, good_drafter, pilot=True)
    init(tools, lambda request: draft(request.prompt, calls=["getUser"]), cases=2)

    assert [case["rules"] for case in written(project.root)] == [["getUser"]] * 2
    assert problems(project.root) == []


def knows_versions(request):
    assert request.instructions is None or "Announce" in request.prompt
    easy = request.instructions or "keep" in request.prompt or "plain" in request.prompt
    return draft(request.prompt) or ("Added it." if easy else "So excited!")


def test_a_pilot_keeps_hard_drafts_and_controls_and_no_verdict_reuses_it(skill):
    result = init(skill, knows_versions, pilot=True, cases=7)
    kept = [case for case in written(skill) if "role" in case]
    ran = liftcheck.run(skill, agent=knows_versions, runs=2).to_dict()
    (skill / "evals/cases.yaml").unlink()
    again = init(skill, knows_versions, pilot=True, cases=7)

    assert [len(rule.cases) for rule in result.suites[0].rules] == [2, 2, 0]
    assert [case["role"] for case in kept] == ["fix"] * 4 + ["control"]
    assert (result.calls.agent, again.calls.agent, again.calls.drafter) == (6 + 2, 0, 0)
    assert (ran["calls"]["agent"], ran["calls"]["reused"]) == (5 * 2 * 2, 0)


def test_a_pilot_drafts_harder_cases_for_a_suite_that_was_never_piloted(project, skill):
    project.skill(json.dumps([{**SOUND, "rules": ["never-use-word-excited"]}]), body=BODY)

    result = init(skill, knows_versions, pilot=True, cases=4)

    assert [len(rule.cases) for rule in result.suites[0].rules] == [1, 2, 0]


def test_in_a_repository_the_next_command_runs_only_the_suite_that_was_drafted(project, skill):
    project.skill([{"id": "judged", "prompt": "Go.", "judge": "It goes."}])
    other = project.write("CLAUDE.md", "Be brief.")

    result = init(project.write("AGENTS.md", BODY), good_drafter, cases=1)

    assert result.next[0].command.startswith("liftcheck run evals/cases.yaml ")
    with pytest.raises(UsageError, match="is not about CLAUDE"):
        init(other, good_drafter)


def verdict_on_a_useless_text(folder, seed):
    """Each case has its own chance to pass, the same in both arms."""
    times = Counter()

    def agent(request):
        times[asked := (request.prompt, request.instructions)] += 1
        rate = random.Random(f"{seed} {request.prompt}").uniform(0.4, 0.9)
        passes = random.Random(f"{seed} {asked} {times[asked]}").random() < rate
        return draft(request.prompt) or ("Added it." if passes else "So excited!")

    subject = folder / "AGENTS.md"
    folder.mkdir()
    subject.write_text(BODY, encoding="utf-8")
    init(subject, agent, pilot=True, store=folder / "store")
    return liftcheck.run(folder, agent=agent, store=folder / "store").to_dict()


def test_a_useless_text_gets_at_most_one_false_verdict_in_twenty_after_a_pilot(tmp_path):
    results = [verdict_on_a_useless_text(tmp_path / str(seed), seed) for seed in range(40)]

    assert sum(result["verdict"] in ("better", "worse") for result in results) <= 2
    assert not any(result["calls"]["reused"] for result in results)
    assert abs(sum(result["lift"]["estimate"] for result in results) / 40) < 0.06


@pytest.mark.parametrize("file", ["cases.json", "evals.json"])
def test_held_out_cases_are_new_and_sound_and_change_no_file(project, skill, file):
    mine = {"id": "fix", "prompt": "Announce version 2.", "assertions": ["It is sober."]}
    native = [{**SOUND, "id": "fix"}]
    project.write(f"skills/tidy/evals/{file}", {"evals": [mine]} if "evals" in file else native)
    project.commit()

    async def held_out():
        async with open_runner(skill, {"agent": good_drafter, "store": ":memory:"}) as runner:
            _, suite, _, roles, arm, _ = await Experiment.of(
                runner.with_options(judge=runner.options.agent), "improve"
            )
            drafter = new_writer(runner, roles.agent.spec, "editor")
            topics = ["Sober words only.", "Exact versions."]
            return await draft_held_out(
                runner, drafter, suite, arm, topics, Bill(), agent=roles.agent, each=3
            )

    fresh = asyncio.run(held_out())

    assert [case.split for case in fresh.cases] == ["test"] * 6 and fresh.notes == []
    assert len({"fix", *(entry["id"] for entry in fresh.entries)}) == 7
    assert not project.git("status", "--porcelain")
