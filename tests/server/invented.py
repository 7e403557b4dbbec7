"""Servers with hidden figures, and what a lab would measure on them, by the independent walk."""

from dataclasses import replace

import numpy as np
import pandas as pd

import majestic
from majestic import Hardware, RateTable
from majestic.server.result import design_of
from tests.server.walk import BITS, walk

SCOPES = ("mind", "hex", "tile", "aiu", "server")
PUBLISHED_GBPS = 25_600 / 12
SPEEDS = {"BF16": 1, "FP8": 1.8, "INT8": 2.3, "INT4": 3.5}
USUAL = {"tile_m": 256, "tile_n": 256, "tile_k": None, "type_a": "BF16", "type_b": "BF16",
         "aius": 12, "count": 1}  # fmt: skip


def server(seed, dip=0.0, **chosen):
    """Inputs for `estimate`. Each type's curve is its own, on rows that the fit does not share."""
    rng = np.random.default_rng(seed)
    k = np.unique(np.geomspace(64, 7872, 24).round())
    peak, knee, at = rng.uniform(2000, 7000), rng.uniform(20, 300), rng.uniform(300, 2500)
    dipped = 1 - dip * np.exp(-((np.log(k / at) / 0.4) ** 2))
    curves = {
        dtype.lower(): list(
            zip(k, speed * peak * dipped * k / (k + knee * speed**0.5), strict=True)
        )
        for dtype, speed in SPEEDS.items()
    }
    scope = chosen.get("bandwidth_scope", SCOPES[seed % 5])
    figures = {
        "bandwidth_gbps": rng.uniform(60, 300) * (1, 2, 12, 40, 200)[SCOPES.index(scope)],
        "launch_ns": rng.choice([0, 1500, 6000]),
        "pass_ns": rng.choice([0, 300, 1500]),
    }
    readings = {
        "bandwidth_scope": scope,
        "overlap": bool(rng.integers(2)),
        "edge": ("pad", "clip")[rng.integers(2)],
        "multicast": bool(rng.integers(2)) and scope != "mind",
    }
    figures |= {name: chosen.pop(name) for name in list(figures) if name in chosen}
    hardware = Hardware(rates=RateTable("hidden", **curves), **figures)
    return {"hardware": hardware, **readings, "memory_gbps": PUBLISHED_GBPS} | chosen


def near_the_claims(seed):
    """A link for each MIND or HEX, and both bandwidths within a few times the vendor's figures."""
    link, memory = 2 ** np.random.default_rng([seed, 1]).uniform([-1, -1.5], [1.5, 0.5])
    return server(
        seed,
        dip=0.3 * (seed % 2),
        bandwidth_scope=SCOPES[seed // 2 % 2],
        bandwidth_gbps=256 * link,
        memory_gbps=PUBLISHED_GBPS * memory,
    )


def gemms(rows, seed, types=("BF16",), split=False):
    rng = np.random.default_rng(seed)

    def spread(low, high):
        return np.exp(rng.uniform(np.log(low), np.log(high), rows)).round().astype(int)

    dtype = rng.choice(types, rows)
    return pd.DataFrame({
        "m": spread(8, 16384), "k": spread(64, 7872), "n": spread(64, 16384),
        "tile_m": rng.choice([128, 256, 512], rows), "tile_n": rng.choice([128, 256, 512], rows),
        "type_a": dtype, "type_b": dtype, "aius": rng.choice([1, 4, 12], rows),
        "split_k": rng.choice([1, 1, 2, 4] if split else [1], rows),
    })  # fmt: skip


def throttling(row, machine, walked):
    """Compute takes up to 35% longer as the second half of the server's MINDs joins in."""
    busy = min(walked["tiles"] * row.get("split_k", 1), 192 * row["aius"])
    slower = 1 + 0.35 * np.clip(busy / 1152 - 1, 0, 1)
    return walked_with(row, machine, rate_scale=1 / slower)


def long_sums(row, machine, walked):
    """Compute takes 10% longer for each doubling of K past 2,048, as partial sums spill."""
    slower = 1 + 0.1 * max(np.log2(row["k"] / 2048), 0)
    return walked_with(row, machine, rate_scale=1 / slower)


def keeping_in_step(row, machine, walked):
    """Each AIU past the first adds 2% to the whole time."""
    return walked["total_ns"] * (1 + 0.02 * (row["aius"] - 1))


def page_misses(row, machine, walked):
    """The memory loses up to 40% of its bandwidth as a GEMM's traffic outgrows 256 MB."""
    a_bytes = row["count"] * row["m"] * row["k"] * BITS[row["type_a"]] / 8
    b_bytes = row["count"] * row["k"] * row["n"] * BITS[row["type_b"]] / 8
    c_bytes = row["count"] * row["m"] * row["n"] * 4
    on_chip_bytes = row["aius"] * machine["hardware"].sxm_mib_per_aiu * 2**20
    missed = max(1 - 256e6 / (b_bytes + max(a_bytes + c_bytes - on_chip_bytes, 0)), 0)
    return walked_with(row, machine | {"memory_gbps": machine["memory_gbps"] * (1 - 0.4 * missed)})


EFFECTS = {
    "busy_minds": throttling,
    "k": long_sums,
    "aius": keeping_in_step,
    "memory_bytes": page_misses,
}
"""Effects that the model lacks, by the quantity along which each should show. Each gives the true
time of a row, from the row, the machine, and the walk of that row on a faithful machine."""


def walked_with(row, machine, **figures):
    hardware = replace(machine["hardware"], **figures)
    return walk(**row | machine | {"hardware": hardware})["total_ns"]


def true_ns(table, machine, effect=None):
    times_ns = []
    for given in table.drop(columns="time_us", errors="ignore").to_dict("records"):
        row = USUAL | given
        walked = walk(**row | machine)
        times_ns.append(effect(row, machine, walked) if effect else walked["total_ns"])
    return np.array(times_ns)


def measured(table, machine, seed=0, scatter=0.03, effect=None):
    """With one outlier in 40 rows, 1.5 to 3 times too slow."""
    rng = np.random.default_rng(seed)
    noise = np.exp(rng.normal(0, scatter, len(table)))
    noise[20::40] *= rng.uniform(1.5, 3, len(noise[20::40]))
    return table.assign(time_us=true_ns(table, machine, effect) * noise / 1e3)


def predicted(fit, table):
    inputs = table.drop(columns="time_us", errors="ignore")
    return majestic.estimate(**{name: inputs[name].to_numpy() for name in inputs}, **fit.inputs)


def errors_pct(fit, table, machine):
    """The median and p90 error against the noiseless truth."""
    errors = predicted(fit, table).total_ns / true_ns(table, machine) - 1
    return np.percentile(100 * np.abs(errors), [50, 90])


def unseen(fit, machine, seed, effect=None, rows=100):
    """New GEMMs, from tiny to those of a large model, and whether each measures within its band."""
    table = gemms(rows, seed + 1)
    table.loc[rows // 2 :, ["k", "n"]] *= 4
    table["tile_k"] = 1024
    table[["tile_m", "tile_n"]] = table[["tile_m", "tile_n"]].clip(upper=256)
    result = predicted(fit, table)
    noise = np.exp(np.random.default_rng([seed, 2]).normal(0, 0.03, rows))
    ratio = true_ns(table, machine, effect) * noise / result.total_ns
    low, high = fit.band_for(result)
    return table.assign(
        is_within=(low <= ratio) & (ratio <= high),
        busy_minds=result.busy_minds,
        memory_bytes=design_of(result).memory_bytes,
    )
