"""CSV files, workbooks and benchmarks' logs. The header says which kind of list one holds."""

from collections.abc import Sequence
from dataclasses import replace

from majestic.core.kernel_logs import Log
from majestic.core.table_files import Wanted, open_table
from majestic.core.tables import FileTable
from majestic.workload.gemm import Layers
from majestic.workload.importers import conv_list, gemm_table
from majestic.workload.importers._operations import guessed_weights, with_batched_b_guessed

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
        return Layers(
            found.gemms, notes, origin="report", device=table.device, uncounted=table.uncounted
        )
    if conv_list.is_header(table.headers):
        return conv_list.layers(table)
    return _report(table) if _is_report(table.headers) else gemm_table.layers(table)


def _is_header(names: Sequence[str]) -> bool:
    return conv_list.is_header(names) or _is_report(names) or gemm_table.is_header(names)


def _is_report(names: Sequence[str]) -> bool:
    return {"param_m", "param_k", "param_n"} <= set(names)


def _report(table: FileTable) -> Layers:
    """The per-op report of AMD's TraceLens: a table of GEMMs among many other columns."""
    headers = tuple(header.removeprefix("param_") for header in table.headers)
    found = gemm_table.layers(replace(table, headers=headers), other_columns_matter=False)
    gemms = [
        replace(g, name=f"{g.name.removeprefix('aten::')} {g.m}×{g.k}×{g.n}") for g in found.gemms
    ]
    batched = {gemm.name for gemm in gemms if "bmm" in gemm.name}
    gemms = with_batched_b_guessed(gemms, batched)
    notes = (*found.notes, _REPORT_NOTE, *guessed_weights(gemms, batched))
    return Layers(tuple(gemms), notes, origin="report")
