import json
import random
import shlex
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML
from support.checking import problems, run_once
from support.drafters import BODY, RULES, draft, init
from support.model_server import Say, Tokens

import liftcheck
from liftcheck.authoring.init.destination import Destination
from liftcheck.cli import app
from liftcheck.diagnostics import UsageError

SOUND = {"id": "sound", "prompt": "Announce version 2.", "must_not": ["excited"]}


@pytest.fixture
def skill(project, monkeypatch):
    monkeypatch.chdir(project.root)
    return project.skill(body=BODY)


def written(skill):
    return YAML(typ="safe").load(skill / "evals/cases.yaml")["cases"]


async def good_drafter(request):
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

    # In this process, since each of its own would import the provider's SDK anew.
    drafted = CliRunner().invoke(app, ["init", "skills/tidy", *agent, "--out", "out"])
    paid = len(model_server.requests)
    pasted = shlex.split(drafted.stdout.splitlines()[-1], comments=True)
    ran = CliRunner().invoke(app, [*pasted[1:], "--json"])

    assert (drafted.exit_code, ran.exit_code, json.loads(ran.stdout)["verdict"]) == (0, 0, "better")
    result = json.loads((project.root / "out/result.json").read_text(encoding="utf-8"))
    assert result["calls"]["drafter"] == paid == 6
    assert result["cost_usd"] == pytest.approx(6 * (1000 * 2 + 100 * 8) / 1e6)
    assert [len(rule["cases"]) for rule in result["suites"][0]["rules"]] == [4, 3, 3]
    assert (
        'Never use the word "excited".  (3 cases)' in drafted.stdout
        and "cake" not in drafted.stdout
    )
    cases = written(skill)
    kinds = Counter((case.get("role", case.get("triggers")), case["split"]) for case in cases)
    for split in ("train", "test"):
        assert [kinds[kind, split] for kind in ("fix", "control", True, False)] == [5, 1, 2, 2]
    for rule in result["suites"][0]["rules"]:
        assert {case["split"] for case in cases if case["id"] in rule["cases"]} == {"train", "test"}
    first, *later = (request.prompt for request in model_server.requests[:paid])
    assert first.index("what it is for") < first.index("List the rules")
    assert all("Users learn what changed." in text for text in (*later, drafted.stdout))
    assert cases[0]["prompt"] in later[1] and 'never sees the text or the "reference"' in later[0]
    assert all(case["tags"] == ["model-written"] for case in cases) and problems(skill) == []


def test_run_again_it_adds_only_what_is_not_covered(skill):
    first = init(skill, good_drafter, cases=3)
    before = (skill / "evals/cases.yaml").read_text(encoding="utf-8")
    second = init(skill, good_drafter, cases=6)
    third = init(skill, good_drafter)

    assert [len(rule.cases) for rule in first.suites[0].rules] == [2, 0, 0]
    assert "Rules with no case:\n  Never use the word" in "\n".join(first.lines())
    assert [len(rule.cases) for rule in second.suites[0].rules] == [2, 2, 2]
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
        ({"judge": ["It is short.", "The note follows the skill."]}, "judge cannot see"),
        ({"files": ["SKILL.md"]}, '"path" and a "content"'),
        ({"files": {".claude/settings.json": "{}"}}, "settings"),
        ({"json_schema": "SKILL.md"}, "not a schema"),
        ({"must_not": None, "test": "true", "script": "true", "setup": "true"}, "no check"),
    ],
)
def test_a_faulty_draft_is_repaired_once_or_dropped_with_the_reason(skill, fault, reason):
    faulty = [{**SOUND, **fault, "id": name, "input": name} for name in ("mended", "hopeless")]
    repairs = []

    async def drafter(request):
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
    init(skill, lambda request: reply, cases=1)

    assert [(c["prompt"], c["must_keep"]) for c in written(skill)] == [("Go on.", ["1.10"])]


def test_whatever_a_drafter_writes_the_suite_is_sound_or_absent(project, monkeypatch):
    monkeypatch.chdir(project.root)
    chance = random.Random(5)
    odd = ["", "a: b\n- c \n", "\x1b[2J\u2028\x85é\n  x\n", "\ud83d", 7, True, None, ["x", ["y"]]]
    odd += [{"path": "a.py", "content": " x\n\ty\n"}, {"goal": "To ship."}, "no", "1e3", "../x"]
    keys = ["id", "role", "rules", "input", "files", "user", "judge", "matches", "triggers", "kind"]

    async def drafter(request):
        cases = [
            {**SOUND, "prompt": f"Say {chance.random()}", chance.choice(keys): chance.choice(odd)}
            for _ in range(4)
        ]
        return chance.choice([json.dumps(cases), json.dumps(cases)[:-30], "[" * 3000, "Sorry."])

    outcomes = set()
    for number in range(4):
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

    init(skill, good_drafter, cases=7)

    assert {tuple(case.get("rules", ())) for case in written(skill)[1:]} == {("R1",), ("R2",), ()}
    assert problems(skill) == []


def test_drafts_replace_an_untouched_template_in_each_skill_of_a_folder(project, skill):
    edited = project.skill(body=BODY, name="edited")
    init(project.root / "skills")
    with (edited / "evals/cases.yaml").open("a") as file:
        file.write("# Mine.\n")

    result = init(project.root / "skills", good_drafter, cases=3)

    assert problems(skill) == [] and result.next[0].command == "liftcheck audit skills"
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


def test_each_page_gets_cases_under_rules_that_changed_understands(project, skill):
    project.skill(body=f"{BODY}\n## Links\nLink each entry to its guide.")
    pages = {"mail": "# Mail\n\n## 1. Subject line\nKeep the subject short.", "chat": "No emoji."}
    for name, text in pages.items():
        project.write(f"skills/tidy/references/{name}.md", text)

    async def drafter(request):
        if "List the rules" in request.prompt:
            assert "references/chat.md, references/mail.md" in request.prompt.split("</text>")[1]
            return "- Link each entry to its guide.\n- Keep the subject short."
        return draft(request.prompt)

    (suite,) = init(skill, drafter, cases=7).suites
    project.commit()
    project.write("skills/tidy/references/mail.md", pages["mail"].replace("short", "brief"))
    changed = run_once(skill, agent=lambda request: "Done.", changed="HEAD").to_dict()["cases"]

    sides = {case["id"]: case["split"] for case in written(skill)}
    assert [(rule.id, sorted(map(sides.get, rule.cases))) for rule in suite.rules] == [
        (name, ["test", "train"]) for name in ("links", "1-subject-line", "")
    ]
    assert {case["id"] for case in changed} == {*suite.rules[1].cases, "control"}


def test_by_default_the_suite_grows_until_each_page_has_cases(project, skill):
    for number in range(6):
        project.write(f"skills/tidy/references/{number}.md", f"# Part {number}\nAdd part {number}.")

    forecast = init(skill, good_drafter, dry_run=True).forecast
    result = init(skill, good_drafter)

    assert [len(rule.cases) for rule in result.suites[0].rules] == [2] * (3 + 6)
    assert forecast.calls.least <= result.calls.drafter <= forecast.calls.most


def test_an_editor_drafts_from_the_repository_and_the_agent_is_piloted_in_it(project, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("ACME_TOKEN", "hidden-by-its-variable")
    code = f'def page(): ...\nKEY = "ghp_{"hidden" * 6}"\nOTHER = "hidden-by-its-variable"\n'
    unseen = [".env", "deploy/prod.pem", "local.cfg", "dropped.cfg", "evals/old.txt"]
    files = {"src/pager.py": code, "README.md": "It pages.", "AGENTS.md": BODY}
    for name, text in (files | dict.fromkeys(unseen, "A=hidden")).items():
        project.write(name, text)
    head = project.commit()
    project.write(".gitignore", "*.cfg\n")
    project.git("rm", "-q", "--cached", "dropped.cfg")
    project.write("untracked.txt", "hidden")
    asked = []

    def editor(request):
        asked.append(request.prompt)
        if "List the rules" in request.prompt:
            return f"Read: `src/pager.py`, untracked.txt, {', '.join(unseen)}\n- {RULES[0]}"
        patterns = {"hard": "def last", "easy": "def first", "idle": "def page"}
        return json.dumps(
            [
                {"id": name, "prompt": name, "matches": {"pattern": text, "file": "src/pager.py"}}
                for name, text in patterns.items()
            ]
        )

    def agent(request):
        pager = Path(request.folder, "src/pager.py")
        added = "def last(): ..." if request.instructions else "def first(): ..."
        pager.write_text(pager.read_text() + added)
        return "Done."

    result = init("AGENTS.md", agent, editor=editor, pilot=True, cases=4)
    ran = liftcheck.run("evals", agent=agent, runs=1, fail_on="never").to_dict()

    assert "src/pager.py" in asked[0] and "It pages." in asked[0] and "def page" in asked[1]
    assert [word for word in ("hidden", "untracked", *unseen) if word in str(asked)] == []
    assert [(d.id, d.by) for d in result.suites[0].dropped] == [
        ("idle", "check"),
        ("easy", "pilot"),
    ]
    assert [case["repo"] for case in written(project.root)] == [{"path": ".", "ref": head[:12]}]
    assert (result.calls.agent, ran["lift"]["estimate"]) == (3, 1)
    assert "--editor" not in result.next[0].command


def test_the_settings_editor_drafts_unless_a_flag_names_the_agent(project, skill, model_server):
    model_server.script = lambda request: draft(request.prompt)
    project.write(".env", "OPENAI_API_KEY=dummy")
    project.write("liftcheck.toml", 'agent = "openai"\nmodel = "weak"\neditor = "openai:strong"')
    project.write(".claude/CLAUDE.md", BODY)
    project.commit()
    url = f"{model_server.url}/v1"

    init(".claude/CLAUDE.md", cases=1, base_url=url)
    init(skill, "openai", model="named", cases=1, base_url=url)

    (case,) = written(project.root / ".claude")
    assert (case["repo"]["path"], case["shell"]) == ("..", True)
    assert "by strong" in case["source"] and "by named" in written(skill)[0]["source"]
    assert problems(project.root / ".claude") == []


async def knows_versions(request):
    assert request.instructions is None or "Announce" in request.prompt
    easy = request.instructions or "keep" in request.prompt or "plain" in request.prompt
    return draft(request.prompt) or ("Added it." if easy else "So excited!")


def test_a_pilot_keeps_hard_drafts_and_controls_and_no_verdict_reuses_it(skill):
    result = init(skill, knows_versions, pilot=True, cases=11)
    kept = [case for case in written(skill) if "role" in case]
    ran = liftcheck.run(skill, agent=knows_versions, runs=2).to_dict()
    (skill / "evals/cases.yaml").unlink()
    again = init(skill, knows_versions, pilot=True, cases=11)

    assert [len(rule.cases) for rule in result.suites[0].rules] == [3, 3, 0]
    assert [case["role"] for case in kept] == ["fix"] * 6 + ["control"] * 2
    assert (result.calls.agent, again.calls.agent, again.calls.drafter) == (9 + 3, 0, 0)
    assert (ran["calls"]["agent"], ran["calls"]["reused"]) == (8 * 2 * 2, 0)


def test_a_pilot_drafts_harder_cases_for_a_suite_that_was_never_piloted(project, skill):
    easy = [{**SOUND, "id": name, "input": name, "rules": ["release-notes"]} for name in "ab"]
    project.skill(json.dumps(easy), body=BODY)

    result = init(skill, knows_versions, pilot=True, cases=4)

    assert [len(rule.cases) for rule in result.suites[0].rules] == [2 + 3, 2, 2]


def test_in_a_repository_the_next_command_runs_only_the_suite_that_was_drafted(project, skill):
    project.skill([{"id": "judged", "prompt": "Go.", "judge": "It goes."}])
    other = project.write("CLAUDE.md", "Be brief.")

    result = init(project.write("AGENTS.md", BODY), good_drafter, cases=1)

    assert result.next[0].command == "liftcheck run evals/cases.yaml"
    with pytest.raises(UsageError, match="is not about CLAUDE"):
        init(other, good_drafter)


async def numbering_drafter(request):
    """Names no rule, and writes requests that do not depend on how it is asked."""
    start = request.prompt.count("- Announce")
    return json.dumps([{**SOUND, "prompt": f"Announce {start + n}."} for n in range(4)])


def verdict_on_a_useless_text(folder, seed):
    """Each case has its own chance to pass, the same in both arms."""
    times = Counter()

    async def agent(request):
        times[asked := (request.prompt, request.instructions)] += 1
        rate = random.Random(f"{seed} {request.prompt}").uniform(0.4, 0.9)
        passes = random.Random(f"{seed} {asked} {times[asked]}").random() < rate
        return "Added it." if passes else "So excited!"

    subject = folder / "AGENTS.md"
    folder.mkdir()
    subject.write_text(BODY, encoding="utf-8")
    options = {"agent": agent, "store": folder / "store", "jobs": 1}
    init(subject, editor=numbering_drafter, pilot=True, cases=10, **options)
    return liftcheck.run(folder, seed=seed, **options).to_dict()


def test_a_useless_text_gets_at_most_one_false_verdict_in_twenty_after_a_pilot(
    tmp_path, monkeypatch
):
    # Every seed gets the same drafts, and to check them each time took a third of the test.
    read, checked = Destination.read, {}

    def read_once(destination, case):
        if str(case) not in checked:
            checked[str(case)] = read(destination, case)
        return checked[str(case)]

    monkeypatch.setattr(Destination, "read", read_once)

    results = [verdict_on_a_useless_text(tmp_path / str(seed), seed) for seed in range(20)]

    assert sum(result["verdict"] in ("better", "worse") for result in results) <= 1
    assert not any(result["calls"]["reused"] for result in results)
    assert abs(sum(result["lift"]["estimate"] for result in results) / 20) < 0.06
