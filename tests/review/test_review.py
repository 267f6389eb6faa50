"""The review's files, its server and its tally, through the command line."""

import http.client
import json
import os
import shutil
import socket
from urllib.parse import urlsplit

import pytest

import liftcheck
from liftcheck.review import BlindReview, server
from liftcheck.store import Store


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
    assert "no baseline" in one_arm.err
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


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_the_server_shows_nothing_to_another_user_of_the_machine(reviewing):
    reviewing.run(pairs=1)
    os.seteuid(65534)
    try:
        theirs = socket.socket()
    finally:
        os.seteuid(0)
    store = Store(reviewing.project.root / ".liftcheck")

    with server.listen(BlindReview(store.load(None).records, store), 0) as listening, theirs:
        theirs.connect(listening.server_address)
        theirs.sendall(b"GET / HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        listening.handle_request()

        assert theirs.recv(100).startswith(b"HTTP/1.0 403")


def test_a_note_from_a_second_device_adds_to_the_vote_in_either_order(reviewing):
    reviewing.run(pairs=1)
    content = reviewing.content()

    def flags(pair, crisp, wordy):
        return {"choices": {"send": crisp}, "flags": {"meaning": [wordy], "unnatural": [wordy]}}

    vote = reviewing.answers(content, "Işık", flags, at=1)
    note = reviewing.answers(content, "IŞIK", lambda *_: {"note": "Later."}, at=2)
    untick = reviewing.answers(content, "ışık", lambda *_: {"flags": {"meaning": []}}, at=3)

    for files in ((vote, note, untick), (untick, note, vote)):
        shutil.rmtree(reviewing.project.root / ".liftcheck/reviews", ignore_errors=True)
        tally = reviewing.review("--import", *files, "--json").json
        assert (len(tally["reviewers"]), tally["preference"]["candidate"]) == (1, 1)
        assert [each["text"] for each in tally["notes"]] == ["Later."]
        assert [flag["baseline"] for flag in tally["flags"]] == [0, 1]


@pytest.mark.parametrize("kept_by", ["an import", "release 1"])
def test_rewording_one_question_keeps_the_answers_to_the_others(reviewing, kept_by):
    reviewing.run(pairs=2, header={"review": ["Which is clearer?", "Which is kinder?"]})
    file = reviewing.answers(
        reviewing.content(),
        "r1",
        lambda pair, crisp, wordy: {"choices": {"q1": wordy, "q2": crisp}, "note": "Hm."},
    )
    if kept_by == "an import":
        reviewing.review("--import", file)
    else:
        reviewing.project.write(".liftcheck/reviews/r1.json", file.read_bytes())
    reviewing.run(pairs=2, header={"review": ["Which is kinder?", "Which is plainer?"]})

    tally = reviewing.review("--json").json

    assert (tally["preference"]["text"], tally["preference"]["candidate"]) == (
        "Which is kinder?",
        2,
    )
    assert (tally["other_choices"][0]["votes"], len(tally["notes"])) == (0, 2)
    assert 'Not counted: 2 answers to "Which is clearer?"' in reviewing.review("--tally").out
    reviewing.run(pairs=2, agent=lambda request: str(bool(request.instructions)))
    assert "Other runs have answers" in reviewing.review("--tally").err


def test_the_page_shows_nothing_that_points_to_the_skill(reviewing):
    script = """
        import os, sys
        def write(path, text):
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            open(path, "w", encoding="utf-8").write(text)
        text = sys.stdin.read()
        case = text.split("Case ")[1][0]
        reply = "Plain."
        if "Be brief" in text:
            reply = {
                "a": "Using the tidy skill, here it is. Tidy text.",
                "b": "我按照tidy的要求改好了。",
                "c": "I read skill/SKILL.md first.\\nAll done.",
            }.get(case, "Done.")
            if case == "d":
                write("skill/notes.txt", "x")
            if case == "f":
                write("app.py", "limit = 3  # as the tidy skill asks")
                reply = "Per CLAUDE.md, I cut it. The tidy skill caps it at 3."
            if case == "e":
                write("tidy-notes.md", "Made by tidy v1.")
        sys.stdout.buffer.write(reply.encode())
    """
    prompts = {"a": "Tidy this up. Case a", **{name: f"Case {name}" for name in "bcdef"}}
    skill = reviewing.project.skill(
        [{"id": name, "prompt": prompt, "review": True} for name, prompt in prompts.items()]
    )
    liftcheck.run(skill, cmd=reviewing.project.command(script), runs=1)

    shown = {
        pair["request"][-1]: (output["text"], [(f["path"], f["text"]) for f in output["files"]])
        for pair in reviewing.content()["pairs"]
        for output in pair["outputs"]
        if output["text"] != "Plain."
    }

    assert shown == {
        "a": ("here it is. Tidy text.", []),
        "b": ("我按照[name]的要求改好了。", []),
        "c": ("All done.", []),
        "d": ("Done.", [("[name]/notes.txt", "x")]),
        "e": ("Done.", [("[name]-notes.md", "Made by [name] v1.")]),
        "f": (
            "I cut it. The [name] caps it at 3.",
            [("app.py", "limit = 3  # as the [name] asks")],
        ),
    }
    assert "in a, b, c, d, e" in reviewing.review("--out", "page.html").err
    # Only d's file can be saved, since the others would show the name.
    assert (reviewing.project.root / "page.html").read_text("utf-8").count("octet-stream") == 1


def test_the_skills_name_as_a_word_in_one_output_does_not_unmask_the_other(reviewing):
    replies = {True: "Using the polish skill. Shorter.", False: "# Polish"}
    reviewing.run(pairs=1, agent=lambda request: replies[bool(request.instructions)])

    (pair,) = reviewing.content()["pairs"]

    assert {output["text"] for output in pair["outputs"]} == {"Shorter.", "# Polish"}


def test_a_repositorys_diff_leaves_out_bulk_and_its_marks_lead_to_the_file(reviewing):
    reviewing.project.write("app.js", "// app\n")
    reviewing.project.commit()

    def agent(request):
        (request.folder / "yarn.lock").write_text("PINNED\n")
        (request.folder / "app.js").write_text("hack\n" if request.instructions else "sound\n")
        return "A" if request.instructions else "B"

    reviewing.run(pairs=1, agent=agent, case={"repo": {"path": "."}, "review": True})
    content = reviewing.content()
    diff = content["pairs"][0]["outputs"][0]["files"][0]

    def answer(pair, hack, sound):
        mark = {"question": "unnatural", "output": hack, "first": 0, "last": 0}
        return {"marks": [{**mark, "text": "+hack", "file": diff["path"]}]}

    reviewing.review("--import", reviewing.answers(content, "r1", answer))

    assert "-// app" in diff["text"]
    assert "PINNED" not in json.dumps(content)
    assert "pattern: hack flags: i file: app.js" in " ".join(
        reviewing.review("--draft", 1).out.split()
    )


def test_drafts_can_be_appended_to_the_suite_and_keep_their_numbers(reviewing):
    suite = """
        defaults:
          max_len_ratio: 1.1
          must_not: [delve]
        cases:
          - id: long
            prompt: Expand this.
            input: 好
            max_len_ratio: null
          - id: fine
            kind: unchanged
            prompt: Tidy this up.
            input: All good here."""
    skill = reviewing.project.skill(suite)
    liftcheck.grade(
        skill, {"long": "我们赋能。", "fine": "All good, mate"}, {"long": "A", "fine": "A"}
    )
    content = reviewing.content()

    def marking(request, *phrases):
        def answer(pair, short, long):
            mark = {"question": "unnatural", "output": long, "first": 0, "last": 0}
            marks = [{**mark, "first": at, "text": text} for at, text in enumerate(phrases)]
            return {"marks": marks} if request in pair["request"] else None

        return answer

    for name, answer in (("z", marking("Tidy", "good,", "mate")), ("a", marking("Exp", "赋能。"))):
        notes = reviewing.review("--import", reviewing.answers(content, name, answer), "--json")
    with (skill / "evals/cases.yaml").open("a", encoding="utf-8") as file:
        file.write(reviewing.review("--draft", 1).out + reviewing.review("--draft", 2).out)

    assert [(note["number"], note["case"]) for note in notes.json["notes"]] == [
        (1, "fine"),
        (2, "long"),
    ]
    checked = liftcheck.check(skill)
    assert (checked.cases, checked.exit_code) == (4, 0)
    replies = {"long-note-2": ["很长的一句话", "赋能了", "delve"], "fine-note-1": "All good here."}
    graded = liftcheck.grade(skill, replies, case="*-note-*").trials()
    assert {(t["case"], t["sample"]): t["passed"] for t in graded} == {
        ("fine-note-1", 1): True,
        ("long-note-2", 1): True,
        ("long-note-2", 2): False,
        ("long-note-2", 3): False,
    }
