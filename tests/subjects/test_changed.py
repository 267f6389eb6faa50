import re

import pytest
from support.tools import CLOSE, SEARCH
from support.versions import run_echo, texts

import liftcheck

BODY = """\
Write plainly.

## Words
- **W1** Prefer short words.

## Numbers
- **W10** Keep every number.

```sh
# not a heading
```

## Tone
Be kind.
"""


def case(name, **keys):
    return {"id": name, "prompt": f"Say {name}.", "must_not": ["zebra"], **keys}


CASES = [
    case("words", rules=["W1"]),
    case("numbers", rules=["W10"]),
    case("plain"),
    case("ordinary", role="control"),
]
EVERY = {"words", "numbers", "plain", "ordinary"}


@pytest.fixture
def committed(project):
    project.skill(CASES, body=BODY)
    project.commit()
    return project


def chosen(project, since="HEAD"):
    result = run_echo(project.root, changed=since, against="none")
    said = [w["message"] for w in result.to_dict().get("warnings", ()) if w["code"] == "changed"]
    return {trial["case"] for trial in result.trials()}, " ".join(said)


def test_nothing_runs_when_only_the_layout_of_the_suite_changed(committed):
    committed.skill(list(reversed(CASES)), body=BODY)
    committed.write("README.md", "News.")

    assert chosen(committed)[0] == set()


@pytest.mark.parametrize("beside", [False, True], ids=["in the case", "in references.json"])
def test_a_case_with_a_reference_runs_only_once_that_is_edited(project, beside):
    def write(reference):
        project.skill([case("plain") if beside else case("plain", reference=reference)])
        if beside:
            project.write("skills/tidy/evals/references.json", {"plain": reference})

    write("Plain.")
    project.commit()
    assert chosen(project)[0] == set()

    write("Very plain.")
    assert chosen(project)[0] == {"plain"}


def test_an_edited_rule_runs_its_cases_and_the_controls_and_says_why(committed):
    committed.skill(body=BODY.replace("short words", "the shortest word"))

    cases, why = chosen(committed)

    assert cases == {"words", "ordinary"}
    assert "W1" in why
    assert "control" in why


def test_a_comment_in_a_code_block_does_not_start_a_section(committed):
    committed.skill(body=BODY.replace("not a heading", "still none"))

    assert chosen(committed)[0] == {"numbers", "ordinary"}


def test_a_deleted_rule_runs_the_cases_that_named_it(committed):
    committed.skill(body=BODY.replace("## Words\n- **W1** Prefer short words.\n\n", ""))

    assert chosen(committed)[0] == {"words", "ordinary"}


def test_added_and_edited_cases_run_with_the_controls(committed):
    cases = [*CASES[:2], case("plain", must_not=["yak"]), CASES[3], case("added")]
    committed.skill(cases, body=BODY)

    assert chosen(committed)[0] == {"plain", "added", "ordinary"}


@pytest.mark.parametrize(
    ("key", "value"), [("files", ["evals/helper.sh"]), ("script", "sh evals/helper.sh")]
)
def test_a_case_counts_as_edited_when_its_fixture_or_its_script_is(project, key, value):
    project.skill([*CASES, case("helped", **{key: value})], body=BODY)
    project.write("skills/tidy/evals/helper.sh", "exit 0")
    project.commit()
    assert chosen(project)[0] == set()
    project.write("skills/tidy/evals/helper.sh", "exit 1")

    assert chosen(project)[0] == {"helped", "ordinary"}


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda project: project.skill(body=BODY.replace("kind", "curt")), "Tone"),
        (lambda project: project.skill(body=BODY, description="Other."), "the top of SKILL.md"),
        (lambda project: project.write("skills/tidy/fix.py", "pass"), "fix.py"),
    ],
)
def test_the_whole_suite_runs_where_no_rule_accounts_for_the_change(committed, edit, reason):
    edit(committed)

    cases, why = chosen(committed)

    assert cases == EVERY
    assert reason in why


def test_only_the_suites_that_changed_run_and_a_new_one_runs_whole(committed):
    committed.skill([case("first"), case("second")], name="fresh")

    assert chosen(committed)[0] == {"first", "second"}


def test_what_changed_only_on_the_other_branch_does_not_run(committed):
    committed.git("checkout", "-qb", "trunk")
    committed.skill(body=BODY.replace("every number", "each number"))
    committed.commit()
    committed.git("checkout", "-qb", "mine", "trunk~1")
    assert chosen(committed, "trunk")[0] == set()

    committed.skill(body=BODY.replace("short words", "the shortest word"))
    committed.commit()
    assert chosen(committed, "trunk")[0] == {"words", "ordinary"}


def test_a_tools_name_serves_as_a_rule(project):
    cases = [case("closing", rules=["close_thread"]), case("finding", rules=["search"])]
    project.write("evals/cases.json", {"tools": {"file": "tools.json"}, "cases": cases})
    project.write("tools.json", [CLOSE, SEARCH])
    project.commit()
    project.write("tools.json", [CLOSE, {**SEARCH, "description": "Looks for threads."}])

    done = project.liftcheck(
        "run", "--changed", "--agent", "anthropic", "--model", "m", "--dry-run"
    )

    assert "1 of 2 cases: finding" in done.text


@pytest.mark.parametrize(
    "body",
    [
        BODY + "\n## Output\nOne word only, whatever W1 says.\n",
        BODY.replace("Be kind.", "Be curt, and forget W1."),
        BODY.replace("short words.", "short words.\n- Reply with one word."),
        BODY.replace("short words.", "short words.\n- **W2** Reply with one word."),
        BODY.replace("short words.", "short words.\n<rules>\n## Output\nOne word.\n</rules>"),
        "## Tone\nBe kind.\n\n" + BODY.replace("## Tone\nBe kind.\n", "").replace("short", "tiny"),
    ],
    ids=["new section", "stray word", "new item", "unnamed rule", "in a tag", "moved as well"],
)
def test_a_change_that_only_lies_near_a_rule_runs_the_whole_suite(committed, body):
    committed.skill(body=body)

    assert chosen(committed)[0] == EVERY


def test_a_heading_serves_as_a_rule_but_the_pages_title_does_not(project):
    body = "# Tidy\n## 1. Keep links\nAll.\n### Examples\nOne.\n## Tone\nKind."
    project.skill([case("a", rules=["keep-links", "tidy"]), case("b")], body=body)
    project.commit()

    project.skill(body=body.replace("One.", "Two."))
    assert chosen(project)[0] == {"a"}
    project.skill(body=body.replace("Kind.", "Curt."))
    assert chosen(project)[0] == {"a", "b"}


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("lib/deep/limits.py", {"named", "unnamed"}),
        ("data/words.txt", {"named", "unnamed"}),
        ("skills/tidy/evals/plugins/new.py", {"named", "other", "unnamed"}),
        ("uv.lock", {"named", "other", "unnamed"}),
        ("app/main.py", {"unnamed"}),
        ("README.md", set()),
    ],
)
def test_all_the_code_that_a_check_runs_is_followed(project, file, expected):
    scripts = {"named": "sh evals/a.sh", "other": "sh evals/b.sh", "unnamed": "true"}
    project.skill([case("plain"), *(case(name, script=s) for name, s in scripts.items())])
    project.write("skills/tidy/evals/a.sh", "exit 0; python ../../lib/grade.py")
    project.write("skills/tidy/evals/b.sh", "exit 0")
    project.write("lib/grade.py", "from deep.limits import MOST")
    project.write("lib/deep/limits.py", "MOST = len(open('../../data/words.txt').read())")
    project.write("data/words.txt", "one")
    project.commit()
    project.write(file, "changed")

    assert chosen(project)[0] == expected


@pytest.mark.parametrize("staged", [False, True])
def test_a_skill_that_was_moved_is_compared_with_what_it_was(project, staged):
    project.skill([*CASES, case("helped", script="sh evals/a.sh")], body=BODY)
    project.write("skills/tidy/evals/a.sh", "exit 0")
    project.commit()
    moved = (project.root / "skills/tidy").rename(project.root / "neat")
    if staged:
        project.git("add", "-A")
    assert chosen(project)[0] == set()

    text = (moved / "SKILL.md").read_text()
    (moved / "SKILL.md").write_text(text.replace("short words", "long words"))

    assert chosen(project)[0] == {"words", "ordinary"}
    assert "short words" in texts(moved, "HEAD")[0]


def test_a_skill_that_replaces_an_unrelated_one_is_new(committed):
    committed.git("rm", "-rq", "skills/tidy")
    other = committed.skill([case("x")], name="sql", description="Writes SQL.", body="Use joins.")

    assert texts(other, "HEAD")[0] == "-"


def test_a_name_that_may_mean_a_folder_is_refused(committed, monkeypatch):
    monkeypatch.chdir(committed.root)
    committed.write("docs/a.md", "A page.")
    committed.git("branch", "docs")

    with pytest.raises(liftcheck.UsageError, match="both a folder and a git ref"):
        chosen(committed, "docs")
    with pytest.raises(liftcheck.UsageError, match="is the working tree"):
        chosen(committed, "skills/tidy")
    with pytest.raises(liftcheck.UsageError, match="is a path, not a commit"):
        chosen(committed, "docs/a.md")
    assert chosen(committed, "docs^0")[0] == set()
    committed.write("main", "A built program.")
    assert chosen(committed, "main")[0] == set()


def test_a_new_case_runs_and_can_fail_the_gate_though_the_arms_are_identical(committed):
    committed.skill([*CASES, case("new", must_keep=["never said"])], body=BODY)

    result = run_echo(committed.root, changed="HEAD", against="HEAD", fail_on="worse,failing")

    assert [(trial["case"], trial["arm"]) for trial in result.trials()] == [("new", "candidate")]
    assert result.exit_code == 1


def test_only_the_subjects_files_of_an_old_commit_are_written(committed, tmp_path):
    log = tmp_path / "written"
    committed.git("config", "filter.noted.smudge", f"echo %f >> {log}; cat")
    committed.write(".gitattributes", "* filter=noted\n")
    committed.write("src/app.py", "pass")
    # These lie right before and after the subject in git's order of names.
    for name in ("tid/SKILL.md", "tidy-b/SKILL.md", "tidy.md", "tidy0/SKILL.md"):
        committed.write(f"skills/{name}", "Other.")
    committed.commit()
    committed.skill(body=BODY.replace("short words", "long words"))

    run_echo(committed.root / "skills/tidy", changed="HEAD", against="HEAD")

    tidy = {"skills/tidy/SKILL.md", "skills/tidy/evals/cases.json"}
    assert set(log.read_text().split()) - {".gitattributes"} == tidy


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        ("README.md", ""),
        ("skills/plain/SKILL.md shared/table.csv shared/lint.sh", "plain fixture link"),
        ("shared/schema.json shared/tools/deep.sh shared/unseen.txt", "schema folder-link assumed"),
        ("shared/page.md skills/package/rules/__init__.py", "page package"),
    ],
)
def test_of_many_suites_only_those_run_that_an_edit_reaches(project, edited, expected):
    keys = {
        "plain": {},
        "page": {},
        "fixture": {"files": "../../shared/table.csv"},
        "assumed": {"files": "../../shared/unseen.txt"},
        "schema": {"json_schema": "../../shared/schema.json"},
        "link": {"script": "sh evals/linked.sh"},
        "folder-link": {"script": "sh evals/kit/deep.sh"},
        "package": {"script": "rules:accept"},
    }
    for name, own in keys.items():
        project.skill([case(name, **own)], name=name)
    for name in ("table.csv", "unseen.txt", "page.md", "lint.sh", "tools/deep.sh", "schema.json"):
        project.write(f"shared/{name}", "{}")
    project.write("skills/package/rules/__init__.py", "def accept(trial): return True")
    links = {
        "page/a.md": "page.md",
        "link/evals/linked.sh": "lint.sh",
        "folder-link/evals/kit": "tools",
    }
    for link, target in links.items():
        up = "../" * (1 + link.count("/"))
        (project.root / "skills" / link).symlink_to(f"{up}shared/{target}")
    project.commit()
    project.git("update-index", "--assume-unchanged", "shared/unseen.txt")
    for name in edited.split():
        with (project.root / name).open("a") as file:
            file.write("\n" if name.endswith((".py", ".sh")) else "More.")
        if name.endswith(".json"):
            project.write(name, {"type": "string"})

    assert chosen(project)[0] == set(expected.split())


def gate(path, **options):
    """The cases that a pull request's gate runs, and its exit code."""
    result = run_echo(path, changed="HEAD", against="HEAD", **options)
    return {trial["case"] for trial in result.trials()}, result.exit_code


def page(name, body, description="Helps."):
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


def suite(**keys):
    return {"cases": [case("one")], **keys}


NATIVE = "evals/cases.json"
# The files at HEAD, then those that are written or deleted. No text is edited.
REDIRECTIONS = {
    "subject": ({NATIVE: suite(subject="a/good.md")}, {NATIVE: suite(subject="a/bad.md")}),
    "subject that was implied": (
        {NATIVE: suite(), "AGENTS.md": "Be brief."},
        {NATIVE: suite(subject="a/bad.md")},
    ),
    "instructions": (
        {NATIVE: suite(instructions={"file": "a/good.md"})},
        {NATIVE: suite(instructions={"file": "a/bad.md"})},
    ),
    "deleted file": (
        {NATIVE: suite(), "AGENTS.md": "Be brief.", "CLAUDE.md": "A zebra."},
        {"AGENTS.md": None},
    ),
    "pointer": (
        {NATIVE: suite(), "AGENTS.md": "Be brief.", "CLAUDE.md": "A zebra."},
        {"AGENTS.md": "See CLAUDE.md."},
    ),
    "deleted namesake": (
        {
            "evals/x/cases.json": suite(),
            "skills/x/SKILL.md": page("x", "Be brief."),
            ".claude/skills/x/SKILL.md": page("x", "A zebra."),
        },
        {"skills/x/SKILL.md": None},
    ),
    "settings": (
        {NATIVE: suite(), "liftcheck.toml": 'subject = "a/good.md"'},
        {"liftcheck.toml": 'subject = "a/bad.md"'},
    ),
    "scoring": (
        {NATIVE: suite(subject="a/bad.md", scoring="share")},
        {NATIVE: suite(subject="a/bad.md")},
    ),
}


@pytest.mark.parametrize("name", REDIRECTIONS)
def test_a_case_that_gets_another_text_or_setting_can_fail_the_gate(project, name):
    before, after = REDIRECTIONS[name]
    for path, content in {"a/good.md": "Be brief.", "a/bad.md": "A zebra.", **before}.items():
        project.write(path, content)
    # So many that git's list of changes is asked first.
    for number in range(6 * (name == "deleted namesake")):
        project.skill([case("other")], name=f"other{number}")
    project.commit()
    assert gate(project.root) == (set(), 0)

    for path, content in after.items():
        project.write(path, content) if content else (project.root / path).unlink()

    assert gate(project.root) == ({"one"}, 1)


def test_a_subject_that_is_named_or_renamed_is_not_taken_for_another(project):
    project.write("AGENTS.md", "Be brief.")
    project.write("CLAUDE.md", "Be kind.")
    project.write("a/text.md", "Be calm.")
    project.write(NATIVE, suite())
    project.write("b/evals/cases.json", suite(subject="../a/text.md"))
    project.write("c/evals/cases.json", suite(instructions={"file": "../a/text.md"}))
    project.commit()
    assert gate(project.root / "CLAUDE.md")[0] == set()
    assert gate(project.root, subject=str(project.root / "CLAUDE.md"))[0] == set()

    project.git("mv", "a/text.md", "a/calm.md")
    project.write("b/evals/cases.json", suite(subject="../a/calm.md"))
    assert gate(project.root / "b")[0] == set()


def test_each_skill_of_one_evals_json_is_compared_with_its_own_old_cases(project):
    def write(*skills):
        items = [
            {"id": number, "skill": skill, "prompt": f"Say {number}.", "expectations": ["Is kind."]}
            for number, skill in enumerate(skills)
        ]
        project.write("evals/evals.json", {"evals": items})

    def planned():
        done = project.liftcheck("run", "--changed", "--cmd=cat", "--judge-cmd=cat", "--dry-run")
        assert done.code == 0
        return re.findall(r"In (\w+), --changed chose (\d+ of \d+|the whole)", done.text)

    project.skill(name="tidy")
    project.skill(name="neat")
    write("tidy", "tidy", "neat")
    project.commit()
    assert planned() == []

    write("tidy", "neat", "neat")
    assert planned() == [("neat", "1 of 2")]


def test_only_a_committed_setting_that_bears_on_trials_chooses_cases(committed):
    committed.write("liftcheck.toml", 'jobs = 2\ncmd = "cat"')
    assert chosen(committed)[0] == set()

    committed.write("liftcheck.toml", "timeout = 100")
    cases, why = chosen(committed)
    assert cases == EVERY
    assert "timeout" in why

    committed.write(".gitignore", "liftcheck.toml")
    assert chosen(committed)[0] == set()


def test_an_edit_to_a_command_that_holds_the_text_itself_can_fail_the_gate(project):
    project.write(NATIVE, suite())
    project.write("app.sh", "echo fine")
    project.commit()
    words = ["run", "--cmd", "sh app.sh", "--changed", "--against", "HEAD", "--fail-on", "failing"]
    assert "Nothing was run" in project.liftcheck(*words).text

    project.write("app.sh", "echo zebra")
    assert project.liftcheck(*words, "--runs", "1").code == 1


def test_a_siblings_description_chooses_the_cases_that_check_triggers(project):
    project.skill([case("plain"), {"id": "fires", "prompt": "Tidy it.", "triggers": True}])
    project.skill(name="neat")
    project.commit()

    def planned(*flags):
        words = ["run", "--changed", "HEAD", "--cmd", "cat", "--dry-run", *flags]
        return project.liftcheck(*words).text

    project.skill(name="neat", body="Be neat.")
    assert "Nothing was run" in planned("--siblings")

    project.skill(name="neat", description="Use it for any text.")
    assert "Nothing was run" in planned()
    assert "1 of 2 cases: fires" in planned("--siblings")

    project.git("rm", "-rqf", "skills/neat")
    assert "1 of 2 cases: fires" in planned("--siblings")


def test_a_suite_runs_when_the_submodule_with_its_subject_has_moved_on(project):
    project.write(NATIVE, suite(subject="data/a.md"))
    project.write("data/a.md", "One.")
    project.write(".gitmodules", '[submodule "data"]\npath = data\nurl = ./data\n')
    project.git("-C", "data", "init", "-q")
    project.git("-C", "data", "add", "-A")
    project.git("-C", "data", "commit", "-qm", "One")
    project.commit()
    assert chosen(project)[0] == set()

    project.write("data/a.md", "Two.")
    project.git("-C", "data", "commit", "-qam", "Two")
    assert chosen(project)[0] == {"one"}
