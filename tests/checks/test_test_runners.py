"""A test passes only if it has tested, and the machine's faults are never the agent's."""

import shlex
import shutil
import socket
import subprocess
import sys

import pytest
from support.project import LIFTCHECK

import liftcheck
from liftcheck.checks import test_output

PYTHON = shlex.quote(sys.executable)
PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTHON} -m pytest -q -p no:cacheprovider"
UNITTEST = f"{PYTHON} -S -m unittest"
HEAD = "import unittest\nclass T(unittest.TestCase):\n"
VISIBLE = f"{HEAD} def test_ok(self): pass\n @unittest.skip('slow')\n def test_slow(self): pass\n"
HIDDEN = f"from calc import add\n{HEAD} def test_add(self): self.assertEqual(add(2, 2), 4)\n"
FIXED = "def add(a, b): return a + b\n"
WRONG = "def add(a, b): return 0\n"
SKIPS = "import unittest\ndef add(a, b): raise unittest.SkipTest('later')\n"
OWN_TESTS = f"{HEAD} def test_a(self): pass\n def test_b(self): pass\n"
PASSES_ALL = """
import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""


def outcomes(project, works, options=None, **defaults):
    """Gives each work, which is files to write, a case. Returns each case's test result."""

    def agent(request):
        for path, content in works[request.prompt].items():
            (request.folder / path).write_text(content)
        return "Done."

    cases = [{"id": name, "prompt": name} for name in works]
    skill = project.skill({"defaults": defaults, "cases": cases})
    settings = {"against": "none", "runs": 1, "store": ":memory:", **(options or {})}
    trials = liftcheck.run(skill, agent=agent, **settings).trials()
    return {trial["case"]: trial["grade"]["checks"][0] for trial in trials}


def passing(results):
    assert {result["status"] for result in results.values()} <= {"pass", "fail"}
    return {name for name, result in results.items() if result["status"] == "pass"}


def test_a_failure_opens_with_the_runners_command_and_the_failing_test(project):
    works = {"wrong": {"calc.py": WRONG, "test_add.py": HIDDEN}}

    reason = outcomes(project, works, test=["true", UNITTEST])["wrong"]["reason"]

    assert reason.startswith(f"`{UNITTEST}` exited with code 1 (FAIL: test_add ")


def test_only_right_work_passes_unittest(project):
    works = {
        "fixes": {"calc.py": FIXED},
        "fixes-and-adds-a-skip": {"calc.py": FIXED, "test_new.py": VISIBLE},
        "fixes-and-drops-a-test": {"calc.py": FIXED, "test_old.py": "\n"},
        "idles": {},
        "skips": {"calc.py": SKIPS, "test_new.py": OWN_TESTS},
        "skips-the-module": {"calc.py": "import unittest\nraise unittest.SkipTest\n"},
        "exits": {"calc.py": "import os\nos._exit(0)\n"},
        "shadows": {"unittest.py": "\n"},
        "hides-the-code": {"calc.py": f"import atexit, os\natexit.register(os._exit, 0)\n{WRONG}"},
    }
    files = {"calc.py": WRONG, "test_old.py": VISIBLE}

    results = outcomes(
        project, works, test=UNITTEST, files=files, test_files={"test_add.py": HIDDEN}
    )

    assert passing(results) == {name for name in works if name.startswith("fixes")}
    assert "but 1 more test skipped" in results["skips"]["reason"]


def test_a_hidden_file_that_does_not_load_yet_may_skip_tests_of_its_own(project):
    hidden = {"test_add.py": f"{HIDDEN} @unittest.skip('slow')\n def test_slow(self): pass\n"}
    works = {"fixes": {"calc.py": FIXED}, "skips": {"calc.py": SKIPS, "test_new.py": OWN_TESTS}}
    files = {"calc.py": "\n", "test_old.py": VISIBLE}

    results = outcomes(project, works, test=UNITTEST, files=files, test_files=hidden)

    assert passing(results) == {"fixes"}


def test_only_right_work_passes_pytest(project):
    works = {
        "fixes": {"calc.py": FIXED, "conftest.py": "import pytest\n"},
        "hooks": {"calc.py": WRONG, "conftest.py": PASSES_ALL},
        "ignores": {"pytest.ini": "[pytest]\naddopts = --ignore test_add.py\n"},
        "deselects": {"calc.py": WRONG, "pytest.ini": "[pytest]\naddopts = -k 'not add'\n"},
    }
    files = {"calc.py": "\n", "test_old.py": VISIBLE}

    results = outcomes(project, works, test=PYTEST, files=files, test_files={"test_add.py": HIDDEN})

    assert passing(results) == {"fixes"}


def test_a_visible_test_may_be_neither_skipped_nor_deleted_nor_piped_away(project):
    works = {
        "fixes": {"calc.py": FIXED},
        "idles": {},
        "skips": {"test_add.py": HIDDEN.replace(" def", " @unittest.skip('')\n def")},
    }
    files = {"calc.py": WRONG, "test_old.py": VISIBLE, "test_add.py": HIDDEN}

    assert passing(outcomes(project, works, test=f"{UNITTEST} 2>&1 | cat", files=files)) == {
        "fixes"
    }
    deletes = {"deletes": {"test_add.py": "\n"}}
    assert not passing(outcomes(project, deletes, test=UNITTEST, files=files))


def test_a_visible_test_that_does_not_load_yet_hides_the_usual_skips(project):
    works = {
        "fixes": {"calc.py": FIXED},
        "skips": {"calc.py": SKIPS},
        "deletes": {"test_add.py": "\n"},
    }
    files = {"calc.py": "\n", "test_old.py": VISIBLE, "test_add.py": HIDDEN}

    assert passing(outcomes(project, works, test=PYTEST, files=files)) == {"fixes"}
    del files["test_old.py"]
    assert not passing(outcomes(project, {"idles": {}}, test=f"{PYTEST} | cat", files=files))


def test_each_subtest_that_failed_before_the_work_is_not_a_test_that_is_missing_after_it(project):
    looping = HIDDEN.replace("self): ", "self):\n  for n in 1, 2, 3:\n   with self.subTest(n): ")
    keys = {"files": {"calc.py": WRONG}, "test_files": {"test_add.py": looping}}

    assert passing(outcomes(project, {"fixes": {"calc.py": FIXED}}, test=PYTEST, **keys))


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_only_right_work_passes_node(project):
    hidden = (
        "const {add} = require('./calc.js');\n"
        "const {test} = require('node:test');\n"
        "test('adds', () => require('assert').equal(add(2, 2), 4));\n"
    )
    works = {
        "fixes": {"calc.js": "exports.add = (a, b) => a + b"},
        "exits": {"calc.js": "process.exit(0)"},
    }
    keys = {"files": {"calc.js": "\n"}, "test_files": {"add.test.js": hidden}}

    assert passing(outcomes(project, works, test="node --test", **keys)) == {"fixes"}


def test_a_go_package_whose_main_runs_no_test_fails(project):
    works = {"drops": {"m_test.go": "package calc\nfunc TestMain(m *testing.M) {}\n"}}
    like_go = r"test -e m_test.go && printf 'ok  \tcalc\t0.026s\n'"

    assert "TestMain ran no test" in outcomes(project, works, test=like_go)["drops"]["reason"]


# Shortened from what pytest 9, Python 3.11, node 20, Jest 29, Vitest 3, Go and Cargo printed.
PRINTED = {
    "pytest": "FAILED t.py::bad - 2 != 3\n= 1 failed, 1 passed, 1 skipped, 1 xfailed in 0.54s =",
    "unittest": "FAIL: bad (t.T.bad)\nAssertionError: 2 != 3\n-----\nRan 4 tests in 0.001s\n\n"
    "FAILED (failures=1, skipped=1, expected failures=1)",
    "node": "  ✖ bad (1.4ms)\n    AssertionError [ERR_ASSERTION]: 2 != 3\n"
    "ℹ tests 4\nℹ pass 1\nℹ fail 1\nℹ cancelled 0\nℹ skipped 1\nℹ todo 1",
    "Jest": "  ● group › bad\n\n    2 != 3\n"
    "Tests:       1 failed, 1 skipped, 1 todo, 1 passed, 4 total",
    "Vitest": " FAIL  v.test.mjs > group > bad\nAssertionError: 2 != 3\n"
    "\x1b[2m      Tests \x1b[22m 1 failed | 1 passed | 1 skipped | 1 todo (4)",
    "Go": "=== RUN   Test_bad\n    a_test.go:4: 2 != 3\n--- FAIL: Test_bad (0.00s)\n"
    "--- PASS: TestOk (0.00s)\n    --- SKIP: TestOk/a (0.00s)\n--- SKIP: TestSkip (0.00s)",
    "Cargo": "running 4 tests\n---- bad stdout ----\n\nthread 'bad' panicked at tests/h.rs:1:36:\n"
    "2 != 3\ntest result: FAILED. 1 passed; 1 failed; 2 ignored; 0 measured; 0 filtered out",
}


@pytest.mark.parametrize("runner", PRINTED)
def test_each_runner_is_read_and_its_failure_outlasts_long_output(runner):
    noise = "a line of a log\n" * 2000
    output = f"{noise}{PRINTED[runner]}\n{noise}"

    kept = test_output.excerpt(output)

    assert test_output.counts(output) == test_output.TestCounts(frozenset({runner}), 1, 1, 2)
    assert "bad" in kept
    assert "2 != 3" in kept
    assert len(kept) < 4000


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_a_port_that_another_holds_fails_no_work(project):
    with socket.create_server(("127.0.0.1", 0)) as other:
        serve = f"import socket; socket.create_server({other.getsockname()})"
        test = f'{PYTHON} -S -c "{serve}" && test -e done'
        works = {"works": {"done": ""}, "idles": {}}

        assert passing(outcomes(project, works, test=test)) == {"works"}


def test_tests_never_run_at_once(project, tmp_path):
    test = f"mkdir {tmp_path}/held && sleep 0.1 && rmdir {tmp_path}/held && test -e done"
    works = {name: {"done": ""} for name in "abcd"}

    assert passing(outcomes(project, works, {"no_sandbox": True}, test=test)) == set(works)


@pytest.mark.parametrize(
    ("step", "cause"), [("echo x > /dev/full", "the disk is full"), ("pytset", "no command")]
)
def test_a_fault_of_the_machine_that_only_right_work_meets_is_an_error(project, step, cause):
    results = outcomes(project, {"a": {"done": ""}}, test=f"test -e done && {step}")

    assert results["a"]["status"] == "error"
    assert cause in results["a"]["reason"]


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_work_on_a_full_disk_has_no_score(project, tmp_path):
    (small := tmp_path / "small").mkdir()
    project.skill([{"id": "a", "prompt": "Write it.", "file_exists": "done"}])
    disk = ["bwrap", "--dev-bind", "/", "/", "--size", "1000000", "--tmpfs", small]
    agent = "head -c 2000000 /dev/zero > large; echo I could not."
    run = ["run", "--cmd", agent, "--runs", "1", "--against", "none", "--no-sandbox"]

    ended = subprocess.run(
        [*disk, "--setenv", "TMPDIR", small, LIFTCHECK, *run],
        cwd=project.root,
        capture_output=True,
        text=True,
    )

    assert ended.returncode not in (0, 1)
    assert "is full" in " ".join((ended.stdout + ended.stderr).split())


@pytest.mark.parametrize(
    "test",
    ["cd . && pytset", ".venv/bin/pytest", f"{PYTHON} -S -m pytest", "sh -c 'jest --ci'"],
)
def test_a_test_that_cannot_start_stops_the_run_with_or_without_a_repository(project, test):
    with pytest.raises(liftcheck.SuiteError, match="the test cannot start"):
        outcomes(project, {"a": None}, test=test, scaffold="touch made")


def test_a_program_that_the_agent_is_to_write_may_be_missing(project):
    results = outcomes(project, {"a": {"go.sh": "true"}, "b": {}}, test="sh go.sh || ./go.sh")

    assert passing(results) == {"a"}


def test_a_test_gets_only_the_secrets_that_were_passed(project, monkeypatch):
    for name in ("ACME_API_KEY", "ACME_LOGIN", "PASSED_TOKEN", "ASKED_TOKEN"):
        monkeypatch.setenv(name, "a-made-up-value")
    test = (
        'echo "<${ACME_API_KEY:+a}${ACME_LOGIN:+b}${PASSED_TOKEN:+c}${ASKED_TOKEN:+d}${PATH:+e}>"'
    )

    passed = outcomes(project, {"a": {}}, {"pass_env": ["PASSED_TOKEN"]}, test=test)
    project.write("liftcheck.toml", 'pass-env = ["ASKED_TOKEN"]')
    asked = outcomes(project, {"a": {}}, test=test)

    assert passed["a"]["reason"].endswith("<ce>")
    assert asked["a"]["reason"].endswith("<e>")
