"""Markdown, JSON, JUnit, CSV and benchmark.json, from real runs."""

import csv
import io
import json
import runpy
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support.browser import HOSTILE, HOSTILE_AS_SHOWN

import liftcheck

SCHEMAS = Path(__file__).parents[2] / "schemas"
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def cases(*ids):
    return [{"id": name, "prompt": f"About {name}.", "must_keep": ["good"]} for name in ids]


def run(project, suite, agent, **options):
    return liftcheck.run(project.skill(suite), agent=agent, **{"runs": 1, **options})


def helped(request):
    return "good" if request.instructions else "bad"


def failing_with(message):
    def agent(request):
        raise RuntimeError(message)

    return agent


def rows(result):
    return list(csv.DictReader(io.StringIO(result.report("csv"))))


def junit(result):
    root = ElementTree.fromstring(result.report("junit"))
    return root, {case.get("name"): case[0].tag for case in root.iter("testcase")}


def rendered_text(markdown):
    """Fails on anything that we never write ourselves: HTML, links, images, code, italics."""
    blocks = MARKDOWN.parse(markdown)
    inline = [child for block in blocks for child in block.children or ()]
    assert not {"html_block", "fence", "code_block", "blockquote_open"} & {b.type for b in blocks}
    assert {child.type for child in inline} <= {"text", "strong_open", "strong_close"}
    return ["".join(child.content for child in b.children) for b in blocks if b.children]


def test_markdown_opens_with_the_verdict_and_gives_the_lift(project):
    result = run(project, cases(*"abcdefgh"), helped, runs=2)

    text = result.report("md")

    assert "better" in text.splitlines()[0]
    assert "**Lift:** +100 points (95% interval +" in text
    assert "| Pass rate | 0% | 100% |" in text
    assert "| Cost a trial | unknown | unknown |" in text


def test_a_proof_is_headed_by_its_outcome(project):
    project.skill(cases("a"), body="Say bad.")
    project.commit()

    result = liftcheck.prove(
        project.skill(body="Say good."), agent=lambda r: r.instructions, case="a"
    )

    assert result.report("md").startswith("## liftcheck: proved")
    assert "<h1>Proved</h1>" in result.report("html")


def test_markdown_turns_no_text_into_a_link_a_mention_or_a_new_cell(project):
    message = "a|b `c` ![i](http://acme.example/i) <b>x</b> @acme/team #12 www.acme.example _d_ \\|"

    text = run(project, cases("one"), failing_with(message), against="none").report("md")

    assert any(message in cell.replace("\u2060", "") for cell in rendered_text(text))
    for live in ("@acme", "#12", "http://", "www.acme", "<b>"):
        assert live not in text


@settings(
    derandomize=True,
    max_examples=30,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.text(alphabet="ab1 \n\r\t\0\x1b\ufffe|\\`*_~[]()<>&!#@:/=+-'\",;", max_size=30))
def test_every_format_stays_well_formed_whatever_the_text(project, message):
    def agent(request):
        return message if request.instructions else failing_with(message)(request)

    result = run(project, cases("one"), agent, store=":memory:")

    rendered_text(result.report("md"))
    assert junit(result)[1]["one"] == "error"
    assert len(rows(result)) == 2
    for row in rows(result):
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in row.values())


def test_markdown_fits_a_pull_request_comment_however_large_the_run(project):
    for name in "abcdefghijkl":
        project.skill(
            cases(*(f"case-{n}{'-and-more' * 9}" for n in range(60))), name=f"skill-{name}"
        )

    def agent(request):
        return "bad"

    for file in project.root.glob("skills/*/evals/cases.json"):
        file.write_text(file.read_text().replace("good", "<&>" * 100))
    text = liftcheck.run(agent=agent, runs=1, against="none").report("md")

    assert 40_000 < len(text.encode()) < 65_536
    assert all(f"| skill-{name} |" in text for name in "abcdefgh")
    assert "too long for a comment" in text


def test_every_format_shows_an_incomplete_run_and_how_much_was_graded(project):
    def judge(request):
        if "About a." not in request.prompt:
            raise RuntimeError("the quota is used up")
        return "VERDICT: PASS"

    suite = [{"id": name, "prompt": f"About {name}.", "judge": "It is kind."} for name in "abcd"]
    result = run(project, suite, helped, judge=judge)

    for format in ("html", "md", "junit", "csv", "benchmark"):
        text = result.report(format).lower()
        assert "1 of 4 cases graded" in text, format
        assert "incomplete" in text, format
    root, tags = junit(result)
    assert [tags[name] for name in "abcd"] == ["system-out", "error", "error", "error"]
    assert root.get("failures") == "0"
    assert {row["score"] for row in rows(result) if row["case"] == "b"} == {"unknown"}
    assert {entry["eval_id"] for entry in json.loads(result.report("benchmark"))["runs"]} == {"a"}


@pytest.mark.parametrize(
    ("options", "exit_code"), [({"against": "none"}, 1), ({"fail_on": "worse"}, 0), ({}, 1)]
)
def test_junit_shows_a_failing_case_whether_or_not_it_fails_the_build(project, options, exit_code):
    def agent(request):
        return "bad" if request.instructions and "broken" in request.prompt else "good"

    result = run(project, cases("fine", "broken"), agent, **options)

    root, tags = junit(result)
    assert (tags["fine"], tags["broken"]) == ("system-out", "failure")
    assert (root.get("failures"), result.exit_code) == ("1", exit_code)


def test_junit_fails_on_a_verdict_that_trips_a_gate(project):
    result = run(project, cases("a"), lambda request: "good", fail_on="not-better")

    assert result.exit_code == 1
    assert junit(result)[1] == {"a": "system-out", "gate: not-better": "failure"}


def test_junit_keeps_hostile_text_as_text(project):
    result = run(project, cases("a"), failing_with(HOSTILE + "]]>"), against="none")

    assert HOSTILE_AS_SHOWN + "]]>" in junit(result)[0].find(".//error").text


@pytest.mark.parametrize("reply", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " \n=1", "＝1+1"])
def test_no_csv_cell_becomes_a_formula(project, reply):
    result = liftcheck.grade(project.skill(cases("=a")), {"=a": reply})

    (row,) = rows(result)

    assert (row["case"], row["reply"]) == ("'=a", f"'{reply}")
    assert (row["outcome"], row["input_tokens"], row["cost_usd"]) == ("fail", "unknown", "unknown")


def test_csv_names_the_cases_that_a_limit_left_out(project):
    result = run(project, cases(*"abc"), helped, against="none", max_trials=1)

    assert sorted(row["outcome"] for row in rows(result)) == ["not run", "not run", "pass"]


def test_a_benchmark_that_we_wrote_serves_as_a_recorded_baseline(project):
    def agent(request):
        return helped(request) if "1" in request.prompt else "bad"

    text = run(project, cases("1", "007"), agent, runs=2).report("benchmark")
    file = project.write("../benchmark.json", text.encode())
    later = liftcheck.run("skills/tidy", agent=agent, baseline=file, runs=2)

    assert list(json.loads(text)["runs"][0]["expectations"][0]) == ["text", "passed", "evidence"]
    summary = json.loads(text)["run_summary"]
    assert summary["with_skill"]["pass_rate"]["mean"] == 0.5
    assert summary["without_skill"]["tokens"]["mean"] is None
    assert summary["delta"]["pass_rate"] == "+0.50"
    scores = {case["id"]: case["baseline"]["score"] for case in later.to_dict()["cases"]}
    assert scores == {"1": 1, "007": 0}
    assert "only the score was recorded" in later.report("html")
    assert "nothing to review" in project.liftcheck("review", "--out", "page.html").err


def test_a_benchmark_of_several_comparisons_is_refused(project):
    project.skill(cases("a"), name="other")
    project.skill(cases("a"))

    with pytest.raises(liftcheck.UsageError, match="one comparison"):
        liftcheck.run(agent=helped, runs=1).report("benchmark")


def test_an_unknown_format_is_refused_with_the_known_ones(project):
    run(project, cases("a"), helped)

    done = project.liftcheck("report", "--format", "pdf")

    assert done.code == 2
    assert "html, md, json, junit, csv, benchmark" in done.err


@pytest.mark.parametrize("name", ["result", "forecast"])
def test_the_published_schema_is_the_one_that_the_model_gives(name):
    current = runpy.run_path(str(SCHEMAS / "write_result_schema.py"))["schema"](name)

    published = json.loads((SCHEMAS / f"{name}.schema.json").read_text(encoding="utf-8"))

    assert published == current, "run: python schemas/write_result_schema.py"
    jsonschema.Draft202012Validator.check_schema(published)


def test_real_results_fit_the_published_schema(project):
    schema = json.loads((SCHEMAS / "result.schema.json").read_text(encoding="utf-8"))
    for definition in schema["$defs"].values():
        definition["additionalProperties"] = False
    labelled = [{"id": word, "prompt": word, "label": word} for word in ("good", "bad")]
    results = [
        run(project, cases("a", "b"), helped, runs="auto"),
        run(project, cases("a"), failing_with("down")),
        run(project, labelled, helped, against="none"),
    ]
    project.skill(cases("a"), name="other")
    results.append(liftcheck.run(agent=helped, runs=1))
    validator = jsonschema.Draft202012Validator(schema)

    for result in results:
        written = json.loads(result.report("json"))
        validator.validate(written)
        assert written == result.to_dict()
    with pytest.raises(jsonschema.ValidationError):
        validator.validate({**results[0].to_dict(), "verdict": "great"})
