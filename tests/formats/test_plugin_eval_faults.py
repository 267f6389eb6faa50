"""Each fault in a plugin-eval folder gives one line, which names its file."""

import json

import pytest
from support.checking import run_once
from support.plugins import Plugin, front

import liftcheck

SCAFFOLDED = "context:\n  scaffold_script: scaffold.sh"
HEAD = 'schema_version: "1.1"\nname: odd\n'


def only_problem(plugin, **options):
    checked = liftcheck.check(plugin.root, **options)
    assert len(checked.problems) == 1, "\n".join(map(str, checked.problems))
    return checked, checked.problems[0]


def in_file(checked, ending):
    return [problem for problem in checked.problems if problem.file.endswith(ending)]


FAULTY_GRADERS = [
    (front("type: regex\npattern: a: b: [c"), "syntax", "does not parse"),
    ("---\ntype: regex\npattern: a\n", "syntax", "never closed"),
    (front('type: regex\npattern: "a\\d"'), "syntax", "single quotes"),
    (front("- a list"), "syntax", "not keys"),
    ("Pass if it is short.\n", "not-run", "type: llm"),
    (front("type: contains\nvalue: a"), "bad-value", '"contains"'),
    (front("type: tool-used\ntool: Read"), "bad-value", 'did you mean "tool_used"'),
    (front("weight: 2", "Is short."), "missing-key", "no type"),
    (front("type: regex"), "missing-key", '"pattern"'),
    (front("type: regex\npattern: ''"), "missing-key", '"pattern"'),
    (front("type: regex\npatern: a"), "unknown-key", 'did you mean "pattern"'),
    (front("type: regex\npattern: [a-z]"), "bad-value", "quotes"),
    (front("type: regex\npattern: (?i)done"), "bad-regex", "flags: i"),
    (front("type: regex\npattern: a\nflags: x"), "bad-regex", '"x"'),
    (front("type: regex\npattern: a\nmatch: 'count: 2'"), "bad-value", "count:N"),
    (front("type: regex\npattern: a\ntarget: reply"), "bad-value", "last_message"),
    (front("type: regex\npattern: a\nweight: 0"), "bad-value", "above 0"),
    (front("type: regex\npattern: a\narm: without"), "bad-value", "with-only"),
    (front("type: regex\npattern: a\ntarget: mock_calls"), "never-passes", "no mocks"),
    (front("type: llm", " \n"), "no-check", "rubric"),
    (front("type: llm\ncriteria: ' '"), "no-check", "rubric"),
    (front("type: llm\ntarget: trace", "Is short."), "unknown-key", "focus"),
    (front("type: tool_used"), "missing-key", '"tool"'),
    (front("type: tool_used\ntool: Read\nmax: 0"), "never-passes", "min: 0"),
    (front("type: tool_used\ntool: Read\nmin: 3\nmax: 2"), "never-passes", "above max 2"),
    (front("type: tool_used\ntool: Read\nmin: -1\nmax: 0"), "bad-value", "at least 0"),
    (front("type: tool_used\ntool: mcp__*"), "never-passes", "exact name"),
    (front("type: tool_used\ntool: Read\ninput_match: '('"), "bad-regex", "JavaScript"),
    (front("type: tool_order\nbefore: Read"), "missing-key", '"after"'),
    (front("type: tool_order\nbefore: Read\nafter: Read"), "never-passes", "input_match"),
    (front("type: file_exists\nexists: true"), "missing-key", '"path"'),
    (front("type: file_exists\npath: a\nexists: no"), "bad-value", "true or false"),
    (front("type: file_exists\npath: '*.{md,txt}'"), "never-passes", "no file fits"),
    (front("type: baseline\nbaseline_file: old.jsonl", "As good."), "missing-fixture", "old"),
]


def test_a_faulty_grader_is_one_error_in_its_file(plugin):
    plugin.case("fine")
    for number, (content, _, _) in enumerate(FAULTY_GRADERS):
        plugin.case(f"odd-{number}")
        plugin.write(f"evals/odd-{number}/graders/says.md", content)

    checked = liftcheck.check(plugin.root)

    for number, (content, code, words) in enumerate(FAULTY_GRADERS):
        (problem,) = in_file(checked, f"evals/odd-{number}/graders/says.md")
        assert (problem.code, problem.severity) == (code, "error"), content
        assert words in str(problem)
    assert len(checked.problems) == len(FAULTY_GRADERS)
    assert (checked.suites, checked.cases, checked.exit_code) == (1, 1 + len(FAULTY_GRADERS), 2)


FAULTY_CASE_FILES = [
    ("prompt.md", front("tags: [tidy", "Say it."), "syntax", 2),
    ("prompt.md", front("tags: [tidy]"), "no-prompt", 1),
    ("prompt.md", front("tags: tidy", "Say it."), "bad-value", 2),
    ("prompt.md", front("tag: [tidy]", "Say it."), "unknown-key", 2),
    ("prompt.md", front("tags: [tidy]\nowner: ops", "Say it."), "unknown-key", 3),
    ("prompt.md", front("tags: [tidy]\nmax_turns: 500", "Say it."), "bad-value", 3),
    ("prompt.md", front("tags: [tidy]\nenv: {HOME: x}", "Say it."), "bad-value", 3),
    ("prompt.md", front("tags: [tidy]\nplugins: [../gone]", "Say it."), "missing-file", 3),
    ("prompt.md", front("tags: [tidy]\nname: fine", "Say it."), "duplicate-id", 3),
    ("prompt.md", front("scaffold_script: scaffold.sh", "Say it."), "unknown-key", 2),
    ("case.yaml", "name: odd\n", "missing-key", 1),
    ("case.yaml", 'schema_version: "2.0"\nname: odd\n', "bad-value", 1),
    ("case.yaml", HEAD + "context: [\n", "syntax", 3),
    ("case.yaml", HEAD + "max_turns: 4\n", "unknown-key", 3),
    ("case.yaml", HEAD + SCAFFOLDED, "missing-fixture", 4),
    ("case.yaml", HEAD + "context:\n  add_dirs: [gone]", "missing-fixture", 4),
    ("case.yaml", HEAD + "context:\n  add_dirs: [graders]", "suite-as-fixture", 4),
    ("case.yaml", HEAD + "context:\n  add_dirs: [../fine]", "fixture-outside", 4),
    ("case.yaml", HEAD + "context:\n  history_file: gone.jsonl", "missing-fixture", 4),
    ("case.yaml", HEAD + "graders:\n- {type: llm, criteria: Short.}", "missing-key", 4),
    ("case.yaml", HEAD + "graders:\n- says", "missing-key", 4),
]


def test_a_faulty_case_file_is_one_error_at_its_line(plugin):
    plugin.case("fine", keys="tags: [tidy]")
    for number, (file, content, _, _) in enumerate(FAULTY_CASE_FILES):
        plugin.case(name := f"odd-{number}", keys="tags: [tidy]")
        plugin.write(f"evals/{name}/{file}", content.replace("name: odd", f"name: {name}"))

    checked = liftcheck.check(plugin.root)

    for number, (file, content, code, line) in enumerate(FAULTY_CASE_FILES):
        (problem,) = in_file(checked, f"evals/odd-{number}/{file}")
        assert (problem.code, problem.severity, problem.line) == (code, "error", line), content
    assert len(checked.problems) == checked.cases - 1 == len(FAULTY_CASE_FILES)


def test_a_missing_exists_fails_a_check_but_not_a_run(plugin):
    plugin.case("writes", wrote="type: file_exists\npath: notes.md")

    checked, problem = only_problem(plugin)

    assert (problem.severity, checked.exit_code) == ("error", 2)
    assert problem.file.endswith("graders/wrote.md")
    assert run_once(plugin.root, cmd="touch notes.md").to_dict()["cases"][0]["candidate"]["passed"]


@pytest.mark.parametrize("kind", ["plain", "link", "folder"])
def test_a_scaffold_must_be_a_regular_executable_file(plugin, kind):
    script = plugin.case("seeded", yaml=SCAFFOLDED) / "scaffold.sh"
    if kind == "plain":
        script.write_text("true\n")
    elif kind == "link":
        script.symlink_to(plugin.write("evals/seeded/real.sh", "true\n", executable=True))
    else:
        script.mkdir()

    checked, problem = only_problem(plugin)

    assert problem.file.endswith("seeded/scaffold.sh")
    assert (problem.code, checked.exit_code) == ("missing-file", 2)


def test_a_scaffold_that_its_case_does_not_name_is_reported(plugin):
    plugin.case("seeded")
    plugin.write("evals/seeded/scaffold.sh", "true\n", executable=True)

    _, problem = only_problem(plugin)

    assert problem.file.endswith("seeded/scaffold.sh")
    assert problem.code == "missing-key"


@pytest.mark.parametrize(
    "yaml",
    [
        "scaffold_script: scaffold.sh",
        "context: {scafold_script: scaffold.sh}",
        "context: {scaffold_script: scafold.sh}",
        "context: {scaffold_script: scaffold.sh",
    ],
)
def test_a_scaffold_named_badly_is_not_also_called_unnamed(plugin, yaml):
    plugin.case("seeded", yaml=yaml)
    plugin.write("evals/seeded/scaffold.sh", "true\n", executable=True)

    assert only_problem(plugin)[1].file.endswith("seeded/case.yaml")


def test_two_graders_may_not_share_a_name(plugin):
    plugin.case("twice", yaml="graders:\n- {name: says, type: llm, criteria: Short.}")

    assert only_problem(plugin)[1].code == "duplicate-id"


@pytest.mark.parametrize(
    ("file", "content", "code"),
    [
        ("close.md", front("type: canned", "Closed."), "bad-value"),
        ("close.md", front("abort_when: always", "Closed."), "unknown-key"),
        ("close.md", front("type: agent"), "bad-value"),
        ("close.md", front("expect: {id: '/(/'}", "Closed."), "bad-regex"),
        ("close.md", "{{file:fixtures/gone.json}}", "missing-fixture"),
        ("close.md", "{{file:../../one/graders/says.md}}", "fixture-outside"),
        ("_server.md", front("type: agent", "A tracker."), "missing-key"),
        ("_tools.json", "[]", "bad-value"),
    ],
)
def test_a_fault_in_a_shared_mock_is_reported_once(plugin, file, content, code):
    for name in ("one", "two"):
        plugin.case(name, called="type: regex\npattern: close\ntarget: mock_calls")
    plugin.write(f"evals/mocks/tracker/{file}", content)

    _, problem = only_problem(plugin)

    assert problem.file.endswith(f"mocks/tracker/{file}")
    assert (problem.code, problem.severity) == (code, "error")


def test_a_broken_line_of_a_history_is_named(plugin):
    plugin.case("resumed", yaml="context: {history_file: old.jsonl}")
    turn = json.dumps({"type": "user", "message": {"role": "user", "content": "Hello."}})
    plugin.write("evals/resumed/old.jsonl", f"{turn}\n{turn[:-1]}\n")

    _, problem = only_problem(plugin)

    assert (problem.file.rpartition("/")[2], problem.line) == ("old.jsonl", 2)


@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("evals/lost/graders/says.md", "evals/lost"),
        ("evals/fine/inner/graders/says.md", "evals/fine/inner"),
        ("evals/fine/graders/other.yaml", "evals/fine/graders/other.yaml"),
        ("evals/mocks/close.md", "evals/mocks/close.md"),
    ],
)
def test_what_would_silently_not_run_is_named(plugin, path, named):
    plugin.case("fine")
    plugin.write(path, front("type: llm", "Is short."))

    assert only_problem(plugin)[1].file.endswith(named)


@pytest.mark.parametrize(
    ("content", "severity"),
    [("A note.", "warning"), ("", "error"), ("type: llm\n---\nIs short.", "error")],
)
def test_a_file_without_frontmatter_beside_other_graders_is_named(plugin, content, severity):
    plugin.case("fine")
    plugin.write("evals/fine/graders/other.md", content)

    assert only_problem(plugin)[1].severity == severity


@pytest.mark.parametrize("link", ["odd/prompt.md", "odd/graders/says.md", "mocks/wiki/page.md"])
def test_a_link_brings_in_no_text_from_outside_the_repository(project, plugin, link):
    plugin.case("odd")
    file = plugin.write(f"evals/{link}", "")
    file.unlink()
    file.symlink_to(project.write("../private.md", "Private."))

    _, problem = only_problem(plugin)

    assert (problem.file, problem.code) == (str(file), "fixture-outside")


def test_a_case_without_a_grader_is_an_error(plugin):
    plugin.write("evals/bare/prompt.md", "Say it.")

    assert only_problem(plugin)[1].code == "no-check"


def test_asking_to_count_a_fired_skill_against_the_without_arm_is_a_warning(plugin):
    plugin.case("fires", fired="type: tool_used\ntool: Skill\narm: both")

    assert only_problem(plugin)[1].code == "free-lift"


@pytest.mark.parametrize(
    "place",
    [
        lambda skill, n: {"name": f"{skill}/case-{n}"},
        lambda skill, n: {"name": f"{skill}-case-{n}"},
        lambda skill, n: {"name": f"case-{n}", "under": f"skills/{skill}/evals"},
    ],
    ids=["grouped", "prefixed", "inside the skill"],
)
@pytest.mark.parametrize("tags", ["[smoke]", "[tidy]"], ids=["none", "another's"])
def test_the_case_without_its_components_tag_is_found(project, place, tags):
    plugin = Plugin(project, skills=("tidy", "title"))
    plugin.case(**place("tidy", 1), keys="tags: [tidy, smoke]")
    plugin.case(**place("tidy", 2), keys="tags: ['skill:tidy']")
    odd = plugin.case(**place("title", 3), keys=f"tags: {tags}")

    checked, problem = only_problem(plugin)

    assert (problem.file, problem.line) == (str(odd / "prompt.md"), 2)
    assert (problem.code, problem.severity, checked.cases) == ("missing-tag", "warning", 3)
    assert '"title"' in problem.hint


def test_where_only_the_tags_name_components_any_of_them_will_do(project):
    plugin = Plugin(project, skills=("tidy", "title"))
    plugin.write("agents/reviewer.md", front("name: reviewer\ndescription: Reviews.", "Review."))
    for name, tag in (("a", "tidy"), ("b", "title"), ("c", "reviewer"), ("d", "smoke")):
        plugin.case(name, keys=f"tags: [{tag}]")

    assert only_problem(plugin)[1].file.endswith("evals/d/prompt.md")


def test_a_suite_that_tags_by_something_else_is_left_alone(plugin):
    for name, tag in (("a", "smoke"), ("group/b", "slow"), ("c", "tidy"), ("d", "")):
        plugin.case(name, keys=f"tags: [{tag}]")

    assert liftcheck.check(plugin.root).problems == ()


@pytest.mark.parametrize(
    ("setting", "lacking"),
    [("true", ["b", "c"]), ('["smoke"]', ["a", "c"]), ('"tidy"', ["b", "c"])],
)
def test_require_tag_makes_a_missing_tag_an_error(project, plugin, setting, lacking):
    project.write("liftcheck.toml", f"require_tag = {setting}\n")
    for name, tag in (("a", "tidy"), ("b", "smoke"), ("c", "")):
        plugin.case(name, keys=f"tags: [{tag}]")

    problems = liftcheck.check(plugin.root).problems

    assert [(p.file.split("/")[-2], p.severity) for p in problems] == [
        (name, "error") for name in lacking
    ]


def test_the_command_prints_one_line_for_each_fault(project, plugin):
    plugin.case("one", judged="type: llm")
    plugin.case("two", says="type: regex")

    done = project.liftcheck("check")

    assert done.code == 2
    assert [line.split(":")[0] for line in done.out.splitlines() if ": error: " in line] == [
        "plugin/evals/one/graders/judged.md",
        "plugin/evals/two/graders/says.md",
    ]
