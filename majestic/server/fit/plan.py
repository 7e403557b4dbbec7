"""GEMMs worth measuring: a first set that covers everything, or a few that settle a doubt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from majestic.core.checks import Floats, InputError
from majestic.server.fit._timed_rows import PER_ROW, design_of_rows
from majestic.server.hardware import VENDOR, Hardware
from majestic.server.search import K_STEP
from majestic.server.setup import Setup

FIRST_ROWS, NEXT_ROWS = 64, 8
REAL_ROWS = 20
"""Of the first plan's rows, so many are of the sizes of real work."""
MOST_OWN_ROWS = 12
"""Of those, up to so many come from the user's own workload."""

_POOL_ROWS = 600
_DEPTHS = (64, 1024, 192, 2816, 512, 96, 1536, 256, 32768, 768, 128, 2048, 384)
# The tiles down and across C: from part of one tile, through a HEX's and an AIU's, to many passes.
_GRIDS = (
    (0.1, 0.5),
    (2, 2),
    (8, 6),
    (1, 1),
    (48, 64),
    (0.001, 512),
    (4, 4),
    (24, 32),
    (1, 2),
    (16, 12),
    (0.03, 0.03),
)
# Predictions that differ by this log ratio are told apart by one measurement.
_CLEAR_GAP = 0.2

TypePair = tuple[str, str]


@dataclass(frozen=True)
class _Shape:
    """A GEMM in terms of tiles, so that it suits any server."""

    down: float
    across: float
    """The tiles in a column and in a row of C."""
    k: int
    tile_k: int
    tile: tuple[int, int] = (1, 1)
    """Its sides, in `tile_step`s."""
    split_k: int = 1
    count: int = 1
    aiu_share: float = 1
    """The share of the server's AIUs that it runs on, and at least one."""

    def on(self, hardware: Hardware, types: TypePair) -> dict[str, Any]:
        tile_m, tile_n = (int(steps * hardware.tile_step) for steps in self.tile)
        return {
            "m": math.ceil(tile_m * self.down),
            "k": self.k,
            "n": math.ceil(tile_n * self.across),
            "count": self.count,
            "type_a": types[0],
            "type_b": types[1],
            "tile_m": tile_m,
            "tile_n": tile_n,
            "tile_k": self.tile_k,
            "split_k": self.split_k,
            "aius": max(1, round(self.aiu_share * float(hardware.aius_per_server))),
        }


def _probes() -> list[_Shape]:
    """Each of these isolates one bandwidth."""
    wide = _Shape(down=1, across=1, k=64, tile_k=64, tile=(4, 4))
    # The link. These compute at one rate, and differ in the bytes that they move for each MAC:
    # few with a long K, and many with a short one.
    probes = [replace(wide, down=side, across=side, k=8192) for side in (1, 2, 8, 24)]
    for down, across in ((1, 1), (1, 2), (4, 4), (24, 32)):
        probes.append(replace(wide, down=down, across=across))
    # One task has its link to itself, whoever else might share it.
    probes += [replace(wide, k=k, aiu_share=0) for k in (64, 16384)]
    probes += [_Shape(down=1, across=1, k=k, tile_k=64, aiu_share=0) for k in (8192, 16384)]
    probes.append(_Shape(down=16, across=12, k=16384, tile_k=64, aiu_share=0))
    # Split-K's reduction never overlaps, so it reveals even a link that compute otherwise hides.
    probes += [replace(wide, down=side, across=side, k=128, split_k=2) for side in (1, 2, 16)]
    probes += [replace(wide, k=64 * n, split_k=n, aiu_share=0) for n in (2, 3)]
    probes += [replace(wide, down=16, across=16, k=64 * n, split_k=n) for n in (9, 36, 90)]
    # Memory: one row of A, and a B from tens of megabytes to gigabytes.
    thin = _Shape(down=0.001, across=192, k=1024, tile_k=1024, tile=(1, 2), aiu_share=0)
    probes += [replace(thin, k=k, tile_k=min(k, 1024)) for k in (256, 768, 2048)]
    probes.append(replace(thin, k=16384, tile_k=512, tile=(1, 4)))
    probes.append(replace(thin, across=384, k=8192))
    probes.append(replace(thin, across=2304, k=8192, aiu_share=1))
    return probes


# Layers of language models. The first eight span the most, since a workload replaces the others.
_REAL_WORK = (
    # A prefill that fills the machine for many passes, and one that nearly fills it for one.
    _Shape(down=64, across=448, k=8192, tile_k=2816),
    _Shape(down=64, across=32, k=14336, tile_k=1536),
    _Shape(down=128, across=1024, k=4096, tile_k=2048),
    _Shape(down=64, across=24, k=4096, tile_k=1024, tile=(1, 2)),
    # The same on part of the server.
    _Shape(down=64, across=64, k=8192, tile_k=2048, aiu_share=1 / 3),
    _Shape(down=32, across=112, k=4096, tile_k=768, tile=(2, 2), aiu_share=2 / 3),
    _Shape(down=128, across=64, k=53248, tile_k=1536, tile=(1, 2)),
    _Shape(down=16, across=80, k=8192, tile_k=2816),
    _Shape(down=16, across=64, k=28672, tile_k=2816),
    _Shape(down=8, across=224, k=8192, tile_k=1024, tile=(2, 2)),
    _Shape(down=64, across=208, k=16384, tile_k=1024, tile=(2, 2)),
    _Shape(down=256, across=128, k=2048, tile_k=768),
    _Shape(down=16, across=56, k=4096, tile_k=512, tile=(2, 2), aiu_share=1 / 6),
    _Shape(down=32, across=36, k=14336, tile_k=1024, aiu_share=1 / 2),
    _Shape(down=48, across=48, k=3072, tile_k=384),
    # Attention's scores and values, head by head.
    _Shape(down=32, across=16, k=128, tile_k=128, tile=(2, 4), count=32),
    _Shape(down=64, across=1, k=8192, tile_k=2048, count=32),
    # A decode, which reads its weights and its cache from memory.
    _Shape(down=0.25, across=448, k=8192, tile_k=2816),
    _Shape(down=1, across=1024, k=4096, tile_k=1024),
    _Shape(down=0.0625, across=64, k=128, tile_k=128, count=256),
)


def _real_work(hardware: Hardware) -> list[_Shape]:
    """On a larger server than the vendor's they are wider, so that they still fill it."""
    minds = hardware.minds_per_aiu * hardware.aius_per_server
    growth = max(1, float(minds / (VENDOR.minds_per_aiu * VENDOR.aius_per_server)))
    return [replace(shape, across=math.ceil(shape.across * growth)) for shape in _REAL_WORK]


def _varied() -> list[_Shape]:
    """Depths, grids and AIUs cycle with coprime periods, so any run of rows varies in all three."""
    tiles = np.random.default_rng(0).choice([1, 1, 2], (_POOL_ROWS, 2)).tolist()
    shapes = []
    for turn, (steps_m, steps_n) in enumerate(tiles):
        down, across = _GRIDS[turn % len(_GRIDS)]
        k = _DEPTHS[turn % len(_DEPTHS)]
        share = 0 if turn % 3 == 1 else 1
        shapes.append(_Shape(down, across, k, tile_k=k, tile=(steps_m, steps_n), aiu_share=share))
    return shapes


def _table(shapes: Sequence[_Shape], hardware: Hardware, types: Sequence[TypePair]) -> pd.DataFrame:
    """The shapes take the types in turn."""
    rows = [shape.on(hardware, types[turn % len(types)]) for turn, shape in enumerate(shapes)]
    return pd.DataFrame(rows)


def _runnable(tables: Sequence[pd.DataFrame], hardware: Hardware) -> pd.DataFrame:
    """With each K chunk cut to what fits in SRAM, and without repeats or tiles that cannot fit."""
    gemms = pd.concat(tables, ignore_index=True)
    deepest = design_of_rows(gemms, hardware).largest_k
    fits = np.minimum(gemms["tile_k"], gemms["k"]) <= deepest
    gemms["tile_k"] = np.where(fits, gemms["tile_k"], deepest // K_STEP * K_STEP).astype(int)
    return gemms[gemms["tile_k"] > 0].drop_duplicates()


def pool(hardware: Hardware, types: Sequence[TypePair]) -> pd.DataFrame:
    """Hundreds of runnable GEMMs, from which to pick those to measure next."""
    probes = _table(_probes(), hardware, types[:1])
    others = _table([*_real_work(hardware), *_varied()], hardware, types)
    return _runnable([probes, others], hardware)


def first_plan(setup: Setup, work: pd.DataFrame | None = None) -> pd.DataFrame:
    """The GEMMs to measure first. Most are in the user's types, and a quarter in FP8 or BF16.

    `work` is a workload's bill. Its longest GEMMs join the plan, and its types are the user's.
    """
    hardware = setup.hardware
    own, types = [], (setup.type_a, setup.type_b)
    if work is not None:
        longest = _longest(work, setup.aius_in_use)
        own, types = [longest], (longest["type_a"].iloc[0], longest["type_b"].iloc[0])
    other = "BF16" if types[0] == "FP8" else "FP8"
    mix = [types, types, types, (other, other)]
    standard = _real_work(hardware)[: REAL_ROWS - sum(map(len, own))]
    tables = [
        *own,
        _table(standard, hardware, mix),
        _table(_probes(), hardware, [types]),
        _table(_varied(), hardware, mix),
    ]
    return to_fill(_runnable(tables, hardware).head(FIRST_ROWS))


def _longest(work: pd.DataFrame, aius: int) -> pd.DataFrame:
    """The distinct GEMMs that take most of a bill's time, with their tilings."""
    needed = [name for name in (*PER_ROW, "total_ns") if name != "aius"]
    if not isinstance(work, pd.DataFrame) or work.empty or not set(needed) <= set(work.columns):
        raise InputError("work must be a table that majestic.workload.estimate returned")
    times_ns = work.assign(aius=aius).groupby(list(PER_ROW))["total_ns"].sum()
    return times_ns.nlargest(MOST_OWN_ROWS).index.to_frame(index=False)


def to_fill(gemms: pd.DataFrame) -> pd.DataFrame:
    return gemms[list(PER_ROW)].reset_index(drop=True).assign(time_us=np.nan)


def most_informative(predictions_ns: Sequence[Floats]) -> list[int]:
    """The GEMMs on which these predictions differ most, each in a way that earlier picks do not.

    A refit would absorb a ratio that all the new rows shared, so each must add another.
    """
    ratios = np.array([np.log(a / b) for a, b in combinations(predictions_ns, 2)])
    gaps, picked = np.abs(ratios), list[int]()
    while len(picked) < NEXT_ROWS and gaps.any():
        picked.append(int(np.argmax(np.log1p(gaps / _CLEAR_GAP).sum(axis=0))))
        gaps = np.abs(ratios[..., None] - ratios[:, None, picked]).min(axis=-1)
    return picked
