import json
import subprocess
from random import Random

import pytest
from support.simple import codes

import liftcheck

BODY = """\
# Tidy

## Greeting

Say hello.

## History

This skill was written in spring.

## Shouting

Add noise.

## Farewell

Say goodbye.
"""
CASES = [
    *({"id": f"greets-{n}", "prompt": f"Open {n}", "must_keep": ["hello"]} for n in (1, 2)),
    {"id": "parts", "prompt": "Close", "must_keep": ["goodbye"]},
    {"id": "calm", "prompt": "Whisper", "must_not": ["noise"]},
    {"id": "plain", "prompt": "Anything", "must_not": ["zebra"]},
]


async def parrot(request):
    """Does what its text says, by repeating it."""
    return f"{request.instructions}."


@pytest.fixture
def ablate(project, monkeypatch):
    monkeypatch.chdir(project.root)
    return lambda path=".", **options: liftcheck.ablate(
        path, **{"agent": parrot, **options}
    ).to_dict()


def found(result):
    return {each["id"]: (each["finding"], *each["cases"]) for each in result["sections"]}


def applied(project, patch):
    subprocess.run(["git", "apply"], cwd=project.root, input=patch.encode(), check=True)


def test_each_section_gets_its_finding_its_place_and_its_cases(project, ablate):
    project.skill(CASES, body=BODY)

    result = ablate()

    assert found(result) == {
        "greeting": ("helps", "greets-1", "greets-2"),
        "history": ("unnoticed",),
        "shouting": ("harms", "calm"),
        "farewell": ("helps", "parts"),
    }
    greeting = result["sections"][0]
    assert (greeting["file"], greeting["lines"]) == ("skills/tidy/SKILL.md", [7, 10])
    assert (greeting["heading"], greeting["tokens"]) == ("Greeting", 7)
    assert result["rules"] == {
        "greets-1": ["greeting"],
        "greets-2": ["greeting"],
        "parts": ["farewell"],
    }
    assert (result["status"], result["trimmed"]) == ("complete", None)
    again = ablate()
    assert (found(again), again["calls"]["agent"]) == (found(result), 0)


def test_the_suggested_rules_let_changed_choose_the_right_cases(project, ablate):
    project.skill(CASES, body=BODY)
    rules = ablate()["rules"]
    project.skill([case | {"rules": rules[case["id"]]} for case in CASES[:3]], body=BODY)
    project.commit()
    project.skill(body=BODY.replace("goodbye.", "goodbye, warmly."))

    plan = liftcheck.run(agent=parrot, changed="HEAD", dry_run=True).to_dict()

    assert plan["cases"] == ["parts"]


def test_the_command_prints_a_patch_that_applies_to_a_file_saved_on_windows(project):
    skill = project.skill(CASES, body=BODY) / "SKILL.md"
    skill.write_bytes(b"\xef\xbb\xbf" + skill.read_bytes().rstrip().replace(b"\n", b"\r\n"))
    project.write("bot.py", "async def reply(request):\n    return request.instructions\n")

    done = project.liftcheck("ablate", "--agent", "python:bot:reply", "--trim", "--out", "out")

    assert done.code == 0
    assert "2 help, 1 harms and 1 is unnoticed by every case" in done.text
    assert "useless" not in done.text
    assert len(done.out.partition("\n--- a/")[0].splitlines()) <= 24
    dry = project.liftcheck("ablate", "--agent", "python:bot:reply", "--dry-run").text
    assert "against the text with sections cut" in dry
    trimmed = json.loads((project.root / "out/result.json").read_bytes())["trimmed"]
    assert (trimmed["cut"], trimmed["comparison"]["evidence"]) == (
        ["history", "shouting"],
        "bounded",
    )
    assert trimmed["most_lost"] == max(0, -trimmed["comparison"]["lift"]["low"])
    applied(project, (project.root / "out/trim.patch").read_bytes().decode())
    assert skill.read_bytes().endswith(b"Say hello.\r\n\r\n## Farewell\r\n\r\nSay goodbye.")


def test_of_two_sections_that_cover_for_each_other_the_trimmed_text_keeps_one(project, ablate):
    skill = project.skill(CASES[:2], body="## A\nSay hello.\n## B\nBe idle.\n## C\nAlways hello.")

    result = ablate(trim=True)
    applied(project, result["trimmed"]["patch"])

    assert not {"helps", "harms"} & {each["finding"] for each in result["sections"]}
    assert "b" in result["trimmed"]["cut"]
    assert "hello" in (skill / "SKILL.md").read_text()


def test_trimming_puts_back_what_a_case_misses_only_once_other_parts_are_gone(project, ablate):
    """The case passes with the whole text and with none, so the search never looks at it."""
    body = "## Rule\nSay hello.\n## Exception\nBut not to robots.\n## Idle\nNothing."
    project.skill([CASES[0], {"id": "robot", "prompt": "Beep", "must_not": ["hello"]}], body=body)

    async def agent(request):
        excused = request.prompt == "Beep" and "robots" in request.instructions
        return "hello" if "hello" in request.instructions and not excused else "..."

    trimmed = ablate(agent=agent, trim=True)["trimmed"]

    assert (trimmed["cut"], trimmed["put_back"]) == (["idle"], ["exception"])


def test_sections_that_work_only_together_both_help(project, ablate):
    project.skill([CASES[0] | {"must_keep": ["hello", "goodbye"]}], body=BODY)

    helping = [name for name, (finding, *_) in found(ablate()).items() if finding == "helps"]

    assert helping == ["greeting", "farewell"]


def test_a_harmful_section_is_found_although_its_cases_also_fail_without_any_text(project, ablate):
    project.skill([case | {"must_not": ["noise"]} for case in CASES[:2]], body=BODY)

    result = found(ablate())

    assert (result["shouting"][0], result["greeting"][0]) == ("harms", "helps")


def test_with_partial_credit_each_check_finds_its_own_section(project, ablate):
    case = {"id": "all", "prompt": "Go", "must_keep": ["hello"], "must_not": ["noise"]}
    project.skill({"scoring": "share", "cases": [case | {"matches": "goodbye"}]}, body=BODY)

    assert [each[0] for each in found(ablate()).values()] == [
        "helps",
        "unnoticed",
        "harms",
        "helps",
    ]


def test_a_text_without_headings_is_split_into_items_and_paragraphs(project, ablate):
    project.write(
        "AGENTS.md", "Be kind.\n\n- Say hello,\n  and smile.\n  - Always.\n- Add noise.\n"
    )
    project.write("evals/cases.json", {"subject": "AGENTS.md", "cases": [CASES[0], CASES[3]]})

    sections = ablate()["sections"]

    assert [(each["lines"], each["finding"]) for each in sections] == [
        ([1, 2], "unnoticed"),
        ([3, 5], "helps"),
        ([6, 6], "harms"),
    ]


def test_a_reference_page_is_one_part(project, ablate):
    project.skill(CASES[:1], body="Read references/words.md first.")
    project.write("skills/tidy/references/words.md", "# Words\n\nhello\n\n# More\n\nwords\n")

    page = ablate()["sections"][-1]

    assert (page["file"], page["finding"]) == ("skills/tidy/references/words.md", "helps")


def test_trimming_spares_the_licence_and_a_page_that_no_case_exercises(project, ablate):
    more = "\n## Tables\n\nSee references/tables.md.\n\n## License\n\nSee LICENSE.txt.\n"
    project.skill(CASES, body=BODY + more)
    project.write("skills/tidy/references/tables.md", "Align the columns.\n")
    project.write("skills/tidy/LICENSE.txt", "Copyright Acme.\n")

    result = ablate(trim=True)

    assert found(result)["references-tables-md"] == ("unnoticed",)
    assert not [part for part in result["sections"] if "LICENSE" in part["file"]]
    assert result["trimmed"]["cut"] == ["history", "shouting"]


def test_a_tools_description_is_one_part(project, ablate):
    schema = {"type": "object"}
    tools = [
        {"name": "wave", "description": "Say hello.", "inputSchema": schema},
        {"name": "nod", "description": "Moves the head.", "inputSchema": schema},
    ]
    project.write("tools.json", tools)
    project.write("evals/cases.json", {"tools": {"file": "tools.json"}, "cases": CASES[:1]})

    assert found(ablate()) == {"tool-wave": ("helps", "greets-1"), "tool-nod": ("unnoticed",)}


def test_against_a_ref_names_the_hunk_that_broke_a_case(project, ablate):
    project.skill(CASES, body=BODY.replace("Add noise.", "Stay calm."))
    project.commit()
    project.skill(body=BODY.replace("spring", "May").replace("Say goodbye.\n", ""))
    project.write("skills/tidy/references/more.md", "Nothing.")

    result = ablate(against="HEAD")

    assert [(each["heading"], each["finding"], each["cases"]) for each in result["sections"]] == [
        ("changes to “This skill was written in May.”", "unnoticed", []),
        ("changes to “Add noise.”", "harms", ["calm"]),
        ("deletes “Say goodbye.”", "harms", ["parts"]),
        ("adds references/more.md", "unnoticed", []),
    ]


def test_a_limit_claims_nothing_and_the_same_command_resumes(project, ablate):
    project.skill(CASES, body=BODY)
    forecast = ablate(dry_run=True)
    assert forecast["baseline"] == "the text with sections cut"

    cut = liftcheck.ablate(agent=parrot, max_trials=25, trim=True)
    rest = ablate()

    assert (cut.exit_code, cut.to_dict()["trimmed"]) == (3, None)
    assert "stopped" in codes(cut.to_dict())
    assert {each[0] for each in found(cut.to_dict()).values()} == {"unsettled"}
    calls = 25 + rest["calls"]["agent"]
    assert calls == ablate(fresh=True, jobs=1)["calls"]["agent"]
    assert forecast["calls"]["agent"]["least"] <= calls <= forecast["calls"]["agent"]["most"]


def test_a_case_that_always_errs_leaves_no_section_unnoticed(project, ablate):
    project.skill(CASES, body=BODY)

    async def agent(request):
        assert request.prompt != "Anything"
        return request.instructions

    result = ablate(agent=agent)

    assert (result["status"], found(result)["history"]) == ("incomplete", ("unsettled",))
    assert found(result)["shouting"] == ("harms", "calm")


def test_where_no_section_matters_few_runs_claim_that_one_does(project, ablate):
    project.skill(CASES[:2] + [CASES[0] | {"id": f"more-{n}"} for n in range(4)], body=BODY)
    luck = Random(5)

    async def coin(request):
        return luck.choice(["hello", "no"])

    runs = [found(ablate(agent=coin, store=":memory:")).values() for _ in range(20)]

    assert sum(any(each[0] in ("helps", "harms") for each in run) for run in runs) <= 1


def test_a_trimmed_text_does_not_become_the_latest_baseline(project, ablate):
    project.skill(CASES, body=BODY)
    ablate(trim=True)

    result = liftcheck.run(agent=parrot, baseline="latest", runs=1).to_dict()

    assert result["lift"]["estimate"] == 0


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"against": "HEAD", "trim": True}, "drop one of them"),
        ({"against": "self"}, "name a git ref"),
        ({"model": "a,b"}, "takes one --model"),
        ({"path": "."}, "takes one suite"),
    ],
)
def test_what_cannot_be_searched_is_refused(project, ablate, options, said):
    project.skill(CASES, body=BODY)
    project.skill(CASES, name="other")

    with pytest.raises(liftcheck.UsageError, match=said):
        ablate(**{"path": "skills/tidy", **options})


def test_a_search_that_errors_left_open_calls_no_section_unnoticed(project, ablate):
    body = "".join(f"## Part {n}\n\nSay word{n}.\n\n" for n in range(8))
    project.skill([{"id": "third", "prompt": "Go", "must_keep": ["word3"]}], body=body)

    async def failing_between(request):
        if 0 < (request.instructions or "").count("word") < 8:
            raise ConnectionError("the service is down")
        return await parrot(request)

    result = ablate(agent=failing_between)

    assert result["status"] == "incomplete"
    assert {each["finding"] for each in result["sections"]} == {"unsettled"}
