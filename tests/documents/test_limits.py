"""A document cannot run its macros, nor take more than its share of memory or time."""

import io
import os
import zipfile

import pytest
from support.documents import letter, needs, read

from liftcheck import documents, limits
from liftcheck.documents import reading
from liftcheck.model.agent import Isolation
from liftcheck.model.content import File

pytestmark = pytest.mark.usefixtures("own_cache")

OPEN_DOCUMENT = "urn:oasis:names:tc:opendocument:xmlns"
SPREADSHEET = "application/vnd.oasis.opendocument.spreadsheet"
NAMESPACES = " ".join(
    f'xmlns:{name}="{OPEN_DOCUMENT}:{name}:1.0"' for name in ("office", "table", "text", "script")
)
# A flat OpenDocument file, which LibreOffice knows by its content.
WITH_MACRO = f"""<?xml version="1.0"?>
<office:document {NAMESPACES} xmlns:ooo="http://openoffice.org/2004/office"
  xmlns:of="{OPEN_DOCUMENT}:of:1.2" office:version="1.2" office:mimetype="{SPREADSHEET}">
<office:scripts><office:script script:language="ooo:Basic"><ooo:libraries>
  <ooo:library-embedded ooo:name="Standard"><ooo:module ooo:name="Module1"><ooo:source-code>
Sub Decoy()
  ThisComponent.Sheets(0).getCellByPosition(1, 0).String = "Changed"
End Sub
  </ooo:source-code></ooo:module></ooo:library-embedded>
</ooo:libraries></office:script><office:event-listeners>
  <script:event-listener script:language="ooo:script" script:event-name="dom:load"
    xmlns:dom="http://www.w3.org/2001/xml-events"
    xmlns:xlink="http://www.w3.org/1999/xlink" xlink:type="simple"
    xlink:href="vnd.sun.star.script:Standard.Module1.Decoy?language=Basic&amp;location=document"/>
</office:event-listeners></office:scripts>
<office:body><office:spreadsheet><table:table table:name="Rent"><table:table-row>
  <table:table-cell table:formula="of:=6*7"/>
  <table:table-cell office:value-type="string"><text:p>Untouched</text:p></table:table-cell>
</table:table-row></table:table></office:spreadsheet></office:body></office:document>"""


def with_paragraphs(number):
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(letter())) as source, zipfile.ZipFile(packed, "w") as target:
        for name in source.namelist():
            body = b"<w:body>" + b"<w:p/>" * number
            target.writestr(name, source.read(name).replace(b"<w:body>", body))
    return packed.getvalue()


@pytest.mark.loopback_only
@needs("soffice", "bwrap")
def test_a_workbook_is_calculated_without_its_macro():
    text = read("a.ods", WITH_MACRO.encode()).text

    assert "A1: 42 (=6*7) | B1: Untouched" in text


@pytest.mark.parametrize(
    ("limit", "paragraphs", "cause"),
    [
        ("DOCUMENT_SECONDS = 0.3", 200_000, "took more than"),
        ("DOCUMENT_MEMORY_BYTES = 150 << 20", 2_000_000, "GiB to read"),
    ],
    ids=["time", "memory"],
)
def test_a_document_past_a_cap_is_unread_and_not_blamed(monkeypatch, limit, paragraphs, cause):
    # The reader is a process of its own, so that is where the cap is lowered.
    lowered = f"import liftcheck.limits as limits; limits.{limit}; w.serve()"
    monkeypatch.setattr(reading, "_SERVE", reading._SERVE.replace("w.serve()", lowered))

    result = read("a.docx", with_paragraphs(paragraphs))

    assert (result.state, result.text) == ("unread", ""), result.cause
    assert cause in result.cause


@pytest.mark.loopback_only
@needs("chromium", "bwrap")
def test_a_page_that_never_ends_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "RENDER_SECONDS", 2)
    page = File("a.html", b"<script>for (;;);</script>")

    with pytest.raises(documents.RenderError, match="took more than 2 s"):
        documents.pages(page, (), Isolation(env=os.environ))
