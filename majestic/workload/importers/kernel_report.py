"""The per-op GEMM reports of AMD's TraceLens: a table of GEMMs among many other columns."""

from collections.abc import Sequence
from dataclasses import replace

from majestic.core.tables import Table
from majestic.workload.gemm import Layers
from majestic.workload.importers import gemm_table

_NOTE = "A GEMM report holds no fused attention and no convolution, so the total has none"


def is_header(names: Sequence[str]) -> bool:
    return {"param_m", "param_k", "param_n"} <= set(names)


def layers(table: Table) -> Layers:
    headers = tuple(header.removeprefix("param_") for header in table.headers)
    found = gemm_table.layers(replace(table, headers=headers), other_columns_matter=False)
    gemms = (
        replace(
            g,
            name=f"{g.name.removeprefix('aten::')} {g.m}×{g.k}×{g.n}",
            b_holds="activations" if g.name.endswith("bmm") else "weights",
        )
        for g in found.gemms
    )
    return Layers(tuple(gemms), (*found.notes, _NOTE), "report")
