"""From version 1 of the format to version 2."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from majestic.core.checks import InputError
from majestic.core.settings import UNLIMITED, settings_of
from majestic.gpu import chip_file
from majestic.kit.links.version_2 import is_read, study_with
from majestic.kit.workload_settings import GemmTable, WorkloadSettings
from majestic.workload import Gemm

_TYPES = {"weights": "BF16", "kv": "BF16"}
_DEFAULTS: dict[str, object] = {
    **_TYPES,
    "node_chip": "h100_sxm",
    "gpus": "fewest",
    "data_parallel": 1,
    "cached_pct": 0,
    "pause_s": 0,
    "layer_overhead_us": 34,
}
"""Its unlimited memory was a fault, so old links get the real figure."""
_FULLER_EXPERTS = " (+1 row)"


def upgraded(values: Mapping[str, object]) -> dict[str, object]:
    unsaid = {name: value for name, value in _DEFAULTS.items() if is_read(name)}
    found = unsaid | _workload(_setup(values))
    # A file spells out every default, and has null for some of those that have changed.
    found |= {name: value for name, value in unsaid.items() if found[name] is None}
    if isinstance(baseline := found.get("baseline"), dict):
        found["baseline"] = _setup(baseline)
    if "custom_chip" in found:
        found["custom_chip"] = chip_file.migrated(found["custom_chip"])
    if isinstance(pinned := found.get("baseline_workload"), dict):
        found["baseline_workload"] = _workload(pinned)
    if isinstance(study := found.get("study"), dict):
        found["study"] = study_with(study, job=_job, option=_option)
    return found


def _setup(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Version 1 did not fit the memory, so removing such a fit must leave the user's figure."""
    with suppress(LookupError, TypeError):
        own = [pair for pair in values["fit"]["values"] if pair[0] == "memory_gbps"]
        return {**values, "fit": {"replaced": own, **values["fit"]}}
    return values


def _workload(values: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {**_TYPES, **values}
    if _FULLER_EXPERTS in str(found.get("gemms")):
        with suppress(InputError):
            found["gemms"] = _experts_joined(
                settings_of(WorkloadSettings)["gemms"].parse("gemms", found["gemms"])
            )
    return found


def _job(job: dict[str, Any]) -> dict[str, Any]:
    return job if "m" in job else _workload(job)


def _option(option: dict[str, Any]) -> dict[str, Any]:
    """An option that names the memory and gives no figure asked for no limit."""
    return option | {"memory_gbps": UNLIMITED} if option.get("memory_gbps", 0) is None else option


def _experts_joined(table: GemmTable) -> GemmTable:
    """Version 1 gave experts with one more token a second row, "… (+1 row)". Merge the two."""
    gemms: list[Gemm] = []
    positions: dict[tuple[object, ...], int] = {}
    for g in table.layers.gemms:
        name = g.name.removesuffix(_FULLER_EXPERTS)
        alike = g.k, g.n, g.repeat, g.type_a, g.type_b
        if name != g.name and (at := positions.pop((name, g.m - 1, *alike), None)) is not None:
            count = gemms[at].count + g.count
            rows = g.m * count - gemms[at].count
            gemms[at] = replace(gemms[at], m=g.m, count=count, op_kind="expert", routed_rows=rows)
        else:
            positions[g.name, g.m, *alike] = len(gemms)
            gemms.append(g)
    return GemmTable.of(replace(table.layers, gemms=tuple(gemms)))
