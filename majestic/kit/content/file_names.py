"""The names under which charts and tables are downloaded."""

from collections.abc import Sequence

from majestic.kit.charts.chart import Chart
from majestic.kit.content import wording
from majestic.kit.scenario import Scenario
from majestic.kit.view import Block, Table, flattened


def file_stems(blocks: Sequence[Block], s: Scenario, *, of_the_gemm: bool) -> dict[str, str]:
    """For each chart and table of a tab, by its name. One about the GEMM carries its shape.

    A chart says what it is about, and a table is about what the tab's first chart is.
    `of_the_gemm` decides for a tab that has no chart.
    """
    charts = [part for part in flattened(blocks) if isinstance(part, Chart)]
    tables = [part for part in flattened(blocks) if isinstance(part, Table)]
    are_tables_of_it = _is_of_the_gemm(charts[0], s) if charts else of_the_gemm
    is_of_it = {table.name: are_tables_of_it for table in tables}
    is_of_it |= {chart.name: _is_of_the_gemm(chart, s) for chart in charts}
    shape = f"-{s.m}x{s.k}x{s.n}"
    return {name: f"majestic-{name}{shape if is_of_it[name] else ''}" for name in is_of_it}


def _is_of_the_gemm(chart: Chart, s: Scenario) -> bool:
    # An array takes one GEMM of the shape, however many the server is given.
    shapes = (wording.shape(s), f"{s.m}×{s.k}×{s.n}")
    return any(f"M×K×N {shape}" in chart.subject for shape in shapes)
