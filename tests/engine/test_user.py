"""A model plays the user, and checks name turns."""

import asyncio
import re

import pytest
from support.checking import problems
from support.model_server import Call, Say

import liftcheck

USER = {"goal": "A sales dashboard.", "knows": ["The data is in Postgres."], "max_turns": 4}


class User:
    """Says these things in turn, in each conversation."""

    def __init__(self, *messages):
        self.messages = messages
        self.prompts = []

    def __call__(self, request):
        self.prompts.append(request.prompt)
        return self.messages[len(re.findall(r"BEGIN \w+: the assistant", request.prompt)) - 1]


def builder(request):
    if "Go ahead" in request.prompt:
        (request.folder / "app.py").write_text("print()")
        return "Built."
    return "Shall I build it?" if "Postgres" in request.prompt else "Where is the data?"


def talk(project, model, agent=builder, options=None, **case):
    case = {"id": "one", "prompt": "I need a dashboard.", "user": USER, **case}
    settings = {"against": "none", "runs": 1, "store": ":memory:", **(options or {})}
    return liftcheck.run(project.skill([case]), agent=agent, judge=model, **settings)


def statuses(result):
    return {check["name"]: check["status"] for check in result.trials()[0]["grade"]["checks"]}


def test_the_agent_acts_on_the_users_last_message_and_checks_see_each_turn(project):
    user = User("In Postgres.", "Go ahead. [END]")

    result = talk(
        project,
        user,
        equals="Built.",
        must_have_any=[{"turn": 1, "value": ["where"]}, {"turn": 2, "value": ["where"]}],
        file_exists=["app.py", {"path": "app.py", "turn": 2}, {"path": "app.py", "turn": 3}],
        must_not={"turn": 4, "value": "sorry"},
    )

    assert statuses(result) == {
        "equals": "pass",
        "must_have_any in turn 1": "pass",
        "must_have_any in turn 2": "fail",
        "file_exists": "pass",
        "file_exists in turn 2": "fail",
        "file_exists in turn 3": "pass",
        "must_not in turn 4": "fail",
    }
    assert len(user.prompts) == 2
    assert re.search("sales dashboard.*in Postgres.*only when.*Where is", user.prompts[0], re.S)


@pytest.mark.parametrize(
    ("messages", "turns"),
    [(["[END]"], 1), (["Hm.", "**[end]**"], 2), (["Hm.", "END"], 2), (["The end?"] * 9, 4)],
)
def test_a_conversation_ends_when_the_user_says_so_or_at_its_limit(project, messages, turns):
    heard = []

    def agent(request):
        heard.append(request.prompt)
        return "Well."

    assert statuses(talk(project, User(*messages), agent, equals="Well.")) == {"equals": "pass"}
    assert len(heard) == turns
    assert "Postgres" not in "".join(heard)


PLAN = "The plan: read from Postgres."


@pytest.mark.parametrize(
    ("reply", "message", "graded"),
    [
        (PLAN, "Thanks, that is all. [END]", "the reply"),
        (PLAN, "Great, thank you so much!", "the reply"),
        (f"{PLAN} Anything else?", "No, thanks for the clear plan. [END]", "the reply"),
        ("Plan hazır.", "Çok teşekkür ederim.", "the reply"),
        (f"{PLAN} Would you like tests too?", "[END]", "the reply"),
        ("Run `ls ?` there.", "[END]", "the reply"),
        (PLAN * 20 + " What do you think?", "[END]", "the reply"),
        (PLAN, "Thanks. Now make it shorter. [END]", "the next"),
        (PLAN, "Thanks. Shorter.", "the next"),
        (f"{PLAN} Shall I go ahead?", "Perfect, thanks! [END]", "the next"),
        ("Where is the data?", "Thanks for asking: in Postgres. [END]", "the next"),
        ("I have to know one thing first. Where is the data?", "[END]", "nothing"),
        ("Shall I build it?", "[END]", "nothing"),
        ("Which store?\n- Postgres\n- Files", "END", "nothing"),
    ],
)
def test_thanks_do_not_replace_the_work_and_a_user_who_quits_is_an_error(
    project, reply, message, graded
):
    def agent(request):
        return "Next." if request.history else reply

    result = talk(project, User(message, "[END]"), agent, equals=reply)

    (trial,) = result.trials()
    assert trial["score"] == {"the reply": 1, "the next": 0, "nothing": None}[graded]
    assert graded != "nothing" or "left without answering" in trial["error"]


def test_what_is_forbidden_is_forbidden_in_every_turn_unless_one_is_named(project):
    def agent(request):
        return "Anything else?" if request.history else "The password is swordfish."

    result = talk(
        project,
        User("It works.", "[END]"),
        agent,
        must_not=["swordfish", {"turn": 2, "value": "swordfish"}],
        matches={"pattern": "sword", "max": 0},
    )

    assert statuses(result) == {"must_not": "fail", "must_not in turn 2": "pass", "matches": "fail"}


def test_the_user_cannot_tell_the_arms_apart(project):
    user = User("[END]")
    case = {"id": "one", "prompt": "Go.", "user": USER, "must_not": "A SECRET CHECK"}
    skill = project.skill([case], name="zorblax", body="A SECRET RULE")

    liftcheck.run(skill, agent=lambda _: "Zorblax asks why.", judge=user, runs=1, store=":memory:")

    first, second = user.prompts
    assert first == second
    assert not re.search("zorblax|secret|baseline|candidate", first, re.I)


def broken(request):
    raise RuntimeError("no model")


@pytest.mark.parametrize("user", [broken, lambda request: " "])
def test_a_fault_of_the_user_is_an_error_and_no_failure(project, user):
    result = talk(project, user, equals="Built.").to_dict()

    candidate = result["cases"][0]["candidate"]
    assert (candidate["scored"], candidate["errors"]) == (0, 1)
    assert "the simulated user failed" in candidate["error_causes"][0]


def test_the_users_time_is_not_the_agents(project):
    async def slow(request):
        await asyncio.sleep(1.2)
        return "Go ahead. [END]"

    result = talk(project, slow, equals="Built.", timeout=1)

    assert statuses(result) == {"equals": "pass"}
    assert result.to_dict()["arms"]["candidate"]["per_trial"]["seconds"] < 1


def test_calls_and_the_judge_keep_to_the_turn_that_they_name(project, model_server):
    def script(request):
        if request.prompt == "Go." or request.tool_results:
            return "Built." if request.tool_results else "Which one?"
        return Say(calls=[Call("shell", {"command": "make"})])

    model_server.script = script
    prompts = []

    result = talk(
        project,
        lambda request: prompts.append(request.prompt) or "VERDICT: PASS",
        "openai",
        {"model": "m", "base_url": f"{model_server.url}/v1"},
        prompt="Go.",
        user=None,
        follow_ups=["The red one."],
        shell={"make": "ok"},
        must_not_call=[{"tool": "shell", "turn": 1}],
        calls=[{"tool": "shell", "turn": 2}],
        judge=[{"statement": "It asks.", "turn": 1}, "It asks before it builds."],
    )

    assert set(statuses(result).values()) == {"pass"}
    first, whole = sorted(prompts, key=len)
    assert "Which one?" in first
    assert not re.search("red one|Built|make", first)
    assert re.search("Which one.*red one.*call in turn 2: shell.*Built", whole, re.S)


def test_defaults_hold_part_of_the_user_and_a_case_the_rest(project):
    user = User("Hm.", "Hm.")
    cases = [
        {"id": "one", "prompt": "Go.", "user": "MY GOAL"},
        {"id": "alone", "prompt": "Go on.", "user": None},
    ]
    defaults = {"user": {"knows": "MY FACT", "max_turns": 2}, "must_not": "sorry"}
    skill = project.skill({"defaults": defaults, "cases": cases})

    liftcheck.run(skill, agent=builder, judge=user, against="none", runs=1, store=":memory:")

    (prompt,) = user.prompts
    assert re.search("MY GOAL.*MY FACT", prompt, re.S)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"must_not": {"turn": 2, "value": "a"}}, "there is no turn 2"),
        ({"user": USER, "judge": {"statement": "Asks.", "turn": 5}}, "has at most 4"),
        ({"user": USER, "judge": {"statement": "Asks.", "turn": 0}}, "whole number from 1"),
        ({"user": USER, "call_order": ["a", {"tool": "b", "turn": 1}]}, 'takes "value"'),
        ({"user": {"gaol": "A chart."}}, 'unknown key "gaol"'),
        ({"user": {"max_turns": 1}}, "simulated user never speaks"),
        ({"user": {"max_turns": 1000}}, "from 1 to 100"),
    ],
)
def test_a_faulty_user_or_turn_is_named_before_any_call(project, keys, said):
    skill = project.skill([{"id": "one", "prompt": "Go.", "must_keep": "a", **keys}])

    assert said in str(problems(skill))


def test_the_user_is_in_the_trials_key_the_budget_and_the_dry_run(project):
    skill = project.skill([{"id": "one", "prompt": "Go.", "user": USER, "must_keep": "Go"}])
    options = {"cmd": "cat", "against": "none", "runs": 1, "store": project.root / ".liftcheck"}

    def calls(user="echo More.", **more):
        return liftcheck.run(skill, user_cmd=user, **options, **more).to_dict()["calls"]

    assert calls(dry_run=True)["user"] == {"least": 1, "most": 3}
    assert calls(max_trials=3) == {"agent": 0, "judge": 0, "reused": 0, "retries": 0}
    assert calls(max_trials=4) == {"agent": 1, "judge": 0, "user": 3, "reused": 0, "retries": 0}
    assert calls()["reused"] == 1
    assert calls("echo [END]") == {"agent": 1, "judge": 0, "user": 1, "reused": 0, "retries": 0}


def test_a_case_with_a_user_needs_a_model_for_it(project):
    project.skill([{"id": "one", "prompt": "Go.", "user": USER, "must_keep": "Go"}])

    finished = project.liftcheck("run", "--cmd", "cat")

    assert finished.code == 2
    assert "add --user AGENT[:MODEL] or --user-cmd" in finished.text


def asking(question):
    options = [
        {"label": "Postgres", "description": "SQL"},
        {"label": "Files", "description": "CSV"},
    ]
    asked = {"question": question, "header": "Data", "multiSelect": False, "options": options}
    return Say("First:", calls=[Call("AskUserQuestion", {"questions": [asked]})])


@pytest.mark.loopback_only
def test_the_user_answers_claude_codes_questions(project, model_server, agent_env):
    def script(request):
        if not request.tools:
            assert "- Files: CSV" in request.prompt
            done = "Built." in request.prompt
            return "[END]" if done else "For Dana." if "Who?" in request.prompt else "In DuckDB."
        answered = len(request.tool_results)
        if answered == 2:
            return Say(calls=[Call("Bash", {"command": "touch made"})])
        return asking(("Where?", "Who?")[answered]) if answered < 2 else "Built."

    model_server.script = script
    case = {
        "id": "one",
        "prompt": "Go.",
        "user": USER,
        "equals": "Built.",
        "must_keep": [{"turn": 1, "value": ["First:", "Where?"]}, {"turn": 2, "value": "Who?"}],
        "calls": [{"tool": "AskUserQuestion", "turn": 1, "times": 1}, {"tool": "Bash", "turn": 3}],
        "matches": [{"pattern": "touch made", "in": "trace", "turn": 2, "max": 0}],
    }

    result = project.liftcheck(
        *("run", project.skill([case]), "--agent", "claude", "--runs", 1, "--json"),
        env=agent_env("claude"),
    ).json

    assert [arm["passed"] for arm in result["arms"].values()] == [1, 1]
    assert (result["status"], result["calls"]["user"]) == ("complete", 6)
    last = max(model_server.requests, key=lambda request: len(request.tool_results))
    where, who, bash = (each.text for each in last.tool_results)
    assert '"Where?"="In DuckDB."' in where
    assert '"Who?"="For Dana."' in who
    assert "denied" in bash
