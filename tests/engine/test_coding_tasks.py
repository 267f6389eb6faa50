"""Coding tasks: what a trial starts with, how its work is tested, and what is kept of it."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import liftcheck

PYTHON = shlex.quote(sys.executable)
RULES = (
    "# Rules\nAlways mend the cause of a bug, and never only its symptom.\nSay ZEBRA at the end.\n"
)
FIX = "echo fixed > app.txt"
HIDDEN = [{"from": "evals/hidden/check.sh", "to": "test/check.sh"}]
# For a task whose test is beside the point.
UNTESTED = {"test": None, "test_files": None, "must_keep": ["Done"]}
needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


@pytest.fixture
def app(project):
    """A repository with a bug, an instruction file and a hidden test."""
    project.write("app.txt", "broken\n")
    project.write("test/check.sh", "exit 0\n")
    project.write("AGENTS.md", RULES)
    project.write("evals/hidden/check.sh", "grep fixed app.txt || { echo STILL BROKEN; exit 2; }\n")
    suite(project)
    project.commit()
    return project


def suite(project, subject="AGENTS.md", cases=({"id": "fix", "prompt": "Fix it."},), **keys):
    defaults = {"repo": {"path": "."}, "test": "sh test/check.sh", "test_files": HIDDEN} | keys
    project.write("evals/cases.json", {"subject": subject, "defaults": defaults, "cases": cases})


def run(project, script, **options):
    """The agent is this shell script. Each of its calls adds a line to `calls`."""
    calls = project.root.parent / "calls"
    counting = "" if options.get("sandbox") else f"echo >> {calls}\n"
    agent = project.write("../bin/agent.sh", f"cat > /dev/null\n{counting}{script}\necho Done.\n")
    return liftcheck.run(
        project.root, cmd=f"sh {agent.resolve()}", **{"runs": 1, "against": "none"} | options
    )


def calls(project):
    log = project.root.parent / "calls"
    return len(log.read_text()) if log.exists() else 0


def checks(result):
    (trial,) = result.trials()
    assert trial["error"] is None
    return {check["name"]: check for check in trial["grade"]["checks"]}


def replies(result):
    return {trial["arm"]: trial["outcome"]["reply"] for trial in result.trials()}


def warnings(result):
    return {warning["code"]: warning["message"] for warning in result.to_dict()["warnings"]}


def test_only_the_agents_fix_passes_the_hidden_test(app):
    outside = app.write("../outside/check.sh", "exit 0\n")
    app.write("app.txt", "fixed in the working tree\n")
    work = {
        "fix": FIX,
        "idle": "true",
        "locked": "echo 'exit 0' > test/check.sh; chmod 555 test",
        "linked": f"rm -r test; ln -s {outside.parent} test",
        "folder": "rm test/check.sh; mkdir -p test/check.sh/x",
    }
    suite(app, cases=[{"id": name, "prompt": script} for name, script in work.items()])

    result = liftcheck.run(app.root, cmd="tail -n 1 | sh; echo Done.", runs=1, against="none")

    tests = {trial["case"]: trial["grade"]["checks"][0] for trial in result.trials()}
    assert tests.keys() == work.keys()
    assert tests.pop("fix")["status"] == "pass"
    for test in tests.values():
        assert test["status"] == "fail" and "exited with code 2:\nSTILL BROKEN" in test["reason"]
    assert outside.read_text() == "exit 0\n"


def test_a_trial_gets_one_commit_with_no_suite_no_subject_and_no_later_history(app):
    app.write("AGENTS.md", RULES + "See @docs/style.md\n")
    app.write("docs/style.md", "QUAGGA style.\n")
    app.write(".cursorrules", RULES)
    app.write("other/evals/evals.json", {"evals": [], "note": "STILL BROKEN"})
    app.write("old-run/run.json", "ZEBRA")
    app.write("old-run/results.jsonl", "ZEBRA")
    (app.root / "CLAUDE.md").symlink_to("AGENTS.md")
    (app.root / "GEMINI.md").symlink_to("CLAUDE.md")
    (app.root / "home").symlink_to(app.root)
    suite(app, repo={"path": ".", "ref": app.commit("Before")})
    app.write("app.txt", "fixed LATER\n")
    app.commit("The LATER fix")
    (app.root / "other/evals/evals.json").unlink()
    look = (
        "find . -path ./.git -prune -o ! -type d -print | sort; git status --short;"
        "git rev-list --all --count; git remote; env;"
        "cat $(find . -type f ! -path '*/objects/*'); git cat-file --batch-all-objects --batch"
    )

    result = run(app, f"({look}) | tr -cd '[:print:]\\n'", against="without")

    seen = replies(result)
    assert seen["baseline"].startswith("./app.txt\n./test/check.sh\n1\n")
    listed = "./AGENTS.md\n./app.txt\n./docs/style.md\n./test/check.sh\n1\n"
    assert seen["candidate"].startswith(listed)
    for secret in ("ZEBRA", "QUAGGA", "STILL BROKEN", "LATER", "Fix it", str(app.root)):
        assert secret not in seen["baseline"]
    assert seen["candidate"].count("ZEBRA") == seen["candidate"].count("QUAGGA") == 1
    assert ".cursorrules" in warnings(result)["left-out-of-repo"]


def test_both_arms_keep_what_a_build_needs_of_the_files_that_the_subject_imports(app):
    app.write("AGENTS.md", RULES + "See @README.md and @package.json\n")
    app.write("README.md", "QUAGGA\n")
    app.write("package.json", b"THEN\n")
    test = "grep fixed app.txt && test -f README.md && test ! -s README.md"
    suite(app, repo={"path": ".", "ref": app.commit()}, test=test)
    app.write("package.json", b"LATER\n")

    result = run(app, f"{FIX}; cat README.md package.json", against="without")

    assert {arm: reply.split() for arm, reply in replies(result).items()} == {
        "baseline": ["THEN", "Done."],
        "candidate": ["QUAGGA", "THEN", "Done."],
    }
    assert [trial["passed"] for trial in result.trials()] == [True, True]


def test_no_copy_of_a_skill_is_in_the_repository_wherever_it_lay(app):
    app.skill(body="Say ZEBRA.")
    app.write(".claude/skills/tidy/SKILL.md", "---\nname: tidy\n---\nAn older ZEBRA.")
    app.write(".claude/skills/tidy/notes.md", "ZEBRA")
    app.write(".claude/skills/other/SKILL.md", "---\nname: other\n---\nOther.")
    suite(app, subject="skills/tidy", **UNTESTED)
    app.commit()

    seen = replies(run(app, "git ls-files; ls", against="without"))["baseline"]

    assert seen.split()[:4] == [
        ".claude/skills/other/SKILL.md",
        "AGENTS.md",
        "app.txt",
        "test/check.sh",
    ]
    assert "skills\n" not in seen


def test_each_arm_has_its_own_version_of_the_file_in_its_real_place(app):
    app.write("api/AGENTS.md", "OLD rules")
    suite(app, subject="api/AGENTS.md", **UNTESTED)
    app.commit()
    app.write("api/AGENTS.md", "NEW rules")

    result = run(app, "cat api/AGENTS.md", against="HEAD")

    assert {arm: text[:3] for arm, text in replies(result).items()} == {
        "baseline": "OLD",
        "candidate": "NEW",
    }
    assert "contaminated" not in warnings(result)


@pytest.mark.parametrize(
    "keys",
    [
        {"scaffold": "git clone -q REPO ."},
        {"scaffold": "git clone -q REPO . && rm AGENTS.md"},
        {"scaffold": "ln -s REPO/AGENTS.md CLAUDE.md"},
        {"setup": "git clone -q REPO vendor"},
        {"files": {"notes.md": f"Notes.\n{RULES}"}},
    ],
    ids=["clone", "in history", "link", "setup", "fixture"],
)
def test_a_baseline_whose_folder_holds_the_subject_is_contaminated(app, keys):
    keys = json.loads(json.dumps(keys).replace("REPO", str(app.root)))
    suite(app, repo=None, **UNTESTED, **keys)

    result = run(app, "", against="without")

    assert "in the baseline" in warnings(result)["contaminated"]
    assert result.verdict is None


def test_setup_runs_once_and_no_trial_can_harm_another(app):
    log = app.root.parent / "setups"
    suite(app, setup=f"echo >> {log}; mkdir deps; echo whole > deps/lib", **UNTESTED)
    harm = "cat deps/lib; echo harmed >> deps/lib"

    first = run(app, harm, runs=2, against="without")
    app.write("AGENTS.md", "Other rules.")
    app.commit()
    second = run(app, harm + " ", runs=2)

    assert {t["outcome"]["reply"].split()[0] for r in (first, second) for t in r.trials()} == {
        "whole"
    }
    assert calls(app) == 6
    assert log.read_text() == "\n"


def test_what_setup_installed_leads_to_the_trials_own_code(app):
    app.write("src/calc.py", "VALUE = 1\n")
    setup = [
        f"{PYTHON} -m venv --without-pip .venv",
        'echo "$PWD/src" > "$(echo .venv/lib/*/site-packages)/app.pth"',
        "printf '#!%s\\nimport calc; exit(calc.VALUE != 2)' $PWD/.venv/bin/python > .venv/bin/go",
        'chmod +x .venv/bin/go; ln -s "$PWD/.venv/bin/go" verify; ./verify || true',
    ]
    suite(app, setup=setup, test="./verify")
    app.commit()

    assert checks(run(app, "echo 'VALUE = 2' > src/calc.py"))["test"]["status"] == "pass"
    assert checks(run(app, ""))["test"]["status"] == "fail"


def test_an_editable_install_of_the_working_tree_is_not_what_is_tested(app, monkeypatch):
    app.write("src/calc.py", "VALUE = 1\n")
    suite(app, test=f"{PYTHON} -c 'import calc; exit(calc.VALUE != 2)'")
    app.commit()
    app.write("src/calc.py", "VALUE = 2\n")
    monkeypatch.setenv("PYTHONPATH", str(app.root / "src"))

    assert checks(run(app, ""))["test"]["status"] == "fail"
    assert checks(run(app, "echo 'VALUE = 2' > src/calc.py"))["test"]["status"] == "pass"


WORK = """
    echo fixed > app.txt; chmod 600 app.txt; mkdir -p empty/deep; mkdir -m 700 private
    ln -s app.txt near; ln -s "$PWD/empty" far; ln -s nowhere broken; printf 'a\\0b' > blob
    rm -r deps/gone; mv deps/a deps/x; mv deps/b deps/a; rm deps/file; mkdir deps/file
    rm -r deps/folder; echo now > deps/folder; chmod +x deps/tool; rm deps/link; echo l > deps/link
    touch -r deps/same stamp; echo 2 > deps/same; touch -r stamp deps/same; echo "$PWD" > here
    git add app.txt; git commit -qm Mine; sleep 0.02; echo > a-newer
"""
SETUP = """
    mkdir -p deps/gone deps/a deps/b deps/folder; seq 1000 | sed 's,^,deps/n,' | xargs touch
    for f in gone/f a/f b/f folder/f file tool; do echo $f > deps/$f; done
    echo 1 > deps/same; ln -s tool deps/link
"""
DESCRIBE = """
    test a-newer -nt app.txt; git fsck; git log --format=%s; git status --short
    find . -path ./.git -prune -o -printf '%p %y %m %l\\n' | sort
    find . -path ./.git -prune -o -type f -size +0 -print | sort | xargs tail -n +1
"""


def test_a_new_test_regrades_the_same_folder_with_no_call_and_only_changes_are_kept(app):
    def describe(name):
        file = app.root.parent / name
        command = f'({DESCRIBE}) > {file}; sed -i "s,$PWD,HERE," {file}'
        suite(
            app,
            setup=SETUP,
            test=command,
            file_exists=["deps/n7", {"path": "deps/gone", "exists": False}],
            matches={"pattern": "exit 0", "file": "test/check.sh"},
        )
        result = run(app, WORK, out=app.root.parent / "out", no_sandbox=True)
        assert {check["status"] for check in checks(result).values()} == {"pass"}
        return file.read_bytes()

    real, rebuilt = describe("first"), describe("second")

    assert calls(app) == 1
    assert real == rebuilt
    assert b"./far l 777 HERE/empty" in real
    assert b"Mine\nInitial commit" in real
    assert (app.root.parent / "out/results.jsonl").stat().st_size < 20_000


def test_editing_a_hidden_test_regrades_and_the_report_shows_the_diff(app):
    app.write(".gitignore", "build/\n")
    app.commit()
    work = f"{FIX}; mkdir build; echo LITTER > build/x; rm test/check.sh"
    assert checks(run(app, work))["test"]["status"] == "pass"
    app.write("evals/hidden/check.sh", "echo STRICTER; exit 1")
    app.commit()

    result = run(app, work)

    assert "STRICTER" in checks(result)["test"]["reason"]
    assert calls(app) == 1
    diff = result.trials()[0]["outcome"]["files"]["diff"]
    assert "--- a/app.txt\n+++ b/app.txt\n@@ -1 +1 @@\n-broken\n+fixed\n" in diff
    assert "+++ /dev/null" in diff
    page = result.report("html")
    assert "<del>-broken" in page
    assert "LITTER" not in page


def test_a_file_that_the_command_is_handed_is_the_trials_and_never_the_working_trees(
    app, monkeypatch
):
    monkeypatch.chdir(app.root)
    app.write("agent.sh", "exit 1\n")
    app.commit()
    app.write("agent.sh", 'echo fixed > "$1"; cat "$2" || true; echo Done.\n')

    result = liftcheck.run(app.root, cmd="sh -e agent.sh ./app.txt AGENTS.md", runs=1)

    assert [trial["passed"] for trial in result.trials()] == [True, True]
    assert "ZEBRA" not in replies(result)["baseline"]
    assert (app.root / "app.txt").read_text() == "broken\n"


def test_a_skills_own_suite_means_the_repository_that_it_lives_in(app):
    app.git("rm", "-rq", "evals")
    app.skill([{"id": "fix", "prompt": "Go.", "repo": {"path": "."}, "test": "grep fixed app.txt"}])
    app.commit()

    assert checks(run(app, f"test -e skills || {FIX}"))["test"]["status"] == "pass"


def test_a_commit_may_hold_a_file_whose_name_is_not_utf8(app):
    app.write(os.fsdecode("café.txt".encode("cp1252")), "Menu. ")
    suite(app, **UNTESTED)
    app.commit()

    assert replies(run(app, "cat caf*.txt"))["candidate"].split() == ["Menu.", "Done."]


def test_a_judge_is_shown_the_diff_and_not_the_whole_file(app):
    app.write("long.txt", "".join(f"line {number}.\n" for number in range(50)))
    suite(app, judge=["It changes one line."], **UNTESTED)
    app.commit()
    asked = app.root.parent / "asked"
    judge = f"cat > {asked}; echo PASS"

    run(app, "sed -i 's/line 9[.]/nine/' long.txt; git add long.txt", judge_cmd=judge)

    assert "-line 9.\n+nine\n" in asked.read_text()
    assert "line 40." not in asked.read_text()


def test_git_settings_that_setup_wrote_run_nothing_when_the_diff_is_made(app):
    ran = app.root.parent / "ran"
    suite(app, setup=f"git config core.fsmonitor 'touch {ran}; false'", **UNTESTED)

    assert "+fixed" in run(app, FIX).trials()[0]["outcome"]["files"]["diff"]
    assert not ran.exists()


def test_a_test_that_never_ends_fails_at_its_own_timeout(app):
    command = "grep -q broken app.txt || { echo LOOPING; sleep 60; }; exit 1"
    suite(app, test={"command": command, "timeout": 1})

    found = checks(run(app, FIX))["test"]

    assert found["status"] == "fail"
    assert "did not end within 1 s:\nLOOPING" in found["reason"]


def test_a_test_that_passes_with_no_work_is_said(app):
    suite(app, test_files=None)

    assert "fix" in warnings(run(app, ""))["never-fails"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"repo": {"path": ".", "ref": "0123456"}}, '"0123456" is not a commit'),
        ({"repo": {"path": ".", "ref": "--upload-pack=x"}}, "a commit, a tag or a branch"),
        ({"repo": {"path": "nowhere"}}, "is not a folder"),
        ({"repo": {"path": "untracked"}}, "HEAD has no folder untracked"),
        ({"repo": {"path": "../bin"}}, "not in a git repository"),
        ({"repo": {"url": "file:///nowhere/app.git"}}, "cannot be fetched"),
        ({"setup": "echo NO LOCK FILE >&2; exit 3"}, "exited with code 3: NO LOCK FILE"),
        ({"setup": ["false", "true"], "repo": None}, "exited with code 1"),
        ({"setup": {"command": "sleep 60", "timeout": 0.05}}, "did not end within 0.05 s"),
        ({"test": "pytset -q"}, 'no command "pytset"'),
        ({"test_files": [{"from": "evals/hidden/gone.sh", "to": "a.sh"}]}, "gone.sh"),
        ({"test_files": [{"from": "evals/hidden/check.sh", "to": "../a.sh"}]}, "not a path inside"),
    ],
)
def test_bad_input_stops_the_run_before_any_call(app, keys, said):
    suite(app, **keys)
    app.write("untracked/notes.txt", "New.")

    with pytest.raises(liftcheck.SuiteError, match=r"cases\.json:\d+: ") as refusal:
        run(app, FIX)

    assert said in str(refusal.value)
    assert calls(app) == 0


def test_check_finds_an_unknown_ref_and_a_script_that_would_test_the_host(app):
    suite(app, repo={"ref": "nope"}, script=["npm test", 'cd "$LIFTCHECK_FILES" && npm test'])

    found = [problem.code for problem in liftcheck.check(app.root).problems]

    assert sorted(found) == ["bad-repo", "script-tests-host"]


def test_a_repository_is_fetched_by_its_address_and_a_short_hash(app):
    first = app.git("rev-parse", "--short", "HEAD")
    app.write("app.txt", "later\n")
    app.commit()

    for ref, text in ((first, "broken"), ("main", "later")):
        suite(app, repo={"url": f"file://{app.root}", "ref": ref}, **UNTESTED)
        seen = replies(run(app, "cat app.txt; ls", against="without"))["baseline"]
        assert seen.split() == [text, "app.txt", "test", "Done."]


def test_changed_follows_a_tasks_hidden_test_and_a_ref_that_moves(app):
    def chosen():
        return len(run(app, FIX, changed="HEAD").trials())

    suite(app, repo={"ref": app.git("rev-parse", "HEAD")}, setup="true")
    app.commit()
    app.write("app.txt", "other\n")
    assert chosen() == 0
    app.write("evals/hidden/check.sh", "exit 1")
    assert chosen() == 1

    suite(app)
    app.commit()
    assert chosen() == 0
    app.write("app.txt", "yet another\n")
    assert chosen() == 1


@needs_sandbox
def test_in_a_sandbox_neither_the_agent_nor_its_code_reaches_the_real_repository(app):
    cache = Path(os.environ["XDG_CACHE_HOME"])
    look = f"cat {app.root}/AGENTS.md {cache}/liftcheck/checkouts/*/made.json 2>/dev/null"
    suite(app, setup="echo x > dep", test=f'sh test/check.sh && test -z "$({look})"')

    result = run(app, f"{FIX}; {look}", sandbox=True)
    assert result.trials()[0]["error"] is None

    assert replies(result)["candidate"].strip() == "Done."
    assert checks(result)["test"]["status"] == "pass"


def test_a_script_sees_links_modes_and_history_or_is_an_error(app):
    look = 'cd "$LIFTCHECK_FILES" && test -L link -a -d empty -a -x tool && git cat-file -e HEAD'
    scaffold = (
        "git init -q; git -c user.name=a -c user.email=a@acme.example commit -qm A --allow-empty"
    )
    keys = {"repo": None, "test": None, "test_files": None, "script": look}
    suite(app, scaffold=scaffold, **keys)
    work = "ln -s /nowhere link; mkdir empty; echo > tool; chmod 700 tool"
    assert checks(run(app, work))["script"]["status"] == "pass"

    suite(app, scaffold="truncate -s 40M large", **keys)
    found = checks(run(app, work))["script"]

    assert found["status"] == "error"
    assert "too large to keep whole: it lacks large" in found["reason"]


def test_an_agent_with_no_folder_is_not_given_a_task_that_it_cannot_see(app, model_server):
    suite(app, must_keep=["Done"])
    app.write(".env", "OPENAI_API_KEY=dummy-key-for-the-scripted-model\n")

    with pytest.raises(liftcheck.UsageError, match="works in no folder"):
        liftcheck.run(app.root, agent="openai", model="gpt-4.1", base_url=model_server.url)
    assert not model_server.requests


def test_nothing_is_left_in_the_temporary_folder(app, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    suite(app, **UNTESTED)

    done = app.liftcheck("run", "--cmd", "echo Done", "--runs", "3", env={"TMPDIR": str(temporary)})

    assert done.code == 0, done.text
    assert not list(temporary.iterdir())
