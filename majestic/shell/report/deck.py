"""A review pack as PowerPoint."""

import io
import re
import textwrap
from copy import deepcopy
from datetime import UTC, datetime
from typing import Any

from pptx import Presentation
from pptx.dml.color import RGBColor
from pptx.enum.text import MSO_ANCHOR, MSO_AUTO_SIZE, PP_ALIGN
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls
from pptx.util import Emu, Pt

from majestic.kit.charts.chart import COMPUTE, OVERFLOW, OVERFLOW_TINT, SLIDE, Chart
from majestic.shell.report._canvas import FONT, INK, Box, Canvas, emu, storable, type_pt
from majestic.shell.report._figure import draw_chart
from majestic.shell.report._slides import (
    CELL_PAD_PX,
    FOOTER_PX,
    FOOTER_WIDTH_PX,
    GAP_PX,
    MARGIN_PX,
    SMALL_PX,
    TEXT_PX,
    TITLE_TOP_PX,
    WIDTH_PX,
    Slide,
    SlideTable,
    slides,
)
from majestic.shell.report.pack import Pack

_BEFORE_UNIT = re.compile(r"(?<=\d) (?=(?:[nµm]s|[KMGT]i?B)\b)")
_QUIET, _BAND, _HEADER = "#59626d", "#eef3f8", "#1d5f8f"
_RIGHT_PX, _BOTTOM_PX = MARGIN_PX + WIDTH_PX, SLIDE["height"] - 10
_NUMBER = Box(
    left=MARGIN_PX + FOOTER_WIDTH_PX, top=_BOTTOM_PX - 12, right=_RIGHT_PX, bottom=_BOTTOM_PX
)


def deck(pack: Pack) -> bytes:
    file: Any = Presentation()
    layout = _widen(file)
    for slide in slides(pack):
        _fill(file.slides.add_slide(layout), slide, pack.title)
    _list_the_notes_master(file)
    about = file.core_properties
    about.title, about.comments = storable(pack.title)[:255], ""
    about.author = about.last_modified_by = "Majestic"
    about.created = about.modified = datetime.now(UTC)
    content = io.BytesIO()
    file.save(content)
    return content.getvalue()


def _widen(file: Any) -> Any:
    """Makes python-pptx's 4:3 template 16:9, and returns the one layout that is kept."""
    file.slide_width, file.slide_height = emu(SLIDE["width"]), emu(SLIDE["height"])
    del file.element.sldSz.attrib["type"]
    layout = file.slide_layouts.get_by_name("Title Only")
    for other in [x for x in file.slide_layouts if x != layout]:
        file.slide_layouts.remove(other)
    title, body, date, footer, number = file.slide_master.placeholders
    _put(title, _band(TITLE_TOP_PX, 86))
    _put(body, _band(92, _BOTTOM_PX - 30))
    _put(date, _NUMBER._replace(top=10, bottom=22))
    _put(footer, Box(MARGIN_PX, _BOTTOM_PX - 24, _NUMBER.left, _BOTTOM_PX))
    _put(number, _NUMBER)
    return layout


def _list_the_notes_master(file: Any) -> None:
    """python-pptx makes one but leaves it out of this list, which Keynote is reported to need."""
    relationship = file.part.relate_to(file.notes_master.part, RELATIONSHIP_TYPE.NOTES_MASTER)
    listing = parse_xml(
        f"<p:notesMasterIdLst {nsdecls('p', 'r')}>"
        f'<p:notesMasterId r:id="{relationship}"/></p:notesMasterIdLst>'
    )
    # The schema has it directly after the slide masters.
    file.element.sldMasterIdLst.addnext(listing)


def _band(top_px: float, bottom_px: float) -> Box:
    return Box(MARGIN_PX, top_px, _RIGHT_PX, bottom_px)


def _place(box: Box) -> list[Emu]:
    return [Emu(emu(px)) for px in (box.left, box.top, box.width, box.height)]


def _put(shape: Any, box: Box) -> None:
    shape.left, shape.top, shape.width, shape.height = _place(box)


def _rgb(color: str) -> RGBColor:
    return RGBColor(*bytes.fromhex(color[1:]))  # type: ignore[no-untyped-call]


def _style(font: Any, size_px: float, color: str, *, bold: bool = False) -> None:
    font.name, font.size, font.bold = FONT, Pt(type_pt(size_px)), bold
    font.color.rgb = _rgb(color)


def _say(frame: Any, text: str, size_px: float, color: str = INK, *, bold: bool = False) -> None:
    # An empty cell would take its height from the template's large type.
    frame.text = storable(text) or " "
    for paragraph in frame.paragraphs:
        paragraph.alignment = PP_ALIGN.LEFT
        for run in paragraph.runs or [paragraph.add_run()]:
            _style(run.font, size_px, color, bold=bold)


def _frame(shape: Any, box: Box) -> Any:
    _put(shape, box)
    frame = shape.text_frame
    frame.word_wrap, frame.auto_size = True, MSO_AUTO_SIZE.NONE
    frame.margin_left = frame.margin_right = frame.margin_top = frame.margin_bottom = 0
    frame.vertical_anchor = MSO_ANCHOR.TOP
    return frame


def _fill(page: Any, slide: Slide, deck_title: str) -> None:
    def text_box(box: Box) -> Any:
        return _frame(page.shapes.add_textbox(*_place(box)), box)

    # Spare room goes round the answer, or between a table's rows.
    grid = slide.exhibit if isinstance(slide.exhibit, SlideTable) else None
    spare_px = max(0, slide.room_px - GAP_PX - sum(grid.heights_px)) if grid else 0
    air_px = spare_px / 4 if slide.is_answer else 0
    title = _frame(page.shapes.title, _band(TITLE_TOP_PX + air_px, slide.title_bottom_px + air_px))
    _say(title, _BEFORE_UNIT.sub("\N{NO-BREAK SPACE}", slide.title), slide.title_px, bold=True)
    heading = textwrap.shorten(deck_title, 120, placeholder="…")
    _say(text_box(_band(11, 25)), heading, SMALL_PX, COMPUTE, bold=True)
    if lines := [text for text in (slide.warning, slide.caption) if text]:
        under = text_box(_band(slide.title_bottom_px, slide.top_px - GAP_PX))
        _say(under, "\n".join(lines), TEXT_PX, _QUIET)
        if slide.warning:
            _style(under.paragraphs[0].runs[0].font, TEXT_PX, OVERFLOW)
    bottom_px = slide.top_px + 1.5 * air_px
    if isinstance(slide.exhibit, Chart):
        _chart(page, slide.exhibit, _band(bottom_px, bottom_px + slide.room_px))
        bottom_px += slide.room_px
    elif grid:
        pad_px = min(4 if slide.is_answer else 14, (spare_px - 3 * air_px) / len(grid.rows))
        heights_px = [height + pad_px for height in grid.heights_px]
        _table(page, slide, grid, bottom_px, heights_px)
        bottom_px += sum(heights_px) + GAP_PX + air_px / 2
    if slide.remarks:
        remarks = text_box(_band(bottom_px + GAP_PX, bottom_px + GAP_PX + slide.remarks_px))
        color = INK if slide.is_answer else _QUIET
        _say(remarks, "\n".join(slide.remarks), slide.remark_px, color)
        for paragraph in remarks.paragraphs:
            paragraph.space_after = Emu(emu(GAP_PX))
    _footer(page, slide)
    page.notes_slide.notes_text_frame.text = f"Open this in Majestic: {storable(slide.link)}"


def _footer(page: Any, slide: Slide) -> None:
    # A new slide gets neither of these placeholders from its layout.
    *_, footer, number = page.slide_layout.placeholders
    page.shapes.clone_placeholder(footer)
    box = Box(MARGIN_PX, slide.footer_top_px, _NUMBER.left, _BOTTOM_PX)
    _say(_frame(page.shapes[-1], box), slide.footer, FOOTER_PX, _QUIET)
    page.shapes.clone_placeholder(number)
    page.shapes[-1].element.append(deepcopy(number.element.txBody))
    _frame(page.shapes[-1], _NUMBER)


def _chart(page: Any, chart: Chart, box: Box) -> None:
    group = page.shapes.add_group_shape()
    group.name = f"Chart: {chart.name}"
    canvas = Canvas(group.shape_id + 1)
    draw_chart(canvas, chart, box)
    shapes = parse_xml(f"<p:spTree {nsdecls('p', 'a')}>{''.join(canvas.shapes)}</p:spTree>")
    group.element.extend(list(shapes))
    group.element.recalculate_extents()


def _row_color(slide: Slide, row: int, *, is_header: bool) -> str:
    if slide.is_answer:
        return _BAND if slide.is_runnable else OVERFLOW_TINT
    if is_header:
        return _HEADER
    return "#ffffff" if row % 2 else _BAND


def _table(
    page: Any, slide: Slide, grid: SlideTable, top_px: float, heights_px: list[float]
) -> None:
    place = _place(_band(top_px, top_px + sum(heights_px)))
    table = page.shapes.add_table(len(grid.rows), len(grid.widths_px), *place).table
    table.first_row = grid.has_header
    for column, width_px in zip(table.columns, grid.widths_px, strict=True):
        column.width = emu(width_px)
    rows = zip(table.rows, grid.rows, heights_px, grid.sizes_px, strict=True)
    for i, (row, texts, height_px, size_px) in enumerate(rows):
        row.height = emu(height_px)
        is_header = grid.has_header and i == 0
        paint = _row_color(slide, i, is_header=is_header)
        # The notes under an answer's metrics differ in length, and so hang from the top.
        is_notes = slide.is_answer and i == len(grid.rows) - 1
        for j, (cell, text) in enumerate(zip(row.cells, texts, strict=True)):
            ink = "#ffffff" if is_header else INK
            _say(cell.text_frame, text, size_px, ink, bold=grid.is_bold(i, j))
            cell.vertical_anchor = MSO_ANCHOR.TOP if is_notes else MSO_ANCHOR.MIDDLE
            cell.margin_left = cell.margin_right = emu(2 * CELL_PAD_PX)
            cell.margin_top = cell.margin_bottom = emu(CELL_PAD_PX)
            cell.fill.solid()
            cell.fill.fore_color.rgb = _rgb(paint)
