"""Documents as the real libraries write them."""

import io
import os
import shutil
from datetime import date

import docx
import openpyxl
import pptx
import pytest
from docx.shared import RGBColor
from openpyxl.comments import Comment
from openpyxl.styles import Font, PatternFill
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Inches

from liftcheck import documents
from liftcheck.model.agent import Isolation
from liftcheck.model.content import File


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)} on PATH")


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/liftcheck/pages"


@pytest.fixture
def no_converters(own_cache, tmp_path, monkeypatch):
    """A machine that has neither LibreOffice nor Chromium."""
    (tmp_path / "bin").mkdir()
    for name in filter(shutil.which, ("git", "bwrap", "sh", "cp")):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


def read(path, content):
    return documents.read(File(path, content), Isolation(env=os.environ))


def png():
    Image.new("RGB", (1, 1)).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def saved(document):
    document.save(content := io.BytesIO())
    return content.getvalue()


def workbook(*more_rows):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Rent"
    for row in (["Item", "Due", "Sum"], ["Flat", date(2026, 3, 1), 900], *more_rows):
        sheet.append(row)
    for cell in sheet[1]:
        cell.font, cell.fill = Font(bold=True), PatternFill("solid", fgColor="FFFF00")
    sheet["C2"].font = Font(color="0000FF")
    sheet["C2"].comment = Comment("Paid late", "Ann")
    sheet.column_dimensions["B"].width = 14
    return saved(book)


def letter():
    document = docx.Document()
    document.sections[0].footer.paragraphs[0].text = "Acme Ltd"
    document.add_heading("Notice", 1)
    document.add_paragraph("Flat 12\n3 Mill Lane")
    paragraph = document.add_paragraph("Pay ")
    run = paragraph.add_run("by Friday")
    run.bold, run.font.color.rgb = True, RGBColor(255, 0, 0)
    document.add_comment(run, "Too soon?")
    table = document.add_table(2, 3)
    texts = ("Name", "Spring", "Autumn", "Ann", "", "777")
    for place, text in enumerate(texts):
        table.cell(*divmod(place, 3)).text = text
    document.add_paragraph("Yours")
    return saved(document)


def deck(title="Sales"):
    slides = pptx.Presentation()
    first, second = (slides.slides.add_slide(slides.slide_layouts[n]) for n in (1, 5))
    first.shapes.title.text, second.shapes.title.text = title, "Figures"
    first.placeholders[1].text = "Up\vagain"
    first.placeholders[1].text_frame.paragraphs[0].font.bold = True
    first.notes_slide.notes_text_frame.text = "Smile"
    figures = CategoryChartData()
    figures.categories = ["East", "West"]
    figures.add_series("Units", [3, 4.5])
    second.shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, *map(Inches, (1, 2, 8, 5)), figures)
    return saved(slides)


def pdf(*pages):
    """A PDF that PDFium writes, with these lines on each page."""
    import ctypes

    import pypdfium2
    from pypdfium2 import raw

    document = pypdfium2.PdfDocument.new()
    for text in pages:
        page = document.new_page(595, 842)
        for number, line in enumerate(text.splitlines()):
            words = raw.FPDFPageObj_NewTextObj(document, b"Helvetica", 12)
            wide = ctypes.create_string_buffer(f"{line}\0".encode("utf-16-le"))
            raw.FPDFText_SetText(words, ctypes.cast(wide, raw.FPDF_WIDESTRING))
            raw.FPDFPageObj_Transform(words, 1, 0, 0, 1, 50, 790 - 15 * number)
            raw.FPDFPage_InsertObject(page, words)
        page.gen_content()
    return saved(document)
