import pytest
from support.tools import CLOSE, SEARCH
from support.versions import run_echo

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
