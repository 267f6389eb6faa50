from random import Random
from string import ascii_lowercase, ascii_uppercase

import pytest
from support import labelled_edits
from support import literal_examples as examples
from support.project import Project

import liftcheck

EXAMPLES = {
    "revise": examples.SOUND_EDITS + examples.BROKEN_EDITS,
    "translate": examples.SOUND_TRANSLATIONS + examples.BROKEN_TRANSLATIONS,
}


def literal_checks(project, edits, kind="revise"):
    """The `literals` result for each (original, reply), from one suite that holds them all."""
    cases = [
        {"id": f"c{n}", "kind": kind, "prompt": "Edit this.", "input": edit[0]}
        for n, edit in enumerate(edits)
    ]
    outputs = {f"c{n}": edit[1] for n, edit in enumerate(edits)}
    trials = liftcheck.grade(project.skill(cases), outputs=outputs, store=":memory:").trials()
    by_id = {trial["case"]: trial["grade"]["checks"][0] for trial in trials}
    return [by_id[case["id"]] for case in cases]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("literals") / "app")


@pytest.fixture(scope="module")
def results(home):
    return {
        (kind, *edit[:2]): result
        for kind, edits in EXAMPLES.items()
        for edit, result in zip(edits, literal_checks(home, edits, kind), strict=True)
    }


@pytest.mark.parametrize(
    ("kind", "original", "reply"),
    [("revise", *edit) for edit in examples.SOUND_EDITS]
    + [("translate", *edit) for edit in examples.SOUND_TRANSLATIONS],
)
def test_a_sound_edit_raises_no_alarm(results, kind, original, reply):
    result = results[kind, original, reply]

    assert result["status"] == "pass", result["reason"]


@pytest.mark.parametrize(
    ("kind", "original", "reply", "named"),
    [("revise", *edit) for edit in examples.BROKEN_EDITS]
    + [("translate", *edit) for edit in examples.BROKEN_TRANSLATIONS],
)
def test_a_broken_literal_is_named_with_what_replaced_it(results, kind, original, reply, named):
    result = results[kind, original, reply]

    assert (result["gate"], result["status"]) == ("fidelity", "fail")
    assert [part for part in named.split("|") if part not in result["reason"]] == []
    for mark in result.get("marks", []):
        assert mark["text"] in {"input": original, "reply": reply}[mark["where"]]


@pytest.mark.parametrize("name", sorted(path.stem for path in labelled_edits.FOLDER.glob("*.txt")))
def test_at_most_2_in_100_alarms_are_false_in_each_language_and_3_in_100_faults_missed(name):
    edits = list(labelled_edits.read(name))

    wrong = labelled_edits.misjudged(edits)

    errors, totals = labelled_edits.tally(edit for edit, _ in wrong), labelled_edits.tally(edits)
    limits = {**dict.fromkeys(labelled_edits.LANGUAGES, 0.02), "damaged": 0.03}
    assert [key for key, most in limits.items() if errors[key] / totals[key] > most] == [], wrong


def test_the_literal_and_its_replacement_are_marked_for_the_report(checked):
    result = checked("Ships in v2.4.", kind="revise", input="It ships in v2.4.1.")

    assert result["marks"] == [
        {"where": "input", "text": "v2.4.1"},
        {"where": "reply", "text": "v2.4"},
    ]


def test_a_number_from_the_prompt_is_not_invented_but_one_from_the_context_is(checked):
    case = {"kind": "revise", "input": "It is late.", "prompt": "Say that it is 3 days late."}

    assert checked("It is 3 days late.", **case)["status"] == "pass"
    assert checked("It is 4 days late.", context="4 days", **case)["status"] == "fail"


def test_a_long_list_of_faults_is_cut_short_and_counted(checked):
    result = checked("None.", kind="revise", input=" ".join(f"--flag-{n}" for n in range(300)))

    assert result["reason"].endswith("and 295 more")


def test_a_flood_of_literals_fails_without_being_read_to_its_end(checked):
    result = checked("$a " * 100_000, kind="revise", input="Retry 3 times.")

    assert result["reason"] == "the reply adds over 50,000 numbers or other literals"


def test_a_long_repeat_neither_hangs_nor_crashes_the_checker(home):
    # Enough for exponential time or recursion. benchmarks/literals.py shows quadratic time.
    edits = [examples.repeating(piece, 3_000) for piece in examples.SLOW_PIECES]

    assert all("--force" in result["reason"] for result in literal_checks(home, edits))


def chances():
    """Each property is tried on 60 seeded examples, which are graded in one run."""
    return map(Random, range(60))


def any_literals(chance, least, most):
    def word(shortest=2, longest=6, letters=ascii_lowercase):
        return "".join(chance.choices(letters, k=chance.randint(shortest, longest)))

    def any_literal():
        return chance.choice(
            [
                f"https://acme.example/{word(1)}#{word(1)}",
                f"--{word()}{chance.choice(['', '-' + word()])}",
                f"v{chance.randrange(100)}.{chance.randrange(10)}.{chance.randrange(10)}",
                f"{word()}_{word()}",
                f"{word()}{word(3).title()}",
                f"{chance.choice(['', 'src/', '/etc/'])}{word()}.yaml",
                f"{word(4, 4, ascii_uppercase)}-{chance.randint(1, 9999)}",
                str(chance.randint(100, 99_999)),
                f"`{word(1)} {word(1)}`",
                f"{{{word(1)}}}",
            ]
        )

    return list(dict.fromkeys(any_literal() for _ in range(chance.randint(least, most))))


def wrongly_graded(home, edits, kind="revise"):
    """Takes (original, reply, part of the reason), with None for a sound edit."""
    results = literal_checks(home, edits, kind)
    return [
        (original, reply, result.get("reason"))
        for (original, reply, named), result in zip(edits, results, strict=True)
        if result["status"] != ("pass" if named is None else "fail")
        or (named or "") not in result.get("reason", "")
    ]


SETTINGS = [
    *("Try {} now.", "Use {}.", "We kept it ({}).", "{}'de sorun var.", "Is it **{}**?"),
    '"{}", no?',
]
# A literal that took the words beside another would have swapped with it, so these words are new.
OTHER_WORDS = ["Run {} today.", "Pick {}.", "{}'ye bak.", 'Was that "**{}**"?']


def test_rewording_reordering_and_listing_keep_the_literals(home):
    edits = []
    for chance in chances():
        settings = {literal: chance.choice(SETTINGS) for literal in any_literals(chance, 1, 6)}
        original = " ".join(setting.format(literal) for literal, setting in settings.items())
        sentences = [
            chance.choice([setting, chance.choice(OTHER_WORDS)]).format(literal)
            for literal, setting in settings.items()
        ]
        sentences.append("That is all.")
        chance.shuffle(sentences)
        marker = chance.choice(["", "- ", "{}. ", "({}) "])
        reply = "\r\n".join(marker.format(n) + text for n, text in enumerate(sentences, 1))
        edits.append((original, reply, None))

    assert wrongly_graded(home, edits) == []


def test_one_character_more_in_any_literal_is_caught(home):
    edits = []
    for chance in chances():
        first, *others = any_literals(chance, 1, 6)
        rest = "".join(f" {chance.choice(SETTINGS).format(literal)}" for literal in others)
        setting, damaged = chance.choice(SETTINGS), first[:-1] + chance.choice("0a") + first[-1]
        edits.append(
            (setting.format(first) + rest, setting.format(damaged) + rest, first.strip("`"))
        )

    assert wrongly_graded(home, edits) == []


def test_any_text_keeps_its_literals_under_a_new_first_paragraph(home):
    scraps = [*"`~\n -.,:/\\_{}()[]<>%$#@='*1aAı", "```", "http://", "--", "v1.2", "1,000", " ms"]
    scraps.append("2025-")
    texts = [
        "".join(chance.choices(scraps, k=chance.randrange(26)))
        for chance in chances()
        for _ in range(5)
    ]
    edits = [(f"So\n{text}", f"Here it is.\n\nSo\n{text}", None) for text in texts]

    assert wrongly_graded(home, edits) == []


UNITS = ["{}%", "%{}", "{} ms", "{} GB", "${}", "{} Tage", "{}秒", "{} dakika"]
PLACES = ("Reads show {} today.", "Writes had {} then.", "Scans got {} once.", "Logs say {} now.")


def in_places(values):
    return [place.format(value) for place, value in zip(PLACES, values, strict=False)]


def test_a_unit_or_sign_lost_or_added_in_any_one_copy_is_caught(home):
    edits = []
    for chance in chances():
        amounts = chance.choices(range(2, 1000), k=chance.randint(2, 4))
        amounts = chance.choice([amounts, amounts[:1] * len(amounts)])
        unit, mark = chance.choice(UNITS), chance.choice(["", "*", "**", "_", "`", '"'])
        values = [f"{mark}{unit.format(amount)}{mark}" for amount in amounts]
        whole, place = " ".join(in_places(values)), chance.randrange(len(amounts))
        for changed in (amounts[place], f"-{unit.format(amounts[place])}"):
            values[place] = f"{mark}{changed}{mark}"
            text = " ".join(in_places(values))
            edits += [(whole, text, ""), (text, whole, "")]

    assert wrongly_graded(home, edits) == []


def test_values_may_move_with_their_sentences_but_not_without(home):
    edits = []
    for chance in chances():
        values = any_literals(chance, 2, 4)
        sentences = in_places(values)
        original = " ".join(sentences)
        chance.shuffle(sentences)
        one, other = chance.sample(range(len(values)), 2)
        values[one], values[other] = values[other], values[one]
        edits.append((original, " ".join(sentences), None))
        edits.append((original, " ".join(in_places(values)), "have changed places"))

    assert wrongly_graded(home, edits) == []


def test_a_translation_may_write_a_number_its_own_way_but_not_another_number(home):
    def forms(whole, part):
        english = f"{whole:,}.{part:02}"
        german = english.translate(str.maketrans(",.", ".,"))
        wide = "".join(chr(ord(sign) + 0xFEE0) for sign in f"{whole}.{part:02}")
        return [f"Es sind {german} Euro.", f"Fiyat {german} avro.", f"价格为{wide}欧元。"]

    edits = []
    for chance in chances():
        whole, part = chance.randrange(1000, 10 ** chance.randint(4, 7)), chance.randint(1, 99)
        original = f"It is €{whole:,}.{part:02}."
        edits += [(original, reply, None) for reply in forms(whole, part)]
        edits += [(original, reply, "") for reply in forms(whole + 1, part)]

    assert wrongly_graded(home, edits, "translate") == []
