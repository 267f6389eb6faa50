from support.checking import codes, only_problem, passes, problems, prompts, run_once

import liftcheck

GOOD = "- id: good\n  prompt: Say it.\n  must_not: [utilize]\n"


def only_problems(project, texts):
    """Checks each text as a suite of its own, and gives the one problem of each."""
    skills = [project.skill(text, name=f"tidy-{n:02}") for n, text in enumerate(texts)]
    reported = liftcheck.check(project.root).problems
    assert [problem.file for problem in reported] == [f"{s}/evals/cases.yaml" for s in skills]
    return reported


def test_the_agent_is_sent_the_prompt_a_blank_line_and_the_input(project):
    skill = project.skill("""
        - id: a
          context: a commit message
          prompt: |
            Tidy this up.
          input: We utilize it.
          must_not: utilize
    """)

    assert prompts(skill) == ["Tidy this up.\n\nWe utilize it."]


def test_a_bare_word_keeps_its_spelling(project):
    words = ["1.10", "007", "1234e56", "no", "null", "0x1f", "1_000", "2026-01-02", "a?b:c"]
    case = "- id: c{}\n  prompt: Say it.\n  must_keep: [{}, https://x.example]\n"
    skill = project.skill("".join(case.format(*numbered) for numbered in enumerate(words)))
    kept = {f"c{number}": f"See https://x.example for {word}" for number, word in enumerate(words)}
    respelt = dict.fromkeys(kept, "See https://x.example for 1.1, 7, False, None")

    assert passes(skill, **kept) == dict.fromkeys(kept, True)
    assert passes(skill, **respelt) == dict.fromkeys(kept, False)


def test_a_flat_must_have_any_is_one_group_and_a_nested_one_is_several(project):
    skill = project.skill("""
        - {id: flat, prompt: Go., must_have_any: [red, blue]}
        - {id: nested, prompt: Go., must_have_any: [[red, blue], [cat, dog]]}
    """)

    assert passes(skill, flat="blue", nested="blue") == {"flat": True, "nested": False}
    assert passes(skill, flat="cat", nested="blue cat") == {"flat": False, "nested": True}


def test_a_case_overrides_or_clears_a_default(project):
    skill = project.skill("""
        defaults: {prompt: Go., must_not: [red], max_change: 30%, tags: all}
        cases:
          - {id: inherits}
          - {id: overrides, must_not: [blue], tags: [own]}
          - {id: clears, must_not: null, must_keep: red}
    """)

    assert problems(skill) == []
    assert passes(skill, inherits="red", overrides="red", clears="red") == {
        "inherits": False,
        "overrides": True,
        "clears": True,
    }
    assert len(run_once(skill, agent=lambda request: "", tag="all").to_dict()["cases"]) == 3


def test_literals_are_checked_by_kind_unless_switched_off(project):
    skill = project.skill("""
        defaults: {prompt: Tidy., input: We utilize v2.4.1., must_not: [utilize]}
        cases:
          - {id: revise, kind: Revise}
          - {id: off, kind: revise, literals: no}
          - {id: draft, kind: draft}
    """)

    reply = "We use v2.4."
    assert passes(skill, revise=reply, off=reply, draft=reply) == {
        "revise": False,
        "off": True,
        "draft": True,
    }


def test_anchors_and_merges_share_keys_between_cases(project):
    skill = project.skill("""
        x-base: &base {prompt: Go., must_not: [red]}
        cases:
          - {<<: *base, id: a}
          - {<<: *base, id: b, must_not: [blue]}
    """)

    assert problems(skill) == []
    assert passes(skill, a="red", b="red") == {"a": False, "b": True}


def test_one_file_a_case_takes_its_id_from_the_name_and_defaults_from_the_suite(project):
    skill = project.skill("defaults: {must_not: [red]}")
    project.write("skills/tidy/evals/cases/first.yaml", "prompt: One.")
    project.write("skills/tidy/evals/cases/group/second.json", {"id": "named", "prompt": "Two."})

    assert passes(skill, first="red", named="blue") == {"first": False, "named": True}
    assert prompts(skill / "evals/cases/first.yaml") == ["One."]


def test_triggers_beside_the_suite_join_it(project):
    skill = project.skill(GOOD)
    project.write("skills/tidy/evals/triggers.json", [{"query": "Hi", "should_trigger": False}])

    assert liftcheck.check(skill).to_dict() == {"suites": 1, "cases": 2, "problems": []}


def test_a_reply_chooses_among_the_labels_of_the_whole_suite(project):
    skill = project.skill("""
        - {id: a, prompt: One?, label: yes}
        - {id: b, prompt: Two?, label: No}
    """)

    assert passes(skill, a="Yes", b="yes") == {"a": True, "b": False}


def test_a_schema_can_stand_in_a_file(project):
    skill = project.skill("- {id: a, prompt: Go., json_schema: evals/shape.json}")
    project.write("skills/tidy/evals/shape.json", {"type": "array"})

    assert passes(skill, a="[]") == {"a": True}
    assert passes(skill, a="{}") == {"a": False}


FAULTY_KEYS = [
    ("must_kep: [x]", "misspelt-key", 'did you mean "must_keep"'),
    ("Must-Not: [x]", "misspelt-key", '"must_not"'),
    ("contains: [x]", "no-check", 'rename "contains" to "must_keep"'),
    ("must_not: []", "no-check", "review: true"),
    ("must_not: ['']", "bad-value", "empty string"),
    ("must_not: [{Note: x}]", "bad-value", "in quotes"),
    ("max_first_line: 7.5", "bad-value", "whole number"),
    ("max_change: 30", "bad-value", "from 0 to 1"),
    ("max_change: 0,3", "bad-value", "a point for decimals"),
    ("max_change: 0.3", "missing-key", '"input"'),
    ("kind: unchanged", "missing-key", '"input"'),
    ("kind: revize", "bad-value", 'did you mean "revise"'),
    ("matches: '(a'", "bad-regex", "regular expression"),
    ("calls: [{tool: a, min: 3, max: 2}]", "never-passes", "min 3 is above max 2"),
    ("calls: [{with: {x: 1}}]", "missing-key", "{tool: close_thread"),
    ("calls: [{tool: a, wiht: {x: 1}}]", "misspelt-key", '"with"'),
    ("calls: [{tool: a, with: {x: {regex: '('}}}]", "bad-value", "regex"),
    ("must_not_call: [{tool: a, max: 2}]", "bad-value", '"calls"'),
    ("file_exists: ../x", "never-passes", "outside"),
    ("triggers: maybe", "bad-value", "true or false"),
    ("json_schema: {type: thing}", "bad-value", "json_schema"),
    ("script: python evals/gone.py", "missing-file", "gone.py"),
    ("script: gone_module:check", "missing-file", "gone_module"),
    ("mocks: {a: [{error: x}, {ok: true}]}", "bad-value", "mixes rules"),
    ("mocks: {a: [{when: {x: 1}}]}", "missing-key", '"result"'),
    ("history: [{role: robot, content: x}]", "bad-value", "user, assistant, tool"),
    ("history: [{calls: [{tool: a}]}]", "missing-key", "no result"),
    ("shell: {'(': x}", "bad-regex", "regular expression"),
]


def test_a_fault_gives_one_error_that_names_its_cause(project):
    texts = [f"{GOOD}- {line}\n  id: bad\n  prompt: Go.\n" for line, _, _ in FAULTY_KEYS]

    reported = only_problems(project, texts)

    for problem, (line, code, words) in zip(reported, FAULTY_KEYS, strict=True):
        assert (problem.code, problem.severity, problem.line) == (code, "error", 4), line
        assert words in f"{problem.message} {problem.hint}"


BROKEN_SUITES = [
    ("", "no-cases", 1),
    ("cases: []", "no-cases", 1),
    ("just words", "bad-value", 1),
    (GOOD + "- words\n", "bad-value", 4),
    (GOOD + GOOD, "duplicate-id", 4),
    (GOOD + "  must_not: [x]\n", "duplicate-key", 4),
    ("- prompt: Go.\n  must_not: x", "missing-key", 1),
    ("- id: a\n  must_not: x", "no-prompt", 1),
    ("- id: a\n  promt: Go.\n  must_not: x", "misspelt-key", 2),
    ("- ID: a\n  prompt: Go.\n  must_not: x", "misspelt-key", 1),
    (GOOD + "  input: Note: this\n", "syntax", 4),
    (GOOD + '  input: "open\n' + GOOD, "syntax", 4),
    (GOOD + "\tinput: x\n", "syntax", 4),
    (GOOD + "  input: !important\n", "syntax", 4),
    (GOOD + "  input: {{name}}\n", "syntax", 4),
    (GOOD + '  input: "\\uFDE1"\n', "syntax", 4),
    (GOOD + "---\n" + GOOD, "syntax", 5),
    ("case:\n" + GOOD, "misspelt-key", 1),
    ("tests:\n" + GOOD, "misspelt-key", 1),
    ("must_not: x\ncases:\n" + GOOD, "unknown-key", 1),
    ("scoring: most\ncases:\n" + GOOD, "bad-value", 1),
    ("version: 2\ncases:\n" + GOOD, "bad-value", 1),
    ("subject: ../../..\ncases:\n" + GOOD, "unreadable", 1),
    ("subject: gone\ncases:\n" + GOOD, "subject-missing", 1),
    ("instructions: {file: gone.md}\ncases:\n" + GOOD, "subject-missing", 1),
    ("instructions: Be brief, please.\ncases:\n" + GOOD, "bad-value", 1),
    ("tools: {command: a, url: 'http://127.0.0.1:1'}\ncases:\n" + GOOD, "bad-value", 1),
    ("labels: [a, b]\ncases:\n- {id: a, prompt: Go., label: c}", "unknown-name", 3),
    (
        "defaults: {must_kep: x}\ncases: [{id: a, prompt: b}, {id: c, prompt: d}]",
        "misspelt-key",
        1,
    ),
]


def test_a_broken_suite_gives_one_error_at_its_line(project):
    reported = only_problems(project, [text for text, _, _ in BROKEN_SUITES])

    for problem, (text, code, line) in zip(reported, BROKEN_SUITES, strict=True):
        assert (problem.code, problem.severity, problem.line) == (code, "error", line), text


def test_all_faults_come_at_once_and_invalid_cases_are_counted(project):
    project.skill("""
        - {id: a, prompt: Go., must_kep: [x], role: boss}
        - {id: b, prompt: Go.}
        - {id: c, prompt: Go., must_not: [x], owner: acme, reference: x}
    """)
    project.skill("- [", name="other")

    done = project.liftcheck("check", "--json")

    assert (done.code, done.json["suites"], done.json["cases"]) == (2, 2, 3)
    assert [(p["line"], p["code"]) for p in done.json["problems"]] == [
        (1, "syntax"),
        (1, "misspelt-key"),
        (1, "bad-value"),
        (2, "no-check"),
        (3, "unknown-key"),
        (3, "reference-fails"),
    ]


def test_an_unknown_key_fails_only_a_strict_check(project):
    skill = project.skill(GOOD + "  owner: acme\n")

    assert only_problem(skill)["severity"] == "warning"
    assert (liftcheck.check(skill).exit_code, liftcheck.check(skill, strict=True).exit_code) == (
        0,
        2,
    )


def test_a_ticket_number_that_yaml_takes_for_a_comment_is_pointed_out(project):
    assert codes(project.skill(GOOD + "  source: PR #412\n")) == ["cut-by-comment"]


def test_a_case_left_to_people_needs_no_check(project):
    assert problems(project.skill("- {id: a, prompt: Go., review: true}")) == []


def test_a_required_tag_is_required_of_native_cases_too(project):
    skill = project.skill(GOOD + "- {id: b, prompt: Go., must_not: x, tags: [tidy]}")
    project.write("liftcheck.toml", "require_tag = true")

    assert (only_problem(skill)["code"], only_problem(skill)["line"]) == ("missing-tag", 1)


def test_words_with_commas_but_no_brackets_are_pointed_out(project):
    assert codes(project.skill("- id: a\n  prompt: Go.\n  must_not: red, blue")) == ["one-string"]
