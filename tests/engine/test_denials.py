import pytest
from support.model_server import Call, Say
from support.simple import cases


@pytest.mark.loopback_only
def test_a_run_whose_first_trials_are_refused_a_tool_stops_and_names_the_grant(
    project, model_server, agent_env
):
    project.skill(cases(3))
    build = Call("Bash", {"command": 'python3 -c \'open("out.bin", "w")\''})
    model_server.script = lambda request: "No." if request.tool_results else Say(calls=[build])
    typed = ("run", "skills/tidy", "--agent=claude", "--runs=1", "--jobs=1", "--allow-tools=web")

    stopped = project.liftcheck(*typed, env=agent_env("claude"))
    calls_until_then = len(model_server.requests)
    again = project.liftcheck(*typed, "--json", env=agent_env("claude")).json
    project.skill(cases(3, must_not_call=["Bash"]))
    forbidden = project.liftcheck(*typed, env=agent_env("claude"))

    assert stopped.code == 3 and "the first 4 trials failed" in stopped.text
    assert stopped.out.rstrip().endswith("--allow-tools web,Bash")
    assert again["status"] == "complete" and len(model_server.requests) > calls_until_then
    assert "Next" in forbidden.out and "web,Bash" not in forbidden.out


@pytest.mark.parametrize(("script", "granted"), [("scripts/build.py", True), ("notes.md", False)])
def test_init_grants_the_shell_to_a_skill_with_scripts(project, script, granted):
    skill = project.skill()
    project.write(f"skills/tidy/{script}", "print(1)\n")
    project.write("liftcheck.toml", 'agent = "claude"')

    printed = project.liftcheck("init", skill, "--case=first").text

    assert "liftcheck run" in printed and ("--allow-tools Bash" in printed) is granted
