"""Servers with hidden figures, and what a lab would measure on them, by the independent walk."""

import numpy as np
import pandas as pd

import majestic
from majestic import Hardware, RateTable
from tests.server.walk import walk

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


def true_ns(table, machine):
    rows = table.drop(columns="time_us", errors="ignore").to_dict("records")
    return np.array([walk(**USUAL | row | machine)["total_ns"] for row in rows])


def measured(table, machine, seed=0, scatter=0.03):
    """With one outlier in 40 rows, 1.5 to 3 times too slow."""
    rng = np.random.default_rng(seed)
    noise = np.exp(rng.normal(0, scatter, len(table)))
    noise[20::40] *= rng.uniform(1.5, 3, len(noise[20::40]))
    return table.assign(time_us=true_ns(table, machine) * noise / 1e3)


def errors_pct(fit, table, machine):
    """The median and p90 error against the noiseless truth."""
    predicted = majestic.estimate(**{name: table[name].to_numpy() for name in table}, **fit.inputs)
    return np.percentile(100 * np.abs(predicted.total_ns / true_ns(table, machine) - 1), [50, 90])
