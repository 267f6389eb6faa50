import re

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect
from support.browser import HOSTILE, HOSTILE_AS_SHOWN, overflows_sideways

import liftcheck
from liftcheck.cli import app


@pytest.mark.loopback_only
def test_the_text_is_coloured_by_its_findings_with_the_cases_a_click_away(project, visit):
    cases = [
        {"id": "greets", "prompt": f"Open {HOSTILE}", "must_keep": ["hello"]},
        {"id": "calm", "prompt": "Whisper", "must_not": ["noise"]},
    ]
    skill = project.skill(cases, body=f"## Greet\nSay hello.\n## Shout\nnoise\n## Odd\n{HOSTILE}")
    options = {"agent": lambda request: request.instructions, "trim": True, "store": ":memory:"}
    file = project.write("report.html", liftcheck.ablate(skill, **options).report().encode())

    page = visit(file, viewport={"width": 390, "height": 800})

    colours = page.eval_on_selector_all(
        "article", "all => all.map(each => getComputedStyle(each).backgroundColor)"
    )
    assert len(set(colours)) == 3
    assert page.locator("article .chip").all_inner_texts() == ["helps", "harms", "unnoticed"]
    assert HOSTILE_AS_SHOWN in page.inner_text("#odd")
    assert "greets" not in page.inner_text("#greet")
    page.click("#greet summary")
    assert f"Open {HOSTILE_AS_SHOWN}" in page.inner_text("#greet")
    assert not overflows_sideways(page)
    assert page.requested == [file.as_uri()]


def test_report_shows_the_latest_ablation_with_what_a_mixed_hunk_mends_and_breaks(project, visit):
    cases = [
        {"id": 1, "prompt": "Old", "must_keep": ["apples"]},
        {"id": "new", "prompt": "New", "must_keep": ["pears"]},
    ]
    project.skill(cases, body="Say apples.")
    project.commit()
    skill = project.skill(body="Say pears.")
    options = {"agent": lambda request: request.instructions.splitlines()[-1], "against": "HEAD"}
    liftcheck.run(skill, runs=1, out="out", **options)

    (hunk,) = liftcheck.ablate(skill, out="out", **options).to_dict()["sections"]

    def report(*arguments):
        done = CliRunner().invoke(app, ["report", *arguments])
        assert done.exit_code == 0, done.output
        return done.output

    assert (hunk["finding"], hunk["helped"], hunk["harmed"]) == ("mixed", ["new"], ["1"])
    assert "the latest command was ablate" in report("--format", "md")
    assert "is an ablation: out/report.html" in report("out", "--format", "md")
    page = visit(project.write("../page.html", report().encode()))
    page.click("article summary")
    expect(page.locator("h1")).to_contain_text("1 both helps and harms")
    expect(page.locator("dl.helps dt, dl.harms dt")).to_have_text(["new", "case 1"])
    with_it, without = page.locator("dl.harms .contrast > div").all()
    expect(with_it).to_contain_text(re.compile(r"With it: 0 of \d+ passed\s+Say pears"))
    expect(with_it.locator(".reason")).to_contain_text("apples")
    expect(without).to_contain_text(re.compile(r"Without it: (\d+) of \1 passed\s+Say apples"))
    liftcheck.run(skill, runs=1, **options)
    assert "which part earns its place" not in report()
