"""A review pack as PowerPoint, read back with python-pptx."""

import io
import json
import zipfile
from dataclasses import replace

import pandas as pd
import pytest
from pptx import Presentation
from pptx.enum.shapes import MSO_SHAPE_TYPE, PP_PLACEHOLDER
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls

from majestic.features.compare.baseline import pinned
from majestic.kit.catalogue import SCREENS
from majestic.kit.charts import marks
from majestic.kit.charts.chart import COMPUTE, Chart
from majestic.kit.links.link import from_link
from majestic.kit.scenario import Scenario
from majestic.kit.workload_settings import workload_changes
from majestic.shell.report import Pack, to_pptx
from majestic.shell.report._axes import TICK_FORMATS
from majestic.shell.report._canvas import DASHES, Box, Canvas
from majestic.shell.report._figure import draw_chart
from majestic.shell.report._traces import SYMBOLS
from majestic.workload import Gemm, Layers
from tests.shell.test_pack import STUDY, in_view

BUSY = Scenario(m=300, k=4096, n=4096, preset="gpt2", phase="decode", batch=8, study=STUDY)
BUSY = BUSY.changed(
    **pinned(BUSY), overlap=True, launch_ns=900, sweep_x_values=" ".join(map(str, range(4, 24)))
)


def slides_of(pack):
    return list(Presentation(io.BytesIO(to_pptx(pack))).slides)


def spaced(text):
    return text.replace("\N{NO-BREAK SPACE}", " ")


def words_of(slide):
    return spaced("\n".join(slide.element.xpath(".//a:t/text()")))


def rows_of(slide):
    tables = (shape.table for shape in slide.shapes if getattr(shape, "has_table", False))
    return [[cell.text.strip() for cell in row.cells] for table in tables for row in table.rows]


def footer_of(slide):
    kind = PP_PLACEHOLDER.FOOTER
    return next(x.text for x in slide.placeholders if x.placeholder_format.type == kind)


# All that majestic/shell/report draws, or may leave out. A list holds the values that it knows.
FONT = "size color"
LINE = {"color width": None, "dash": [*DASHES], "shape": ["vh"]}
HATCH = {"fgcolor bgcolor size solidity": None, "shape": ["/"]}
MARKER = {"color size opacity": None, "line": LINE, "pattern": HATCH}
MARKER["symbol"] = [*SYMBOLS, *(f"{name}-open" for name in SYMBOLS)]
TRACE = {"type name showlegend legendgroup x y text cliponaxis": None, "textfont": FONT}
AXIS = {
    "range tickvals ticktext dtick ticksuffix visible showgrid showline showticklabels": None,
    "domain anchor scaleanchor constrain constraintoward fixedrange exponentformat": None,
    **{"title": "text standoff", "tickfont": "size", "tickformat": [*TICK_FORMATS]},
    **{"type": ["log"], "rangemode": ["tozero"], "side": ["top"], "tickangle": [0], "ticks": [""]},
}
PLACED = {"xref yref": ["paper"], "xanchor yanchor text": None, "font": FONT, "textangle": [0]}
KNOWN = {
    "scatter": TRACE
    | {"mode textposition fillcolor": None, "line": LINE, "marker": MARKER, "fillpattern": HATCH}
    | {"fill": ["toself", "tonexty"], "error_x": "array arrayminus"},
    "bar": TRACE
    | {"base offset width insidetextanchor constraintext": None, "marker": MARKER}
    | {"orientation": ["h"], "textposition": ["inside", "outside"], "textangle": [0]},
    "heatmap": TRACE
    | {"z zmin zmax xgap ygap xaxis yaxis colorscale showscale hoverongaps": None}
    | {"texttemplate": ["%{text}"], "colorbar": "tickvals ticktext thickness"},
    "layout": {
        "template meta title height margin showlegend legend uniformtext": None,
        "barmode": ["stack", "overlay", "group"],
        "xaxis yaxis xaxis2 yaxis2 xaxis3 yaxis3 xaxis4 yaxis4": AXIS,
        "annotations": PLACED
        | {"x y xshift yshift align opacity borderpad": None, "showarrow": [False]},
        "shapes": PLACED
        | {"x0 x1 y0 y1 fillcolor layer": None, "type": ["line", "rect"], "line": LINE}
        | {"label": PLACED | {"textposition": None}},
    },
}


def strays(value, known, path):
    if known is None:
        return set()
    if isinstance(value, list):
        return {stray for item in value for stray in strays(item, known, path)}
    if isinstance(known, list):
        return set() if value in known else {f"{path} = {value}"}
    known = {known: None} if isinstance(known, str) else known
    known = {key: rule for keys, rule in known.items() for key in keys.split()}
    found = {f"{path}.{key}" for key in value.keys() - known.keys()}
    return found.union(*(strays(value[k], known[k], f"{path}.{k}") for k in value if k in known))


def unknown_marks(chart):
    figure = json.loads(chart.to_json(still=True))
    found = strays(figure["layout"], KNOWN["layout"], "layout")
    for trace in figure["data"]:
        kind = trace["type"]
        found |= strays(trace, KNOWN[kind], kind) if kind in KNOWN else {kind}
        found |= {"upright bars"} if kind == "bar" and "orientation" not in trace else set()
    return found


@pytest.mark.parametrize("name", SCREENS)
def test_every_tab_makes_three_to_seven_slides_on_which_all_its_charts_are_drawn(name):
    s = BUSY.changed(subject=SCREENS[name].subject or "gemm")
    for panel in SCREENS[name].view(s).panels:
        pack = in_view(name, s.changed(tab=panel.key))
        assert {x.name: found for x in pack.charts if (found := unknown_marks(x))} == {}
        slides, (section,) = slides_of(pack), pack.sections
        titles = [spaced(slide.shapes.title.text) for slide in slides]
        assert 3 <= len(slides) <= 7 and titles[0] == spaced(section.view.headline)
        assert len(set(titles)) == len(titles)
        for chart in pack.charts:
            assert spaced(chart.title) in titles or spaced(chart.title) in words_of(slides[-1])
        for slide in slides:
            assert footer_of(slide) and section.link in slide.notes_slide.notes_text_frame.text
            numbers = slide.element.xpath(".//p:cNvPr/@id")
            assert len(numbers) == len(set(numbers))
            for shape in slide.shapes:
                if shape.shape_type == MSO_SHAPE_TYPE.GROUP:
                    assert len(shape.shapes) > 5
                else:
                    assert shape.top + shape.height <= 6_858_000


def plotted(*traces, **layout):
    layout = {"xaxis": {"visible": False}, "yaxis": {"visible": False}} | layout
    return Chart("test", "", traces, layout | {"margin": {"r": 0}}, pd.DataFrame)


def test_a_new_kind_of_mark_is_noticed():
    hexagons = marks.dots("", [1], [1], {"symbol": "hexagon"}, error_y={"array": [1]})
    assert unknown_marks(plotted(hexagons, {"type": "pie"})) == {
        *("scatter.marker.symbol = hexagon", "scatter.error_y", "pie")
    }


def test_marks_lie_where_their_values_say_and_stop_at_the_edge():
    def spans(chart):

        draw_chart(canvas := Canvas(1), chart, Box(0, 0, 400, 108))
        shapes = parse_xml(f"<p:spTree {nsdecls('p', 'a')}>{''.join(canvas.shapes)}</p:spTree>")
        return [[round(n / 15240) for n in (x.x, x.cx, x.y, x.cy)] for x in shapes]

    def axis(low, high, **more):
        return {"visible": False, "range": [low, high], **more}

    bars = [{"type": "bar", "orientation": "h", "x": [x], "y": [0], "width": 0.5} for x in (1, 2)]
    stack = plotted(*bars, barmode="stack", xaxis=axis(0, 4), yaxis=axis(-0.5, 0.5))
    assert spans(stack) == [[0, 100, 33, 50], [100, 200, 33, 50]]
    line = marks.line("", [10, 1e3], [0, 2], COMPUTE)
    assert spans(plotted(line, xaxis=axis(0, 4, type="log"), yaxis=axis(0, 1))) == [
        [100, 100, 8, 100]
    ]


def test_a_deck_is_wide_with_real_tables_and_the_scenario_in_every_footer():
    s = Scenario(m=2048, k=1024, n=4096, clock_ghz=2)
    pack = in_view("tiling", s)
    file = Presentation(io.BytesIO(to_pptx(pack)))
    assert file.slide_width * 9 == file.slide_height * 16
    slides, view = list(file.slides), SCREENS["tiling"].view(s)
    assert rows_of(slides[0])[1] == [metric.value for metric in view.metrics]
    for slide in slides:
        assert all(x in footer_of(slide) for x in ("2048×1024×4096", "Clock 2 GHz", "stand-in"))
        assert from_link(slide.notes_slide.notes_text_frame.text.split()[-1]) == (s, [])


def test_the_notes_master_is_listed_where_the_schema_has_it():
    file = Presentation(io.BytesIO(to_pptx(in_view("single", Scenario()))))
    first = [child.tag.partition("}")[2] for child in file.element[:3]]
    assert first == ["sldMasterIdLst", "notesMasterIdLst", "sldIdLst"]
    (listed,) = file.element.xpath("p:notesMasterIdLst/p:notesMasterId/@r:id")
    assert file.part.related_part(listed) is file.notes_master.part


def test_a_deck_of_the_worked_study_does_not_prompt_its_reader():
    prompts = [notice.text for notice in SCREENS["study"].view(Scenario()).notices]
    assert "This is a worked example." in prompts
    pack = in_view("study", Scenario())
    assert "worked example" not in " ".join(map(words_of, slides_of(pack)))
    assert "worked example" not in pack.html()


def test_what_cannot_run_says_so_beside_its_chart():
    _, chart, *_ = slides_of(in_view("single", Scenario(m=4096, k=4096, n=4096)))
    assert "NOT RUNNABLE" in words_of(chart)


def test_a_long_table_is_cut_with_a_word_or_else_runs_on():
    rows = Layers([Gemm(f"row{i}", 64 + i, 64, 64) for i in range(90)])
    pack = in_view("workload", Scenario(chips=()).changed(**workload_changes(rows), tab="gemms"))
    brief, whole = slides_of(pack), slides_of(replace(pack, one_tab=False))
    assert len(brief) == 7 and "The rest of a table" in words_of(brief[-1])
    assert {row[0] for slide in whole for row in rows_of(slide)} >= {f"row{i}" for i in range(90)}


def test_users_text_stays_text_and_none_is_lost():
    name, note = "<b>&amp;</a:t>=1 $x$", " ".join(f"w{i}" for i in range(900))
    s = Scenario().changed(**workload_changes(Layers([Gemm(name, 64, 64, 64)])))
    slides = slides_of(in_view("workload", s, title="<i>Q3\x1b\uffff", note=f"{note}\r\n\x00<end>"))
    assert name in slides[1].shapes.title.text and "<i>Q3??" in words_of(slides[0])
    (chart,) = (x for x in slides[1].shapes if x.shape_type == MSO_SHAPE_TYPE.GROUP)
    assert name in [shape.text_frame.text for shape in chart.shapes]
    assert {*note.split(), "?<end>"} <= {word for x in slides for word in words_of(x).split()}


def test_a_file_that_is_put_aside_is_in_no_part_of_a_deck():
    def parts(scenario):
        with zipfile.ZipFile(io.BytesIO(to_pptx(Pack(scenario, ("workload",))))) as file:
            return {x: file.read(x) for x in file.namelist() if x != "docProps/core.xml"}

    clean = Scenario(preset="gpt2", chips=("tpu_v5e",))
    loaded = clean.changed(**workload_changes(Layers([Gemm("secret", 64, 64, 64)])))
    assert parts(loaded.changed(source="preset")) == parts(clean)
