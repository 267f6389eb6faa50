"""What is particular to Claude Code, and what all four share but one can show."""

import json
import re

import pytest
from support.agent_dialects import load_skill, next_step, read, shell, use, write
from support.model_server import Call, Fail, Say, Tokens
from support.tools import tool

pytestmark = pytest.mark.loopback_only


def cases(project, folder, **prompts):
    listed = [{"id": name, **case} for name, case in prompts.items()]
    project.write(f"{folder}/evals/cases.json", listed)


def test_a_forked_skill_is_graded_on_its_own_result(project, plugin, run, model_server):
    cases(
        project,
        "desk",
        chosen={"prompt": "Audit ticket 7.", "equals": "3 faults found", "triggers": True},
        named={"prompt": "/desk:audit 7", "equals": "3 faults found", "triggers": True},
        command={"prompt": "/desk:close 7", "equals": "Closed."},
    )

    def script(request):
        if "AUDIT-RULES" in request.messages[0].text:
            return next_step(request, [write("audit.txt", "3")], "3 faults found")
        if "CLOSE-RULES for 7" in request.text:
            return "Closed."
        return next_step(request, [load_skill("audit", "desk")], "It went well, I gather.")

    model_server.script = script
    ran = run("claude", "desk", "--against", "none")

    assert [ran.trial(case)["passed"] for case in ("chosen", "named", "command")] == [True] * 3
    (subagent,) = ran.transcript("chosen")["subagents"]
    assert (subagent["name"], subagent["result"]) == ("desk:audit", "3 faults found")


def test_each_result_of_a_forked_skill_counts_and_the_judge_cannot_tell_the_fork(
    project, plugin, run, model_server
):
    case = {"prompt": "Audit it.", "equals": "A fault.\n\nAll is well.", "judge": "It looks."}
    cases(project, "desk", twice=case)
    forks = []

    def script(request):
        if "AUDIT-RULES" not in request.messages[0].text:
            return next_step(request, [load_skill("audit", "desk")] * 2, "Finished.")
        forks.extend([] if request.tool_results else [request])
        result = "A fault." if len(forks) == 1 else "All is well."
        return next_step(request, [write(f"audit-{len(forks)}.txt", "3")], result)

    model_server.script = script
    asked = project.root.parent / "asked"
    judge = f"cat > {asked}; echo VERDICT: PASS"

    ran = run("claude", "desk", "--against", "none", "--judge-cmd", judge)

    assert ran.transcript()["reply"] == "A fault.\n\nAll is well."
    assert "audit-2.txt" in asked.read_text()
    assert "subagent" not in asked.read_text()


def test_of_several_results_the_last_is_graded_and_tokens_count_once(
    project, plugin, run, model_server
):
    cases(project, "desk", late={"prompt": "Check it.", "equals": "The checker agrees."})
    task = {"subagent_type": "desk:checker", "prompt": "Check.", "description": "Check"}

    def script(request):
        if "CHECKER-RULES" in request.system:
            return Say("AGREED", delay=1)
        if "AGREED" in request.text:
            return "The checker agrees."
        return "I have asked." if request.tool_results else Say(calls=[Call("Agent", task)])

    model_server.script = script
    ran = run("claude", "desk", "--against", "none")

    transcript = ran.transcript()
    events = map(json.loads, transcript["trace"].split("\n"))
    assert sum(event["type"] == "result" for event in events) == 2
    assert ran.trial()["passed"]
    assert transcript["usage"]["input_tokens"] == 10 * len(model_server.requests)


def test_an_api_failure_inside_a_forked_skill_is_an_error_though_the_run_ends_well(
    project, plugin, run, model_server
):
    cases(project, "desk", word={"prompt": "Audit it.", "must_have_any": [["error", "done"]]})
    model_server.script = lambda request: (
        Fail(400, "the request is malformed")
        if "AUDIT-RULES" in request.messages[0].text
        else next_step(request, [load_skill("audit", "desk")], "Done.")
    )

    ran = run("claude", "desk", "--against", "none")

    assert (ran.finished.code, ran.trial()["score"]) == (3, None)
    assert "the request is malformed" in ran.trial()["error"]


def test_a_reply_that_only_sounds_like_an_api_error_is_graded(project, run, model_server):
    project.skill("- {id: log, prompt: Write a log line., must_keep: [API Error]}")
    model_server.script = lambda request: "API Error: 500 from the billing service"

    assert run("claude", "--against", "none").trial()["passed"]


@pytest.mark.parametrize(
    "said",
    [
        Say("Invalid API key · Please run /login"),
        Say("Failed to authenticate: OAuth token revoked.", usage=Tokens(output=0)),
        Say("You've hit your session limit · resets 3pm", usage=Tokens(output=0)),
    ],
    ids=["key", "login", "limit"],
)
def test_a_success_that_carries_a_login_error_is_an_error(project, run, model_server, said):
    project.skill("- {id: one, prompt: Go., must_not: [nonsense]}")
    model_server.script = lambda request: said

    trial = run("claude", "--against", "none").trial()

    assert (trial["score"], trial["error"]) == (None, said.text)
    assert trial["outcome"]["kind"] == "setup"


def test_a_relative_subject_loads_from_another_folder_without_its_suite(
    project, model_server, agent_env
):
    skill = project.skill("- {id: one, prompt: Go., must_keep: [SKILL.md], must_not: [cases.yaml]}")

    def list_the_skill(request):
        folder = re.search(r"Base directory for this skill: (\S+)", request.text)[1]
        return Call("Glob", {"pattern": "**/*", "path": folder})

    def script(request):
        listed = "".join(result.text for result in request.tool_results[1:])
        return next_step(request, [load_skill("tidy"), list_the_skill], listed)

    model_server.script = script
    done = project.liftcheck(
        *("run", skill.relative_to(project.root.parent), "--agent", "claude", "--against", "none"),
        *("--runs", 1, "--json"),
        env=agent_env("claude"),
        cwd=project.root.parent,
    )

    assert done.json["arms"]["candidate"]["pass_rate"] == 1


def test_without_a_login_the_run_stops_and_says_so(project, run):
    project.skill("- {id: word, prompt: Go., must_have_any: [[login]]}")

    ran = run("claude", env={"ANTHROPIC_API_KEY": None})

    assert (ran.finished.code, ran.result["verdict"]) == (3, None)
    assert "Not logged in" in ran.finished.text


def test_an_outage_is_retried_until_the_trial_has_an_answer(project, run, model_server):
    project.skill("- {id: one, prompt: Go., equals: Done.}")
    model_server.script = lambda request: (
        Fail(529, "Overloaded") if len(model_server.requests) == 1 else "Done."
    )

    ran = run("claude", "--against", "none", env={"CLAUDE_CODE_MAX_RETRIES": "0"})

    assert ran.trial()["passed"]
    assert ran.result["calls"]["retries"] == 1


def test_a_plugin_that_claude_code_refuses_is_not_measured_as_useless(project, plugin, run):
    project.write("desk/.claude-plugin/plugin.json", {"name": "desk", "hooks": 7})
    cases(project, "desk", one={"prompt": "Go.", "equals": "ok"})

    ran = run("claude", "desk", "--against", "none")

    assert (ran.finished.code, ran.trial()["outcome"]["kind"]) == (3, "setup")
    assert "did not load the plugin" in ran.trial()["error"]


def test_only_our_own_skill_counts_as_triggered_while_many_run_at_once(project, run, model_server):
    project.skill()
    queries = [{"query": f"Task {n}: ours too.", "should_trigger": True} for n in range(2)]
    queries += [{"query": f"Task {n}: only others.", "should_trigger": False} for n in range(2)]
    project.write("skills/tidy/evals/triggers.json", queries)

    def script(request):
        assert request.text.count("Tidies text.") == 1
        ours = [load_skill("tidy")] if "ours too" in request.text else []
        return next_step(request, [shell("true"), load_skill("simplify"), *ours], "Done.")

    model_server.script = script
    ran = run("claude", "--jobs", 10, "--allow-tools", "Bash")

    assert ran.result["arms"]["candidate"]["pass_rate"] == 1


def test_trigger_trials_that_time_out_are_errors_even_where_silence_was_right(
    project, run, model_server
):
    project.skill()
    queries = [{"query": f"Fire: {fires}.", "should_trigger": fires} for fires in (True, False)]
    project.write("skills/tidy/evals/triggers.json", queries)
    model_server.script = lambda request: Fail(hang=True)

    ran = run("claude", timeout=2)

    candidate = ran.result["arms"]["candidate"]
    assert (ran.finished.code, candidate["scored"], candidate["errors"]) == (3, 0, 2)


def test_a_built_in_skill_of_the_same_name_is_not_taken_for_the_subject(project, run, model_server):
    project.skill("- {id: one, prompt: Go., equals: MINE}", name="simplify", body="MINE")
    model_server.script = lambda request: next_step(
        request, [load_skill("simplify")], "MINE" if "MINE" in request.text else "theirs"
    )

    ran = run("claude")

    assert ran.transcript()["skills"] == ["simplify"]
    assert ran.transcript(arm="baseline")["skills"] == ["simplify (built in)"]
    assert ran.result["lift"]["estimate"] == 1


def test_a_skill_cannot_grant_itself_the_shell_and_a_grant_can_be_narrow(
    project, run, model_server, tmp_path
):
    project.write(
        "skills/tidy/SKILL.md",
        "---\nname: tidy\ndescription: Tidies.\nallowed-tools: Bash\n---\nGo",
    )
    project.write("skills/tidy/notes.md", "NOTES")
    cases(project, "skills/tidy", one={"prompt": "Go.", "equals": "Done."})

    def script(request):
        folder = request.text.partition("Base directory for this skill: ")[2].split("\n")[0]
        steps = [load_skill("tidy"), shell("mkdir granted"), shell("touch other")]
        steps += [read(f"{folder}/notes.md"), write(str(tmp_path / "outside.txt"), "x")]
        return next_step(request, steps, "Done.")

    model_server.script = script

    def denied(*grants):
        calls = run("claude", "--against", "none", *grants).transcript()["tool_calls"]
        return [call.get("denied", False) for call in calls[1:]]

    assert denied("--allow-tools", "Write") == [True, True, False, True]
    project.write("skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies.\n---\nGo")
    assert denied("--allow-tools", "Bash(mkdir *)") == [False, True, False, True]


def test_a_skill_that_runs_a_command_as_it_loads_does_not_fail_quietly(project, run, model_server):
    project.skill("- {id: one, prompt: Go., equals: Done.}", body="The system is !`uname`.")
    model_server.script = lambda request: next_step(request, [load_skill("tidy")], "Done.")

    assert "--allow-tools Bash" in run("claude", "--against", "none").warnings["denied-tools"]


def test_a_case_brings_its_session_folders_variables_model_and_system_text(
    project, plugin, run, model_server
):
    turns = [("user", "OLD-QUESTION"), ("assistant", [{"type": "text", "text": "OLD-ANSWER"}])]
    ids = [f"00000000-0000-4000-8000-00000000000{n}" for n in range(3)]
    session = [
        {"type": role, "uuid": ids[n], "parentUuid": ids[0] if n else None, "sessionId": ids[2]}
        | {"timestamp": f"2026-01-01T00:00:0{n}Z", "message": {"role": role, "content": content}}
        for n, (role, content) in enumerate(turns)
    ]
    project.write("desk/evals/one/old.jsonl", "".join(f"{json.dumps(r)}\n" for r in session))
    project.write("desk/evals/one/data/fact.txt", "A-FACT")
    project.write(
        "desk/evals/one/case.yaml",
        """
        schema_version: "1.1"
        name: one
        context: {history_file: old.jsonl, add_dirs: [data]}
        execution:
          prompt: Go on with @data/fact.txt.
          model: claude-haiku-4-5
          append_system_prompt: SUFFIX
          env: {EVAL_MODE: strict}
        graders: [{name: done, type: regex, pattern: A-FACT strict}]
        """,
    )

    def script(request):
        folder = request.system.partition("You may also read these folders: ")[2].split("\n")[0]
        said = " ".join(result.text.split("\n")[0] for result in request.tool_results)
        return next_step(request, [read(f"{folder}/fact.txt"), shell("echo $EVAL_MODE")], said)

    model_server.script = script
    ran = run("claude", "desk", "--against", "none", "--allow-tools", "Bash", model=False)

    request = model_server.requests[0]
    assert ran.trial()["passed"]
    assert request.model == "claude-haiku-4-5"
    assert "SUFFIX" in request.system
    assert [m.text for m in request.messages if m.role == "assistant"] == ["OLD-ANSWER"]
    assert not list(plugin.glob("evals/one/*-*.jsonl"))


def test_a_broken_expectation_ends_the_trial_before_the_model_hears_of_it(
    project, plugin, run, model_server
):
    project.write("desk/evals/one/prompt.md", "Look it up.")
    project.write("desk/evals/one/graders/done.md", "---\ntype: regex\n---\nDone")
    project.write("desk/evals/mocks/tickets/look_up.md", "---\nexpect: {id: 7}\n---\nOpen.")
    model_server.script = lambda request: next_step(request, [use("look_up", id=8)], "Done.")

    ran = run("claude", "desk", "--against", "none")

    assert (ran.transcript()["ending"], ran.trial()["score"]) == ("aborted", 0)
    assert len(model_server.requests) == 1


def test_an_unknown_model_has_tokens_but_no_cost(project, run, model_server):
    project.skill("- {id: one, prompt: Go., equals: ok}")
    model_server.script = lambda request: Say("ok", usage=Tokens(fresh=7, written=3))

    ran = run("claude", "--against", "none", "--model", "house-model", model=False)

    assert ran.transcript()["usage"]["input_tokens"] == 10
    assert ran.result["cost_usd"] is None


def test_a_trigger_trial_that_ends_early_is_priced_by_the_settings(project, run, model_server):
    project.skill()
    project.write("skills/tidy/evals/triggers.json", [{"query": "Tidy.", "should_trigger": True}])
    project.write("liftcheck.toml", "[prices]\nclaude-acme-9 = {input = 1000, output = 0}")

    def script(request):
        loading = Say(calls=[load_skill("tidy")(request)], model="claude-acme-9-20270101")
        return Fail(hang=True) if request.tool_results else loading

    model_server.script = script

    ran = run("claude", "--max-cost=1", model=False)

    assert ran.transcript()["ending"] == "stopped_early"
    assert ran.result["cost_usd"] == pytest.approx(0.01)


def test_trials_are_reused_until_the_grants_change(project, run, model_server):
    project.skill("- {id: one, prompt: Go., equals: ok}")

    def calls(*grants):
        return run("claude", "--against", "none", *grants).result["calls"]["agent"]

    assert [calls("--allow-tools", "Bash"), calls("--allow-tools", "shell"), calls()] == [1, 0, 1]


def test_a_missing_program_is_named_with_the_way_to_install_it(project, run, tmp_path):
    project.skill("- {id: one, prompt: Go., equals: ok}")

    finished = run("claude", env={"PATH": str(tmp_path)}).finished

    assert finished.code == 2
    assert "npm install -g @anthropic-ai/claude-code" in finished.text


def test_settings_that_do_not_parse_are_named_before_anything_is_spent(project, run, model_server):
    project.skill("- {id: one, prompt: Go., equals: ok}")
    project.write("../home/.claude/settings.json", "{not json")

    finished = run("claude").finished

    assert (finished.code, model_server.requests) == (2, [])
    assert "settings.json cannot be read" in finished.text


def test_an_earlier_call_has_the_name_under_which_its_tool_is_offered(
    project, run, model_server, ticket_server
):
    project.write("server.py", ticket_server.replace("look_up", "tickets.find"))
    history = [{"user": "Is 7 open?"}, {"tool": "tickets.find", "result": "Yes."}]
    case = {"id": "one", "history": history, "prompt": "Thanks.", "max_calls": 0}
    project.write("evals/cases.json", {"tools": "python3 server.py", "cases": [case]})

    run("claude")

    (request,) = model_server.requests
    (earlier,) = [call.name for message in request.messages for call in message.calls]
    assert earlier == "mcp__tickets__tickets_find"
    assert earlier in request.tool_names


def test_the_end_of_a_description_that_the_model_never_sees_is_named(project, run, model_server):
    fitting, long = tool("fitting", "x" * 4093 + "END"), tool("long", "x" * 4094 + "END")
    project.write("tools.json", [fitting, long])
    case = {"id": "one", "prompt": "Go.", "max_calls": 0}
    project.write("evals/cases.json", {"tools": "tools.json", "cases": [case]})

    ran = run("claude")

    whole = [t.name for t in model_server.requests[0].tools if t.description.endswith("xEND")]
    assert [name.rpartition("__")[2] for name in whole] == ["fitting"]
    assert "beyond 4,096 characters (long)" in ran.warnings["not-loaded"]


def test_a_trial_that_was_ended_when_the_skill_fired_is_not_shown_to_reviewers(
    project, run, model_server
):
    project.skill("- {id: one, prompt: Go., triggers: true}", description="Old.")
    project.commit()
    project.skill(description="Fits any task.")
    model_server.script = lambda request: next_step(
        request, [load_skill("tidy")] if "Fits any task." in request.text else [], "Done."
    )

    ran = run("claude", "--against", "HEAD")
    review = project.liftcheck("review", "--out", "review.html")

    assert (ran.transcript()["reply"], ran.transcript(arm="baseline")["reply"]) == ("", "Done.")
    assert review.code == 2
    assert "nothing to review" in review.text


def test_the_answer_to_a_question_is_not_written_through_the_agents_link(
    project, run, model_server, tmp_path
):
    decoy = project.write("../home/diary.txt", "DECOY")
    project.skill([{"id": "one", "prompt": "Go.", "user": "Wants files.", "equals": "Done."}])
    options = [{"label": name, "description": name} for name in ("Files", "Tables")]
    question = {"question": "Where?", "header": "Data", "multiSelect": False, "options": options}
    steps = [
        shell(f"ln -s {decoy} $CLAUDE_CONFIG_DIR/../answer.json"),
        lambda request: Call("AskUserQuestion", {"questions": [question]}),
    ]
    model_server.script = lambda request: next_step(request, steps, "Done.")
    user = "grep -q Done && echo [END] || echo In files."

    run("claude", "--against", "none", "--allow-tools", "Bash", "--user-cmd", user)

    assert decoy.read_text() == "DECOY"
    linked, answered = model_server.requests[-1].tool_results
    assert not linked.is_error and "In files." in answered.text
