"""Two chips whose designers published timings, as inputs to the models and beside their results."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from majestic.array._row_stationary import row_stationary
from majestic.array.cycles import systolic
from majestic.array.figures import figures, values

_LAYER_SIZES = ("filter_rows", "output_rows", "channels", "filters", "stride", "groups")


@dataclass(frozen=True)
class PublishedCase:
    label: str
    inputs: dict[str, Any]
    """The keyword arguments of the model that the case belongs to."""
    clock_mhz: float
    published_ns: float
    published_count: int
    """Folds for the TPU, active cells for Eyeriss."""


def _sections(prefix: str) -> list[dict[str, float]]:
    return [values(section) for section in figures() if section.startswith(prefix)]


def tpu_cases() -> tuple[PublishedCase, ...]:
    """The first TPU's 600 × 600 example on its own grid and on a larger one, for `systolic`."""
    chip = values("tpu")
    side = int(chip["matrix_side"])
    return tuple(
        PublishedCase(
            label=f"TPU v1, {side}×{side} on {case['side']:.0f}×{case['side']:.0f}",
            inputs={
                "m": int(chip["streamed_rows"]),
                "k": side,
                "n": side,
                "rows": int(case["side"]),
                "cols": int(case["side"]),
                "dataflow": "ws",
                "hide_load": True,
                "weight_bytes_per_cycle": chip["weight_gbps"] * 1e3 / chip["clock_mhz"],
                "weight_bytes": chip["weight_bytes"],
            },
            clock_mhz=chip["clock_mhz"],
            published_ns=case["time_us"] * 1e3,
            published_count=int(case["steps"]),
        )
        for case in _sections("tpu_grid")
    )


def eyeriss_cases() -> tuple[PublishedCase, ...]:
    """AlexNet's five convolutions on Eyeriss, for `row_stationary`."""
    chip = values("eyeriss")
    grid_and_batch = {key: int(chip[key]) for key in ("rows", "cols", "batch")}
    return tuple(
        PublishedCase(
            label=f"Eyeriss, AlexNet convolution {position}",
            inputs=grid_and_batch | {key: int(layer[key]) for key in _LAYER_SIZES},
            clock_mhz=chip["clock_mhz"],
            published_ns=layer["time_ms"] * 1e6,
            published_count=int(layer["active_cells"]),
        )
        for position, layer in enumerate(_sections("eyeriss_conv"), start=1)
    )


def published_energy_ratios() -> tuple[float, float]:
    """The least and the most that another dataflow took, in multiples of row-stationary's."""
    ratios = values("eyeriss_energy")
    return ratios["least"], ratios["most"]


def published_agreement() -> pd.DataFrame:
    """Each published case beside the model. `error` is model time over published time, less 1."""
    found = []
    for case in tpu_cases():
        gemm = systolic(**case.inputs)
        found.append((case, "folds", gemm.folds, gemm.time_ns(case.clock_mhz)))
    for case in eyeriss_cases():
        layer = row_stationary(**case.inputs)
        found.append((case, "active cells", layer.active_cells, layer.time_ns(case.clock_mhz)))
    return pd.DataFrame(
        {
            "case": case.label,
            "counted": counted,
            "model_count": count,
            "published_count": case.published_count,
            "model_ns": model_ns,
            "published_ns": case.published_ns,
            "error": model_ns / case.published_ns - 1,
        }
        for case, counted, count, model_ns in found
    )
