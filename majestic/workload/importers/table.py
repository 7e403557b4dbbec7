"""CSV files, workbooks and benchmarks' logs. The header says which kind of list one holds."""

from collections.abc import Sequence
from dataclasses import replace

from majestic.core.kernel_logs import Log
from majestic.core.table_files import Wanted, open_table
from majestic.core.tables import Table
from majestic.workload.gemm import Gemm, Layers
from majestic.workload.importers import conv_list, gemm_table
from majestic.workload.importers._operations import batched_b_holds, guessed_weights

_EXPECTED = (
    "the columns m, k and n, or with those of a SCALE-Sim convolution list "
    f"({', '.join(conv_list.COLUMNS)})"
)
_REPORT_NOTE = "A GEMM report holds no fused attention and no convolution, so the total has none"


def read(content: bytes) -> Layers:
    table = open_table(content, Wanted(_is_header, _EXPECTED, or_log=True))
    if isinstance(table, Log):
        found = gemm_table.layers(table)
        notes = (*table.notes, *found.notes)
        return Layers(found.gemms, notes, "report", table.device, table.uncounted)
    if conv_list.is_header(table.headers):
        return conv_list.layers(table)
    return _report(table) if _is_report(table.headers) else gemm_table.layers(table)


def _is_header(names: Sequence[str]) -> bool:
    return conv_list.is_header(names) or _is_report(names) or gemm_table.is_header(names)


def _is_report(names: Sequence[str]) -> bool:
    return {"param_m", "param_k", "param_n"} <= set(names)


def _report(table: Table) -> Layers:
    """The per-op report of AMD's TraceLens: a table of GEMMs among many other columns."""
    headers = tuple(header.removeprefix("param_") for header in table.headers)
    found = gemm_table.layers(replace(table, headers=headers), other_columns_matter=False)
    gemms = [
        replace(g, name=f"{g.name.removeprefix('aten::')} {g.m}×{g.k}×{g.n}") for g in found.gemms
    ]
    batched = {g.name: g for g in gemms if "bmm" in g.name}
    shapes = {(g.m, g.k, g.n) for g in batched.values()}

    def b_holds(g: Gemm) -> str:
        # A report has no order, but a self-attention's halves show by their square of scores.
        is_attention = g.m in (g.k, g.n) and (g.m, g.n, g.k) in shapes
        return "activations" if is_attention else batched_b_holds(g.k, g.n)

    gemms = [replace(g, b_holds=b_holds(g)) if g.name in batched else g for g in gemms]
    notes = (*found.notes, _REPORT_NOTE, *guessed_weights(gemms, batched))
    return Layers(tuple(gemms), notes, "report")
