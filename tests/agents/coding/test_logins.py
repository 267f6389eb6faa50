"""A run leaves a login working, and leaves the bill where it was."""

import json
import signal
import time

import pytest
from support.agent_dialects import next_step, shell
from support.model_server import Say
from support.model_server.logins import FILES

pytestmark = pytest.mark.loopback_only


NO_KEYS = dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"))
ALONE = ("--against", "none")


def suite(project, size=1):
    project.skill([{"id": f"c{n}", "prompt": f"Go {n}.", "equals": "Done."} for n in range(size)])


@pytest.fixture
def subscriber(project, logins, model_server, tmp_path):
    """`subscriber(agent)` logs in, and returns the login's file and the run's variables."""
    model_server.script = lambda request: logins.answer(request, "Done.")

    def log_in(agent, seconds_left=-3600):
        file = logins.log_in(agent, tmp_path / "home", seconds_left)
        return file, NO_KEYS | logins.env

    return log_in


@pytest.mark.parametrize(
    ("agent", "jobs", "flags"),
    [
        ("claude", 4, ["--no-sandbox"]),
        ("claude", 4, []),
        ("codex", 4, []),
        ("opencode", 2, []),
    ],
)
def test_an_expired_login_is_renewed_once_and_the_new_token_is_kept(
    project, run, logins, subscriber, agent, jobs, flags
):
    suite(project, jobs)
    file, env = subscriber(agent)
    project.write(".env", "OPENAI_API_KEY=dummy-key-of-the-app\n")
    model = ("--model", "openai/gpt-5.5") if agent == "opencode" else ()

    ran = run(agent, *ALONE, "--jobs", jobs, *flags, *model, env=env, model=not model)

    assert ran.result["arms"]["candidate"]["pass_rate"] == 1
    assert (ran.result["calls"]["agent"], ran.result["calls"]["retries"]) == (jobs, 0)
    assert logins.presented == ["dummy-refresh-0"]
    assert logins.refresh_token in file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600


def test_a_renewed_google_login_is_kept(project, run, logins, subscriber):
    suite(project)
    file, env = subscriber("gemini")
    auth = {"security": {"auth": {"selectedType": "oauth-personal"}}}
    project.write("../home/.gemini/settings.json", auth)
    project.write(".env", "GEMINI_API_KEY=dummy-key-of-the-app\n")

    ran = run("gemini", *ALONE, env=env | {"GOOGLE_GEMINI_BASE_URL": None})

    assert ran.trial()["passed"]
    assert json.loads(file.read_text())["access_token"] == logins.access_token


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_ctrl_c_in_the_middle_of_a_renewal_does_not_log_me_out(
    project, agent_env, logins, subscriber, agent
):
    suite(project)
    file, env = subscriber(agent)
    logins.delay = 2
    variables = {name: value for name, value in (agent_env(agent) | env).items() if value}

    process = project.start("run", "--agent", agent, *ALONE, env=variables)
    while not logins.presented and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    process.communicate()

    assert logins.presented == ["dummy-refresh-0"]
    assert logins.refresh_token in file.read_text()


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_trial_never_sees_the_refresh_token_and_a_revoked_token_is_renewed(
    project, run, logins, subscriber, model_server, agent
):
    suite(project)
    file, env = subscriber(agent, seconds_left=7200)
    logins.access_token = "revoked"
    folder = {"claude": "$CLAUDE_CONFIG_DIR", "codex": "$CODEX_HOME"}[agent]
    steps = [shell(f"sleep 1; cat {folder}/{file.name}")]
    model_server.script = lambda request: logins.answer(request, next_step(request, steps, "Done."))

    ran = run(agent, *ALONE, "--allow-tools", "Bash", env=env)

    assert ran.trial()["passed"]
    assert logins.refresh_token in file.read_text()
    shown = model_server.requests[-1].tool_results[0].text
    assert logins.access_token in shown
    assert "dummy-refresh" not in shown


def test_a_login_that_cannot_be_renewed_stops_the_run_and_is_left_as_it_was(
    project, run, logins, subscriber
):
    suite(project)
    file, env = subscriber("codex")
    logins.refresh_token, before = "another", file.read_bytes()

    ran = run("codex", *ALONE, env=env)

    assert (ran.finished.code, ran.trial()["outcome"]["kind"]) == (3, "setup")
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("agent", "key"), [("claude", "ANTHROPIC_API_KEY"), ("codex", "CODEX_API_KEY")]
)
def test_my_apps_key_does_not_move_the_bill_unless_i_export_it_or_have_no_login(
    project, run, logins, subscriber, model_server, tmp_path, agent, key
):
    suite(project)
    _, env = subscriber(agent, seconds_left=7200)
    project.write(".env", f"{key}=dummy-key-of-the-app\n")
    model_server.script = lambda request: "Done."

    def paid_by(**exported):
        model_server.requests.clear()
        said = run(agent, *ALONE, "--store", ":memory:", env=env | exported).finished.text
        return str(model_server.requests[0].headers), said

    headers, said = paid_by()
    assert logins.access_token in headers
    assert "dummy-key-of-the-app" not in headers
    assert "subscription" in said
    assert f"{key} in .env is not used" in said

    headers, said = paid_by(**{key: "dummy-exported-key"})
    assert "dummy-exported-key" in headers
    assert f"the key in {key}" in said

    (tmp_path / "home" / FILES[agent]).unlink()
    headers, said = paid_by()
    assert "dummy-key-of-the-app" in headers
    assert f"the key in {key} (from .env)" in said


def test_a_key_that_my_settings_switch_off_stays_off(project, run, subscriber):
    suite(project)
    _, env = subscriber("claude", seconds_left=7200)
    project.write("../home/.claude/settings.json", {"env": {"ANTHROPIC_API_KEY": ""}})

    ran = run("claude", *ALONE, env=env | {"ANTHROPIC_API_KEY": "dummy-exported-key"})

    assert ran.trial()["passed"]
    assert "billed to your Claude subscription" in ran.finished.text


@pytest.mark.parametrize(
    ("agent", "key"), [("claude", "ANTHROPIC_API_KEY"), ("codex", "OPENAI_API_KEY")]
)
def test_a_key_that_i_pass_on_reaches_the_skills_scripts_and_does_not_pay(
    project, run, logins, subscriber, model_server, agent, key
):
    suite(project)
    _, env = subscriber(agent, seconds_left=7200)
    project.write(".env", f"{key}=dummy-key-of-the-app\n")
    steps = [shell(f"echo key: ${key}")]
    model_server.script = lambda request: logins.answer(request, next_step(request, steps, "Done."))

    assert run(agent, *ALONE, "--pass-env", key, "--allow-tools=Bash", env=env).trial()["passed"]
    assert "key: dummy-key-of-the-app" in model_server.requests[-1].tool_results[0].text
    assert "dummy-key-of-the-app" not in str(model_server.requests[-1].headers)


@pytest.mark.parametrize(("store", "key"), [("keyring", None), ("auto", None), ("auto", "dummy")])
def test_a_login_in_the_keyring_is_not_replaced_by_a_key(project, run, model_server, store, key):
    suite(project)
    project.write("../home/.codex/config.toml", f'cli_auth_credentials_store = "{store}"')
    project.write(".env", "OPENAI_API_KEY=dummy-key-of-the-app\n")

    finished = run("codex", env={"OPENAI_BASE_URL": None, "OPENAI_API_KEY": key}).finished

    assert (finished.code, model_server.requests) == (2, [])
    assert "keyring" in finished.text


def test_a_providers_token_command_finds_my_home(project, run, model_server):
    suite(project)
    project.write("../home/.acme/token", "dummy-token-from-a-command")
    project.write(
        "../home/.codex/config.toml",
        f"""
        model_provider = "work"
        [model_providers.work]
        name = "work"
        base_url = "{model_server.url}/v1"
        auth = {{command = "sh", args = ["-c", "cat ~/.acme/token"]}}
        """,
    )
    model_server.script = lambda request: "Done."

    assert run("codex", *ALONE, env=NO_KEYS).trial()["passed"]
    assert model_server.requests[0].headers["authorization"] == "Bearer dummy-token-from-a-command"


def test_bedrock_finds_my_aws_login(project, run, model_server):
    suite(project)
    profile = "[default]\naws_access_key_id = DUMMYID\naws_secret_access_key = dummy\n"
    project.write("../home/.aws/credentials", profile)
    project.write(
        "../home/.codex/config.toml",
        f"""
        model_provider = "amazon-bedrock"
        [model_providers.amazon-bedrock]
        base_url = "{model_server.url}/v1"
        aws = {{region = "us-east-1"}}
        """,
    )
    model_server.script = lambda request: Say("Done.")

    ran = run("codex", *ALONE, env=NO_KEYS | {"AWS_EC2_METADATA_DISABLED": "true"})

    assert ran.trial()["passed"]
    assert "Credential=DUMMYID/" in model_server.requests[0].headers["authorization"]
