"""Files as people really save them, and files past the limits."""

import itertools
import json
import math
import random
import resource

import pytest
from support.checking import only_problem, passes, problems, prompts
from support.odd_data import OddData

import liftcheck
from liftcheck import formats

YAML = "- id: a\n  prompt: |\n    Şunu düzelt:\n    iki satır 😀\n  must_not: [çünkü]\n"
CASE = {"id": "a", "prompt": "Şunu düzelt:\niki satır 😀\n", "must_not": ["çünkü"]}
SAVED = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: f"\n\n{text}\n \n",
}


def test_a_suite_reads_the_same_however_it_was_saved(project):
    files = [
        ("cases.yaml", YAML),
        ("Cases.YML", f"---\n{YAML}-\n...\n"),
        ("cases.json", json.dumps([CASE], indent=2)),
        ("cases.yaml", json.dumps([CASE], indent=2)),
    ]
    for number, (saved, (name, text)) in enumerate(itertools.product(SAVED.values(), files)):
        project.write(f"s{number}/evals/{name}", saved(text).encode())

    loaded = formats.load([project.root])

    assert loaded.problems == ()
    sent = [case.agent_input.prompt for suite in loaded.suites for case in suite.cases]
    assert sent == [CASE["prompt"]] * len(SAVED) * len(files)


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_outputs_settings_and_keys_read_the_same_however_they_were_saved(project, saved):
    skill = project.skill([{"id": "a", "prompt": "Go.", "equals": "çay"}])
    project.write("liftcheck.toml", saved("cmd = '''echo $DRINK'''\nruns = 2\n").encode())
    project.write(".env", saved("# mine\nexport DRINK='çay'\n").encode())
    outputs = project.write("outputs.json", saved('{\n"a": ["çay", "su"]\n}').encode())

    graded = liftcheck.grade(skill, outputs=outputs, store=":memory:").to_dict()
    ran = liftcheck.run(skill, against="none", store=":memory:", pass_env="DRINK").to_dict()

    assert graded["cases"][0]["candidate"]["passed"] == 1
    assert ran["cases"][0]["candidate"]["passed"] == 2


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (json.dumps([CASE]).encode("utf-16"), "UTF-8"),
        (json.dumps([CASE], ensure_ascii=False).encode("cp1254", "ignore"), "UTF-8"),
        (b'[{"id": "a",\n}]', "a comma follows the last item"),
        (b"// mine\n[]", "no comments"),
        ("[{“id”: 1}]".encode(), "straight double quotes"),
        (b'[{"id": "a"}]\n[{"id": "b"}]', "more follows"),
        (b'[{"id": "a', "Unterminated"),
    ],
)
def test_json_that_cannot_be_read_is_refused_with_the_cause(project, content, words):
    problem = only_problem(project.skill(content))

    assert words in problem["message"] + problem["hint"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('["a"]', "not a mapping"),
        ('{"a": 5}', "not a string"),
        ('{"a": "x", "a": "y"}', "duplicate"),
    ],
)
def test_outputs_of_the_wrong_shape_are_refused(project, text, words):
    with pytest.raises(liftcheck.SuiteError, match=words):
        liftcheck.grade(project.skill([CASE]), outputs=project.write("outputs.json", text))


@pytest.mark.parametrize(
    ("name", "text", "line", "words"),
    [
        ("liftcheck.toml", "runs = 2\nmax_cots = 1", 2, '"max_cost"'),
        ("liftcheck.toml", "\nagent = claude", 2, "not valid TOML"),
        ("liftcheck.toml", 'fail-on = ["worst"]', 1, '"worse"'),
        ("liftcheck.toml", "a = " + "[" * 9999, 1, "nested too deeply"),
        ("pyproject.toml", "[project]\njobs = 1\n[tool.liftcheck]\njobs = 0", 4, "from 1 up"),
        (".env", 'A=1\n\nKEY="hunter2\n', 3, "close any quote"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_in_the_settings_is_named_with_its_line(project, name, text, line, words):
    project.write(name, text.encode())

    problem = only_problem(project.skill([CASE]))

    assert (problem["file"].endswith(name), problem["line"]) == (True, line)
    assert words in problem["message"] + problem["hint"] and "hunter2" not in str(problem)


def test_the_nearest_settings_count_and_a_strangers_pyproject_does_not(project):
    skill = project.skill([CASE])
    project.write("liftcheck.toml", "runs = 1")
    project.write("skills/pyproject.toml", "[tool.liftcheck]\nruns = 3\nagainst = 'none'")
    project.write("skills/tidy/pyproject.toml", "[not toml")

    result = liftcheck.run(skill, agent=lambda request: "ok", store=":memory:")

    assert result.to_dict()["calls"]["agent"] == 3


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
PAST_A_LIMIT = {
    "aliases": ("cases.yaml", ALIAS_BOMB),
    "aliased text": ("cases.yaml", f"- &a {'x' * 2**20}\n" + "- *a\n" * 5000),
    "defaults": (
        "cases.yaml",
        f"defaults: {{prompt: {'x' * 2**22}, review: true}}\ncases:\n"
        + "".join(f"- {{id: {n}, input: a}}\n" for n in range(999)),
    ),
    "deep yaml": ("cases.yaml", "[" * 10**6),
    "deep json": ("cases.json", "[" * 10**6),
    "large": ("cases.json", " " * 9 * 2**20),
}


def test_files_past_a_limit_are_refused_within_a_gigabyte(project):
    for number, (name, text) in enumerate(PAST_A_LIMIT.values()):
        project.write(f"skills/s{number}/evals/{name}", text.encode())

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))

    found = project.liftcheck("check", "--json", preexec_fn=cap).json["problems"]

    assert ["limit" in problem["message"] for problem in found] == [True] * len(PAST_A_LIMIT)


@pytest.mark.parametrize("suffix", ["yaml", "json"])
def test_any_text_reaches_the_agent_as_it_was_written(project, suffix):
    chance = random.Random(0)
    # Controls and ASCII, line separators, noncharacters, and all above the surrogates.
    ranges = [(0, 0xA1), (0x20, 0x7F), (0x2028, 0x202A), (0xFDD0, 0xFDE0), (0xE000, 0x110000)]
    texts = [
        "".join(chr(chance.randrange(*chance.choice(ranges))) for _ in range(length))
        for length in range(1, 31)
    ]
    cases = [{"id": n, "prompt": f"<{text}>", "must_not": ["zzz"]} for n, text in enumerate(texts)]
    file = project.write(f"suite.{suffix}", json.dumps(cases).encode())
    project.write("AGENTS.md", "Be brief.")

    assert prompts(file) == sorted(case["prompt"] for case in cases)


def test_any_data_in_a_case_is_read_or_refused_with_a_line_and_a_remedy(project):
    keys = """id prompt input kind must_not must_have_any matches calls files history mocks shell
        label triggers tool with when result role content pattern path min timeout"""
    numbers = [0, 1, -7, 10**30, 0.5, 1e308, math.inf, math.nan]
    odd = OddData([*keys.split(), *numbers, "", " ", "\0", "é\n", "../", "(", "😀"], keys)
    sound = {"prompt": "Go.", "must_keep": "é"}

    for _ in range(5):
        skill = project.skill([{"id": f"z{n}", **sound, **odd.mapping(keys)} for n in range(100)])
        lines = (skill / "evals/cases.json").read_bytes().count(b"\n") + 1

        assert all(1 <= problem["line"] <= lines and problem["hint"] for problem in problems(skill))


def test_a_line_separator_inside_a_yaml_value_is_text(project):
    skill = project.skill("- {id: a, prompt: Go., equals: one\u2028two}")

    assert passes(skill, a="one\u2028two") == {"a": True}


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("skills/tidy/evals/cases.yaml", f"```yaml\n{YAML}```", "code fence"),
        ("skills/tidy/evals/cases.json", "```json\n[]\n```", "code fence"),
        ("skills/tidy/evals/cases.yaml", YAML.replace("id: ", "id:\xa0"), "no-break space"),
        ("liftcheck.toml", "runs =\xa03", "no-break space"),
    ],
)
def test_what_pasting_leaves_behind_is_named(project, name, text, words):
    project.write(name, text.encode())

    assert words in only_problem(project.skill())["message"]


def test_keys_and_fixtures_outside_ascii_work_in_an_ascii_locale(project):
    project.write(".env", "DRINK=çay")
    project.write("skills/tidy/evals/fixtures/şu.txt", "one")
    project.skill([{**CASE, "files": "evals/fixtures/şu.txt"}])

    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    assert project.liftcheck("check", "--json", env=ascii_only).json["problems"] == []
