from random import Random

import pytest

import liftcheck
from liftcheck import limits

pytestmark = pytest.mark.usefixtures("kept_workers")

TEN_WORDS = "one two three four five six seven eight nine ten"
PERSON = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}
SLOW = "a" * 60 + "!"


PASSING = [
    ({"must_keep": ["café"]}, "cafe\u0301"),
    ({"must_keep": ["a\nb"]}, "a\r\nb"),
    ({"must_not": ["sık"]}, "eksik"),
    ({"must_not": ["kir"]}, "kır"),
    ({"must_not": ["’", "it’s", "  ", ". "]}, "It's done.\n\nShip it."),
    ({"must_have_any": [["roll back"], ["API'yi"]]}, "Roll\nback API’yi"),
    ({"must_have_any": [["izin", "yetki"], ["IŞIK"]]}, "İZİN ışık"),
    ({"must_have_any": [["İstanbul"]]}, "i\u0307stanbul"),
    ({"unchanged": True, "input": "a\r\nb"}, "\n a\nb \n"),
    ({"max_change": 0.3, "input": TEN_WORDS}, "1 2 3 four five six seven eight nine ten"),
    ({"max_change": 0.2, "input": "请在周五之前提交报告。"}, "请在周五前提交报告。"),
    ({"max_change": 0, "input": "a b"}, "a\n  b"),
    ({"max_len_ratio": 1.5, "input": "çççç"}, "c\u0327" * 6 + "\n"),
    ({"max_first_line": 5}, "\nshort\r\nand then a long line"),
    ({"equals": "yes"}, " yes\n"),
    ({"matches": "(?m)^b$"}, "a\r\nb\r\nc"),
    ({"matches": {"pattern": "(a|b)+", "times": 2}}, "ab ba"),
    ({"json_schema": PERSON}, '{"age": 3}'),
    ({"json_schema": PERSON}, '```json\n{"age": 3}\n```'),
]
# With a part of the reason.
FAILING = [
    ({"must_keep": ["Acme", "now"]}, "ACME", '"Acme" became "ACME"; "now" is missing'),
    ({"must_not": ["utilize"]}, "We UTILIZED it", '"UTILIZE"'),
    ({"must_not": ["işlem"]}, "Bu İŞLEM", '"İŞLEM"'),
    ({"must_not": ["I'd be happy"]}, "I’d be happy to", '"I’d be happy"'),
    ({"must_not": ["in order to"]}, "Run it in order\nto see", '"in order⏎to"'),
    ({"must_not": ["’"]}, "It’s done", '"’"'),
    ({"must_not": ["ılık"]}, "ILIK su", '"ILIK"'),
    ({"must_not": ["YAPILMAKTADIR"]}, "yapılmaktadır", '"yapılmaktadır"'),
    ({"must_not": ["strasse"]}, "Die große Straße hier", '"Straße"'),
    ({"must_have_any": [["a"], ["may", "might"]]}, "a", 'none of "may", "might"'),
    (
        {"unchanged": True, "input": "It is fine now."},
        "It is finer now.",
        '"fine" became "finer"',
    ),
    ({"unchanged": True, "input": "Fine."}, "Sure: Fine.", '"Sure: " was added'),
    ({"max_change": 0.3, "input": TEN_WORDS}, TEN_WORDS[19:], "4 of 10 words changed (0.40)"),
    ({"max_change": 0.4, "input": "a b"}, "a b c d", "2 of 4 words"),
    ({"max_len_ratio": 1, "input": "a" * 1000}, "a" * 1001, "(1.001); the limit is 1"),
    ({"max_first_line": 5}, "longer\nx", "6 characters; the limit is 5"),
    ({"equals": "yes"}, "Yes", 'wanted "yes"; the reply is "Yes"'),
    ({"matches": "^fix"}, "Fix it", 'no match for /^fix/ in the reply: "Fix it"'),
    ({"matches": {"pattern": "x+", "max": 0}}, "a xx", 'found "xx"'),
    (
        {"matches": {"pattern": "x", "min": 3}},
        "x x",
        "2 matches in the reply; wanted at least 3",
    ),
    ({"json_schema": PERSON}, '{"age": "3"}', "$.age: '3' is not of type 'integer'"),
    ({"json_schema": PERSON}, 'Here: {"age": 3}', "not JSON"),
    ({"json_schema": PERSON}, '```json\n{"age": 3}', "not JSON"),
    ({"json_schema": PERSON}, '```json\n{"age": 3}\n```\nDone.', "not JSON"),
    ({"json_schema": {"type": "number"}}, "NaN", "not JSON"),
    ({"json_schema": {"type": "array"}}, "[" * 100_000, "nested too deeply"),
]


def only_checks(project, examples):
    """The result of each example's only check, from one suite that holds them all."""
    cases = [{"id": f"c{n}", "prompt": "Do it.", **row[0]} for n, row in enumerate(examples)]
    outputs = {f"c{n}": row[1] for n, row in enumerate(examples)}
    trials = liftcheck.grade(project.skill(cases), outputs=outputs, store=":memory:").trials()
    by_id = {trial["case"]: trial["grade"]["checks"] for trial in trials}
    return [by_id[case["id"]] for case in cases]


def test_a_reply_that_meets_the_check_passes(project):
    for example, (result,) in zip(PASSING, only_checks(project, PASSING), strict=True):
        assert result["status"] == "pass", (example, result["reason"])


def test_a_failure_says_what_was_seen(project):
    for (case, _, part), (result,) in zip(FAILING, only_checks(project, FAILING), strict=True):
        assert result["status"] == "fail", (case, part)
        assert part in result["reason"]


def test_a_forbidden_phrase_is_marked_as_the_reply_spells_it(checked):
    result = checked("Söz KONUSU hata", must_not=["söz konusu"])

    assert result["marks"] == [{"where": "reply", "text": "Söz KONUSU"}]


def test_must_keep_is_fidelity_only_where_there_is_an_input_to_keep(checked):
    assert checked("v2", must_keep=["v2"], input="Use v2.")["gate"] == "fidelity"
    assert checked("v2", must_keep=["v2"])["gate"] == "target"


def test_the_three_gates_are_scored_apart(graded):
    trial = graded(
        "Use v2.4.", kind="revise", input="Utilize v2.4.1.", must_not=["utilize"], max_len_ratio=1
    )

    assert trial["grade"]["gates"] == {"fidelity": False, "restraint": True, "target": True}
    assert (trial["passed"], trial["score"]) == (False, 0)


def test_under_share_scoring_a_trial_earns_the_weight_of_the_checks_that_pass(project):
    weighted = [{"pattern": "a", "weight": 3}, {"pattern": "z"}]
    suite = {"scoring": "share", "cases": [{"id": "one", "prompt": "Go.", "matches": weighted}]}

    (trial,) = liftcheck.grade(
        project.skill(suite), outputs={"one": "a"}, store=":memory:"
    ).trials()

    assert (trial["passed"], trial["score"]) == (False, 0.75)


def test_a_check_that_the_agent_cannot_answer_is_left_out_of_the_score(graded):
    trial = graded("yes", equals="yes", calls=["search"])
    unanswered = trial["grade"]["checks"][1]

    assert trial["score"] == 1
    assert (unanswered["status"], unanswered["counted"]) == ("unknown", False)
    assert "tool calls" in unanswered["reason"]


@pytest.mark.parametrize(
    ("case", "reply", "seconds"),
    [
        ({"matches": "^(a+)+$"}, SLOW, 0.2),
        # The limit also covers importing the validator, so it cannot be much lower.
        ({"json_schema": {"patternProperties": {"^(a+)+$": {}}}}, f'{{"{SLOW}": 1}}', 2),
    ],
)
def test_a_runaway_pattern_is_an_error_and_never_a_score(graded, monkeypatch, case, reply, seconds):
    monkeypatch.setattr(limits, "REGEX_SECONDS", seconds)

    trial = graded(reply, **case)

    assert trial["score"] is None
    assert f"took more than {seconds} s" in trial["grade"]["checks"][0]["reason"]


def test_a_runaway_javascript_pattern_spoils_only_its_own_trial(project, monkeypatch):
    monkeypatch.setattr(limits, "REGEX_SECONDS", 0.2)
    project.skill()
    project.write("skills/tidy/evals/one/prompt.md", "Go.")
    project.write("skills/tidy/evals/one/graders/g.md", "---\ntype: regex\n---\n^(?<x>a+)+$")

    result = liftcheck.grade(
        project.root / "skills/tidy", outputs={"one": [SLOW, "aaa", "ab"]}, store=":memory:"
    )

    assert [trial["score"] for trial in result.trials()] == [None, 1, 0]


def test_a_schema_is_never_fetched(project, model_server):
    schema = {"$ref": f"{model_server.url}/person.json"}
    skill = project.skill([{"id": "one", "prompt": "Go.", "json_schema": schema}])

    (problem,) = [p for p in liftcheck.check(skill).problems if p.severity == "error"]

    assert "nothing is fetched" in problem.message


@pytest.mark.parametrize(
    ("reply", "observed"),
    [
        ("**Low-Signal**", "low-signal"),
        ("It is LOW_SIGNAL, I think.", "low-signal"),
        ('{"label": "useful"}', "useful"),
        ('{"label": "useful", "reason": "A low-signal test would pass."}', "useful"),
        ("It might seem useful.\nLabel: low signal", "low-signal"),
        ("This is not useful; it is low-signal.", "low-signal"),
        ("Either useful or low-signal.", None),
        ("Usefulness is hard to tell.", None),
    ],
)
def test_a_label_is_read_from_the_reply(project, reply, observed):
    cases = [{"id": name, "prompt": "Sort.", "label": name} for name in ("low-signal", "useful")]

    result = liftcheck.grade(
        project.skill(cases), outputs={"useful": reply}, case="useful", store=":memory:"
    )

    (check,) = result.trials()[0]["grade"]["checks"]
    assert check.get("observed") == observed
    assert (check["status"] == "pass") == (observed == "useful")


@pytest.mark.parametrize(
    "replies",
    [
        {"1": "Label - 1", "-1": "It is −1.", "0": "**0**"},
        {"A": "A.", "A-": "Grade: a-", "A+": '{"label": "A+"}'},
        {"<5": "<5", ">5": "I count >5."},
    ],
)
def test_labels_that_differ_only_in_a_sign_are_told_apart(project, replies):
    cases = [{"id": f"c{n}", "prompt": "Sort.", "label": label} for n, label in enumerate(replies)]
    outputs = {case["id"]: list(replies.values()) for case in cases}

    trials = liftcheck.grade(project.skill(cases), outputs=outputs, store=":memory:").trials()

    observed = [trial["grade"]["checks"][0].get("observed") for trial in trials]
    assert sorted(observed) == sorted([*replies] * len(cases))
    assert sum(trial["passed"] for trial in trials) == len(cases)


@pytest.mark.parametrize(
    ("wanted", "passes"),
    [
        ("out/a/b.txt", True),
        ("**/*.txt", True),
        ("out/a", True),
        ("given.md", True),
        ("out/*.txt", False),
        ("b.txt", False),
        ({"path": "**/*.txt", "exists": False}, False),
    ],
)
def test_file_exists_looks_in_the_trials_folder(ran, wanted, passes):
    trial = ran({"out/a/b.txt": "x"}, files={"given.md": "x"}, file_exists=[wanted])

    assert trial["passed"] is passes
    assert passes or "out/a/b.txt" in trial["grade"]["checks"][0]["reason"]


def test_a_pattern_that_must_be_absent_from_a_file_fails_if_the_file_is(ran):
    absent = {"pattern": "TODO", "max": 0, "file": "plan.md"}

    assert ran({"plan.md": "Done"}, matches=absent)["passed"] is True
    assert ran({"other.md": "Done"}, matches=absent)["passed"] is False


def test_a_forbidden_word_is_found_in_turkish_and_english_capitals(project):
    chance = Random(0)
    words = ["".join(chance.choices("abcçgğıioöşuü", k=chance.randint(1, 8))) for _ in range(40)]
    capitals = {f"c{n}": [w.replace("i", "İ").upper(), w.upper()] for n, w in enumerate(words)}
    cases = [{"id": f"c{n}", "prompt": "Go.", "must_not": [word]} for n, word in enumerate(words)]
    outputs = {case: [f"ß {form} ß" for form in forms] for case, forms in capitals.items()}

    result = liftcheck.grade(project.skill(cases), outputs=outputs, store=":memory:")

    marked = {case: [] for case in capitals}
    for trial in result.trials():
        marked[trial["case"]].append(trial["grade"]["checks"][0]["marks"][0]["text"])
    assert marked == capitals
