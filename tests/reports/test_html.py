"""The HTML report in real Chromium."""

import itertools
import json
import re

import pytest
from playwright.sync_api import expect
from support.agent_dialects import MODELS, load_skill, write
from support.browser import HOSTILE, HOSTILE_AS_SHOWN, overflows_sideways
from support.documents import workbook
from support.model_server import Call, Say

import liftcheck

pytestmark = pytest.mark.loopback_only

INPUT = "We should utilize `--dry-run` before v2.4.1 ships to all of our users."


@pytest.fixture
def show(project, visit):
    def open_report(result, **options):
        return visit(project.write("../report.html", result.report("html").encode()), **options)

    return open_report


@pytest.fixture
def mixed_run(project):
    """An edit to the skill that mends one case and breaks another."""
    shared = {"prompt": "Tidy this up.", "kind": "revise", "must_not": ["utilize"]}
    names = ("mended", "broken", "wobbly", "down", "steady")
    suite = [{"id": name, "input": f"{INPUT} ({name})", "tags": [name], **shared} for name in names]
    project.skill(suite, body="Be brief and kind.")
    project.commit()
    skill = project.skill(body="Be brief and plain.")
    turns = itertools.cycle([True, False])

    def agent(request):
        text, new = request.prompt.splitlines()[-1], "plain" in request.instructions
        if "down" in text and not new:
            raise RuntimeError("the provider is down")
        if ("mended" in text and not new) or ("wobbly" in text and new and next(turns)):
            return text
        text = text.replace("utilize", "use")
        return text.replace("v2.4.1", "v2.4") if "broken" in text and new else text

    return liftcheck.run(skill, agent=agent, against="HEAD", runs=2, jobs=1)


def case(page, name):
    return page.locator(".case", has=page.locator(".name b", has_text=name))


def opened(page, name):
    case(page, name).locator(".name").click()
    return case(page, name).locator(".trial:visible")


def listed(page):
    return sorted(page.locator(".case:visible .name b").all_inner_texts())


def test_the_first_screen_answers_and_the_page_requests_nothing(mixed_run, show):
    page = show(mixed_run, viewport={"width": 1280, "height": 800})

    expect(page.locator("h1")).to_have_text("Unclear with a regression")
    for words in ("Incomplete: 4 of 5 cases graded", "Fidelity checks", "Cost a trial", "not say"):
        expect(page.get_by_text(words)).to_be_in_viewport()
    expect(page.get_by_role("img", name="Lift:")).to_be_in_viewport()
    assert page.requested == [page.url]
    assert page.locator(".diff del").all_inner_texts() == ["kind."]
    assert page.locator(".diff ins").all_inner_texts() == ["plain."]


def test_filters_narrow_the_grid(mixed_run, show):
    page = show(mixed_run)
    wanted = {"Fixed": ["mended"], "Flaky": ["wobbly"], "Errors": ["down"]}

    for button, names in wanted.items():
        page.get_by_role("button", name=button).click()
        assert listed(page) == names
    page.get_by_role("button", name="Regressed").click()
    assert "broken" in listed(page)
    page.get_by_label("Tag").select_option("steady")
    expect(page.get_by_role("status")).to_have_text("No case matches.")
    page.get_by_role("button", name="All").click()
    assert listed(page) == ["steady"]


def test_a_lost_literal_and_a_forbidden_phrase_are_marked_in_the_word_diff(mixed_run, show):
    page = show(mixed_run)

    broken, mended = opened(page, "broken").last, opened(page, "mended").first

    assert broken.locator(".reply del mark").all_inner_texts() == ["v2.4.1"]
    assert [text.strip() for text in broken.locator("ins").all_inner_texts() if text.strip()] == [
        "use",
        "v2.4",
    ]
    assert mended.locator(".reply mark").all_inner_texts() == ["utilize"]
    case(page, "broken").get_by_label("Show changes").uncheck()
    reply = INPUT.replace("utilize", "use").replace("v2.4.1", "v2.4")
    assert broken.locator(".reply").inner_text() == f"{reply} (broken)"


def test_a_square_opens_its_sample(mixed_run, show):
    wobbly = case(show(mixed_run), "wobbly")

    for status in ("pass", "fail"):
        wobbly.locator(f"[data-arm=candidate] .square.{status}:not(.fresh)").click()
        expect(wobbly.locator(".trial:visible .chip").last).to_have_text(status)


def test_it_works_by_keyboard_in_the_dark_on_a_narrow_screen(mixed_run, show):
    page = show(mixed_run, viewport={"width": 360, "height": 700}, color_scheme="dark")

    def brightness():
        return page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")

    for key in ("j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".case").first.locator(".sides")).to_be_visible()
    assert not overflows_sideways(page)
    page.keyboard.press("/")
    page.keyboard.type("STEADY")
    assert listed(page) == ["steady"]
    dark = brightness()
    page.get_by_label("light and dark").press("Enter")
    assert dark < 50 < 200 < brightness()


def test_hostile_text_stays_text_wherever_it_stands(project, show):
    suite = [{"id": "one", "prompt": HOSTILE, "context": HOSTILE, "judge": HOSTILE}]
    result = liftcheck.run(
        project.skill(suite, body=HOSTILE),
        agent=lambda request: HOSTILE,
        judge=lambda request: f"{HOSTILE}\nVERDICT: FAIL",
        runs=1,
    )
    page = show(result)

    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")

    for place in (".diff", ".task", ".about", ".reply", ".checks details"):
        assert HOSTILE_AS_SHOWN in page.locator(place).first.inner_text(), place
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert page.title().endswith("liftcheck")


def test_a_large_run_builds_only_the_cases_that_are_opened(project, show):
    names = [f"case-{number:03}" for number in range(250)]
    skill = project.skill([{"id": name, "prompt": "Hi.", "must_keep": ["b"]} for name in names])
    replies = {name: [f"{name} {HOSTILE}"] * 2 for name in names}
    page = show(liftcheck.grade(skill, replies, replies))

    assert len(listed(page)) == 100
    assert page.locator(".trial").count() <= 300
    page.get_by_role("button", name="Show more").click()
    assert len(listed(page)) == 200
    page.get_by_role("searchbox").fill("case-249 <script>")
    assert listed(page) == ["case-249"]
    expect(opened(page, "case-249").last.locator(".reply")).to_have_text(
        f"case-249 {HOSTILE_AS_SHOWN}"
    )


def test_files_that_the_agent_wrote_are_listed(project, show):
    skill = project.skill([{"id": "writes", "prompt": "Write.", "file_exists": "out/a/b.txt"}])
    command = "sh -c 'mkdir -p out/a; echo Hello there > out/a/b.txt'"

    trial = opened(show(liftcheck.run(skill, cmd=command, runs=1)), "writes").last

    trial.locator(".files summary", has_text="out/a/b.txt").click()
    expect(trial.get_by_text("Hello there")).to_be_visible()


def test_tools_show_their_diff_their_timeline_and_unexpected_commands(
    project, show, model_server, monkeypatch
):
    def describe(description):
        tool = {"name": "close", "description": description, "inputSchema": {"type": "object"}}
        project.write("tools.json", {"tools": [tool]})

    def script(request):
        if request.tool_results:
            return "Closed."
        shell = next(tool.name for tool in request.tools if tool.name != "close")
        return Say("", calls=[Call(shell, {"command": "gh pr close 7"}), Call("close", {"id": 7})])

    one = {"id": "closes", "prompt": "Close 7.", "calls": ["close"], "shell": {"^ls": "a.txt"}}
    suite = {"tools": {"file": "tools.json"}, "mocks": {"close": {"ok": True}}, "cases": [one]}
    project.write("evals/cases.json", suite)
    describe("Deletes a thread.")
    project.commit()
    describe("Closes a thread.")
    model_server.script = script
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")

    options = {"agent": "openai", "model": "m", "base_url": f"{model_server.url}/v1", "runs": 1}
    page = show(liftcheck.run(**options))

    expect(page.locator(".part", has_text="Tool close").locator("ins")).to_have_text("Closes")
    expect(page.locator("table.unexpected")).to_contain_text("gh pr close 7")
    steps = opened(page, "closes").last.locator(".timeline li")
    expect(steps).to_contain_text(["shell unexpected", "close mocked"])
    steps.last.click()
    assert json.loads(steps.last.locator(".code").last.inner_text()) == {"ok": True}


def test_models_stand_side_by_side_with_confusion_matrices_and_earlier_runs(
    project, show, model_server, monkeypatch
):
    labels = {"a": "keep", "b": "flag", "c": "flag"}
    suite = [
        {"id": f"test-{n}", "prompt": f"Test {n}", "label": want} for n, want in labels.items()
    ]
    skill = project.skill({"positive_label": "flag", "cases": suite})
    model_server.script = lambda r: "flag" if r.model == "small" else labels[r.prompt.strip()[-1]]
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    options = {"agent": "openai", "base_url": f"{model_server.url}/v1", "against": "none"}

    liftcheck.run(skill, model="small", runs=1, **options)
    page = show(liftcheck.run(skill, model=["small", "large"], runs=1, **options))

    small, large = page.locator("article").all()
    expect(page.locator(".comparisons tbody tr")).to_contain_text(["67%", "100%"])
    expect(page.locator(".models tbody tr")).to_have_text(["test-a 0/1 1/1"])
    expect(small).to_contain_text("Precision 67%, recall 100%")
    assert sorted(small.locator(".confusion td").all_inner_texts()) == ["0", "0", "1", "2"]
    assert (small.locator(".plot .dot").count(), large.locator(".plot").count()) == (2, 0)
    page.locator(".models a").first.click()
    expect(small.locator(".case[open] .name b")).to_have_text("test-a")


def test_partial_scores_tell_models_apart_and_move_the_history(
    project, show, model_server, monkeypatch
):
    patterns = [{"pattern": letter} for letter in "vwxyz"]
    suite = {
        "scoring": "share",
        "cases": [{"id": n, "prompt": n, "matches": patterns} for n in "ab"],
    }
    model_server.script = lambda r: "vwxy" if r.model == "large" and "More" in r.system else "v"
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    options = {
        "agent": "openai",
        "base_url": f"{model_server.url}/v1",
        "against": "none",
        "runs": 1,
    }
    liftcheck.run(project.skill(suite), model="large", **options)
    skill = project.skill(body="More.")
    liftcheck.run(skill, model="large", case="a", **options)

    page = show(liftcheck.run(skill, model=["small", "large"], **options))

    expect(page.locator(".models tbody tr")).to_have_text(["a 20% 80%", "b 20% 80%"])
    heights = [dot.get_attribute("cy") for dot in page.locator("#r2-history .dot").all()]
    assert heights == ["120.0", "36.0"]


def test_search_finds_any_reason_and_a_case_opens_on_the_sample_that_shows_it(project, show):
    suite = [{"id": "many", "prompt": "Hi.", "must_not": ["alpha", "omega"]}]
    suite += [{"id": name, "prompt": name, "must_not": ["alpha"]} for name in ("down", "broke")]
    replies = {
        ("Hi.", True): iter(["alpha", "alpha", "omega"]),
        ("down", True): iter(["alpha", "fine", None]),
        ("broke", True): iter(["alpha", "alpha", "alpha"]),
        ("broke", False): iter(["alpha", "fine", "fine"]),
    }

    def agent(request):
        return next(replies.get((request.prompt, bool(request.instructions)), iter(["fine"])))

    page = show(liftcheck.run(project.skill(suite), agent=agent, runs=3, jobs=1))

    page.get_by_role("searchbox").fill("omega")
    assert listed(page) == ["many"]
    expect(opened(page, "many").last.locator(".reply")).to_have_text("omega")
    page.get_by_role("searchbox").fill("")
    page.get_by_role("button", name="Errors").click()
    expect(opened(page, "down").last.locator(".chip")).to_have_text("error")
    page.get_by_role("button", name="Regressed").click()
    expect(opened(page, "broke").locator("p > .chip")).to_have_text(["pass", "fail"])


def test_keys_stay_with_the_comparison_in_view_and_back_returns(project, show):
    for folder, size in (("a", 2), ("b", 101)):
        cases = [{"id": n, "prompt": f"Query {n}?", "label": "yes"} for n in range(1, size + 1)]
        project.skill({"name": "twin", "cases": cases}, name=folder)
    result = liftcheck.run(
        agent=lambda request: "no" if "Query 2?" in request.prompt else "yes",
        against="none",
        runs=1,
    )
    page = show(result, viewport={"width": 390, "height": 700})
    second = page.locator("article").last

    names = page.locator(".comparisons tbody th a")
    expect(names).to_have_text([f"twin (skills/{folder}/evals/cases.json)" for folder in "ab"])
    assert page.locator("#all .scrolls").evaluate("each => each.scrollWidth <= each.clientWidth")
    names.last.click()
    page.keyboard.press("/")
    expect(second.get_by_role("searchbox")).to_be_focused()
    page.keyboard.press("Escape")
    expect(second.locator(".case > summary").first).to_be_focused()
    second.locator(".case > summary").nth(99).focus()
    page.keyboard.press("j")
    expect(second.locator(".case > summary").last).to_be_focused()

    miss = second.locator(".finding", has_text="Wrong in 1 case").get_by_role("link")
    expect(miss).to_have_text('case 2 "Query 2?"')
    miss.evaluate("link => link.scrollIntoView({block: 'end'})")
    before = page.evaluate("scrollY")
    miss.click()
    expect(second.locator(".case[open] .name")).to_contain_text("Query 2?")
    expect(second.locator(".case[open] > summary")).to_be_focused()
    expect(page.locator(".in-view")).to_contain_text("twin (skills/b/")
    assert page.evaluate("scrollY") > before
    page.go_back()
    expect(miss).to_be_in_viewport()
    assert page.evaluate("scrollY") == before


def test_a_large_new_file_leaves_the_edit_in_sight_and_a_small_report_cuts_nothing(project, show):
    suite = [{"id": "a", "prompt": "Hi.", "must_keep": ["b"]}]
    project.skill(suite, body="Be brief.")
    project.commit()
    project.write("skills/tidy/DATA.md", "a line\n" * 5_000)
    skill = project.skill(body="Be plain.")
    calls = [{"name": "read", "arguments": {"n": n}, "result": "x" * 1_500} for n in range(60)]

    result = liftcheck.run(
        skill, agent=lambda request: {"reply": "b", "tool_calls": calls}, against="HEAD", runs=1
    )
    page = show(result)

    expect(page.locator(".diff ins")).to_be_visible()
    expect(page.locator(".diff ins")).to_have_text("plain.")
    assert page.content().count("x" * 1_500) == 120
    assert "- Be brief.\n+ Be plain." in result.report("md")


def test_nothing_is_claimed_of_cases_that_a_model_was_not_graded_on(
    project, show, model_server, monkeypatch
):
    skill = project.skill([{"id": name, "prompt": name, "must_keep": ["b"]} for name in "abc"])
    model_server.script = lambda request: "b"
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    options = {"agent": "openai", "base_url": f"{model_server.url}/v1", "against": "none"}

    page = show(liftcheck.run(skill, model=["small", "large"], runs=1, max_trials=4, **options))

    models = page.locator("section", has_text="Models side by side")
    expect(models).to_contain_text("agree on the 1 case that each")
    expect(models).to_contain_text("2 cases were not graded on every model")
    assert page.locator(".models").count() == 0


def test_a_conversation_stored_without_events_claims_no_order_for_its_calls(project, show):
    case = {"id": "a", "prompt": "Begin.", "follow_ups": ["Go on."], "must_keep": ["done"]}
    reply = {"reply": "done", "tool_calls": [{"name": "look"}]}
    liftcheck.run(project.skill([case]), agent=lambda _: reply, against="none", runs=1, out="out")
    trial = json.loads((project.root / "out/results.jsonl").read_bytes())
    assert [event["kind"] for event in trial["outcome"].pop("events")] == [
        *("user", "call", "assistant") * 2
    ]
    project.write("out/results.jsonl", json.dumps(trial).encode())

    shown = opened(show(liftcheck.load_run("out")), "a")

    expect(shown.locator(".timeline li")).to_have_text(["Agent done", "User Go on."])
    expect(shown.locator(".also li b")).to_have_text(["look", "look"])


def test_one_page_tells_the_truth_of_a_refuted_fix_errors_commits_and_the_judge(
    project, show, monkeypatch
):
    project.write("skills/tidy/evals/notes.txt", "Buy milk.")
    lucky = {"id": "lucky", "prompt": "Lucky", "must_not": ["bad"]}
    lucky |= {"system": "Speak softly.", "files": ["notes.txt"]}
    others = [
        {"id": "down", "prompt": "Down", "must_not": ["bad"]},
        {"id": 7, "prompt": "Judged", "judge": "It is kind."},
    ]
    skill = project.skill([lucky, *others])
    luck = iter(["a walrus"])

    def agent(request):
        if request.prompt == "Down":
            raise RuntimeError("the line is dead")
        return next(luck, "bad") if request.prompt == "Lucky" and request.instructions else "bad"

    def strict(request):
        return "VERDICT: FAIL"

    options = {"agent": agent, "judge": strict, "model": "small", "runs": 1, "jobs": 1}
    commits = []
    for _ in range(2):
        commits.insert(0, project.commit()[:7])
        luck = iter(["a walrus"])
        result = liftcheck.run(skill, confirm=True, fresh=True, **options)
    page = show(result, viewport={"width": 390, "height": 700})

    expect(page.locator("[data-filter=fixed]")).to_have_text("Fixed 0")
    expect(page.locator("[data-filter=flaky]")).to_have_text("Flaky 1")
    expect(case(page, "lucky").locator("summary.row .chip")).to_have_text("unconfirmed")
    expect(page.locator("table.errors")).to_contain_text("the line is dead")
    expect(page.locator(".warnings")).to_contain_text("had no score")
    expect(page.locator(".facts dt:text-is('Judge') + dd")).to_have_text(re.compile("strict$"))
    expect(page.locator("#r1-history tbody code")).to_have_text(commits)
    expect(page.locator("#r1-history .plot").last).to_contain_text(f"this run at {commits[0]}")
    page.get_by_role("searchbox").fill("walrus")
    assert listed(page) == ["lucky"]
    expect(opened(page, "lucky").last.locator(".reply")).to_have_text("a walrus")
    names = case(page, "lucky").locator(".picker").last.get_by_role("button").all_inner_texts()
    assert names == ["1", *(f"F{number}" for number in range(1, len(names)))]
    expect(case(page, "lucky").locator(".task")).to_contain_text("Speak softly.")
    page.locator(".fixtures summary", has_text="notes.txt").click()
    expect(page.get_by_text("Buy milk.")).to_be_visible()
    expect(page.locator(".in-view")).to_have_text(re.compile(r"tidy · .*\(small\)"))
    assert page.locator("nav a").count() == 4
    for entry in page.locator("nav a").all():
        expect(entry).to_be_in_viewport(ratio=1)
    assert not overflows_sideways(page)


def test_a_candidate_that_is_worse_shares_no_rank_with_one_that_is_not(project, show):
    cases = [{"id": f"c{n}", "prompt": str(n), "must_not": ["bad"]} for n in range(12)]
    project.skill(cases, body="12")
    for name, mastered in (("poor", 0), ("fair", 10)):
        project.write(f"{name}.md", f"---\nname: tidy\ndescription: Tidies text.\n---\n{mastered}")

    async def agent(request):
        mastered = int(request.instructions.split()[-1])
        is_good = int(request.prompt) < mastered if mastered else int(request.prompt) < 4
        return "good" if is_good else "bad"

    result = liftcheck.run(agent=agent, candidate=["poor.md", "fair.md"], against="self", runs=2)

    ranking = show(result).locator("section").first
    expect(ranking.locator("tbody tr")).to_contain_text(["1fair.mdunclear", "2poor.mdworse"])
    expect(ranking.locator("h2")).to_contain_text("fair.md is the only one of the 2")


def test_a_key_in_a_document_is_masked_when_the_report_no_longer_knows_it(
    project, show, monkeypatch
):
    keys = {"SHOP_API_KEY": "sk-from-the-shell-0123", "MAIL_TOKEN": "tk-from-dotenv-456789"}
    monkeypatch.setenv("SHOP_API_KEY", keys["SHOP_API_KEY"])
    project.write(".env", f"MAIL_TOKEN={keys['MAIL_TOKEN']}")
    book = workbook(["Keys", *keys.values()])

    def agent(request):
        (request.folder / "book.xlsx").write_bytes(book)
        return "Done."

    skill = project.skill([{"id": "a", "prompt": "Go.", "must_keep": ["Done"]}])
    liftcheck.run(skill, agent=agent, against="none", runs=1)
    monkeypatch.delenv("SHOP_API_KEY")
    page = show(liftcheck.load_run())

    expect(opened(page, "a").locator(".files")).to_contain_text(re.compile(r"Keys.*\*{22}", re.S))
    assert not any(key in page.content() for key in keys.values())
    assert page.locator(".pages, .save").count() == 0


def test_a_real_claude_code_s_work_is_shown_and_searched(project, visit, agent_env, model_server):
    test = "echo 'expected  1'; echo 'got       2'; exit 1"
    project.skill([{"id": 3, "prompt": "Write it.", "system": "Be calm.", "test": test}])
    steps = [load_skill("tidy"), write("notes.md", "Hello")]

    def script(request):
        done = sum(len(message.calls) for message in request.messages)
        return Say("", calls=[steps[done](request)]) if done < len(steps) else "Wrote a sonnet."

    model_server.script = script
    done = project.liftcheck(
        *("run", "--agent", "claude", "--model", MODELS["claude"], "--against", "none"),
        *("--runs", "1", "--allow-tools", "Write"),
        env=agent_env("claude"),
    )
    assert "0 of 1 case passes" in done.text
    page = visit(project.write("../report.html", liftcheck.load_run().report("html").encode()))

    expect(page.locator(".in-view")).to_have_text(f"tidy · claude ({MODELS['claude']})")
    page.get_by_role("searchbox").fill("sonnet.")
    assert listed(page) == ["3"]
    page.get_by_role("link", name='case 3 "Write it."').click()
    expect(page.locator(".case[open] > summary")).to_be_focused()
    expect(page.locator(".task")).to_contain_text("Be calm.")
    expect(page.locator(".timeline summary b")).to_have_text(["Skill", "Write"])
    expect(page.locator(".files")).to_contain_text("notes.md")
    output = page.locator(".checks .output")
    assert output.inner_text().strip() == "expected  1\ngot       2"
    expect(output).to_have_css("font-family", re.compile("monospace"))
