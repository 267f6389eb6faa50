"""Made files on their way to the judge, both pages and `--out`, through the real converters."""

import io
import json
import socket
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image
from playwright.sync_api import expect
from support.documents import needs, pdf, workbook

import liftcheck
from liftcheck.cli import app

PAGE = """<!doctype html><body><script>
document.title = "run";
for (const address of ["colour.json", "{decoy}"]) {{
  const request = new XMLHttpRequest();
  request.open("GET", address, false);
  try {{ request.send(); document.body.style.background = request.responseText; }} catch {{}}
}}
fetch("http://127.0.0.1:{port}/", {{mode: "no-cors"}});
</script>"""


def reviewed(project, visit):
    done = CliRunner().invoke(app, ["review", "--out", str(project.root / "../review.html")])
    assert done.exit_code == 0, done.output
    page = visit((project.root / "../review.html").resolve())
    page.get_by_label("Your name").fill("Ann")
    page.get_by_role("button", name="Start").click()
    return page


def saved(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.suggested_filename, Path(download.value.path()).read_bytes()


@needs("soffice", "chromium", "bwrap")
def test_documents_are_drawn_once_and_confined_for_the_judge_and_both_pages(
    project, visit, own_cache, monkeypatch
):
    monkeypatch.chdir(project.root)
    server = socket.create_server(("127.0.0.1", 0))
    decoy = project.write("decoy.txt", "red").as_uri()
    files = {
        "book.xlsx": workbook(["Each", None, "=C2/0"]),
        "colour.json": b"#00ff00",
        "index.html": PAGE.format(decoy=decoy, port=server.getsockname()[1]).encode(),
    }
    bills = {True: pdf("Owed: 120", "Terms"), False: pdf("Owed: 99")}
    seen = []

    def agent(request):
        for path, content in {**files, "bill.pdf": bills[bool(request.instructions)]}.items():
            (request.folder / path).write_bytes(content)
        return "Done."

    def judge(request):
        seen.append(
            (request.prompt, [file.read_bytes() for file in sorted(request.folder.iterdir())])
        )
        return "VERDICT: PASS"

    no_errors = {"pattern": "#DIV/0!", "file": "book.xlsx", "min": 0, "max": 0}
    skill = project.skill(
        [{"id": "a", "prompt": "Go.", "matches": no_errors, "judge": "It is neat."}]
    )
    with server:
        result = liftcheck.run(skill, agent=agent, judge=judge, runs=1)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()

    prompt, images = max(seen, key=lambda call: len(call[1]))
    assert [check["status"] for check in result.trials()[0]["grade"]["checks"]] == ["fail", "pass"]
    assert "C3: #DIV/0! (=C2/0)" in prompt
    assert "CANNOT TELL" not in prompt
    sheet, web = (Image.open(io.BytesIO(image)).convert("RGB") for image in images[2:])
    assert (255, 255, 0) in {colour for _, colour in sheet.getcolors(1 << 24)}
    assert web.getpixel((500, 500)) == (0, 255, 0)
    cached = {entry: entry.stat().st_mtime_ns for entry in own_cache.iterdir()}

    report = visit(project.write("../report.html", result.report("html").encode()))
    report.locator(".case .name").click()
    review = reviewed(project, visit)

    assert {entry: entry.stat().st_mtime_ns for entry in own_cache.iterdir()} == cached
    for page, arm in ((report, ".side"), (review, ".output")):
        assert sorted(side.locator(".pages img").count() for side in page.locator(arm).all()) == [
            3,
            4,
        ]
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 100)")
        link = page.locator("summary", has_text="index.html").first.get_by_text("Save")
        assert saved(page, link) == ("index.html", files["index.html"])
        page.locator(".pages").first.click()
        expect(page.locator(".pages.large")).to_have_count(1)
        page.keyboard.press("Escape")
        expect(page.locator(".pages.large")).to_have_count(0)
        expect(page.locator(".pages").first).to_be_visible()
        assert page.title() != "run"
        assert all(url.startswith(("file:", "data:")) for url in page.requested)


def test_the_review_shows_a_whole_conversation_and_only_names_bulk(project, visit, monkeypatch):
    monkeypatch.chdir(project.root)
    case = {"id": "a", "prompt": "Draft it.", "follow_ups": ["Send it."], "review": True}

    def agent(request):
        (request.folder / "yarn.lock").write_text("PINNED")
        first = "Dear Ann" if request.instructions else "Hey you"
        return "Sent." if request.prompt == "Send it." else first

    liftcheck.run(project.skill([case]), agent=agent, runs=1)
    outputs = reviewed(project, visit).locator(".output")

    assert sorted(" ".join(text.split()[2:]) for text in outputs.all_inner_texts()) == [
        f"{first} THEN ASKED Send it. Sent. yarn.lock: generated, not shown"
        for first in ("Dear Ann", "Hey you")
    ]


def test_out_holds_the_files_and_never_feeds_them_back_or_removes_an_edited_one(project):
    suite = [{"id": "../a", "prompt": "Go.", "must_keep": ["Done"]}]
    skill = project.skill(suite)
    written = {"notes.md": "Mine", "b/conftest.py": "", "evals/cases.yaml": "[", "yarn.lock": ""}

    def agent(request):
        for path, text in written.items():
            (request.folder / path).parent.mkdir(exist_ok=True)
            (request.folder / path).write_text(text)
        return "Done."

    def run():
        result = liftcheck.run(skill, agent=agent, runs=1, out=skill / "out").to_dict()
        return skill / "out/files" / result["id"], json.loads((skill / "out/run.json").read_bytes())

    first, first_run = run()
    arm = first / "%2E.%2Fa/candidate-1"
    names = {file.relative_to(arm).as_posix() for file in arm.rglob("*.*")}
    (arm / "notes.md").write_text("Edited")
    second, second_run = run()

    assert names == {"notes.md", "b/conftest.py.txt", "evals/cases.yaml"}
    assert [file.name for file in first.rglob("*.md")] == ["notes.md"]
    assert [file.read_text() for file in second.rglob("*.md")] == ["Mine", "Mine"]
    before, after = (run["comparisons"][0]["setup"]["candidate"] for run in (first_run, second_run))
    assert before == after
    assert liftcheck.check(project.root).to_dict()["suites"] == 1
    assert second.name not in project.git("status", "--porcelain", "-uall")
