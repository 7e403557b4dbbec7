"""Links and scenario files of an earlier format, brought up to the present one."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from majestic.core.checks import InputError, typed_number
from majestic.core.settings import UNLIMITED
from majestic.gpu import chip_file
from majestic.kit.scenario import FORMAT_VERSION, SETTINGS
from majestic.kit.workload_settings import GemmTable
from majestic.workload import Gemm

VERSIONS = range(1, FORMAT_VERSION + 1)

_V1_TYPES = {"weights": "BF16", "kv": "BF16"}
_V1_DEFAULTS = _V1_TYPES | {
    **{"node_chip": "h100_sxm", "gpus": "fewest", "data_parallel": 1},
    **{"cached_pct": 0, "pause_s": 0, "layer_overhead_us": 34},
}
"""Version 1's defaults. Its unlimited memory was a fault, so old links get the real figure."""
_V1_FULLER_EXPERTS = " (+1 row)"
_FORMER_TABS = {
    "single": {"figures": "map", "rate": "map"},
    "roofline": {"losses": "chips"},
    "batch": {"busy": "throughput", "budget": "throughput"},
    "sram": {"depth": "budget"},
    "tiling": {"ranking": "scaling"},
    "compare": {"calibrate": "presets"},
    "workload": {"roofs": "gemms", "edit": "gemms", "memory": "gpus", "batches": "gpus"},
    "serving": {"tie": "users", "step": "users"},
    "hardware": {"rates": "fit", "questions": "figures"},
    "study": {"edit": "jobs"},
    "array": {"stream": "cycles", "dataflows": "grids", "published": "convolution"},
    "link": {"throughput": "utilisation", "size": "utilisation", "maps": "utilisation"},
}
"""By screen: each tab that has gone, and the tab that now has its content."""


def is_known(version: object) -> bool:
    return typed_number(version) in VERSIONS


def migrated(values: Mapping[str, object], version: object, screen: str = "") -> dict[str, object]:
    """`values` are as the link or file has them, with documents as JSON.

    Whatever is malformed passes through, to be refused by name with the other settings.
    """
    found = _from_v1(values) if typed_number(version) == 1 else dict(values)
    if tab := _FORMER_TABS.get(screen or "single", {}).get(str(found.get("tab"))):
        found["tab"] = tab
    return found


def _from_v1(values: Mapping[str, object]) -> dict[str, object]:
    unsaid = {name: value for name, value in _V1_DEFAULTS.items() if name in SETTINGS}
    found = unsaid | _workload_from_v1(_setup_from_v1(values))
    # A file spells out every default, and has null for some of those that have changed.
    found |= {name: value for name, value in unsaid.items() if found[name] is None}
    if isinstance(baseline := found.get("baseline"), dict):
        found["baseline"] = _setup_from_v1(baseline)
    if "custom_chip" in found:
        found["custom_chip"] = chip_file.migrated(found["custom_chip"])
    if isinstance(pinned := found.get("baseline_workload"), dict):
        found["baseline_workload"] = _workload_from_v1(pinned)
    if isinstance(study := found.get("study"), dict):
        parts = {"jobs": _job_from_v1, "options": _option_from_v1}
        found["study"] = study | {
            key: _each(parts[key], study[key]) for key in parts.keys() & study
        }
    return found


def _each(change: Callable[[dict[str, Any]], object], entries: object) -> object:
    if not isinstance(entries, list):
        return entries
    return [change(entry) if isinstance(entry, dict) else entry for entry in entries]


def _setup_from_v1(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Version 1 did not fit the memory, so removing such a fit must leave the user's figure."""
    with suppress(LookupError, TypeError):
        own = [pair for pair in values["fit"]["values"] if pair[0] == "memory_gbps"]
        return {**values, "fit": {"replaced": own, **values["fit"]}}
    return values


def _workload_from_v1(values: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {**_V1_TYPES, **values}
    if _V1_FULLER_EXPERTS in str(found.get("gemms")):
        with suppress(InputError):
            found["gemms"] = _experts_joined(SETTINGS["gemms"].parse("gemms", found["gemms"]))
    return found


def _job_from_v1(job: dict[str, Any]) -> dict[str, Any]:
    return job if "m" in job else _workload_from_v1(job)


def _option_from_v1(option: dict[str, Any]) -> dict[str, Any]:
    """An option that names the memory and gives no figure asked for no limit."""
    return option | {"memory_gbps": UNLIMITED} if option.get("memory_gbps", 0) is None else option


def _experts_joined(table: GemmTable) -> GemmTable:
    """Version 1 gave experts with one more token a second row, "… (+1 row)". Merge the two."""
    gemms: list[Gemm] = []
    positions: dict[tuple[object, ...], int] = {}
    for g in table.layers.gemms:
        name = g.name.removesuffix(_V1_FULLER_EXPERTS)
        alike = g.k, g.n, g.repeat, g.type_a, g.type_b
        if name != g.name and (at := positions.pop((name, g.m - 1, *alike), None)) is not None:
            count = gemms[at].count + g.count
            rows = g.m * count - gemms[at].count
            gemms[at] = replace(gemms[at], m=g.m, count=count, op_kind="expert", routed_rows=rows)
        else:
            positions[g.name, g.m, *alike] = len(gemms)
            gemms.append(g)
    return GemmTable.of(replace(table.layers, gemms=tuple(gemms)))
