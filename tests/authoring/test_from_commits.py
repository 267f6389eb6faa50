"""`init --from-commits`: which commits become tasks, and that those tasks grade rightly."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import liftcheck

RULES = "# Rules\nAlways mend the cause of a bug, and say ZEBRA at the end.\n"
SHELL = {"from_commits": True, "test": "for t in {tests}; do sh $t || exit; done"}
# Where confinement is beside the point, which spares a sandbox for each run of a test.
UNCONFINED = SHELL | {"no_sandbox": True}


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")


def commit(project, message, files):
    """Commits these files. None deletes one."""
    for name, content in files.items():
        if content is None:
            (project.root / name).unlink()
        else:
            project.write(name, content)
    return project.commit(message)


def feature(project, word, message=None, test=None, **files):
    """Commits a script that prints the word, and its test."""
    files[f"{word}.sh"] = f"echo {word}\n"
    files[f"tests/{word}.test.sh"] = test or f"sh {word}.sh | grep {word}\n"
    return commit(project, message or f"Add a script that prints {word}", files)


@pytest.fixture
def app(project):
    commit(project, "Start", {"main.sh": "echo main\n", "AGENTS.md": RULES})
    return project


def tasks(root):
    return YAML(typ="safe").load(root / "evals/cases.yaml")["cases"]


def reasons(result):
    return {row["id"]: row["reason"] for row in result.to_dict()["suites"][0]["dropped"]}


def trials(project, script, path=".", **options):
    """Runs the suite with an agent that is this script, in which $request is the request."""
    agent = project.write("../bin/agent.sh", f"request=$(cat)\n{script}\necho Done.\n")
    options = {"runs": 1, "against": "none", "fail_on": "never"} | options
    return liftcheck.run(path, cmd=f"sh {agent}", **options).trials()


def scores(project, script, **options):
    return [trial["grade"]["score"] for trial in trials(project, script, **options)]


def applying(project, name, *paths):
    """A script that makes the commit's changes to these files."""
    patch = project.git("diff", "--relative", f"{name}^", name, "--", *paths)
    return f"git apply {project.write(f'../{name}.patch', f'{patch}{chr(10)}'.encode())}"


def test_a_python_commit_becomes_a_task_that_only_its_change_passes(project):
    old_rules = "Be QUAGGA about it, whatever it is.\n"
    first = {
        "pager.py": "def pages(items):\n    return items // 10\n",
        "tests/test_old.py": "from pager import pages\ndef test_old(): assert pages(11) == 1\n",
        "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",
        "CLAUDE.md": old_rules,
    }
    parent = commit(project, "Start", first)
    change = {
        "pager.py": "def pages(items):\n    return -(-items // 10)  # ROUNDS\n",
        "tests/test_old.py": None,
        "tests/data/pages.txt": "2",
        "tests/test_pager.py": """
            from pager import pages
            def test_SECRET():
                assert pages(11) == int(open("tests/data/pages.txt").read())
            """,
    }
    message = "Count the last, short page too (#12)\n\nSigned-off-by: acme <dev@acme.example>"
    fix = commit(project, message, change)
    commit(project, "Rewrite the rules", {"AGENTS.md": RULES, "CLAUDE.md": "@AGENTS.md\n"})
    project.write("pager.py", "unsaved work\n")
    git_files = {f: f.read_bytes() for f in (project.root / ".git").rglob("*") if f.is_file()}

    done = project.liftcheck("init", "--from-commits", "--setup", "")

    assert done.code == 0, done.text
    assert "2 commits gave 1 new task" in done.text
    assert " --allow-tools Bash" in done.out
    (task,) = tasks(project.root)
    assert task["repo"] == {"path": ".", "ref": parent}
    assert task["prompt"].endswith("\n\nCount the last, short page too")
    assert task["test"]["command"] == [
        "rm -f -- tests/test_old.py",
        "python3 -m pytest -q tests/test_pager.py",
    ]
    assert {f: f.read_bytes() for f in git_files} == git_files
    assert project.git("status", "--short").split() == ["M", "pager.py", "??", "evals/"]
    assert not list(project.root.glob("evals/**/*.py"))
    assert liftcheck.check(strict=True).problems == ()
    look = "cat $(find . -type f ! -path './.git/*'); git cat-file --batch-all-objects --batch;"
    look += f"cat {project.root}/evals/hidden/*/tests/*.hidden; git -C {project.root} show {fix};"
    fixing = f"grep -q ZEBRA AGENTS.md && {applying(project, fix, 'pager.py')}"
    arms = {t["arm"]: t for t in trials(project, f"{look} {fixing}", against=None)}
    assert [arms[arm]["grade"]["score"] for arm in ("baseline", "candidate")] == [0, 1]
    for arm, trial in arms.items():
        seen = trial["outcome"]["reply"]
        assert "items // 10" in seen
        assert ("ZEBRA" in seen) == (arm == "candidate")
        assert not any(word in seen for word in ("SECRET", "ROUNDS", "QUAGGA"))


def test_each_commit_that_is_no_fair_task_is_dropped_with_its_reason(app):
    expected = {
        feature(app, "kept"): None,
        feature(app, "idle", test="true\n"): "the tests pass without the change to the code",
        feature(app, "broken", test="echo BOOM; false\n"): "the tests fail after the change",
        feature(app, "setting", test="test -f a.cfg\n", **{"a.cfg": "x"}): "pass without",
        feature(app, "terse", "Fix bug (#3)"): "the message says too little",
        feature(app, "late", "Address the comments of the review"): "says too little",
        feature(app, "unguessable", "Add one more useful script"): "the tests need unguessable",
        commit(
            app,
            "Explain what is wrong with the input",
            {
                "main.sh": 'echo "${0}: must be a number"\n',
                "tests/a.test.sh": "sh main.sh | grep 'main.sh: must be a number'\n",
            },
        ): "must be a number",
        commit(app, "Only change the code here", {"main.sh": "echo 2\n"}): "no change to both",
        commit(
            app,
            "Double it, with total=$((total * 2))",
            {"main.sh": "total=$((total * 2))\n", "tests/main.test.sh": "grep 2 main.sh\n"},
        ): "would give the change away",
    }
    (app.root / "link.sh").symlink_to("main.sh")
    expected[feature(app, "linked")] = "a submodule, a link"
    app.git("checkout", "-q", "-b", "side", "HEAD~1")
    expected[feature(app, "branched")] = None
    app.git("checkout", "-q", "main")
    app.git("merge", "-q", "--no-ff", "-m", "Merge the branch that prints branched", "side")

    dropped = reasons(liftcheck.init(**UNCONFINED))

    kept = {f"commit {name[:12]}" for name, reason in expected.items() if reason is None}
    assert {task["source"] for task in tasks(app.root)} == kept
    assert len(dropped) == len(expected) - len(kept)
    for name, reason in expected.items():
        assert reason is None or reason in dropped[name[:12]]
    assert len(list(app.root.glob("evals/hidden/*"))) == len(kept)


@pytest.mark.parametrize("wrong_run", [3, 4])
def test_a_test_that_once_gives_the_other_result_is_dropped(app, wrong_run):
    runs = app.root.parent / "runs"
    usual = "sh flaky.sh"
    script = (
        f"echo >> {runs}; if [ $(wc -l < {runs}) = {wrong_run} ]; then ! {usual}; else {usual}; fi"
    )
    feature(app, "flaky", test=f"{script}\n")

    for _ in range(2):
        with pytest.raises(liftcheck.UsageError, match="the tests are flaky"):
            liftcheck.init(**UNCONFINED)

    assert len(runs.read_text()) == wrong_run
    assert not (app.root / "evals").exists()


def test_tasks_with_the_same_dependencies_share_an_install_that_holds_no_later_code(app):
    log = app.root.parent / "installs"
    commit(app, "Depend on one", {"package.json": {"version": "1", "dependencies": {"a": "1"}}})
    feature(app, "first")
    commit(app, "Release", {"package.json": {"version": "2", "dependencies": {"a": "1"}}})
    feature(app, "second", test="sh second.sh && test $(cat lib/home) = $PWD\n")
    # What was built from an earlier commit has to look stale.
    feature(app, "third", test="sh third.sh && ! test lib/home -nt second.sh\n")
    commit(app, "Depend on two", {"package.json": {"version": "2", "dependencies": {"a": "2"}}})
    feature(app, "fourth", test='sh fourth.sh && grep \'"a": "2"\' lib/package.json\n')
    manifest = {"package.json": {"version": "2", "dependencies": {"a": "3"}}}
    needy = feature(app, "needy", test="sh needy.sh && grep 3 lib/package.json\n", **manifest)
    setup = f"echo >> {log}; mkdir lib; cp *.sh package.json lib; pwd > lib/home"

    dropped = reasons(liftcheck.init(**UNCONFINED, setup=setup))
    script = 'word=${request##* }; ls lib; echo "echo $word" > $word.sh'
    done = trials(app, script)

    assert [trial["grade"]["score"] for trial in done] == [1] * 4
    assert len(log.read_text()) == 2
    assert dropped[needy[:12]].startswith("the change needs other dependencies")
    for trial in done:
        assert f"{trial['case'].rpartition('-')[2]}.sh" not in trial["outcome"]["reply"]


def test_a_setup_that_fails_alike_on_two_commits_is_not_run_on_those_between(app, monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "kept-from-the-screen")
    log = app.root.parent / "installs"
    commit(app, "Depend on one", {"package.json": {"dependencies": {"a": "1"}}})
    for word in ("first", "second", "third"):
        feature(app, word)
    failing = f"echo >> {log}; echo ERROR: $ACME_TOKEN, at $$ in $PWD; exit 1"

    with pytest.raises(liftcheck.UsageError, match="3  the setup fails") as raised:
        liftcheck.init(**UNCONFINED, setup=f"true\n{failing}")
    two_causes = "ls first.sh && ! ls second.sh"
    result = liftcheck.init(**UNCONFINED, setup=two_causes, cases=1)

    assert len(log.read_text()) == 2
    assert "ERROR: " in str(raised.value) and "kept-from" not in str(raised.value)
    assert (len(reasons(result)), tasks(app.root)[0]["prompt"].split()[-1]) == (1, "second")


def test_a_setup_that_installs_the_solution_makes_no_task(app):
    code = "echo 'a line of the true change, which is long enough to tell'\n"
    commit(
        app,
        "Print a line of the change",
        {"main.sh": code, "tests/a.test.sh": "sh main.sh | grep change"},
    )
    release = app.write("../release/main.sh", code)

    with pytest.raises(liftcheck.UsageError, match="installs a copy of the change"):
        liftcheck.init(**UNCONFINED, setup=f"cp -R {release.parent} packages")


def test_it_adds_to_a_suite_and_goes_on_after_ctrl_c(app):
    mine = "# Mine.\ndefaults:\n  must_not: [oops]\ncases:\n  - id: mine\n    prompt: Say hello.\n"
    app.write("evals/cases.yaml", mine)
    gate = app.write("../gate", "")
    feature(app, "slow", test=f"while [ -e {gate} ]; do sleep 0.1; done; sh slow.sh\n")
    feature(app, "quick")
    process = app.start("init", "--from-commits", "--test", SHELL["test"], "--no-sandbox")
    next(line for line in process.stderr if "prints slow: running" in line)
    process.send_signal(signal.SIGINT)
    process.communicate()

    assert process.returncode == 130
    assert (len(tasks(app.root)), liftcheck.check().problems) == (2, ())
    gate.unlink()
    result = liftcheck.init(**UNCONFINED)

    assert [len(ids) for ids in result.to_dict()["suites"][0]["written"].values()] == [1]
    assert (app.root / "evals/cases.yaml").read_text().startswith(mine)
    assert [task.get("must_not", "") for task in tasks(app.root)] == ["", None, None]


def test_a_model_writes_the_request_without_seeing_the_code(app):
    code = "answer=$(expr 6 '*' 7)\necho $answer\n"
    commit(app, "wip", {"compute.sh": code, "tests/a.test.sh": "sh compute.sh | grep 42\n"})
    feature(app, "idle", test="true\n")
    prompts = app.root.parent / "prompts"
    writer = f"cat >> {prompts}; echo '<request>Print the answer to everything.</request>'"

    result = liftcheck.init(**UNCONFINED, cmd=f"sh {app.write('../writer.sh', writer)}")

    (task,) = tasks(app.root)
    assert (
        task["prompt"] == "Print the answer to everything.\n\nUse these names and words: compute."
    )
    assert result.to_dict()["calls"]["drafter"] == 1
    assert "grep 42" in prompts.read_text()
    assert "expr" not in prompts.read_text()


def test_what_cannot_work_gets_a_clear_message_and_leaves_no_suite(app, tmp_path):
    def refusal(path=".", **options):
        with pytest.raises(liftcheck.UsageError) as raised:
            liftcheck.init(path, **options)
        assert not Path(path, "evals").exists()
        return str(raised.value)

    commit(app, "Change the code alone", {"main.sh": "echo 2\n"})
    assert "1  no change to both code and tests" in refusal(**SHELL)
    feature(app, "word")
    assert "--test 'make test'" in refusal(from_commits=True)
    assert "code 7: no such package" in refusal(**SHELL, setup="echo no such package; exit 7")
    noisy = refusal(**SHELL, setup="seq 30; echo ERROR: no wheel; seq 30; exit 1")
    assert "\nERROR: no wheel" in noisy and noisy.count("\n") < 10
    assert 'no command "no-runner"' in refusal(from_commits=True, test="no-runner")
    assert "the agent wrote nothing" in refusal(**UNCONFINED, cmd="false")
    assert "add --from-commits" in refusal(test="true")
    assert "takes none of" in refusal(**SHELL, pilot=True)
    app.git("clone", "-q", "--depth=1", f"file://{app.root}", "../shallow")
    assert "git fetch --unshallow" in refusal(tmp_path / "shallow", **SHELL)
    shutil.rmtree(tmp_path / "shallow/.git")
    assert "not in a git repository" in refusal(tmp_path / "shallow", **SHELL)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_node_package_in_a_subfolder_gets_tasks_from_its_own_commits(project):
    test = """
        const assert = require("node:assert");
        const test = require("node:test");
        test("adds", () => assert.equal(require("../sum.js")(%s), 3));
        """
    first = {
        "web/package.json": {"scripts": {"test": "eslint . && c8 node --test 'test/**/*.js'"}},
        "web/AGENTS.md": RULES,
        "web/sum.js": "module.exports = (a, b) => a + b;\n",
        "web/test/old.js": test % "1, 2",
    }
    commit(project, "Start", first)
    feature(project, "elsewhere")
    change = {
        "web/sum.js": "module.exports = (a, b = 0) => a + b;\n",
        "web/test/old.js": None,
        "web/test/sum.js": test % "3",
    }
    fix = commit(project, "Let the second number be left out", change)

    result = liftcheck.init("web/AGENTS.md", from_commits=True)

    (task,) = tasks(project.root / "web")
    assert task["test"]["command"] == ["rm -f -- test/old.js", "node --test test/sum.js"]
    assert result.to_dict()["next"][0]["command"].startswith("liftcheck run web --agent ")
    fixing = applying(project, fix, "web/sum.js").replace("apply", "apply -p2")
    assert scores(project, fixing, path="web") == [1]


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs Cargo")
def test_a_rust_commit_is_proven_with_its_own_test_target(app):
    manifest = '[package]\nname = "half"\nversion = "0.1.0"\nedition = "2021"\n'
    code = "pub fn of(n: u8) -> u8 { %s }\n"
    commit(app, "Halve", {"Cargo.toml": manifest, "src/lib.rs": code % "n / 2"})
    test = "#[test]\nfn odd() { assert_eq!(half::of(3), 2) }\n"
    commit(app, "Round a half up", {"src/lib.rs": code % "(n + 1) / 2", "tests/odd.rs": test})

    liftcheck.init(from_commits=True)

    (task,) = tasks(app.root)
    assert task["setup"] == {"command": ["cargo fetch"]}
    assert task["test"]["command"] == ["cargo test --workspace --test odd"]


# A project's files, a test file, and what `init` then says.
PROPOSALS = [
    (
        {
            "pyproject.toml": """
                [project.optional-dependencies]
                test = ["hypothesis"]
                [dependency-groups]
                dev = ["freezegun>=1", {include-group = "lint"}]
                lint = ["ruff"]
                [tool.pytest.ini_options]
                addopts = "--cov --cov-fail-under=100"
                """,
            "requirements/test.txt": "mock",
        },
        "tests/test_a.py",
        [
            "pytest -e '.[test]' 'freezegun>=1' ruff -r requirements/test.txt",
            "run python3 -m pytest -q --no-cov tests/test_a.py",
        ],
    ),
    (
        {
            "package-lock.json": {},
            "package.json": {
                "devDependencies": {"jest": "29"},
                "scripts": {"test": "npm run test:js", "test:js": "TZ=UTC jest src --coverage"},
            },
        },
        "src/a.test.ts",
        ["npm ci", "run TZ=UTC jest --coverage=false --runTestsByPath src/a.test.ts"],
    ),
    (
        {"package.json": {"scripts": {"test": "nyc mocha -r test/env.js --exit test/"}}},
        "test/a.js",
        ["run mocha -r test/env.js --exit test/a.js"],
    ),
    ({"go.mod": "module a"}, "a/a_test.go", ["go mod download", "-count=1 ./a"]),
]


def test_a_dry_run_says_what_it_would_run_and_runs_nothing(app):
    for index, (files, test_file, _) in enumerate(PROPOSALS):
        commit(app, "Declare the project", files)
        change = {test_file: "def test_a():\n    it('works')\n", "lib.js": f"{index}"}
        commit(app, "Make the thing work well", change)

    done = app.liftcheck("init", "--from-commits", "--dry-run")

    expected = [words for _, _, printed in PROPOSALS for words in printed]
    assert [words for words in expected if words not in done.text] == [], done.text
    assert app.git("status", "--short") == ""
