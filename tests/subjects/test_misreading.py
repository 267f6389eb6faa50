"""A subject reaches the agent as it was written, or liftcheck says why not."""

import pytest
from support.versions import CASES, run_echo, texts

import liftcheck

TEXT = "---\nname: tidy\ndescription: Tidies.\n---\nSay “café”. See references/a.md.\n"


def found(project):
    return [(p.code, p.file.rpartition("/")[2]) for p in liftcheck.check(project.root).problems]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", ["SKILL.md", "references/a.md"])
def test_a_page_in_another_encoding_stops_the_run(project, name, encoding):
    skill = project.skill(CASES)
    project.write(f"skills/tidy/{name}", TEXT.encode(encoding))

    with pytest.raises(liftcheck.SuiteError, match=rf"{name}:\d+: .*not UTF-8"):
        run_echo(skill)
    assert found(project) == [("encoding", name.rpartition("/")[2])]


@pytest.mark.parametrize("value", ["{[[file]]: name}", "!!bool maybe", "a: b"])
def test_a_skill_runs_though_its_frontmatter_is_no_valid_yaml(project, value):
    skill = project.skill(CASES)
    project.write("skills/tidy/SKILL.md", TEXT.replace("---\nSay", f"hint: {value}\n---\nSay"))

    assert liftcheck.check(skill).exit_code == 0
    assert "“café”" in run_echo(skill, against="none").trials()[0]["outcome"]["reply"]


def test_an_import_in_another_encoding_is_refused_and_mending_it_can_be_measured(project):
    project.write("evals/cases.json", {"subject": "AGENTS.md", "cases": CASES})
    project.write("AGENTS.md", "See @style.md and @package.json")
    project.write("style.md", "Say “café”.".encode("cp1252"))
    project.write("package.json", {})
    project.commit()
    assert found(project) == [("encoding", "style.md")]

    project.write("style.md", "Say “café”.")

    assert "“café”" in texts(project.root, "HEAD")[1]
    assert found(project) == []
    project.write("AGENTS.md", "See @style.md and @keys.json")
    project.write("keys.json", {})
    project.write(".gitignore", "keys.json")
    assert found(project) == [("page-left-out", "AGENTS.md")]


@pytest.mark.parametrize(
    ("cause", "said"),
    [
        ("long", "only 256 KiB"),
        ("outside", "outside the repository"),
        ("broken", "a link to nothing"),
        ("ignored", "git ignores it"),
        ("beside", "outside the subject's folder"),
    ],
)
def test_a_page_that_is_left_out_is_named_with_the_cause(project, cause, said):
    project.skill(CASES, body="See ../rules.md" if cause == "beside" else "Be brief.")
    page = project.write(
        "skills/tidy/references/rules.md", "word " * 60_000 * (cause == "long") + "."
    )
    project.write("skills/rules.md", "Shared.")
    if cause in ("outside", "broken"):
        page.unlink()
        page.symlink_to(project.write("../private.md", "Mine.") if cause == "outside" else "gone")
    if cause == "ignored":
        project.write(".gitignore", "references/\n")

    (problem,) = liftcheck.check(project.root).problems

    assert problem.code == "page-left-out"
    assert "rules.md" in problem.message
    assert said in problem.message
    assert said in str(run_echo(project.root).to_dict()["warnings"])


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        (
            "skills/a/SKILL.md",
            '---\nname: a\ndescription: "Cut" - modes: two\n---\n',
            "syntax",
        ),
        ("skills/a/SKILL.md", "---\nname: a\ndescription: Cuts.\n", "syntax"),
        ("hooks/hooks.json", '{"hooks": {', "syntax"),
    ],
)
def test_frontmatter_or_settings_that_do_not_parse_are_named(project, name, content, code):
    project.write(".claude-plugin/plugin.json", {"name": "kit"})
    project.write("skills/a/SKILL.md", "---\nname: a\ndescription: >\n  Modes: two\n---\n")
    project.write("evals/cases.json", CASES)
    assert found(project) == []

    project.write(name, content)

    assert found(project) == [(code, name.rpartition("/")[2])]
    assert liftcheck.check(project.root, strict=True).exit_code == 2


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("folder", ["evals/fixtures", "references"])
def test_a_table_in_another_encoding_is_refused_unless_the_agent_gets_its_bytes(
    project, model_server, folder, encoding
):
    files = ["evals/fixtures"] if folder == "evals/fixtures" else []
    skill = project.skill([{"id": "a", "prompt": "Go.", "must_not": "x", "files": files}])
    project.write(f"skills/tidy/{folder}/prices.csv", "dish;price\ncrêpe;12 €".encode(encoding))
    once = {"against": "none", "runs": 1, "store": ":memory:"}

    with pytest.raises(liftcheck.SuiteError, match=r"prices\.csv.*not UTF-8: it holds the byte"):
        liftcheck.run(skill, agent="openai", model="m", base_url=model_server.url, **once)
    result = liftcheck.run(skill, cmd="find . -name prices.csv", point_to_skill=True, **once)

    assert not model_server.requests
    assert "prices.csv" in next(iter(result.trials()))["outcome"]["reply"]


def test_a_table_that_a_scaffold_writes_in_another_encoding_gets_no_score(project, model_server):
    skill = project.skill([{**CASES[0], "scaffold": r"printf 'cr\352pe' > prices.csv"}])
    api = {"agent": "openai", "model": "m", "base_url": model_server.url}

    (trial,) = liftcheck.run(skill, against="none", runs=1, store=":memory:", **api).trials()

    assert "prices.csv is not UTF-8" in trial["outcome"]["cause"]
    assert not model_server.requests


def test_a_session_or_a_mocks_file_in_another_encoding_is_refused(project):
    turn = '{"type": "user", "message": {"content": "café"}}'
    project.skill([{**CASES[0], "history": "evals/session.jsonl"}])
    project.write("skills/tidy/evals/session.jsonl", turn.encode("cp1252"))
    evals = project.skill(name="menu") / "evals"
    project.write(evals / "ask/prompt.md", "What is there?")
    project.write(evals / "ask/graders/says.md", "---\ntype: regex\n---\ncaf")
    project.write(evals / "mocks/kitchen/dishes.md", "{{file:dishes.txt}}")
    project.write(evals / "mocks/kitchen/dishes.txt", "café".encode("cp1252"))

    assert found(project) == [("encoding", "dishes.txt"), ("encoding", "session.jsonl")]
