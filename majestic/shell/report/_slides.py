"""A review pack dealt onto slides: what stands on each, and how much room it has."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from itertools import chain

import numpy as np

from majestic.kit.charts.chart import NOT_RUNNABLE, SLIDE, Chart
from majestic.kit.view import Metric, Notice, Part, Table
from majestic.shell.report._canvas import LINE_EM, width_px
from majestic.shell.report.pack import Pack, Section

MOST_SLIDES = 7
"""For the answer in view."""

MARGIN_PX, TITLE_TOP_PX, GAP_PX, CELL_PAD_PX = 28, 26, 6, 3
WIDTH_PX = SLIDE["width"] - 2 * MARGIN_PX
FOOTER_WIDTH_PX = WIDTH_PX - 30
TEXT_PX, SMALL_PX, FOOTER_PX = 12.5, 10, 8.75
BOLD = 1.09
"""How much wider bold type is."""

_RANGE = " (rows {:,} to {:,} of {:,})"
_SLACK = 1.02
_TITLE_PX = (22.5, 20, 17.5, 15)
_ANSWER_PX = (30, 27.5, 25, *_TITLE_PX)
_METRIC_PX = (13.75, 27.5, 11.25)
_TABLE_PX = (15, 13.75, 12.5, 11.25, 10, 8.75)
_MOST_REMARK_PX, _MOST_CELL_LETTERS = 44, 700


def height_px(text: str, size: float, width: float = WIDTH_PX) -> float:
    """The height of the text once it is wrapped."""
    lines = 0.0
    for paragraph in text.split("\n"):
        used, lines = 0.0, lines + 1
        for word in (width_px(f"{word} ", size) for word in paragraph.split(" ")):
            if used and used + word > width + size / 4:
                used, lines = 0, lines + 1
            more, used = divmod(used + word, width + size)
            lines += more
    return LINE_EM * size * lines


@dataclass(frozen=True)
class SlideTable:
    """A table's rows, or those of them that one slide holds."""

    rows: Sequence[Sequence[str]]
    widths_px: Sequence[float]
    sizes_px: Sequence[float]
    """The type of each row."""
    bold_row: int | None = None
    """A header, or the values of metrics. With none, the first column is bold."""

    @property
    def has_header(self) -> bool:
        return self.bold_row == 0

    def is_bold(self, row: int, column: int) -> bool:
        return column == 0 if self.bold_row is None else row == self.bold_row

    @property
    def heights_px(self) -> list[float]:
        def cell(i: int, j: int) -> float:
            width = (self.widths_px[j] - 4 * CELL_PAD_PX) / (BOLD if self.is_bold(i, j) else _SLACK)
            return height_px(self.rows[i][j], self.sizes_px[i], width) + 2 * CELL_PAD_PX

        return [max(cell(i, j) for j in range(len(row))) for i, row in enumerate(self.rows)]


@dataclass
class Slide:
    title: str
    footnote: Sequence[str]
    link: str
    caption: str = ""
    exhibit: Chart | SlideTable | None = None
    remarks: list[str] = field(default_factory=list)
    """Paragraphs, under the exhibit."""
    is_answer: bool = False
    is_runnable: bool = True

    @property
    def title_px(self) -> float:
        """The largest type in which it takes two lines; three, if it is the answer."""
        sizes = _ANSWER_PX if self.is_answer else _TITLE_PX
        most_lines = 3 if self.is_answer else 2
        for size in sizes:
            if height_px(self.title, size, WIDTH_PX / BOLD) < (most_lines + 0.5) * LINE_EM * size:
                return size
        return sizes[-1]

    @property
    def warning(self) -> str:
        return " ".join(
            f"This scenario is {x}" for x in self.footnote if x.startswith(NOT_RUNNABLE)
        )

    @property
    def footer(self) -> str:
        notes = [x.removesuffix(".") for x in self.footnote if x and not x.startswith(NOT_RUNNABLE)]
        if len(notes) < 2:
            return "".join(notes)
        subject, *basis = notes
        return f"{subject}\n{'. '.join(basis)}"

    @property
    def footer_top_px(self) -> float:
        return float(SLIDE["height"]) - 10 - height_px(self.footer, FOOTER_PX, FOOTER_WIDTH_PX)

    @property
    def title_bottom_px(self) -> float:
        return TITLE_TOP_PX + height_px(self.title, self.title_px, WIDTH_PX / BOLD) + GAP_PX

    @property
    def top_px(self) -> float:
        """Where the chart or table begins."""
        lines = (height_px(text, TEXT_PX) for text in (self.warning, self.caption) if text)
        return self.title_bottom_px + sum(lines) + GAP_PX

    @property
    def remark_px(self) -> float:
        return 15 if self.is_answer else SMALL_PX

    @property
    def remarks_px(self) -> float:
        return sum(height_px(text, self.remark_px) + GAP_PX for text in self.remarks)

    @property
    def room_px(self) -> float:
        """The height that is left for the chart or table."""
        return self.footer_top_px - 2 * GAP_PX - self.remarks_px - self.top_px

    def takes(self, remark: str) -> bool:
        """Add the remark if there is room. Returns whether the slide now says it."""
        if remark.removesuffix(".") in self.footnote:
            return True
        self.remarks.append(remark)
        if isinstance(self.exhibit, Chart):
            # A chart that asks for more than a slide's height can spare none.
            fits = self.remarks_px <= _MOST_REMARK_PX and self.exhibit.height <= SLIDE["height"]
        elif self.exhibit:
            fits = self.room_px >= sum(self.exhibit.heights_px) + GAP_PX
        else:
            fits = self.room_px >= 0
        if not fits:
            self.remarks.pop()
        return fits


def slides(pack: Pack) -> list[Slide]:
    first = pack.sections[0]
    blank = Slide(first.view.headline, [first.subject, *first.assumed], first.link)
    dealt: list[Slide] = []
    basis = [["Subject", first.subject], ["Assumptions", ". ".join(first.assumed)]]
    for section in pack.sections:
        answer, exhibits, leftover = _section(section, pack.note if section is first else "")
        notes = [["Note", text] for text in leftover]
        if pack.is_brief:
            ending = [*basis, ["Inputs", pack.changed], *notes]
            return [answer, *_within_limit(exhibits, pack, blank, ending)]
        notes += [["Method", line] for line in section.view.method]
        plain = Slide(f"{section.screen.title}: notes and method", answer.footnote, answer.link)
        dealt += [answer, *chain.from_iterable(exhibits), *_listed(plain, notes)]
    # An appendix opens with its verdict.
    verdict = next((x for x in pack.appendix if isinstance(x, str)), "")
    appended, leftover = _exhibits(
        replace(blank, caption=verdict), [x for x in pack.appendix if x != verdict]
    )
    if not (leftover or appended):
        leftover = [verdict]
    basis += [["Note", text] for text in leftover]
    tables, _ = _exhibits(
        replace(blank, caption="The estimates rest on these figures"),
        [pack.inputs, *pack.assumptions],
    )
    return list(chain(dealt, *appended, _ending(pack, blank, basis), *tables))


def _section(section: Section, note: str) -> tuple[Slide, list[list[Slide]], list[str]]:
    """Its answer, the slides of each chart or table, and the paragraphs that found no room."""
    view = section.view
    blank = Slide(view.headline, [section.subject, *section.assumed], section.link)
    answer = replace(blank, remarks=[], is_answer=True, is_runnable=view.runnable)
    answer.exhibit = _metrics(view.metrics) if view.metrics else None
    opening = [note] if note else []
    opening += [_said(notice) for notice in view.notices]
    leftover = [text for text in opening if not answer.takes(text)]
    exhibits: list[list[Slide]] = []
    for tab in section.tabs:
        runs, unplaced = _exhibits(replace(blank, caption=tab.headline), tab.parts)
        exhibits += runs
        is_open = tab is section.tabs[0]
        leftover += [text for text in unplaced if not (is_open and answer.takes(text))]
    return answer, exhibits, leftover


def _said(part: Part) -> str:
    if isinstance(part, Notice):
        if part.level != "error":
            return part.text
        remedies = [f"{action.label}." for action in part.actions]
        return " ".join([part.text, *remedies])
    return str(part)


def _metrics(metrics: Sequence[Metric]) -> SlideTable:
    needs = np.array([max(width_px(x.value, 1), 5) for x in metrics])
    widths = WIDTH_PX * needs / needs.sum()
    label_px, value_px, note_px = _METRIC_PX
    value_px = max(TEXT_PX, min(value_px, (widths[0] - 6 * CELL_PAD_PX) / needs[0] / BOLD))
    labels, values, notes = zip(*metrics, strict=True)
    return SlideTable(
        rows=[labels, values, notes],
        widths_px=widths.tolist(),
        sizes_px=[label_px, value_px, note_px],
        bold_row=1,
    )


def _exhibits(blank: Slide, parts: Sequence[Part]) -> tuple[list[list[Slide]], list[str]]:
    """Each chart's or table's slides, and the paragraphs left. A table has `blank`'s caption."""
    runs: list[list[Slide]] = []
    paragraphs = []
    for part in parts:
        if isinstance(part, Chart):
            runs.append(
                [Slide(part.title, part.footnote, blank.link, caption=part.subtitle, exhibit=part)]
            )
            blank = replace(blank, footnote=part.footnote)
        elif isinstance(part, Table):
            runs.append(list(_paged(replace(blank, title=part.title), part.headers, part.rows)))
        else:
            paragraphs.append((max(0, len(runs) - 1), _said(part)))
    # A paragraph goes under the exhibit before it, if there is room.
    left = []
    for position, text in paragraphs:
        if not runs or not runs[position][-1].takes(text):
            left.append(text)
    return runs, left


def _paged(blank: Slide, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[Slide]:
    """In the largest type that fits one slide; or else in small type, over several."""
    head = [headers] if headers else []
    # Room is judged under the longest title that a page can get.
    longest = replace(blank, title=blank.title + _RANGE.format(len(rows), len(rows), len(rows)))
    for size in _TABLE_PX:
        widths, is_roomy = _widths([*head, *rows], size, may_wrap=not head or size < TEXT_PX)
        whole = SlideTable(
            rows=[*head, *rows],
            widths_px=widths,
            sizes_px=[size] * (len(head) + len(rows)),
            bold_row=0 if head else None,
        )
        heights = whole.heights_px
        # Some room is left for a paragraph.
        if is_roomy and (sum(heights) <= longest.room_px - _MOST_REMARK_PX or size <= SMALL_PX):
            break
    room_px, start = longest.room_px - sum(heights[: len(head)]), 0
    while True:
        taken = np.cumsum(heights[len(head) + start :])
        end = start + max(1, int((taken <= room_px).sum()))
        shown, title = [*head, *rows[start:end]], blank.title
        if head and end - start < len(rows):
            title += _RANGE.format(start + 1, end, len(rows))
        grid = replace(whole, rows=shown, sizes_px=[size] * len(shown))
        yield replace(blank, title=title, exhibit=grid, remarks=[])
        if end >= len(rows):
            return
        start = end


def _widths(
    rows: Sequence[Sequence[str]], size: float, *, may_wrap: bool
) -> tuple[list[float], bool]:
    """Column widths, shared out as a browser would, and whether all are wide enough."""

    def needed(i: int, j: int, texts: Sequence[str]) -> float:
        widest = max((width_px(f"{text} ", size) for text in texts), default=0)
        may_be_bold = i == 0 or j == 0
        return widest * (BOLD if may_be_bold else _SLACK) + 4 * CELL_PAD_PX + 1

    cells = [[(i, j, text) for j, text in enumerate(row)] for i, row in enumerate(rows)]
    most = np.max([[needed(i, j, [text]) for i, j, text in row] for row in cells], axis=0)
    words = np.max([[needed(i, j, text.split()) for i, j, text in row] for row in cells], axis=0)
    # A short cell is most likely a number, which keeps its unit.
    wrapped = np.where(most < 9 * size, most, np.minimum(words, WIDTH_PX / 3))
    least = wrapped if may_wrap else most
    is_roomy = least.sum() <= WIDTH_PX
    if most.sum() <= WIDTH_PX:
        widths = most
    elif is_roomy:
        wanted = most - least
        widths = least + (WIDTH_PX - least.sum()) * wanted / wanted.sum()
    else:
        widths = least
    return (widths * WIDTH_PX / widths.sum()).tolist(), bool(is_roomy)


def _listed(blank: Slide, rows: Sequence[Sequence[str]]) -> list[Slide]:
    """Paragraphs beside their labels. A long one is cut into rows, so that it can run on."""
    pieces, last_label = [], None
    for label, text in rows:
        for line in text.splitlines():
            for piece in textwrap.wrap(line, _MOST_CELL_LETTERS):
                pieces.append(["" if label == last_label else label, piece])
                last_label = label
    return list(_paged(blank, (), pieces)) if pieces else []


def _ending(pack: Pack, blank: Slide, rows: Sequence[Sequence[str]]) -> list[Slide]:
    source = f"Majestic {version('majestic')}. The link back is in each slide's notes"
    rows = [*rows, ["Source", ". ".join(filter(None, [source, pack.oversize]))]]
    return _listed(replace(blank, title="These are estimates, not measurements"), rows)


def _within_limit(
    exhibits: Sequence[list[Slide]], pack: Pack, blank: Slide, rows: Sequence[Sequence[str]]
) -> list[Slide]:
    """Charts first, then the first slide of each table, and so on. The ending names the rest."""
    ranked = sorted(
        (page, isinstance(slide.exhibit, SlideTable), i)
        for i, run in enumerate(exhibits)
        for page, slide in enumerate(run)
    )
    for count in range(MOST_SLIDES - 2, 0, -1):
        kept = sorted((i, page) for page, _, i in ranked[:count])
        left_out = []
        for i, run in enumerate(exhibits):
            rest = [slide for page, slide in enumerate(run) if (i, page) not in kept]
            if rest and isinstance(rest[0].exhibit, Chart):
                left_out.append(f"A chart: {rest[0].title}")
            elif rest:
                what = "A table" if len(rest) == len(run) else "The rest of a table, from"
                left_out.append(f"{what}: {rest[0].title}")
        ending = _ending(pack, blank, [*rows, *(["Left out", text] for text in left_out)])
        if 1 + len(kept) + len(ending) <= MOST_SLIDES:
            break
    return [*(exhibits[i][page] for i, page in kept), *ending]
