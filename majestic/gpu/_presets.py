"""The shipped chips: their stated figures, those derived from them, and their fits."""

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from types import MappingProxyType
from typing import Any

from majestic.core.checks import option
from majestic.core.provenance import Figure, load_data
from majestic.gpu._chip import Chip, ridge_of
from majestic.gpu.dtypes import PEAK_FIELDS

# A fused multiply-add is two FLOPs, and reads three 4-byte registers.
_FLOPS_PER_FMA = 2
_REGISTER_BYTES_PER_FLOP = 6


@cache
def chips() -> Mapping[str, Chip]:
    """The presets, by key."""
    return MappingProxyType({key: _preset(key) for key in _data()["chips"]})


def figures(key: str) -> tuple[Figure, ...]:
    """Every figure of a preset, each with its status and its source or formula."""
    return tuple(_figures(option("chip", key, tuple(chips()))).values())


def resolve(chip: str | Chip) -> Chip:
    return chip if isinstance(chip, Chip) else chips()[option("chip", chip, tuple(chips()))]


@cache
def _data() -> dict[str, Any]:
    return load_data("chips")


def _preset(key: str) -> Chip:
    fields = {name: f.value for name, f in _figures(key).items() if name in Chip.model_fields}
    fitted = files("majestic") / "data" / "fits" / f"{key}.json"
    fits = json.loads(fitted.read_bytes())["fits"] if fitted.is_file() else []
    fields["name"] = _data()["chips"][key]["name"]
    return Chip.model_validate({**fields, "fits": [fit | {"shipped": True} for fit in fits]})


def _figures(key: str) -> dict[str, Figure]:
    entry = _data()["chips"][key]
    rules = _data()["cuda_rules"] if entry.get("cuda_rules") else {}
    stated = {name: Figure(**figure) for name, figure in (entry["figures"] | rules).items()}
    values = {name: f.value for name, f in stated.items() if not isinstance(f.value, str)}
    return stated | (_on_chip_bandwidths(values) if rules else {}) | _ridges(values)


def _derived(label: str, value: float, unit: str, formula: str) -> Figure:
    return Figure(label=label, value=value, unit=unit, status="derived", source=formula)


def _on_chip_bandwidths(values: Mapping[str, float]) -> dict[str, Figure]:
    derived = {}
    sms, fp32_gflops = values["sms"], values["fp32_tflops"] * 1e3
    if "clock_mhz" in values:
        clock_ghz = values["clock_mhz"] / 1e3
    else:
        clock_ghz = fp32_gflops / (_FLOPS_PER_FMA * sms * values["fp32_cores_per_sm"])
        formula = "FP32 peak / (2 × SMs × FP32 cores per SM)"
        derived["clock_mhz"] = _derived("Boost clock", clock_ghz * 1e3, "MHz", formula)
    register_gbps = _REGISTER_BYTES_PER_FLOP * fp32_gflops
    shared_gbps = sms * values["shared_banks"] * values["bank_bytes_per_clock"] * clock_ghz
    l2_gbps = values["l2_bytes_per_clock"] * clock_ghz
    for name, level, gbps, formula in (
        ("register_gbps", "Register", register_gbps, "FP32 peak × 6 bytes per FLOP"),
        ("shared_gbps", "Shared-memory", shared_gbps, "SMs × banks × bank width × clock"),
        ("l2_gbps", "L2", l2_gbps, "L2 bandwidth per clock × clock"),
    ):
        derived[name] = _derived(f"{level} bandwidth", gbps, "GB/s", formula)
    return derived


def _ridges(values: Mapping[str, float]) -> dict[str, Figure]:
    return {
        f"{dtype.lower()}_ridge": _derived(
            f"{dtype} ridge point",
            ridge_of(values[field], values["memory_gbps"]),
            "FLOP/byte",
            f"{dtype} peak / memory bandwidth",
        )
        for dtype, field in PEAK_FIELDS.items()
        if field in values
    }
