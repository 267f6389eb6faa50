"""The review page in real Chromium, with scripted reviewers."""

import io
import json
import subprocess
import sys
from collections import Counter

import pytest
from PIL import Image
from playwright.sync_api import expect
from support.agent_dialects import MODELS, load_skill, next_step, write
from support.browser import HOSTILE, HOSTILE_AS_SHOWN, overflows_sideways
from support.documents import workbook

import liftcheck
from liftcheck.model.content import digest

pytestmark = pytest.mark.loopback_only


def start(page, name):
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")
    expect(page.locator("#pair")).to_be_visible()
    return page


def letter_of(page, words):
    return page.locator(".output", has_text=words).locator("h2").inner_text()[-1]


def option(page, question, letter):
    return page.get_by_role("group", name=question).get_by_label(letter, exact=True)


def download(page, folder):
    with page.expect_download() as started:
        page.locator("#download").click()
    started.value.save_as(folder / started.value.suggested_filename)
    return folder / started.value.suggested_filename


def test_three_reviewers_go_from_one_file_to_the_tally(reviewing, visit, tmp_path):
    reviewing.run(pairs=5)
    file = reviewing.page()
    orders, sides, answers = [], [], []

    for name in ("first", "second", "third"):
        page = start(visit(file), name)
        expect(page.locator("#channel")).to_have_text("release note")
        orders.append([])
        sides.append({})
        for _ in range(5):
            original, letter = page.locator("#original").inner_text(), letter_of(page, "Crisp")
            orders[-1].append(original)
            sides[-1][original] = letter
            page.keyboard.press({"A": "1", "B": "2"}[letter])
            if name == "first" and "number 3" in original:
                option(page, "change what the original says", letter).check()
                for word in ("synergy:", "utilize"):
                    page.get_by_role("button", name=word).click()
                page.get_by_label("Note").fill("Too much jargon.")
            page.locator("#next").click()
        expect(page.locator("#thanks")).to_have_text(f"Thank you, {name}")
        answers.append(download(page, tmp_path))
        assert page.requested == [file.as_uri()]
    tally = reviewing.review("--import", *answers, "--json").json

    assert len(set(map(tuple, orders))) == 3
    assert not sides[0] == sides[1] == sides[2]
    assert {letter for seen in sides for letter in seen.values()} == {"A", "B"}
    assert (tally["provisional"], tally["preference"]["candidate"]) == (False, 5)
    assert [(f["case"], f["flagged_by"]) for f in tally["preferred_but_flagged"]] == [("case-3", 1)]
    (note,) = tally["notes"]
    assert (note["text"], note["marked"]) == (
        "Too much jargon.",
        {"baseline": ["utilize synergy:"]},
    )


def test_a_written_file_is_listed_and_answers_survive_a_reload(reviewing, visit):
    project = reviewing.project
    skill = project.skill([{"id": c, "prompt": f"Write {c}.", "review": True} for c in "abc"])
    command = "sh -c 'mkdir -p out/a; wc -c > out/a/b.txt; echo Done for now.'"
    liftcheck.run(skill, cmd=command, runs=1)
    page = start(visit(reviewing.page(), viewport={"width": 360, "height": 700}), "first")

    page.keyboard.press("2")
    page.keyboard.press("n")
    for key in ("Tab", "ArrowRight", "Space"):
        page.keyboard.press(key)
    page.get_by_label("Note").fill("Half-way")
    before = page.locator("#outputs").inner_text()
    page.reload()

    expect(page.locator("#position")).to_have_text("Pair 2 of 3")
    assert page.locator("#outputs").inner_text() == before
    assert before.count("out/a/b.txt") == 2
    expect(page.get_by_label("Note")).to_have_value("Half-way")
    expect(page.get_by_role("button", pressed=True)).to_have_text("for")
    page.keyboard.press("p")
    expect(option(page, "Which would you send?", "B")).to_be_checked()
    assert not overflows_sideways(page)


def test_the_served_page_saves_each_answer_and_gives_it_back_in_another_browser(reviewing, visit):
    reviewing.run(pairs=2)

    with reviewing.served() as address:
        page = start(visit(address), "first")
        with page.expect_response("**/answers"):
            option(page, "Which would you send?", letter_of(page, "synergy")).check()
        elsewhere = start(visit(address), "First")
        expect(elsewhere.locator("#count")).to_have_text("1 of 2 answered")
        expect(elsewhere.locator("#position")).to_have_text("Pair 2 of 2")
    elsewhere.keyboard.press("0")

    expect(elsewhere.get_by_role("alert")).to_contain_text("did not get your answers")
    assert "candidate 0, baseline 1, tied 0" in reviewing.said_at_the_end


def test_hostile_outputs_and_a_suites_own_questions_stay_text(reviewing, visit, tmp_path):
    questions = [
        {"id": "fits", "text": "Which <b>title</b> fits?", "kind": "choice"},
        {"id": "long", "text": "Is either too long?", "kind": "flag"},
        {"id": "odd", "text": "Which words are odd?", "kind": "mark"},
    ]
    reviewing.run(
        pairs=1,
        header={"review": questions},
        agent=lambda request: HOSTILE if request.instructions else "مرحبا بك.",
    )
    page = start(visit(reviewing.page()), "<i>first</i>")

    assert HOSTILE_AS_SHOWN in page.locator("#outputs").inner_text()
    assert (page.title(), page.locator("img, main b").count()) == ("Blind review", 0)
    assert "Which would you send?" not in page.inner_text("main")
    arabic = page.locator(".output", has_text="بك.").locator(".word")
    assert arabic.first.bounding_box()["x"] > arabic.last.bounding_box()["x"]
    option(page, "Which <b>title</b> fits?", letter_of(page, "script")).check()
    option(page, "too long", letter_of(page, "script")).check()
    page.get_by_role("button", name="🙂").click()
    tally = reviewing.review("--import", download(page, tmp_path), "--json").json

    assert (tally["preference"]["question"], tally["preference"]["candidate"]) == ("fits", 1)
    assert [found["question"] for found in tally["preferred_but_flagged"]] == ["long"]
    assert tally["notes"][0]["marked"] == {"candidate": ["🙂"]}


def test_answers_given_while_the_server_is_down_arrive_when_it_is_back(reviewing, visit):
    reviewing.run(pairs=2)
    with reviewing.served() as address:
        page = start(visit(address), "first")

    for _ in range(2):
        option(page, "Which would you send?", letter_of(page, "Crisp")).check()
        page.locator("#next").click()
    expect(page.locator("#saved")).to_have_text("Not saved")
    expect(page.locator("#where")).to_contain_text("does not have all of your answers")
    with reviewing.served() as again:
        assert again == address
        expect(page.locator("#saved")).to_have_text("Saved", timeout=20_000)
        expect(page.get_by_role("alert")).to_be_hidden()

    assert "candidate 2, baseline 0" in reviewing.said_at_the_end


def test_two_reviewers_in_two_tabs_stay_themselves(reviewing, visit, tmp_path):
    reviewing.run(pairs=1)
    first = start(visit(reviewing.page()), "Işık")
    option(first, "Which would you send?", letter_of(first, "Crisp")).check()
    second = first.context.new_page()
    second.goto(first.url)
    expect(second.get_by_role("button", name="Continue as Işık")).to_be_visible()
    option(start(second, "second"), "Which would you send?", letter_of(second, "synergy")).check()

    first.evaluate("localStorage.clear()")
    first.reload()

    expect(first.locator("#reviewer")).to_have_text("Işık")
    expect(first.locator("#count")).to_have_text("1 of 1 answered")
    first.get_by_role("button", name="Look again").click()
    first.keyboard.press("0")
    files = [download(page, tmp_path) for page in (first, second)]
    preference = reviewing.review("--import", *files, "--json").json["preference"]
    assert (preference["votes"], preference["baseline"]) == (2, 1)
    first.locator("#leave").click()
    expect(start(first, "IŞIK").get_by_label("No preference")).to_be_checked()


def test_two_devices_of_one_person_add_up(reviewing, visit, tmp_path):
    reviewing.run(pairs=1)
    file = reviewing.page()
    laptop, phone = (start(visit(file), "first") for _ in range(2))

    option(laptop, "Which would you send?", letter_of(laptop, "Crisp")).check()
    for page, note, word in ((laptop, "One.", "We"), (phone, "Two.", "synergy:")):
        page.get_by_label("Note").fill(note)
        page.get_by_role("button", name=word, exact=True).click()
    reviewing.review("--import", download(laptop, tmp_path))
    reviewing.review("--import", download(phone, tmp_path))
    laptop.get_by_role("button", name="We", exact=True).click()
    laptop.get_by_label("Note").fill("One, again.")
    tally = reviewing.review("--import", download(laptop, tmp_path), "--json").json

    (note,) = tally["notes"]
    assert sorted(note["text"].split("\n\n")) == ["One, again.", "Two."]
    assert (note["marked"], tally["preference"]["votes"]) == ({"baseline": ["synergy:"]}, 1)
    assert tally["flags"][1]["baseline"] == 1


def test_a_double_click_turns_one_page_and_thai_has_words(reviewing, visit):
    question = {"id": "odd", "text": "Which words are odd?", "kind": "mark"}
    reviewing.run(
        pairs=3,
        header={"review": [question]},
        agent=lambda request: "วันนี้อากาศดีมาก" if request.instructions else "Fine.",
    )
    page = start(visit(reviewing.page()), "first")

    page.locator("#next").dblclick()

    expect(page.locator("#position")).to_have_text("Pair 2 of 3")
    expect(page.locator("#count")).to_have_text("1 of 3 answered")
    page.get_by_role("button", name="อากาศ", exact=True).click()
    page.reload()
    expect(page.get_by_role("button", pressed=True)).to_have_text("อากาศ")


def test_a_rewritten_file_is_shown_beside_its_original_and_can_be_marked(
    reviewing, visit, tmp_path
):
    project = reviewing.project
    project.write("skills/tidy/evals/fixtures/a.md", "The old words.")
    case = {"id": "a", "prompt": "Edit a.md.", "files": "evals/fixtures/a.md", "review": True}
    command = "sh -c 'grep -q brief && echo Fresh jargon here > a.md; echo Done.'"
    liftcheck.run(project.skill([case]), cmd=command, runs=1)
    page = start(visit(reviewing.page()), "first")

    expect(page.locator("#original-files")).to_contain_text("The old words.")
    expect(page.locator("#outputs")).to_contain_text("a.md: left as it was")
    page.get_by_role("button", name="jargon").click()
    tally = reviewing.review("--import", download(page, tmp_path), "--json").json

    assert tally["notes"][0]["marked"] == {"candidate": ["jargon"]}
    liftcheck.run(project.skill([case]), cmd="sh -c 'wc -c > a.md; echo Done.'", runs=1)
    assert reviewing.content()["pairs"][0]["originalFiles"][0]["text"] == "The old words."


def writing(files_of, reply_of=lambda request: "Done."):
    """An agent that writes the files that `files_of(request)` gives."""

    def agent(request):
        for path, content in files_of(request).items():
            (request.folder / path).parent.mkdir(parents=True, exist_ok=True)
            data = content.encode() if isinstance(content, str) else content
            (request.folder / path).write_bytes(data)
        return reply_of(request)

    return agent


def opened(output):
    """The text of an output, once each of its files is open."""
    for file in output.locator("> details:not([open])").element_handles():
        file.query_selector("summary").click(position={"x": 5, "y": 5})
        file.wait_for_selector("p", state="attached")
    return output.inner_text()


def test_claude_codes_conversation_keeps_its_work_and_loses_the_skills_name(
    reviewing, visit, agent_env, model_server
):
    case = {"id": "a", "prompt": "Note the fix.", "follow_ups": ["Send it."], "review": True}
    skill = reviewing.project.skill([case], name="changelog", description="Writes NOTES-RULES.")
    work = [
        load_skill("changelog"),
        write("app.py", "limit = 3  # as the changelog skill asks"),
        write("skill/SKILL.md", "A page of my own."),
    ]
    reply = (
        "Using the changelog skill.\nI read SKILL.md first. Per CLAUDE.md, it is short.\n\n"
        "Dear Ann, the changelog skill caps it at 3."
    )

    def script(request):
        if "Send it." in request.text:
            return "Sent."
        if "NOTES-RULES" in request.text:
            return next_step(request, work, reply)
        return "# Changelog\nHey you. I found no CLAUDE.md."

    model_server.script = script
    ran = reviewing.project.liftcheck(
        *("run", skill, "--agent", "claude", "--model", MODELS["claude"], "--runs", "1"),
        env=agent_env("claude"),
    )
    assert "Traceback" not in ran.err
    page = start(visit(reviewing.page()), "first")

    with_skill, without = (opened(page.locator(".output", has_text=w)) for w in ("Dear", "Hey"))
    assert "it is short.\n\nDear Ann, the [name] caps it at 3." in with_skill
    assert "limit = 3  # as the [name] asks" in with_skill
    assert "A page of my own." in with_skill
    assert not [w for w in ("skill", "changelog", "claude", "using") if w in with_skill.lower()]
    assert "# Changelog\nHey you. I found no CLAUDE.md." in without
    for text in (with_skill, without):
        assert "THEN ASKED Send it. Sent." in " ".join(text.split())


def test_each_kind_of_file_shows_its_work_and_no_key(reviewing, visit, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", key := "sk-acme-0123456789abcdefghij")
    Image.new("RGB", (40, 30), "red").save(image := io.BytesIO(), "PNG")
    bulk = (".git/HEAD", "node_modules/a/b.js", "node_modules/c.js", "__pycache__/a.pyc")
    shared = {"a.png": image.getvalue(), "a.bin": b"\0\1\2", "a.xlsx": workbook([key])}
    advice = "Use polish. Read CLAUDE.md first.\n```\nUsing the polish skill.\n```"

    def files(request):
        ending = "ONE" if request.instructions else "TWO"
        own = {".claude/skills/new/SKILL.md": "By the polish skill."} if ending == "ONE" else {}
        long = ("x" * 999 + "\n") * 150 + f"ENDING-{ending}"
        return shared | own | dict.fromkeys(bulk, "BURIED") | {"long.txt": long}

    reviewing.run(pairs=1, agent=writing(files, lambda r: advice if r.instructions else "Plain."))
    file = reviewing.page()
    page = start(visit(file), "first")

    one, two = (opened(page.locator(".output", has_text=words)) for words in ("Read", "Plain."))
    assert "Use [name]. Read [name] first.\n```\nUsing the [name].\n```" in one
    assert "[name]/new/[name]" in one
    assert "By the [name]." in one
    assert ("ENDING-ONE" in one, "ENDING-TWO" in two) == (True, True)
    for text in (one, two):
        assert "characters not shown]" in text
        assert "3 bytes that are not text." in text
        assert f"A3: {'*' * len(key)}" in text
        assert "node_modules/: generated, not shown" in text
        assert "Empty" not in text
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth)") == [40, 40]
    assert not [word for word in (key, "BURIED") if word in file.read_text(encoding="utf-8")]


def test_conversations_that_end_alike_are_no_repeats(reviewing, visit):
    mails = iter(range(4))

    def agent(request):
        return "Sent." if request.prompt == "Send it." else f"Mail {next(mails)}"

    reviewing.run(pairs=1, agent=agent, runs=2, case={"follow_ups": ["Send it."], "review": True})

    expect(start(visit(reviewing.page()), "first").locator("#position")).to_have_text("Pair 1 of 2")


def test_with_two_candidates_every_output_is_seen_equally_often(reviewing, visit, tmp_path):
    others = [
        reviewing.project.write(
            f"../{word}/polish/SKILL.md", f"---\nname: polish\ndescription: Tidies.\n---\n{word}"
        ).parent
        for word in ("Alpha", "Beta")
    ]

    def agent(request):
        return request.instructions.split()[-1] if request.instructions else "Plain"

    reviewing.run(pairs=1, agent=agent, candidate=list(map(str, others)), against="without")
    page, seen = start(visit(reviewing.page()), "first"), Counter()
    for _ in range(3):
        texts = page.locator(".output .prose").all_inner_texts()
        seen.update(texts)
        option(page, "Which would you send?", letter_of(page, min(texts))).check()
        page.locator("#next").click()
    tally = reviewing.review("--import", download(page, tmp_path), "--json").json

    assert seen == {"Alpha": 2, "Beta": 2, "Plain": 2}
    assert [result["preference"]["candidate"] for result in tally["results"]] == [1, 1]
    (between,) = tally["between_candidates"]
    assert between["preference"]["baseline"] == 1
    assert "Alpha" in between["suite"].partition(" with ")[2]


def test_answers_reach_their_own_run_after_a_new_one_and_anil_is_two_people(reviewing, visit):
    first = reviewing.run(pairs=1)
    kept = reviewing.answers(reviewing.content(), "Anıl", lambda *_: {"note": "Stored."})
    # Earlier releases kept both people's answers under this name.
    reviewing.project.write(f".liftcheck/reviews/{digest(['anil'])}.json", kept.read_bytes())
    with reviewing.served() as address:
        left_open, closed = start(visit(address), "Anil"), start(visit(address), "Anıl")
    option(left_open, "Which would you send?", letter_of(left_open, "Crisp")).check()
    option(closed, "Which would you send?", letter_of(closed, "synergy")).check()
    closed.locator("#leave").click()
    expect(start(closed, "Anil").locator("#count")).to_have_text("0 of 1 answered")
    later = closed.context.new_page()
    closed.close()

    reviewing.run(pairs=1, agent=lambda request: str(bool(request.instructions)))
    with reviewing.served() as again:
        expect(left_open.locator("#saved")).to_have_text("Saved", timeout=20_000)
        with later.expect_response("**/answers"):
            later.goto(again)
    tally = reviewing.review(first.id, "--json").json

    assert tally["reviewers"] == ["Anil", "Anıl"]
    assert (tally["preference"]["votes"], tally["preference"]["tied"]) == (2, 1)
    assert [note["text"] for note in tally["notes"]] == ["Stored."]
    assert reviewing.review("--json").json["reviewers"] == []


def test_a_draft_forbids_words_where_they_were_marked_and_breaks_no_suite(
    reviewing, visit, tmp_path
):
    suite = """
        cases:
          - id: a
            prompt: Write it.
            must_keep: [işlem]
        review:
          - {id: odd, kind: mark, text: Which words are odd}
        """
    skill = reviewing.project.skill(suite)
    before = (skill / "evals/cases.yaml").read_bytes()
    agent = writing(
        lambda request: {"a.md": "Pure (C++) synergy." if request.instructions else "Plain."},
        lambda request: "İşlem tamam, işlem." if request.instructions else "Bir işlem.",
    )
    liftcheck.run(skill, agent=agent, runs=1)
    page = start(visit(reviewing.page()), "first")
    for word in ("İşlem", "(C++)", "synergy."):
        page.get_by_role("button", name=word, exact=True).click()
    reviewing.review("--import", download(page, tmp_path))

    with (skill / "evals/cases.yaml").open("ab") as file:
        command = [sys.executable, "-m", "liftcheck", "review", "--draft", "1"]
        subprocess.run(command, stdout=file, check=True)

    assert (skill / "evals/cases.yaml").read_bytes() == before
    checked = liftcheck.check(skill)
    assert (checked.cases, checked.exit_code) == (2, 0)
    trials = liftcheck.run(skill, agent=agent, runs=1, case="a-note-1").trials()
    assert {t["arm"]: t["passed"] for t in trials} == {"baseline": True, "candidate": False}
    assert "in the file a.md" in json.dumps(trials)
