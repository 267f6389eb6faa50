"""The review's files, its server and its tally, through the command line."""

import http.client
import json
from urllib.parse import urlsplit

import pytest

import liftcheck


def crisp_wins(pair, crisp, wordy):
    return {"choices": {"send": crisp}}


def wordy_wins(pair, crisp, wordy):
    return {"choices": {"send": wordy}}


def test_the_page_would_be_the_same_with_the_arms_swapped(reviewing):
    skill = reviewing.project.skill([{"id": c, "prompt": c, "must_not": ["x"]} for c in "abcdef"])
    one, other = ({c: f"{text} {c}" for c in "abcdef"} for text in ("Short", "A long x reply"))
    sources = []
    for outputs, baseline in ((one, other), (other, one)):
        run = liftcheck.grade(skill, outputs, baseline)
        sources.append(reviewing.page().read_text(encoding="utf-8").replace(run.id, "RUN"))

    assert sources[0] == sources[1]
    assert "Short a" in sources[0]
    for word in ("baseline", "candidate", "tidy"):
        assert word not in sources[0].lower()


def test_identical_outputs_and_repeated_pairs_are_not_shown(reviewing):
    def agent(request):
        if "number 0" in request.prompt:
            return "Same.\r\n" if request.instructions else "Same."
        return reviewing.agent(request)

    reviewing.run(pairs=3, agent=agent, runs=2)

    tally = reviewing.review("--json").json
    assert (tally["pairs"], tally["identical"]) == (2, 2)
    assert "Same." not in json.dumps(reviewing.content())


def test_a_run_with_nothing_to_compare_is_refused_with_the_reason(reviewing):
    reviewing.run(against="none")
    one_arm = reviewing.review("--out", "review.html")
    reviewing.run(agent=lambda request: "Same.")
    identical = reviewing.review("--out", "review.html")

    assert (one_arm.code, identical.code) == (2, 2)
    assert "one arm" in one_arm.err
    assert "identical outputs" in identical.err


def test_a_reviewer_sees_the_conversation_that_the_outputs_continue(reviewing):
    history = [
        {"role": "user", "content": "Use my words."},
        {"role": "assistant", "content": "OK."},
    ]
    skill = reviewing.project.skill(
        [{"id": "a", "prompt": "Go.", "history": history, "review": True}]
    )
    liftcheck.grade(skill, {"a": "One."}, {"a": "Two."})

    assert reviewing.content()["pairs"][0]["history"] == "User: Use my words.\nAssistant: OK."


def test_the_author_is_warned_of_an_output_that_names_the_skill(reviewing):
    reviewing.run(pairs=1, agent=lambda request: "By polish." if request.instructions else "Done.")

    assert "in case-0, only one output names" in reviewing.review("--out", "review.html").err


def test_more_votes_on_the_same_pairs_end_provisional_but_do_not_narrow_the_interval(reviewing):
    reviewing.run(pairs=10)
    content = reviewing.content()
    first, *others = (reviewing.answers(content, name, crisp_wins) for name in "abc")

    alone = reviewing.review("--import", first, "--json").json
    three = reviewing.review("--import", *others, "--json").json

    assert (alone["provisional"], three["provisional"]) == (True, False)
    assert alone["preference"]["interval"] == three["preference"]["interval"]
    assert (three["preference"]["favours"], three["preference"]["votes"]) == ("candidate", 30)
    assert (alone["agreement"], three["agreement"]["rate"]) == (None, 1)


def test_importing_twice_counts_once_and_a_later_answer_wins_in_any_order(reviewing):
    reviewing.run(pairs=2)
    content = reviewing.content()
    earlier = reviewing.answers(content, "Tester", crisp_wins, at=1)
    later = reviewing.answers(content, "tester ", wordy_wins, at=2)
    later.write_bytes(b"\xef\xbb\xbf" + later.read_bytes().replace(b"\n", b"\r\n"))

    done = reviewing.review("--import", later, later, earlier, "--json")

    assert len(done.json["reviewers"]) == 1
    assert (done.json["preference"]["votes"], done.json["preference"]["baseline"]) == (2, 2)
    assert done.err.count(" 0 new or changed") == 2


def test_agreement_is_measured_against_chance(reviewing):
    reviewing.run(pairs=4)
    content = reviewing.content()

    def crisp_up_to(last):
        return lambda pair, *ids: {"choices": {"send": ids[int(pair["original"][-2]) > last]}}

    files = [reviewing.answers(content, f"r{last}", crisp_up_to(last)) for last in (1, 2)]
    tally = reviewing.review("--import", *files, "--json").json

    # Five votes one way and three the other: by chance, 26 of 56 would agree.
    assert tally["agreement"] == {"rate": 0.75, "alpha": pytest.approx(16 / 30), "pairs": 4}
    assert [tally["preference"][side] for side in ("candidate", "tied", "baseline")] == [2, 1, 1]
    assert tally["preference"]["favours"] is None


def test_a_preferred_output_that_changed_the_meaning_is_flagged(reviewing):
    reviewing.run(pairs=2)

    def answer(pair, crisp, wordy):
        changed = crisp if "number 0" in pair["original"] else wordy
        return {"choices": {"send": crisp}, "flags": {"meaning": [changed]}}

    done = reviewing.review("--import", reviewing.answers(reviewing.content(), "r1", answer))

    assert "in case-0, the preferred output (candidate) changed the meaning" in done.out
    assert "case-1" not in done.out


def test_a_judge_that_likes_long_text_is_shown_up(reviewing):
    def judge(request):
        return "VERDICT: PASS" if "synergy" in request.prompt else "VERDICT: FAIL"

    reviewing.run(pairs=10, case={"judge": "It reads well."}, judge=judge)

    def answer(pair, crisp, wordy):
        return {"choices": {"send": wordy if "number 0" in pair["original"] else crisp}}

    done = reviewing.review("--import", reviewing.answers(reviewing.content(), "r1", answer))

    assert "agrees with the people in 1 of the 10" in done.out
    assert "The judge picked the longer text in 10 of 10: a clear lean to the longer" in done.out
    assert "The people picked the longer text in 1 of 10" in done.out


def test_a_note_becomes_a_case_that_the_suite_accepts(reviewing):
    reviewing.run(pairs=1)

    def answer(pair, crisp, wordy):
        mark = {"question": "unnatural", "output": wordy, "first": 1, "last": 2}
        note = "Jargon.\n- id: other\x1b[2J"
        return {"marks": [{**mark, "text": "utilize synergy:"}], "note": note}

    tally = reviewing.review("--import", reviewing.answers(reviewing.content(), "r1", answer))
    draft = reviewing.review("--draft", 1)
    skill = reviewing.project.skill(draft.out, name="other")

    assert "1. case-0, by r1: Jargon." in tally.out
    assert "\x1b" not in tally.out + draft.out
    checked = liftcheck.check(skill)
    assert (checked.cases, checked.exit_code) == (1, 0)
    for reply, passed in (("We utilize synergy.", False), ("We cooperate.", True)):
        assert liftcheck.grade(skill, {"case-0-note-1": reply}).trials()[0]["passed"] is passed
    assert (
        "no note 2"
        in reviewing.review(draft.out.split("of run ")[1].split(",")[0], "--draft", 2).err
    )


def test_answers_find_their_own_run_and_are_refused_for_another(reviewing):
    first = reviewing.run(pairs=2)
    file = reviewing.answers(reviewing.content(), "r1", crisp_wins)
    second = reviewing.run(pairs=2, agent=lambda request: str(bool(request.instructions)))

    wrong_run = reviewing.review(second.id, "--import", file)
    wrong_store = reviewing.review("--import", file, "--store", "elsewhere")

    assert (wrong_run.code, wrong_store.code) == (2, 2)
    assert "belongs to another review" in wrong_run.err
    assert f"belongs to run {first.id}" in wrong_store.err
    assert reviewing.review("--import", file, "--json").json["id"] == first.id
    assert reviewing.review("--json").json["reviewers"] == []


def test_a_bad_file_is_named_with_its_fault_and_nothing_is_imported(reviewing):
    reviewing.run(pairs=1)
    content = reviewing.content()
    good = reviewing.answers(content, "r1", crisp_wins)
    text = good.read_text(encoding="utf-8")
    odd = reviewing.answers(content, "r2", lambda *_: {"choices": {"send": "A"}})
    faults = {
        "cannot be read as answers": text[:-20].encode(),
        "does not hold the answers": b'{"case-0": "a reply"}',
        "is a web page": reviewing.page().read_bytes(),
        "is from a newer version": text.replace('"schema": 1', '"schema": 2').encode(),
        "names no reviewer": text.replace('"r1"', '" "').encode(),
        "is damaged": odd.read_bytes(),
    }

    for fault, saved in faults.items():
        done = reviewing.review("--import", good, reviewing.project.write("bad.json", saved))
        assert done.code == 2
        assert f"bad.json {fault}" in done.err
    assert "cannot read missing.json" in reviewing.review("--import", good, "missing.json").err
    assert reviewing.review("--tally").out.startswith("No answers yet.")


def test_each_suite_of_a_run_gets_its_own_tally(reviewing):
    for name in ("one", "two"):
        reviewing.project.skill([{"id": "a", "prompt": f"For {name}.", "review": True}], name=name)
    liftcheck.run(agent=reviewing.agent, runs=1)

    def answer(pair, crisp, wordy):
        return {"choices": {"send": crisp if "one" in pair["request"] else wordy}, "note": "Hm."}

    file = reviewing.answers(reviewing.content(), "r1", answer)
    tallies = reviewing.review("--import", file, "--json").json["results"]

    assert [
        (t["suite"], t["preference"]["candidate"], t["notes"][0]["number"]) for t in tallies
    ] == [
        ("one", 1, 1),
        ("two", 0, 2),
    ]


def test_the_server_takes_answers_only_from_its_own_page(reviewing):
    reviewing.run(pairs=1)
    body = reviewing.answers(reviewing.content(), "r1", crisp_wins).read_bytes()
    as_json = {"Content-Type": "application/json"}

    with reviewing.served() as address:
        place = urlsplit(address)

        def status(method, path, headers, body=None):
            connection = http.client.HTTPConnection(place.hostname, place.port)
            connection.request(method, path, body, headers)
            with connection.getresponse() as response:
                connection.close()
                return response.status

        assert place.hostname == "127.0.0.1"
        assert status("GET", "/", {"Host": f"acme.example:{place.port}"}) == 403
        assert (
            status("POST", "/answers", {**as_json, "Origin": "https://acme.example"}, body) == 403
        )
        assert status("POST", "/answers", {"Content-Type": "text/plain"}, body) == 415
        assert status("POST", "/answers", {**as_json, "Content-Length": "999999999"}) == 413
        assert status("POST", "/answers", as_json, b"[") == 400
        assert status("GET", "/../store.sqlite", {}) == 404
        assert reviewing.review("--json").json["reviewers"] == []
        assert status("POST", "/answers", as_json, body) == 200
        assert "cannot listen" in reviewing.review("--port", place.port).err

    assert "1 reviewer: r1" in reviewing.said_at_the_end
