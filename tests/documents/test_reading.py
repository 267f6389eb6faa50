"""What checks and the judge get of documents, on a machine with no LibreOffice or Chromium."""

import io
import shutil
import zipfile
from pathlib import Path

import docx
import openpyxl
import pptx
import pytest
import xlsxwriter
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.worksheet.hyperlink import Hyperlink
from pptx.opc.package import Part
from pptx.opc.packuri import PackURI
from support.documents import deck, letter, pdf, png, read, saved, workbook

import liftcheck

pytestmark = pytest.mark.usefixtures("no_converters", "kept_workers")

SITE = "https://acme.example"


@pytest.fixture
def made(project):
    """Runs a case on an agent that writes these files. Gives its checks and the judge's prompts."""

    def run(files, answer="VERDICT: PASS", options=(), **case):
        prompts = []

        def agent(request):
            for path, content in files.items():
                (request.folder / path).write_bytes(content)
            return "Done."

        def judge(request):
            prompts.append(request.prompt)
            return answer(request) if callable(answer) else answer

        skill = project.skill([{"id": "one", "prompt": "Do it.", **case}])
        settings = {"against": "none", "runs": 1, "store": ":memory:", **dict(options)}
        result = liftcheck.run(skill, agent=agent, judge=judge, **settings)
        return result.trials()[0]["grade"]["checks"], prompts

    return run


def statuses(checks):
    return [check["status"] for check in checks]


def forbidding(pattern, file):
    return {"pattern": pattern, "file": file, "min": 0, "max": 0}


def test_the_judge_reads_each_kind_of_document_as_a_person_does(made):
    files = {"a.xlsx": workbook(), "b.docx": letter(), "c.pptx": deck(), "d.PDF": pdf("One", "Two")}

    def counting(request):
        return f"{len(list(request.folder.iterdir()))} images.\nVERDICT: PASS"

    (check,), (prompt,) = made(files, counting, judge="It is complete.")

    for passage in (
        "⟦sheet Rent⟧\nA1: Item | B1: Due | C1: Sum\nA2: Flat | B2: 2026-03-01 | C2: 900\n",
        "⟦note on C2⟧ Paid late\n⟨A1, B1, C1: bold, fill #FFFF00⟩",
        "⟨C2: font color #0000FF⟩",
        "Notice\n  ⟨Heading 1⟩\nFlat 12\n3 Mill Lane\n",
        "Pay by Friday\n  ⟨words 2-3: bold, color #FF0000⟩",
        "| Name | Spring | Autumn |\n| Ann |  | 777 |\nYours\n⟦footer⟧\nAcme Ltd",
        "⟦comments⟧\nToo soon?",
        "⟦slide 1⟧\nSales\nUp\nagain\n  ⟨bold⟩\n⟦notes⟧\nSmile\n⟦slide 2⟧",
        "|  | East | West |\n| Units | 3 | 4.5 |",
        "⟦page 1⟧\nOne\n⟦page 2⟧\nTwo",
        "image-2.png: page 2 of d.PDF",
    ):
        assert passage in prompt
    assert check["reason"].startswith("2 images. (the judge was not shown the look of a.xlsx")


def test_our_own_marks_do_not_look_like_a_leftover_placeholder(made):
    files = {"b.docx": letter(), "c.pptx": deck(), "d.pdf": pdf("One", "Two")}

    checks, _ = made(files, matches=[forbidding(r"\[.*\]|\{.*\}|<.*>", name) for name in files])

    assert statuses(checks) == ["pass"] * 3


def test_text_in_fields_boxes_and_tracked_changes_is_found_once(made):
    box = "<w:txbxContent><w:p><w:r><w:t>BOXED</w:t></w:r></w:p></w:txbxContent>"
    compatibility = 'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
    control = f"""<w:sdt {nsdecls("w")} {compatibility}><w:sdtContent><w:p>
      <w:ins><w:r><w:t>ADDED</w:t></w:r></w:ins>
      <w:hyperlink><w:r><w:t>LINKED</w:t></w:r></w:hyperlink>
      <w:fldSimple><w:r><w:t>FIELD</w:t></w:r></w:fldSimple>
      <w:r><mc:AlternateContent><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>
      </mc:AlternateContent></w:r></w:p></w:sdtContent></w:sdt>"""
    document = docx.Document()
    document.element.body.insert(0, parse_xml(control))
    words = ("ADDED", "LINKED", "FIELD", "BOXED")

    once = [{"pattern": word, "file": "a.docx", "min": 1, "max": 1} for word in words]
    checks, _ = made({"a.docx": saved(document)}, matches=once)

    assert statuses(checks) == ["pass"] * 4


def test_a_redline_a_styled_table_and_a_filled_form_read_as_they_look(made):
    redline = f"""<w:p {nsdecls("w")}><w:r><w:t>Within-</w:t></w:r>
      <w:del><w:r><w:delText>30</w:delText></w:r></w:del><w:ins><w:r><w:t>60</w:t></w:r></w:ins>
      </w:p>"""
    document = docx.Document()
    document.element.body.insert(0, parse_xml(redline))
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("Total", "120"), strict=True):
        cell.paragraphs[0].add_run(text).bold = True
    form = b"""%PDF-1.7
    1 0 obj <</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[4 0 R]>>>> endobj
    2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
    3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Annots[4 0 R 5 0 R]>> endobj
    4 0 obj <</Type/Annot/Subtype/Widget/FT/Tx/T(name)/V(Ann Lee)/Rect[9 9 99 29]>> endobj
    5 0 obj <</Type/Annot/Subtype/FreeText/Contents(Mill Lane)/Rect[9 39 99 59]>> endobj
    trailer <</Root 1 0 R>>"""

    _, (prompt,) = made({"a.docx": saved(document), "b.pdf": form}, judge="It is complete.")

    assert "Within-60\n" in prompt
    assert "⟦tracked deletion⟧ 30\n| Total | 120 |\n  ⟨cell 1: bold; cell 2: bold⟩" in prompt
    assert "⟦field name⟧ Ann Lee\n⟦note⟧ Mill Lane" in prompt


def test_a_word_document_says_where_each_kind_of_link_leads():
    document = docx.Document()
    footer = document.sections[0].footer
    body_id, footer_id = (
        part.relate_to(f"{SITE}/{page}", RELATIONSHIP_TYPE.HYPERLINK, is_external=True)
        for part, page in ((document.part, "prices"), (footer.part, "terms"))
    )

    def words(text):
        return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'

    def mark(kind):
        return f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>'

    def paragraph(content):
        return parse_xml(f"<w:p {nsdecls('w', 'r')}>{content}</w:p>")

    code = "".join(
        f"<w:r><w:instrText>{piece}</w:instrText></w:r>"
        for piece in ("HYPER", f'LINK "{SITE}/faq"')
    )
    for content in (
        f'{words("See ")}<w:hyperlink r:id="{body_id}" w:anchor="pro">{words("our prices")}'
        "</w:hyperlink>",
        f'<w:hyperlink r:id="{body_id}">{words(SITE)}{words("/prices")}</w:hyperlink>',
        f'<w:hyperlink r:id="unlisted">{words("Broken")}</w:hyperlink>',
        f"{mark('begin')}{code}{mark('separate')}{words('Ask')}{mark('end')}{words(' us')}",
        f"""<w:fldSimple w:instr='HYPERLINK \\l "top"'>{words("Up")}</w:fldSimple>""",
    ):
        document.element.body.sectPr.addprevious(paragraph(content))
    picture = document.add_picture(io.BytesIO(png()))._inline.docPr
    picture.append(parse_xml(f'<a:hlinkClick {nsdecls("a", "r")} r:id="{body_id}"/>'))
    terms = f'<w:hyperlink r:id="{footer_id}">{words("Terms")}</w:hyperlink>'
    footer._element.append(paragraph(terms))

    assert read("a.docx", saved(document)).text.split("\n") == [
        *("See our prices", f"  ⟨words 2-3: link to {SITE}/prices#pro⟩"),
        *(f"{SITE}/prices", "  ⟨link⟩"),
        *("Broken", "  ⟨link⟩"),
        *("Ask us", f"  ⟨word 1: link to {SITE}/faq⟩"),
        *("Up", "  ⟨link to #top⟩"),
        *("⟦picture⟧", f"  ⟨link to {SITE}/prices⟩"),
        *("⟦footer⟧", "Terms", f"  ⟨link to {SITE}/terms⟩"),
    ]


def test_a_pattern_finds_the_target_of_a_link_once_in_a_deck_a_workbook_and_a_pdf(made):
    slides = pptx.Presentation(io.BytesIO(deck()))
    first, second = slides.slides
    title = first.shapes.title.text_frame.paragraphs[0]
    title.runs[0].hyperlink.address = f"{SITE}/sales"
    title.add_run().text = " rose"
    first.placeholders[1].click_action.target_slide = second
    book = openpyxl.Workbook()
    book.active.append(["Sales", f"{SITE}/plain", "Top"])
    book.active["A1"].hyperlink, book.active["B1"].hyperlink = f"{SITE}/sales", f"{SITE}/plain"
    book.active["C1"].hyperlink = Hyperlink("C1", location="Sheet!A1")
    linked = f"""%PDF-1.7
    1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
    2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
    3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents 4 0 R/Annots[
      <</Subtype/Link/Rect[9 158 40 170]/A<</S/URI/URI({SITE}/sales)>>>>
      <</Subtype/Link/Rect[9 138 190 150]/A<</S/URI/URI({SITE}/plain)>>>>
      <</Subtype/Link/Rect[9 9 40 20]/Dest[3 0 R/Fit]>>
    ]/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
    4 0 obj <<>> stream
    BT /F 10 Tf 20 TL 9 180 Td (Report) Tj (Sales) ' ({SITE}/plain) ' ET
    endstream endobj
    trailer <</Root 1 0 R>>"""
    files = {"a.pptx": saved(slides), "b.xlsx": saved(book), "c.pdf": linked.encode()}
    once = [{"pattern": f"{SITE}/sales", "file": name, "times": 1} for name in files]

    checks, (prompt,) = made(files, matches=once, judge="It links to the sales.")

    assert statuses(checks) == ["pass"] * 4
    for passage in (
        f"Sales rose\n  ⟨word 1: link to {SITE}/sales⟩",
        "  ⟨link to slide2.xml⟩",
        f"⟨A1: link to {SITE}/sales⟩\n⟨B1: link⟩\n⟨C1: link to #Sheet!A1⟩",
        f"⟨line 2: link to {SITE}/sales⟩\n⟨line 3: link⟩\n⟨link to page 1⟩",
    ):
        assert passage in prompt


DRAWING = "http://schemas.openxmlformats.org/drawingml/2006"
NAMES = f"""{pptx.oxml.ns.nsdecls("a", "c", "p", "r")} xmlns:dgm="{DRAWING}/diagram"
    xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006" """
PLAN = "<a:p><a:r><a:t>Pl</a:t></a:r><a:r><a:t>an</a:t></a:r></a:p><a:p/>"
DIAGRAM = f"<dgm:dataModel {NAMES}><dgm:pt><dgm:t>{PLAN}</dgm:t></dgm:pt></dgm:dataModel>"


def attached(part, kind, xml):
    """Adds a file to the document, and gives the id by which `part` knows it."""
    uri, content = f"/{kind}{len(part.rels)}.xml", xml.encode()
    if isinstance(part, Part):
        added = Part(PackURI(uri), "application/xml", part.package, content)
    else:
        added = docx.opc.part.Part(docx.opc.packuri.PackURI(uri), "application/xml", content)
    return part.relate_to(added, RELATIONSHIP_TYPE.COMMENTS.replace("comments", kind))


def test_a_decks_comments_diagrams_axes_and_newer_shapes_are_read():
    slides = pptx.Presentation(io.BytesIO(deck()))
    slide = slides.slides[1]
    slide.shapes[1].chart.value_axis.axis_title.text_frame.text = "Boxes"
    attached(slide.part, "comments", f"<list {NAMES}><p:text>Too low?</p:text></list>")
    attached(slide.part, "diagramData", DIAGRAM.replace("Pl", "Deleted pl"))
    frame = slide.shapes.add_table(1, 1, 0, 0, 9, 9).element.xpath(".//a:graphicData")[0]
    diagram = f'<dgm:relIds {NAMES} r:dm="{attached(slide.part, "diagramData", DIAGRAM)}"/>'
    frame[:], frame.attrib["uri"] = [parse_xml(diagram)], f"{DRAWING}/diagram"
    box = f"<p:sp><p:txBody>{PLAN.replace('Pl', 'Me')}</p:txBody></p:sp>"
    both = f'<mc:Choice Requires="a14">{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>'
    newer = parse_xml(f"<mc:AlternateContent {NAMES}>{both}</mc:AlternateContent>")
    slide.shapes.element.append(newer)

    assert read("a.pptx", saved(slides)).text.endswith(
        "| Units | 3 | 4.5 |\nBoxes\n⟦diagram⟧\nPlan\n⟦text box⟧\nMean\n⟦comments⟧\nToo low?"
    )


def test_a_templates_own_text_is_read_once_if_a_slide_shows_it():
    slides = pptx.Presentation(io.BytesIO(deck()))
    first, second = slides.slides
    second.element.set("showMasterSp", "0")
    for template, text in ((slides.slide_master, "Acme Ltd"), (second.slide_layout, "Covered")):
        box = first.shapes.add_textbox(0, 0, 9, 9)
        box.text = text
        template.shapes.element.append(box.element)
    slides.slides.add_slide(first.slide_layout)

    assert read("a.pptx", saved(slides)).text.endswith("⟦slide 3⟧\n⟦slide template⟧\nAcme Ltd")


def test_a_word_documents_charts_diagrams_and_watermark_are_read_in_their_places():
    chart = pptx.Presentation(io.BytesIO(deck())).slides[1].shapes[1].chart
    chart.chart_title.text_frame.text = "Sales"
    in_3d = chart.part.blob.decode().replace("barChart", "bar3DChart").replace(">3<", ">3.00<")
    waterfall = """<chartSpace xmlns="http://schemas.microsoft.com/office/drawing/2014/chartex">
      <chartData><data><strDim><lvl><pt idx="1">Tax</pt></lvl></strDim></data></chartData>
      <chart><title><tx><txData><v>Cash</v></txData></tx></title><plotArea><plotAreaRegion>
      <series layoutId="waterfall"/></plotAreaRegion></plotArea></chart></chartSpace>"""
    document = docx.Document()
    for drawn in (
        f'<c:chart r:id="{attached(document.part, "chart", in_3d)}"/>',
        f'<c:chart r:id="{attached(document.part, "chartEx", waterfall)}"/>',
        f'<dgm:relIds r:dm="{attached(document.part, "diagramData", DIAGRAM)}"/>',
        '<c:chart r:id="unlisted"/>',
        '<textpath xmlns="urn:schemas-microsoft-com:vml" string="DRAFT"/>',
    ):
        inserted = (
            f"<w:ins {nsdecls('w')} {NAMES}><w:r><w:drawing>{drawn}</w:drawing></w:r></w:ins>"
        )
        document.add_paragraph()._p.append(parse_xml(inserted))
    document.add_paragraph("Yours")

    assert read("a.docx", saved(document)).text.split("\n") == [
        *("⟦chart⟧ Sales", "  ⟨Bar3DChart⟩", "|  | East | West |", "| Units | 3 | 4.5 |"),
        *("⟦chart⟧ Cash", "  ⟨waterfall⟩", "|  |  | Tax |"),
        *("⟦diagram⟧", "Plan", "⟦watermark or WordArt⟧ DRAFT", "Yours"),
    ]
    document.element.body.insert(0, parse_xml(f"<w:altChunk {nsdecls('w')}/>"))
    assert read("a.docx", saved(document)).state == "partial"


def test_what_is_drawn_on_a_sheet_or_printed_around_it_is_read():
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet("Rent")
        sheet.write_row("A1", ["Flat", 900])
        sheet.set_footer("&LAcme Ltd&RDraft")
        sheet.data_validation("B1", {"validate": "any", "input_message": "In euros"})
        sheet.insert_textbox("D1", "Pay\nnow", {"url": "internal:Rent!A1"})
        sheet.insert_image("D9", "logo.png", {"image_data": io.BytesIO(png()), "description": "Us"})
        chart = book.add_chart({"type": "line"})
        chart.add_series({"name": "Due", "categories": "=Rent!$A$1", "values": "=Rent!$B$1"})
        chart.set_title({"name": "By flat"})
        chart.set_y_axis({"name": "Euros"})
        book.add_chartsheet("Trend").set_chart(chart)

    assert read("a.xlsx", content.getvalue()).text.split("\n")[1:] == [
        *("A1: Flat | B1: 900", "⟨validation on B1: In euros⟩"),
        *("⟦footer⟧ Acme Ltd | Draft", "⟦picture⟧ Us", "⟦text box⟧", "Pay", "now"),
        *("⟦chart sheet Trend⟧", "⟦chart⟧ By flat", "  ⟨LineChart⟩"),
        *("|  | ⟨Rent!$A$1⟩ |", "| Due | ⟨Rent!$B$1⟩ |", "Euros"),
    ]


def test_a_pdf_that_needs_a_password_is_not_taken_for_damaged():
    locked = f"""%PDF-1.7
    1 0 obj <</Type/Catalog/Pages<</Type/Pages/Kids[]/Count 0>>>> endobj
    trailer <</Root 1 0 R/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({"o" * 32})/U({"u" * 32})>>>>"""

    assert read("a.pdf", locked.encode()) == ("", "unread", "it needs a password")


def test_a_pattern_has_no_score_where_a_formulas_missing_value_could_change_it(made):
    placeholders = io.BytesIO()
    with xlsxwriter.Workbook(placeholders) as book:
        book.add_worksheet().write("A1", "=1/0")
    files = {
        "errors.xlsx": workbook(["#DIV/0!"]),
        "clean.xlsx": workbook(),
        "empty.xlsx": workbook(["=1/0"]),
        "zeros.xlsx": placeholders.getvalue(),
    }
    wanted = [
        *(forbidding("#DIV/0!", name) for name in files),
        {"pattern": "=1/0", "file": "empty.xlsx"},
    ]

    checks, _ = made(files, matches=wanted)

    assert statuses(checks) == ["fail", "pass", "error", "error", "pass"]
    assert "LibreOffice is missing; install it" in checks[2]["reason"]


def test_a_damaged_file_fails_and_one_past_a_limit_is_an_error_and_neither_is_judged(made):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", b" " * 70_000_000)
    damaged = {
        "cut.xlsx": workbook()[:900],
        "text.pdf": b"Hello",
        "a.pptx": letter(),
        "0.docx": b"",
    }
    files = damaged | {"huge.docx": packed.getvalue(), "long.pdf": pdf(*[""] * 501)}

    checks, prompts = made(
        files,
        matches=[forbidding("TODO", name) for name in files],
        judge=[f"{name} is tidy." for name in files],
    )

    assert statuses(checks) == (["fail"] * 4 + ["error"] * 2) * 2
    assert "501 pages; the limit is 500" in checks[5]["reason"]
    assert not prompts


@pytest.mark.parametrize("together", [False, True])
def test_a_statement_on_what_the_judge_could_not_see_has_no_score(made, together):
    def answer(request):
        assert "CANNOT TELL" in request.prompt
        if together:
            return "Yes.\nVERDICT 1: PASS\nUnseen.\nVERDICT 2: CANNOT TELL"
        return f"VERDICT: {'cannot tell' if 'overlaps' in request.prompt else 'PASS'}"

    checks, prompts = made(
        {"a.pptx": deck()},
        answer,
        {"judge_together": together},
        judge=["It is about sales.", "No text overlaps."],
    )

    assert statuses(checks) == ["pass", "error"]
    assert "the look of a.pptx (LibreOffice is missing; install it)" in checks[1]["reason"]
    assert len(prompts) == 2 - together


def test_a_judge_that_takes_no_images_decides_from_the_text(made):
    def blind(request):
        if any(request.folder.iterdir()):
            raise ValueError("image input is not supported")
        return "VERDICT: PASS"

    (check,), prompts = made({"a.pdf": pdf("Owed: 120")}, blind, judge="It states a sum.")

    assert check["status"] == "pass"
    assert "Owed: 120" in prompts[-1]
    assert "this judge takes no images" in check["reason"]


@pytest.mark.parametrize("task", [{}, {"repo": {"path": "."}}], ids=["folder", "repository"])
def test_a_lock_file_is_only_named_unless_the_statement_names_it(made, project, task):
    project.write("app.js", "// app\n")
    project.commit()
    files = {"package-lock.json": b'{"PINNED": 1}\n', "app.js": b"login()\n"}

    _, prompts = made(files, judge=["It logs in.", "package-lock.json is sound."], **task)

    asking, other = sorted(prompts, key=lambda prompt: "It logs in." in prompt)
    assert "PINNED" in asking
    assert "PINNED" not in other
    assert "login()" in other
    assert "package-lock.json (generated, not shown)" in other
    assert "CANNOT TELL" not in other


def test_a_key_in_a_document_does_not_reach_the_report(project, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", key := "sk-acme-0123456789abcdefghij")

    def agent(request):
        (request.folder / "a.xlsx").write_bytes(workbook([key]))
        return "Done."

    skill = project.skill([{"id": "a", "prompt": "Go.", "review": True}])
    page = liftcheck.run(skill, agent=agent, runs=1, store=":memory:").report("html")

    assert "B2: 2026-03-01" in page
    assert key not in page
    assert "octet-stream" not in page


def test_the_workbook_example_fails_an_error_value_and_wants_a_formula(project):
    shutil.copytree(Path(__file__).parents[2] / "examples/budget-workbook", project.root / "skill")

    def agent(request):
        content = io.BytesIO()
        with xlsxwriter.Workbook(content) as book:
            book.calc_on_load = False
            value = 30 if request.instructions else "#DIV/0!"
            book.add_worksheet().write_formula("C2", "=A2/B2", None, value)
        (request.folder / "budget.xlsx").write_bytes(content.getvalue())
        return "Done."

    options = {"agent": agent, "judge": lambda _: "VERDICT: PASS", "store": ":memory:"}
    result = liftcheck.run(project.root / "skill", case="growth", runs=1, **options)

    passed = {trial["arm"]: trial["passed"] for trial in result.trials()}
    assert passed == {"baseline": False, "candidate": True}


def test_doctor_says_what_to_install(project):
    done = project.liftcheck("doctor", "--cmd", "sh", "--json")

    assert [(kind["files"], kind["problem"]) for kind in done.json["rendering"]] == [
        ("PDF", None),
        ("Office files", "LibreOffice is missing; install it"),
        ("HTML and SVG", "Chromium is missing; install it"),
    ]
