"""What the SRAM screen says."""

import numpy as np

from majestic.core.units import duration, percent, size
from majestic.features.sram import charts
from majestic.features.sram.answer import WayOut, ways_out
from majestic.kit.content import advice, wording
from majestic.kit.content.buffers import buffer_table
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Metric, Notice, Panel, Screen, View
from majestic.server import Estimate, Tiling

_MAP_STEPS = 8
_WAYS = {"tile": "a smaller tile", "chunks": "K in chunks", "fp8": "FP8"}
_OTHER_TILINGS = Notice(
    "Tilings that fit differ in speed.", actions=[Action("Compare them", {}, "tiling")]
)


def view(s: Scenario) -> View:
    r = s.result
    limit = r.hardware.sram_bytes
    # Nothing here depends on the rate table, so the footnote does not cite it.
    footnote = [line for line in wording.footnote(s) if line != wording.rests_on(s)]

    def budget() -> list[Block]:
        against_k = charts.depth_chart(_by_type(s, r), r, footnote)
        return [(charts.budget_chart(r, footnote), against_k)]

    def fit_map() -> list[Block]:
        steps = s.tile_step * np.arange(1, _MAP_STEPS + 1)
        sides = {
            "tile_m": np.union1d(steps, r.tile_m)[:, None],
            "tile_n": np.union1d(steps, r.tile_n),
        }
        return [charts.fit_map_chart(s.estimate(**sides), r, footnote), buffer_table(r)]

    margin = (
        ("Spare", size(limit - r.hex_bytes)) if r.fits else ("Over by", size(r.hex_bytes - limit))
    )
    return View(
        f"{wording.shape(s)} in this tiling {wording.overflow(r)}: "
        f"it {'fits' if r.fits else 'does not fit'}.",
        [
            Metric("Per HEX", size(r.hex_bytes), f"{percent(r.hex_bytes / limit)} of its SRAM"),
            Metric("Per MIND", size(r.mind_bytes), f"tiles of {s.tiling}"),
            Metric(*margin, "✓ fits" if r.fits else "✗ overflows"),
            Metric("Largest K that fits", f"{r.largest_k:,}", "whole, with this tile and types"),
        ],
        [
            Panel("budget", "Budget, and against K", budget),
            Panel("tiles", "Which tiles fit", fit_map),
        ],
        [
            f"A = tile_m × K held × bytes = {r.tile_m} × {r.tile_k:,} in {r.type_a} = "
            f"{size(r.tile_a_bytes)}",
            f"B = tile_n × K held × bytes = {r.tile_n} × {r.tile_k:,} in {r.type_b} = "
            f"{size(r.tile_b_bytes)}",
            f"C = tile_m × tile_n × 4 = {r.tile_m} × {r.tile_n} in FP32 = {size(r.tile_c_bytes)}",
            f"HEX = {s.minds_per_hex} MINDs × {s.tiles_per_mind} tiles × (A + B + C) = "
            f"{r.hex_bytes:,} bytes, against {limit:,.0f}",
            "The fit does not depend on the rate table. The times of the ways out do.",
        ],
        [_OTHER_TILINGS if r.fits else _ways_out(s)],
    )


def _by_type(s: Scenario, r: Estimate) -> Estimate:
    pairs = [(s.type_a, s.type_b), ("BF16", "BF16"), ("BF16", "FP8"), ("FP8", "FP8")]
    type_a, type_b = np.array(list(dict.fromkeys(pairs))).T[:, :, None]
    ends = min(64, r.tile_k, r.largest_k or 64), max(16_384, r.tile_k, min(r.largest_k, 10**9))
    k = np.unique(np.geomspace(*ends, 80).round())
    # Bytes need no rates, so the stand-in serves for a type that the user's table lacks.
    held = s.changed(rates=None, m=1, n=1, count=1, **Tiling(r.tile_m, r.tile_n).changes)
    return held.estimate(k=k, type_a=type_a, type_b=type_b)


def _ways_out(s: Scenario) -> Notice:
    if why := s.no_room():
        return advice.no_room_notice(s, why)

    def action(way: WayOut) -> Action:
        tiling, time = Tiling.of(way.result), duration(way.result.total_ns)
        what = f"FP8, {tiling}" if way.kind == "fp8" else tiling
        return Action(f"Apply {what}: {time}", way.changes)

    ways = ways_out(s)
    named = ", ".join(_WAYS[way.kind] for way in ways) or "another tiling"
    actions = [action(way) for way in ways] or [advice.apply_best(s.best())]
    return Notice(f"Not runnable. Each of these fits: {named}.", "error", actions)


SCREEN = Screen(
    "sram", "SRAM", "GEMM", "Does it fit in SRAM, and if not, what does?", view, subject="gemm"
)
