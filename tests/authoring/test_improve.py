import json
import os
import re
import shlex
import subprocess
from random import Random

import pytest
from support.model_server import Call, Say
from support.simple import RULE, Obedient, cases, codes

import liftcheck

FRONT = "---\nname: tidy\ndescription: Tidies text.\n---\n"
TEXT = f"{FRONT}Be brief.\n"
MENDED = f"{TEXT}{RULE}\n"
BOT = f"async def reply(r): return 'good' * ({RULE!r} in r.instructions) or 'bad'"


def fenced(text):
    return f"```markdown\n{text}```"


class Editor:
    """Gives its replies in turn, and then the last again."""

    def __init__(self, *replies):
        self.replies, self.prompts = replies, []

    async def __call__(self, request):
        self.prompts.append(request.prompt)
        return self.replies[min(len(self.prompts), len(self.replies)) - 1]


@pytest.fixture
def improve(project, monkeypatch):
    monkeypatch.chdir(project.root)

    def run(*replies, path=".", **options):
        options = {"agent": Obedient(), "editor": Editor(*replies), **options}
        return liftcheck.improve(path, **options).to_dict()

    return run


def halves(count=14):
    return [case | {"split": "train" if n < 6 else "test"} for n, case in enumerate(cases(count))]


def outcomes(result):
    return [each["outcome"] for each in result["tried"]]


def test_a_good_edit_is_proved_on_cases_that_the_editor_never_saw(project, improve):
    file = project.skill(cases(20)) / "SKILL.md"
    editor, agent = Editor(fenced(MENDED)), Obedient()

    result = improve(editor=editor, agent=agent)

    train, test = result["split"]["train"], result["split"]["test"]
    assert (result["accepted"], result["written"], len(train), len(test)) == (True, False, 10, 10)
    assert [case["id"] for case in result["held_out"]["cases"]] == test
    assert result["held_out"]["verdict"] == "better"
    shown = {n for n in range(1, 21) for p in editor.prompts if f">Question {n}<" in p}
    assert shown and {f"case-{n}" for n in shown} <= set(train)
    assert result["calls"] == {"agent": len(agent.requests), "judge": 0, "editor": 2}
    assert file.read_text() == TEXT
    subprocess.run(["git", "apply"], cwd=project.root, input=result["patch"].encode(), check=True)
    assert file.read_text() == MENDED


def test_the_split_depends_on_each_id_alone(project, improve):
    project.skill(cases(20))
    before = improve("No.", edits=1)["split"]
    project.skill(Random(1).sample(cases(31), 31))

    after = improve("No.", edits=1, case="case-?,case-1?,case-20")["split"]

    assert {side: set(ids) for side, ids in after.items()} == {k: set(v) for k, v in before.items()}


def test_the_twin_of_a_test_case_is_not_trained_on(project, improve):
    project.skill([*halves(), {**cases(14)[-1], "id": "twin", "split": "train"}])

    assert "twin" in improve("No.", edits=1)["split"]["test"]


@pytest.mark.parametrize("suite", [cases(6), cases(20, split="train"), cases(20, split="test")])
def test_too_few_cases_are_refused_before_anything_is_spent(project, improve, suite):
    project.skill(suite)
    agent = Obedient()

    with pytest.raises(liftcheck.UsageError, match=r"(?s)too few cases.*liftcheck init"):
        improve(fenced(MENDED), agent=agent)

    assert agent.requests == []


def test_an_edit_that_fits_only_the_training_cases_is_not_accepted(project, improve):
    file = project.skill(halves()) / "SKILL.md"

    async def agent(request):
        return "good" if RULE in request.instructions and int(request.prompt[9:]) <= 6 else "bad"

    result = improve(fenced(MENDED), agent=agent, write=True)

    assert (outcomes(result)[0], result["held_out"]["verdict"]) == ("kept", "unclear")
    assert (result["accepted"], result["patch"], result["status"]) == (False, None, "complete")
    assert f"+{RULE}" in result["unproven_patch"]
    assert file.read_text() == TEXT


@pytest.mark.parametrize("side", ["train", "test"])
def test_a_broken_control_is_not_hidden_by_the_mean(project, improve, side):
    control = {"id": "calm", "prompt": "Hush", "must_not": ["good"], "role": "control"}
    project.skill([*halves(18), control | {"split": side}])

    result = improve(fenced(MENDED))

    assert not result["accepted"]
    if side == "train":
        assert (outcomes(result)[0], result["held_out"]) == ("regressed", None)
    else:
        test = result["held_out"]
        assert (test["verdict"], test["regressions"]) == ("better", ["calm"])


@pytest.mark.parametrize("side", ["train", "test"])
@pytest.mark.parametrize("loss", [lambda: "bad", lambda: 1 / 0], ids=["failure", "error"])
def test_a_lost_case_is_not_hidden_by_a_lucky_first_sample(project, improve, side, loss):
    fragile = {"id": "fragile", "prompt": "Hush", "must_keep": ["good"], "split": side}
    file = project.skill([*halves(20), fragile]) / "SKILL.md"
    luck = iter(["good"])

    async def agent(request):
        if request.prompt == "Hush":
            return (next(luck, None) or loss()) if RULE in request.instructions else "good"
        return "good" if RULE in request.instructions else "bad"

    result = improve(fenced(MENDED), agent=agent, write=True, edits=1)

    assert "breaks fragile" in result["headline"] + result["tried"][0]["reason"]
    assert (result["accepted"], file.read_text()) == (False, TEXT)


@pytest.mark.parametrize(("copied", "outcome"), [(0, "copies"), (13, "kept")])
def test_an_edit_that_copies_from_any_case_is_refused(project, improve, copied, outcome):
    suite = halves()
    suite[copied]["prompt"] = "Tell the Lisbon office that the invoice for March is late again"
    project.skill(suite)

    result = improve(fenced(f"{MENDED}As in: the LISBON office that the invoice for March.\n"))

    assert (result["accepted"], outcomes(result)[0], result["held_out"]) == (False, outcome, None)


@pytest.mark.parametrize("order", [1, -1])
def test_the_shorter_of_two_equals_is_preferred(project, improve, order):
    project.skill(halves())

    result = improve(*[fenced(MENDED + "And do take care.\n" * 200), fenced(MENDED)][::order])

    assert result["accepted"] and "take care" not in result["patch"]


def test_unreadable_and_useless_edits_are_skipped_and_remembered(project, improve):
    project.skill(halves())
    editor = Editor("I would add a rule.", fenced(f"{TEXT}Smile.\n"), fenced(MENDED))

    result = improve(editor=editor)

    assert outcomes(result) == ["unreadable", "no-gain", "kept", "repeated"]
    assert result["accepted"] and 'Added "Smile."' in editor.prompts[2]


def test_tries_share_their_risk_and_the_same_command_is_free(project, improve):
    project.skill(halves())
    first, again = improve(fenced(MENDED)), improve(fenced(MENDED))
    other = improve(fenced(f"{MENDED}Really.\n"))
    fresh, later = improve(fenced(MENDED), fresh=True), improve(fenced(MENDED))

    assert again["calls"] == {"agent": 0, "judge": 0, "editor": 0}
    assert (again["tried"], again["headline"]) == (first["tried"], first["headline"])
    assert [each["try_number"] for each in (first, again, other, fresh, later)] == [1, 1, 2, 3, 3]
    assert other["held_out"]["lift"]["risk"] == pytest.approx(0.05 / 3)
    assert codes(other) == ["repeated-tries"]


def test_a_limit_stops_it_and_the_same_command_resumes(project, improve):
    project.skill(halves())
    whole = improve(fenced(MENDED), store=":memory:")
    plan = improve(fenced(MENDED), dry_run=True)

    steps = [improve(fenced(MENDED), max_trials=limit, write=True) for limit in (15, 30, 100)]

    assert [(s["status"], s["written"]) for s in steps[:2]] == [("incomplete", False)] * 2
    assert sum(steps[0]["calls"].values()) == 15
    assert (steps[2]["patch"], steps[2]["try_number"]) == (whole["patch"], 1)
    assert {who: sum(s["calls"][who] for s in steps) for who in whole["calls"]} == whole["calls"]
    for who in ("agent", "editor"):
        assert plan["calls"][who]["least"] <= whole["calls"][who] <= plan["calls"][who]["most"]


def test_an_editor_that_fails_before_any_gain_leaves_it_incomplete(project, improve):
    project.skill(halves())

    result = liftcheck.improve(agent=Obedient(), editor=lambda request: 1 / 0)

    assert result.exit_code == 3 and "ZeroDivisionError" in result.to_dict()["headline"]
    replies = iter([fenced(MENDED)])
    later = improve(editor=lambda request: next(replies, None) or 1 / 0)
    assert (later["accepted"], outcomes(later)) == (True, ["kept", "error"])


def test_nothing_is_asked_where_nothing_fails(project, improve):
    project.skill(halves(), body=RULE)

    result = improve(fenced(TEXT))

    assert (result["status"], result["calls"]["editor"]) == ("complete", 0)


def test_write_keeps_line_endings_and_never_overwrites_an_edit_made_meanwhile(project, improve):
    project.skill(halves())
    saved = "\ufeff" + TEXT.replace("\n", "\r\n")
    file = project.write("skills/tidy/SKILL.md", saved.encode(), executable=True)

    def meddling(request):
        file.write_text("Mine.")
        return fenced(MENDED)

    result = liftcheck.improve(agent=Obedient(), editor=meddling, write=True)

    assert (result.accepted, result.exit_code, file.read_text()) == (True, 3, "Mine.")
    file.write_bytes(saved.encode())
    assert improve(fenced(MENDED), write=True)["written"]
    assert file.read_bytes().decode() == f"{saved}{RULE}\r\n"
    assert file.stat().st_mode & 0o100


NESTED = f"{FRONT}Title\n===\n\nBe brief.\n\n```sh\nls\n```\n\n```\npwd\n```\n"
LONGER = NESTED.replace("brief.", f"brief. {RULE}")


USUAL_FORMS = [
    fenced(LONGER),
    f"Here it is:\n\n````md\n{LONGER}````\nI added:\n```\n{RULE}\n```",
    f"The rule:\n```\n{RULE}\n```\nThe file:\n```\n{LONGER}```\nDone.",
    f"Before:\n{fenced(NESTED)}\nAfter:\n{fenced(LONGER)}",
    f"~~~\n{LONGER}~~~".replace("\n", "\r\n"),
    f"<think>```\nhm\n```</think>{fenced(LONGER)}",
    fenced(LONGER.removeprefix(FRONT)),
    fenced(LONGER.replace("name: tidy", "name: other\nallowed-tools: Bash")),
    f"File:\n```\n<<<<<<< SEARCH\nBe brief.\n=======\nBe brief. {RULE}\n>>>>>>> REPLACE\n```",
    f"--- SEARCH\n  Be  brief.\n===\nBe brief. {RULE}\n+++ replace",
    f"<<<<<<< SEARCH\n===\n\nBe brief.\n=======\n===\n\nBe brief. {RULE}\n>>>>>>> REPLACE",
    f"<search>brief.</search>\n<replace>brief. {RULE}</replace>",
    f'```json\n[{{"search": "brief.", "replace": "brief. {RULE}"}}]\n```',
    f"```diff\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-Be brief.\n+Be brief. {RULE}\n```",
]
DAMAGING = [
    (f"```markdown\n{LONGER}", "no closed code fence"),
    (f"```markdown\n{FRONT}{RULE}\n[... rest of the file unchanged ...]\n```", "leaves part"),
    (f"<<<<<<< SEARCH\nBe long.\n=======\n{RULE}\n>>>>>>> REPLACE", "stands nowhere"),
    (f"<<<<<<< SEARCH\ni\n=======\n{RULE}\n>>>>>>> REPLACE", "places"),
    (f"```\n<<<<<<< SEARCH\nBe brief.\n=======\n{RULE}\n```", "not closed"),
    (fenced(FRONT), "deletes most"),
    (fenced(NESTED), "as it is"),
    (f"{LONGER}\nLet me know if you would like more!", "no closed code fence"),
    (f"Here it is:\n\n{LONGER}", "no closed code fence"),
    (LONGER[: LONGER.index("```")], "no closed code fence"),
]


def in_fives(items):
    """Five fruitless edits end a search."""
    return [items[start : start + 5] for start in range(0, len(items), 5)]


@pytest.mark.parametrize("replies", in_fives(USUAL_FORMS))
def test_a_reply_is_read_in_any_usual_form(project, improve, replies):
    project.skill([case | {"must_keep": ["never said"]} for case in halves(10)])
    file = project.write("skills/tidy/SKILL.md", NESTED.encode())

    tried = improve(*replies, edits=len(replies), store=":memory:")["tried"]

    assert [edit["patch"] for edit in tried] == [tried[0]["patch"]] * len(replies)
    subprocess.run(["git", "apply"], cwd=project.root, input=tried[0]["patch"].encode(), check=True)
    assert file.read_text() == LONGER


@pytest.mark.parametrize("damaging", in_fives(DAMAGING))
def test_a_reply_that_would_damage_the_file_is_not_tried(project, improve, damaging):
    project.skill(halves(10))
    project.write("skills/tidy/SKILL.md", NESTED.encode())

    result = improve(*(reply for reply, _ in damaging), store=":memory:")

    for (reply, why), edit in zip(damaging, result["tried"], strict=True):
        assert why in edit["reason"], reply
    assert result["calls"]["agent"] == 2 * 10


def test_a_long_file_is_not_replaced_by_a_snippet(project, improve):
    project.skill(halves(), body="".join(f"Mind rule {n}.\n" for n in range(400)))
    editor = Editor(fenced(f"{RULE}\n"), f"<<<<<<< SEARCH\n=======\n{RULE}\n>>>>>>> REPLACE")

    result = improve(editor=editor, edits=2)

    assert (outcomes(result), result["accepted"]) == (["refused", "kept"], True)
    assert "<<<<<<< SEARCH" in editor.prompts[0]


def test_judged_shares_are_improved_and_each_caller_is_counted(project, improve):
    suite = [{**case, "judge": ["It is kind."]} for case in halves(10)]
    project.skill({"scoring": "share", "cases": suite})
    judge = Editor("VERDICT: PASS")

    result = improve(fenced(MENDED), judge=judge)

    assert (result["accepted"], result["train_score"]) == (True, 0.5)
    assert (result["calls"]["judge"], result["calls"]["editor"]) == (len(judge.prompts), 2)


def test_an_instruction_file_or_a_named_page_can_be_edited(project, improve):
    project.skill(halves(), body="See references/tone.md.")
    page = project.write("skills/tidy/references/tone.md", "Be brief.\n")
    file = project.write("AGENTS.md", "Be brief.\n")
    reply = fenced(f"Be brief.\n{RULE}\n")

    improve(reply, file="references/tone.md", write=True)
    improve(reply, subject="AGENTS.md", write=True)

    assert page.read_text() == file.read_text() == f"Be brief.\n{RULE}\n"
    with pytest.raises(liftcheck.UsageError, match="no file of the subject"):
        improve(reply, file="skills/tidy/evals/cases.json")


STYLE = "Keep bullets short.\nUse plain words.\n"
BOTH = {"SKILL.md": f"{TEXT}See LICENSE.txt, TERMS.md, shared.md.\n", "references/style.md": STYLE}


@pytest.fixture
def pages(project):
    """A skill with a page to edit, and with files that are not to be edited."""
    skill = project.skill(halves(10))
    main = BOTH["SKILL.md"].replace("\n---", "\nlicense: See TERMS.md.\n---")
    others = {"LICENSE.txt": "Copy it.\n", "TERMS.md": "Pay us.\n", "references/hooks.json": "{}\n"}
    for name, text in (BOTH | others | {"SKILL.md": main}).items():
        project.write(f"skills/tidy/{name}", text.encode())
    (skill / "shared.md").symlink_to(project.write("docs/shared.md", b"Shared rule.\n"))
    project.commit()
    return skill


def replacing(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


NEW_STYLE = f"{STYLE}{RULE}\n"
TWO_FILES = replacing("Be brief.", "Be terse.") + replacing("words.", f"words.\n{RULE}")


@pytest.mark.parametrize(
    "reply",
    [
        TWO_FILES,
        f"I moved it.\nFile: SKILL.md\n{replacing('brief', 'terse')}"
        f"### `skills/tidy/references/style.md`\n\n{fenced(NEW_STYLE)}\nDone.",
        "```diff\n--- a/SKILL.md\n+++ b/SKILL.md\n@@ -1 +1 @@\n-Be brief.\n+Be terse.\n"
        f"--- a/style.md\n+++ b/style.md\n@@ -1 +1 @@\n Use plain words.\n+{RULE}\n```",
    ],
    ids=["unnamed", "named", "diff"],
)
def test_one_edit_may_change_several_pages(project, improve, pages, reply):
    editor = Editor(reply)

    result = improve(editor=editor, write=True, edits=1)

    assert STYLE in editor.prompts[0] and "You cannot edit shared.md" in editor.prompts[0]
    assert result["files"] == [f"skills/tidy/{name}" for name in BOTH]
    assert (pages / "references/style.md").read_text() == NEW_STYLE
    assert "Be terse." in (pages / "SKILL.md").read_text()
    undo = ["git", "apply", "--reverse"]
    subprocess.run(undo, cwd=project.root, input=result["patch"].encode(), check=True)
    assert not project.git("status", "--porcelain")


def test_nothing_but_the_subjects_own_pages_is_edited(project, improve, pages):
    forbidden = ["../../README.md", "/etc/motd.txt", "evals/cases.json", "references/new.md"]
    forbidden += ["LICENSE.txt", "TERMS.md", "shared.md", "references/hooks.json"]
    replies = [f"{TWO_FILES}File: {name}\n{fenced(NEW_STYLE)}" for name in forbidden]
    replies += [replacing("Shared rule.", RULE), fenced(f"Shared rule.\n{RULE}\n")]

    for five in (replies[:5], replies[5:]):
        assert outcomes(improve(*five, write=True)) == ["refused"] * 5
    for name, why in (("LICENSE.txt", "licence"), ("shared.md", "link")):
        with pytest.raises(liftcheck.UsageError, match=why):
            improve(TWO_FILES, file=name)
    assert outcomes(improve(TWO_FILES, file="SKILL.md", edits=1)) == ["refused"]
    assert not project.git("status", "--porcelain")


def test_a_write_that_fails_half_way_leaves_every_page_as_it_was(
    project, improve, pages, monkeypatch
):
    rename = os.replace

    def failing_on_the_page(source, target):
        if str(target).endswith("style.md"):
            raise OSError(5, "Input/output error")
        rename(source, target)

    monkeypatch.setattr(os, "replace", failing_on_the_page)

    result = improve(TWO_FILES, write=True, edits=1)

    assert (result["accepted"], result["written"]) == (True, False)
    assert "not-written" in codes(result) and not project.git("status", "--porcelain")


def test_the_editor_is_shown_the_statements_that_failed(project, improve):
    project.skill([{**case, "judge": ["It is kind.", "It rhymes."]} for case in halves(10)])
    editor = Editor("No.")

    def judge(request):
        return f"VERDICT: {'FAIL' if 'rhymes' in request.prompt else 'PASS'}"

    improve(editor=editor, agent=lambda request: "good", judge=judge, edits=1)

    assert set(re.findall("<failed_statement>(.*?)<", editor.prompts[0])) == {"It rhymes."}


def one_case_a_rule(project):
    """Only `case-1` fails for want of RULE. A held-out case fails too, but by another rule."""
    suite = [case | {"rules": [f"rule-{n}"]} for n, case in enumerate(halves(12))]
    suite[-1]["must_keep"] = ["never said"]
    project.skill(suite)

    async def agent(request):
        is_hard = request.prompt == "Question 1" or request.prompt.startswith("Hard")
        return "bad" if is_hard and RULE not in request.instructions else "good"

    return agent


def test_fresh_cases_are_drafted_before_any_edit_where_none_could_show_it(project, improve):
    agent = one_case_a_rule(project)
    project.commit()
    requests = ["Hard one", "Hard two", "Hard three", "Easy one"]
    drafts = json.dumps([{"id": text, "prompt": text, "must_keep": ["good"]} for text in requests])
    editor = Editor(drafts, fenced(MENDED))

    result = improve(agent=agent, editor=editor)

    drafted = [case["id"] for case in result["drafted"]]
    assert result["accepted"] and drafted == ["hard-one", "hard-two", "hard-three"]
    assert [case["id"] for case in result["held_out"]["cases"]] == result["split"]["test"] + drafted
    assert result["calls"]["editor"] == len(editor.prompts)
    drafting, *editing = editor.prompts
    assert "rule-0" in drafting and RULE not in drafting and "Question 12" not in drafting
    assert not any("Hard" in prompt for prompt in editing)
    assert not project.git("status", "--porcelain")


def test_fresh_cases_join_another_tools_suite_under_new_ids_and_change_no_file(project, improve):
    evals = [{"id": f"fix-{n}", "prompt": f"Ask {n}", "assertions": ["Good."]} for n in range(8)]
    project.skill()
    project.write("skills/tidy/evals/evals.json", {"evals": evals})
    project.commit()
    train = improve("No.", judge=Editor("VERDICT: PASS"))["split"]["train"]
    hard = [case["prompt"] for case in evals if case["id"] in train] + ["Hard"]
    drafts = [{"id": "fix", "prompt": f"Hard {n}", "must_keep": ["good"]} for n in range(4)]

    async def agent(request):
        return "wrong" if request.prompt.startswith(tuple(hard)) else "good"

    async def judge(request):
        return f"VERDICT: {'FAIL' if 'wrong' in request.prompt.split() else 'PASS'}"

    result = improve(json.dumps(drafts), agent=agent, judge=judge, edits=1)

    assert [case["split"] for case in result["drafted"]] == ["test"] * 4
    assert len({case["id"] for case in (*evals, *result["drafted"])}) == 12
    assert not project.git("status", "--porcelain")


def test_an_imported_page_is_edited_and_a_key_reaches_no_prompt(project, improve, monkeypatch):
    agent, key = one_case_a_rule(project), "sk-ant-" + "k3y" * 12
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    project.write("AGENTS.md", "See @docs/tone.md and @docs/setup.md.\n")
    project.write("docs/setup.md", f"Log in with {key}.\n")
    page = project.write("docs/tone.md", "Be kind.\n")
    project.commit()
    drafts = json.dumps([{"prompt": f"Hard {n}", "must_keep": ["good"]} for n in range(4)])
    editor = Editor(drafts, replacing("Be kind.", RULE))

    result = improve(agent=agent, editor=editor, subject="AGENTS.md", write=True, edits=1)

    assert (result["files"], page.read_text()) == (["docs/tone.md"], f"{RULE}\n")
    assert all("Log in with" in prompt and key not in prompt for prompt in editor.prompts)


def test_no_edit_is_asked_for_where_none_could_be_proved(project, improve):
    agent, editor = one_case_a_rule(project), Editor(fenced(MENDED))

    result = improve(agent=agent, editor=editor)

    assert "none could be proved" in result["headline"] and "case-1" in result["headline"]
    assert (result["tried"], result["held_out"], result["status"]) == ([], None, "complete")
    assert not any("Make one small edit" in prompt for prompt in editor.prompts)


def test_an_unproven_edit_is_shown_but_cannot_be_piped_into_the_file(project):
    hopeless = [case | {"must_keep": ["never said"]} for case in halves(10)[6:]]
    file = project.skill([*halves(3), *hopeless]) / "SKILL.md"
    project.write("bot.py", BOT)
    editor = f"cat {project.write('../reply.md', fenced(MENDED))}"
    typed = ("--agent", "python:bot:reply", "--editor-cmd", editor, "--edits", 1, "--out", "out")

    done = project.liftcheck("improve", *typed, "--write")

    assert "unproven" in done.out and f"| +{RULE}" in done.out and len(done.out.splitlines()) < 32
    subprocess.run(["git", "apply"], cwd=project.root, input=done.out.encode(), check=False)
    assert file.read_text() == TEXT and not list(project.root.glob("out/*.patch"))


def test_the_command_prints_a_patch_and_fills_its_folder(project):
    project.skill(halves(10))
    editor = f"cat {project.write('../reply.md', fenced(MENDED))}"
    project.write("bot.py", BOT)
    typed = ("improve", "skills/tidy", "--agent", "python:bot:reply")

    refused = project.liftcheck(*typed)
    done = project.liftcheck(*typed, "--editor-cmd", editor, "--out", "out")

    assert refused.code == 2 and "--editor" in refused.err
    assert done.code == 0 and done.out.startswith("Accepted")
    patch = (project.root / "out/improve.patch").read_text()
    assert done.out.endswith(patch) and f"+{RULE}" in patch
    assert json.loads((project.root / "out/result.json").read_text())["patch"] == patch
    assert "edit 1" in project.liftcheck("runs").out
    pasted = shlex.split(done.out.partition("Next: ")[2].splitlines()[1])
    assert "Wrote skills/tidy/SKILL.md." in project.liftcheck(*pasted[1:]).out


def test_siblings_are_in_every_trial(project, improve):
    project.skill(halves())
    project.skill(name="title", description="For titles.", body="Capitalise titles.")
    agent = Obedient()

    result = improve(fenced(MENDED), agent=agent, siblings=True)

    assert (result["accepted"], result["held_out"]["siblings"]) == (True, ["title"])
    assert all("Capitalise titles." in request.instructions for request in agent.requests)


@pytest.mark.loopback_only
def test_a_trigger_set_tunes_the_description_among_its_siblings(project, model_server, agent_env):
    project.skill()
    project.skill(name="title", description="Capitalises titles.")
    queries = [
        {
            "query": f"Ask {n}: {'NEATEN' * (n in (0, 3))}",
            "should_trigger": n in (0, 3),
            "split": side,
        }
        for n, side in enumerate(["train"] * 3 + ["test"] * 4)
    ]
    project.write("skills/tidy/evals/triggers.json", queries)
    reply = fenced("---\nname: other\ndescription: Use it when: asked to neaten.\n---\nLost.\n")
    source = f"assert 'title: Capitalises titles.' in open(0).read()\nprint({reply!r})"

    def model(request):
        fires = all(each in request.text for each in ("NEATEN", "to neaten.", "Capitalises"))
        if fires and not request.tool_results:
            return Say(calls=[Call("Skill", {"skill": "tidy"})])
        return "Done."

    model_server.script = model
    typed = ("--agent", "claude", "--editor-cmd", project.command(source), "--max-trials", 22)

    result = project.liftcheck("improve", *typed, "--json", env=agent_env("claude")).json

    assert outcomes(result) == ["kept"]
    assert [line for line in result["tried"][0]["patch"].splitlines()[2:] if line[0] in "+-"] == [
        "-description: Tidies text.",
        '+description: "Use it when: asked to neaten."',
    ]
