"""The text of a PowerPoint deck."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import pptx
from pptx.action import ActionSetting
from pptx.enum.dml import MSO_FILL
from pptx.oxml import parse_xml
from pptx.oxml.ns import qn
from pptx.shapes.group import GroupShape
from pptx.text.text import Font

from liftcheck.documents import drawings, styles


def lines(content: bytes) -> Iterator[str]:
    slides = pptx.Presentation(io.BytesIO(content)).slides
    for number, slide in enumerate(slides, start=1):
        yield f"⟦slide {number}{', hidden' if slide.element.get('show') == '0' else ''}⟧"
        title = slide.shapes.title
        yield from _shapes(sorted(slide.shapes, key=lambda shape: shape != title))
        # python-pptx leaves out the shapes that older programs cannot show, such as equations.
        for shape in slide.element.xpath("(.//p:spTree | .//p:grpSp)/*[*[@Requires]]"):
            yield from drawings.lines(shape, slide.part)
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        if notes is not None and notes.text.strip():
            yield from ("⟦notes⟧", *_frame(notes))
        yield from _comments(slide)
    templates = {template.part: template for slide in slides for template in _behind(slide)}
    for template in templates.values():
        # A template's placeholders are not drawn on a slide.
        if text := list(_shapes(shape for shape in template.shapes if not shape.is_placeholder)):
            yield from ("⟦slide template⟧", *text)


def _behind(slide: Any) -> Iterator[Any]:
    """Yields the slide's layout and its master, as far as their shapes show through."""
    with suppress(KeyError):  # A slide that was written by hand may have no layout.
        layout = slide.slide_layout
        for front, template in ((slide, layout), (layout, layout.slide_master)):
            if front.element.get("showMasterSp") in ("0", "false"):
                return
            yield template


def _comments(slide: Any) -> Iterator[str]:
    """Yields the text of the slide's comments, for which python-pptx has no class."""
    for relation in slide.part.rels.values():
        if relation.reltype.endswith("/comments"):
            paragraphs = parse_xml(relation.target_part.blob).iter(qn("a:p"), qn("p:text"))
            yield from ("⟦comments⟧", *filter(None, (element.text for element in paragraphs)))


def _shapes(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from _shapes(shape.shapes)
            continue
        if shape.has_text_frame:
            yield from _frame(shape.text_frame)
        elif getattr(shape, "has_table", False):
            for row in shape.table.rows:
                yield styles.table_row(_frame(cell.text_frame) for cell in row.cells)
        else:
            yield from drawings.lines(shape.element, shape.part)
        if target := _target(shape.click_action):
            yield f"  ⟨{styles.link('', target)}⟩"


def _frame(frame: Any) -> Iterator[str]:
    for paragraph in frame.paragraphs:
        inherited = _traits(paragraph.font)
        # Unlike `runs`, these hold the line breaks and the fields too.
        runs = [_run(part, inherited, frame) for part in paragraph._p.content_children]
        yield from styles.paragraph(runs, [paragraph.level and f"level {paragraph.level + 1}"])


def _run(element: Any, inherited: styles.Traits, frame: Any) -> styles.TextRun:
    text = element.text.replace("\v", "\n")
    if not element.tag.endswith("}r"):
        return styles.TextRun(text, inherited)
    properties = element.get_or_add_rPr()
    target = _target(ActionSetting(properties, frame))
    return styles.TextRun(text, _traits(Font(properties)) or inherited, target)


def _target(click: ActionSetting) -> str | None:
    """Where a click leads: to an address, or to a slide such as `slide3.xml`."""
    try:
        return click.hyperlink.address
    except KeyError:  # The slide does not list the target.
        return ""


def _traits(font: Any) -> styles.Traits:
    is_solid = font.fill.type == MSO_FILL.SOLID
    return styles.font_traits(font, styles.colour_name(font.fill.fore_color) if is_solid else None)
