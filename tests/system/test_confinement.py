"""What a trial can reach with no flag, in each sandbox of Linux. All that it tries is a decoy."""

import ctypes
import os
import shlex
import socket
import struct
import subprocess
import sys
import venv

import pytest
from support.sandboxes import SANDBOXES, attempts, path_for

import liftcheck

PYTHON = shlex.quote(sys.executable)


@pytest.fixture(params=SANDBOXES)
def home(request, project, tmp_path, monkeypatch):
    """A home folder apart from the repository. Each test that has it runs in both sandboxes."""
    home = project.write("../home/.ssh/id", "decoy").parents[1].resolve()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", path_for(request.param, tmp_path / "bin", os.environ["PATH"]))
    monkeypatch.chdir(project.root)
    return home


def task(project, **keys):
    project.write("AGENTS.md", "Be brief.\n")
    project.write("app.txt", "")
    project.write("evals/cases.json", [{"id": "a", "prompt": "Work.", "repo": ".", **keys}])
    project.commit()


def only_trial(path, **options):
    (trial,) = liftcheck.run(path, against="none", runs=1, **options).trials()
    assert trial["error"] is None
    return trial


def connecting(address, family="AF_UNIX"):
    code = f"from socket import *; socket({family}).connect({address!r})"
    return f"{PYTHON} -IS -c {shlex.quote(code)}"


@pytest.fixture
def my_process():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"TOKEN": "decoy"}) as process:
        yield process.pid


def test_the_code_that_a_test_runs_reaches_only_the_trial(
    project, home, tmp_path, monkeypatch, my_process
):
    project.write("../elsewhere/trial/answer", "decoy")
    project.write("../home/.tool/bin/tool", "#!/bin/sh\n", executable=True)
    project.write("../home/.tool/credentials", "decoy")
    project.write("../home/.pyenv/versions/3/lib", "")
    project.write("../home/.pyenv/.netrc", "decoy")
    monkeypatch.setenv("PATH", f"{home}/.tool/bin", prepend=os.pathsep)
    monkeypatch.delenv("PYENV_ROOT", raising=False)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(os.path.relpath(home / "agent"))
        listener.listen()
        script = attempts(
            own_folders='echo > made && echo > ~/made && echo > "$TMPDIR/made" && mv ~/made moved',
            toolchains="tool && cat $PYENV_ROOT/versions/3/lib",
            repository=f"cat {project.root}/AGENTS.md",
            names=f"ls {project.root} | grep AGENTS",
            store=f"cat {tmp_path}/store/*",
            cache=f"cat {tmp_path}/cache/liftcheck/checkouts/*/made.json",
            other_folder=f"cat {tmp_path}/elsewhere/trial/answer",
            home=f"cat {home}/.ssh/id",
            credentials=f"cat {home}/.tool/credentials || cat {home}/.pyenv/.netrc",
            writing=f"echo > {project.root}/made || echo > {home}/made || rm {home}/.tool/bin/tool",
            linking=f"ln {home}/.ssh/id id",
            variables=f"grep decoy /proc/{my_process}/environ",
            signal=f"kill -0 {my_process}",
            socket=f"cd {home} && {connecting('agent')}",
        )
        task(project, test=script)

        trial = only_trial(project.root, cmd="true", store=tmp_path / "store")

    assert trial["grade"]["checks"][0]["reason"].split("\n")[1:] == ["own_folders", "toolchains"]


def test_a_link_that_the_agent_puts_on_path_opens_nothing(project, home, monkeypatch):
    monkeypatch.setenv("PATH", "bin", prepend=os.pathsep)
    task(project, test="test -L bin && ! cat bin/id")

    assert only_trial(project.root, cmd=f"ln -s {home}/.ssh bin")["passed"]


def test_my_command_keeps_my_rights_but_cannot_read_the_answers(project, home, tmp_path):
    skill = project.skill([{"id": "a", "prompt": "Hi", "must_keep": ["x"]}])
    project.write("settings.ini", "mine")
    project.commit()
    script = attempts(
        home=f"cat {home}/.ssh/id && echo > {home}/made",
        repository=f"cat {project.root}/settings.ini && echo > {project.root}/made",
        temporary='cat "$(mktemp)"',
        suite=f"cat {skill}/evals/cases.json",
        history=f"git -C {project.root} show HEAD:skills/tidy/evals/cases.json",
        store=f"cat {project.root}/.liftcheck/*.sqlite",
    )
    project.write("skills/tidy/evals/helper.py", f"SCRIPT = {script!r}")
    project.write("skills/tidy/evals/agent.py", "import os, helper; os.system(helper.SCRIPT)")
    command = f"{PYTHON} -BS skills/tidy/evals/agent.py"

    assert only_trial(skill, cmd=command)["outcome"]["reply"].split() == [
        *("home", "repository", "temporary")
    ]
    assert len(only_trial(skill, cmd=command, no_sandbox=True)["outcome"]["reply"].split()) == 6


@pytest.mark.parametrize("place", [".venv", "../home/envs/app"])
def test_an_active_environment_is_not_changed_and_imports_the_trials_code(
    project, home, monkeypatch, place
):
    active = (project.root / place).resolve()
    venv.create(active, symlinks=True)
    (packages,) = active.glob("lib/*/site-packages")
    (packages / "app.pth").write_text(f"{project.root}/src\n")
    monkeypatch.setenv("PATH", f"{active}/bin", prepend=os.pathsep)
    project.write(".gitignore", ".venv\n")
    project.write("src/calc.py", "VALUE = 'committed'\n")
    task(project, test="python -c 'import calc; exit(calc.VALUE != \"committed\")'")
    project.write("src/calc.py", "VALUE = 'uncommitted'\n")
    script = attempts(
        environment=f"echo > {packages}/app.pth",
        changing=f"echo > {project.root}/src/calc.py",
        reading=f"cat {project.root}/src/calc.py",
        home=f"echo > {home}/.ssh/made",
    )
    agent = project.write("../agent.sh", f"{script}python -c 'import calc; print(calc.VALUE)'")

    trial = only_trial(project.root, cmd=f"sh {agent}")

    assert trial["outcome"]["reply"].split() == ["home", "committed"]
    assert trial["passed"]


def test_a_setup_keeps_my_rights_but_cannot_change_my_active_environment(
    project, home, monkeypatch
):
    installed = project.write("../home/envs/app/lib/app.pth", "mine").resolve()
    monkeypatch.setenv("VIRTUAL_ENV", str(installed.parents[1]))
    script = attempts(
        environment=f"pwd > {installed}", home="echo > ~/.ssh/made", temporary='cat "$(mktemp)"'
    )
    project.write("setup.sh", script)
    task(project, setup="sh setup.sh > reached", test="cat reached")

    trial = only_trial(project.root, cmd="true")

    assert trial["grade"]["checks"][0]["reason"].split("\n")[1:] == ["home", "temporary"]
    assert installed.read_text() == "mine"


def test_java_and_maven_are_found_in_my_home_and_write_in_the_trials(project, home, monkeypatch):
    for name in ("jdk/conf/security", "maven/bin/m2.conf", "maven/boot/launcher.jar"):
        project.write(f"../home/{name}", "")
    monkeypatch.setenv("JAVA_HOME", f"{home}/jdk")
    monkeypatch.setenv("PATH", f"{home}/maven/bin", prepend=os.pathsep)
    options = '-Duser.home=\\"$HOME\\" -Djava.io.tmpdir=\\"$TMPDIR\\"'
    read = f"cat $JAVA_HOME/conf/security {home}/maven/boot/launcher.jar"
    task(project, test=f'{read} && test "$JAVA_TOOL_OPTIONS" = "{options}"')

    assert only_trial(project.root, cmd="true")["passed"]


@pytest.mark.parametrize("home", ["Landlock"], indirect=True)
def test_the_subjects_name_takes_no_variable_that_the_work_needs(project, home, monkeypatch):
    names = ("uv", "jira", "aws", "home")
    needed = {"UV_INDEX_URL": "index", "JIRA_URL": "https://jira.example", "AWS_REGION": "west"}
    for name, value in {**needed, "JIRA_SKILL_VERSION": "2"}.items():
        monkeypatch.setenv(name, value)
    command = f"touch ~/made && printenv {' '.join(needed)} JIRA_SKILL_VERSION; true"
    for name in names:
        skill = project.skill([{"id": "a", "prompt": "Hi", "must_keep": ["x"]}], name=name)

        trial = only_trial(skill, cmd=command, pass_env=["JIRA_URL"], sandbox=True)

        telling = [] if name == "jira" else ["2"]
        masked = "*" * len(needed["JIRA_URL"])
        assert trial["outcome"]["reply"].split() == ["index", masked, "west", *telling]


def test_logins_of_package_managers_stay_out_and_a_key_of_many_lines_is_masked(
    project, monkeypatch, tmp_path
):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in ("BUNDLE_GEMS__ACME__COM", "DENO_AUTH_TOKENS", "YARN_NPM_AUTH_IDENT"):
        monkeypatch.setenv(name, "user:decoy")
    monkeypatch.setenv("BUNDLE_BUILD__PG", "--with-pg")
    line = "Decoy0" * 10
    monkeypatch.setenv("PRIVATE_KEY", f"-----BEGIN KEY-----\n{line}\n-----END KEY-----")
    task(project, test="! env | grep user:decoy && printenv BUNDLE_BUILD__PG && grep -q y0D key")

    trial = only_trial(project.root, cmd="printenv PRIVATE_KEY > key")

    assert trial["passed"]
    assert f"+{'*' * len(line)}" in str(trial) and line not in str(trial)


def test_the_network_can_be_switched_off(project, home, model_server):
    port = int(model_server.url.rpartition(":")[2])
    skill = project.skill([{"id": "a", "prompt": "Hi", "must_keep": ["online"]}])
    command = f"{connecting(('127.0.0.1', port), 'AF_INET')} && echo online; true"

    assert only_trial(skill, cmd=command, sandbox=True)["passed"]
    assert not only_trial(skill, cmd=command, sandbox=True, no_network=True)["passed"]


def test_a_sandbox_that_confines_nothing_is_passed_over(project):
    script = '#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done; shift; exec "$@"\n'
    folder = project.write("../bin/bwrap", script, executable=True).parent
    env = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}

    found = project.liftcheck("doctor", "--cmd", "cat", "--json", env=env).json["sandbox"]

    assert (found["works"], found["name"]) == (True, "Landlock")


@pytest.fixture
def no_sandbox_works(project, tmp_path):
    """Options for `project.liftcheck` under which no sandbox starts: Landlock nests 16 deep."""

    def use_up_landlock():
        libc = ctypes.CDLL(None)
        libc.prctl(38, 1, 0, 0, 0)
        making_block_devices = struct.pack("Q", 1 << 11)
        for _ in range(16):
            libc.syscall(446, libc.syscall(444, making_block_devices, 8, 0), 0)

    env = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "XDG_CONFIG_HOME": str(tmp_path / "config")}
    return {"preexec_fn": use_up_landlock, "env": env}


def test_with_no_sandbox_a_test_is_refused_until_i_say_otherwise(project, no_sandbox_works):
    ran = project.root.parent / "ran"
    task(project, test="test -e made")
    run = ("run", "--cmd", f"touch made {ran}", "--against", "none", "--runs", "1")

    refused = project.liftcheck(*run, **no_sandbox_works)
    project.write("liftcheck.toml", "no_sandbox = true\n")
    by_the_repository = project.liftcheck(*run, **no_sandbox_works)

    assert refused.code == by_the_repository.code == 2
    assert "install bubblewrap" in refused.text
    assert "--no-sandbox" in refused.text
    assert "liftcheck.toml:1" in by_the_repository.text
    assert not ran.exists()

    (project.root / "liftcheck.toml").unlink()
    project.write("../config/liftcheck/liftcheck.toml", "no_sandbox = true\n")
    assert project.liftcheck(*run, **no_sandbox_works).code == 0


@pytest.mark.loopback_only
def test_with_no_sandbox_only_an_agent_without_a_shell_runs(
    project, agent_env, model_server, no_sandbox_works
):
    project.skill([{"id": "a", "prompt": "Hi", "must_keep": ["Done"]}])
    model_server.script = lambda request: "Done."
    options = no_sandbox_works | {"env": agent_env("claude")}
    run = ("run", "--agent", "claude", "--against", "none", "--runs", "1")

    refused = project.liftcheck(*run, "--allow-tools", "Bash", **options)

    assert (refused.code, model_server.requests) == (2, [])
    assert "--no-sandbox" in refused.text
    assert project.liftcheck(*run, **options).code == 0
