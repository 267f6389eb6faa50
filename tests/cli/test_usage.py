import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.project import LIFTCHECK
from support.simple import Logged, Obedient, cases

import liftcheck
from liftcheck.cli import app


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--case", "case-9"], '--case "case-9" matches no case'),
        (["--case", "case-1,nope"], '--case "nope" matches no case'),
        (["--tag", "slow"], '--tag "slow" matches no tag'),
        (["--runs", "0"], '--runs cannot be "0"'),
        (["--jobs", "many"], '--jobs cannot be "many"'),
        (["--timeout", "nan"], '--timeout cannot be "nan"'),
        (["--fail-on", "sometimes"], "use worse, regression"),
        (["--shard", "3/2"], "I from 1 to N"),
        (["--agent", "openai"], "--agent cannot go with --cmd"),
        (["--baseline", "latest"], "there are no runs"),
        (["--subject", "nowhere"], "--subject nowhere does not exist"),
        (["--out", "skills/tidy/SKILL.md/out"], "cannot write to --out"),
        (["--max-cost", "1"], "is unknown, so --max-cost cannot limit it"),
        (["nowhere"], "nowhere does not exist"),
    ],
)
def test_bad_usage_is_explained_and_costs_nothing(project, arguments, message):
    project.skill(cases(2))
    agent = Logged(project)

    done = project.liftcheck("run", "--cmd", agent.command, *arguments)

    assert (done.code, done.out, agent.calls) == (2, "", 0)
    assert message in done.text


def test_a_paid_agent_or_judge_is_never_picked_silently(project):
    project.skill(cases(1, judge=["It is polite."]))
    keys = {"ANTHROPIC_API_KEY": "sk-ant-dummy-0123456789"}

    no_agent = project.liftcheck("run", env=keys)
    no_judge = project.liftcheck("run", "--cmd", "cat", env=keys)

    assert (no_agent.code, no_judge.code) == (2, 2)
    assert "add --agent" in no_agent.text
    assert "add --judge" in no_judge.text


def test_a_models_name_in_place_of_the_agent_gets_the_right_spelling(project, run):
    project.skill(cases(1))

    with pytest.raises(liftcheck.UsageError, match="as in anthropic:claude-haiku-4-5"):
        run(agent="claude-haiku-4-5")


def test_an_invalid_suite_stops_the_run_before_any_call(project):
    project.skill("- id: a\n  prompt: Hi\n  must_kep: [x]\n")
    agent = Logged(project)

    done = project.liftcheck("run", "--cmd", agent.command)

    assert (done.code, agent.calls) == (2, 0)
    assert "skills/tidy/evals/cases.yaml:3:" in done.err


def test_a_suite_with_no_subject_runs_only_when_asked_for_one_arm(project, run):
    project.write("evals/cases.json", cases(1))

    with pytest.raises(liftcheck.UsageError, match="--against none"):
        run(agent=Obedient())

    assert run(agent=Obedient(), against="none")["arms"]["candidate"]["scored"] == 2


def test_settings_give_defaults_and_flags_win(project, run):
    project.skill(cases(1))
    project.write("liftcheck.toml", 'cmd = "echo good"\nruns = 3\n')

    assert run()["arms"]["candidate"]["passed"] == 3
    assert run(runs=1)["arms"]["candidate"]["passed"] == 1
    assert run(agent=Obedient())["arms"]["candidate"]["passed"] == 0


def test_the_demo_ignores_the_settings_of_a_repository_that_it_is_installed_in(project):
    packages = project.root / ".venv/site-packages"
    shutil.copytree(Path(liftcheck.__file__).parent, packages / "liftcheck")
    project.write(".gitignore", ".venv\n")
    project.write("liftcheck.toml", 'model = "gpt-4o"\ntag = "slow"\nagainst = "HEAD"\n')

    plan = project.liftcheck("demo", "--dry-run", "--json", env={"PYTHONPATH": str(packages)}).json

    assert (plan["agent"], plan["baseline"], len(plan["cases"])) == ("local", "without", 13)
    assert "SmolLM2" in plan["model"]


def test_a_misspelt_keyword_is_a_type_error(project, run):
    project.skill(cases(1))

    with pytest.raises(TypeError, match="did you mean 'runs'"):
        run(agent=Obedient(), run=3)


@pytest.mark.parametrize("command", ["--help", "check"])
def test_the_free_commands_import_nothing_heavy(project, command):
    project.skill(cases(2))

    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "liftcheck", command],
        cwd=project.root,
        capture_output=True,
        text=True,
        check=True,
    )

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"anthropic", "openai", "mcp", "numpy", "jinja2", "mistralrs"}


def test_the_help_of_run_opens_with_ten_flags_and_no_commands_summary_is_cut(project):
    _, *groups = re.split(r"\n\n(?=\S.*:\n)", project.liftcheck("run", "--help").out)
    first, *others = (re.findall(r"^  (--[\w-]+)", group, re.MULTILINE) for group in groups)
    flags = [flag for group in (first, *others) for flag in group]

    assert len(first) == 10 and {"--agent", "--against", "--dry-run", "--max-cost"} <= set(first)
    assert len(others) <= 6
    assert sorted(flags) == sorted(option.opts[0] for option in app.commands["run"].params[1:])
    assert "..." not in project.liftcheck("--help").out.partition("Commands:")[2]


def test_the_shell_completes_commands_and_flags(project):
    script = project.liftcheck("completion", "bash").out
    typing = (
        "COMP_WORDS=(liftcheck run --ag); COMP_CWORD=2\n"
        f"_liftcheck_completion {LIFTCHECK}; echo ${{COMPREPLY[@]}}"
    )

    offered = subprocess.run(["bash", "-c", script + typing], capture_output=True, text=True)

    assert offered.stdout.split() == ["--agent", "--against"]


def test_an_installed_package_can_add_an_agent_and_a_check(project):
    project.skill([{"id": "loud", "prompt": "Hi", "shouts": True}])
    project.write(
        "../site/acme_evals.py",
        """
        def agent(request):
            return "HELLO" if request.instructions else "hello"

        def shouts(wanted, transcript):
            return transcript.reply.isupper() == wanted
        """,
    )
    project.write("../site/acme_evals-1.dist-info/METADATA", "Name: acme-evals\nVersion: 1\n")
    project.write(
        "../site/acme_evals-1.dist-info/entry_points.txt",
        """
        [liftcheck.agents]
        acme = acme_evals:agent
        [liftcheck.checks]
        shouts = acme_evals:shouts
        """,
    )
    # The first folder cannot even be looked at, as one without permission cannot.
    installed = {"PYTHONPATH": f"/{'x' * 300}:{project.root.parent / 'site'}"}

    done = project.liftcheck("run", "--agent", "acme", "--runs", 1, "--json", env=installed)

    assert done.json["lift"]["estimate"] == 1


def test_a_command_can_be_given_as_a_list_of_arguments(project, run):
    project.skill(cases(1, equals="a good $day"))

    result = run(cmd=["echo", "a good $day"], against="none", runs=1)

    assert result["arms"]["candidate"]["pass_rate"] == 1
