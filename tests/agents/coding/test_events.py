"""A trial's events are in order and outlast an error, on every program and on a model's API."""

import pytest
from support.agent_dialects import AGENTS, MODELS, shell, write
from support.browser import browser, visit  # noqa: F401
from support.model_server import Call, Fail, Say

import liftcheck

pytestmark = pytest.mark.loopback_only

# The event that follows a call, in each program's own words. OpenCode runs no hooks.
AFTER_CALL = {"claude": "PostToolUse", "codex": "PostToolUse", "gemini": "AfterTool"}


def told(outcome):
    """Each event as a few words. A call is known by the file that it names."""

    def short(event):
        if call := event.get("call"):
            return next(f"call {n}" for n in ("one", "two") if f"{n}.txt" in str(call["arguments"]))
        return "hook" if "hook" in event else f"{event['kind']}: {event['text']}"

    return list(map(short, outcome["events"]))


def two_turns(one, two, ending):
    def script(request):
        turn = 2 if "Go on." in request.text else 1
        if len(request.tool_results) < turn:
            return Say(f"Step {turn}.", calls=[(one if turn == 1 else two)(request)])
        return "First done." if turn == 1 else ending

    return script


def expected(hook=()):
    return [
        *("user: Begin.", "assistant: Step 1.", "call one", *hook, "assistant: First done."),
        *("user: Go on.", "assistant: Step 2.", "call two", *hook),
    ]


@pytest.mark.parametrize("agent", AGENTS)
def test_turns_calls_and_hooks_are_in_order_up_to_an_error(agent, project, run, model_server):
    hook = [{"hooks": [{"type": "command", "command": "true"}]}]
    project.write("desk/.claude-plugin/plugin.json", {"name": "desk"})
    project.write("desk/skills/reply/SKILL.md", "---\ndescription: Answers.\n---\nAnswer.\n")
    project.write("desk/hooks/hooks.json", {"hooks": {AFTER_CALL.get(agent, "Stop"): hook}})
    case = {"id": "a", "prompt": "Begin.", "follow_ups": ["Go on."], "must_keep": ["done"]}
    project.write("desk/evals/cases.json", [case])
    refusal = Fail(400, "The request was refused.")
    model_server.script = two_turns(write("one.txt", "1"), write("two.txt", "2"), refusal)

    trial = run(agent, "desk", "--against", "none").trial()

    assert "refused" in trial["error"]
    assert told(trial["outcome"]) == expected(["hook"] * (agent in AFTER_CALL))


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode"])
def test_a_time_out_shows_the_call_that_hung(
    agent, project, run_here, agent_env, model_server, clock
):
    project.skill([{"id": "a", "prompt": "Begin.", "must_keep": ["done"]}])
    tell_the_test = f"import urllib.request as r; r.urlopen('{model_server.url}/begun', b'')"
    hang = shell(f'touch one.txt; python3 -c "{tell_the_test}"; tail -f one.txt')
    model_server.script = lambda request: Say("Step 1.", calls=[hang(request)])

    with clock.racing_once(lambda: "/begun" in model_server.paths):
        run = run_here(agent, agent_env(agent), model=MODELS[agent], allow_tools="Bash")

    (trial,) = run.trials()
    assert trial["outcome"]["kind"] == "timeout"
    assert told(trial["outcome"])[:3] == expected()[:3]


@pytest.mark.parametrize("ending", ["All done.", Fail(400, "Refused.")], ids=["reply", "error"])
def test_a_models_api_has_the_same_events_and_the_report_shows_them(
    project,
    model_server,
    monkeypatch,
    visit,  # noqa: F811
    ending,
):
    case = {"id": "a", "prompt": "Begin.", "follow_ups": ["Go on."], "must_keep": ["done"]}
    skill = project.skill([{**case, "shell": {"^cat": "text"}}])
    one, two = (lambda _, n=n: Call("shell", {"command": f"cat {n}.txt"}) for n in ("one", "two"))
    model_server.script = two_turns(one, two, ending)
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    options = {"agent": "openai", "model": "m", "base_url": f"{model_server.url}/v1"}

    run = liftcheck.run(skill, against="none", runs=1, store=":memory:", **options)

    last = [f"assistant: {ending}"] * isinstance(ending, str)
    assert told(run.trials()[0]["outcome"]) == expected() + last
    page = visit(project.write("../report.html", run.report("html").encode()))
    page.locator(".case .name").click()
    shown = [" ".join(text.split()) for text in page.locator(".timeline li").all_inner_texts()]
    assert shown == [
        *("Agent Step 1.", "shell mocked cat one.txt", "Agent First done."),
        *("User Go on.", "Agent Step 2.", "shell mocked cat two.txt"),
    ]
