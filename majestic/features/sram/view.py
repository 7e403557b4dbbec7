"""What the SRAM screen says."""

import numpy as np

from majestic.core.lazy import Later
from majestic.core.units import duration, size
from majestic.features.sram import charts
from majestic.features.sram.answer import WayOut, ways_out
from majestic.kit.analysis.subject import Subject
from majestic.kit.content import advice, wording
from majestic.kit.content.buffers import buffer_table
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Metric, Notice, Panel, Screen, View
from majestic.server import Estimate, Tiling

_MAP_STEPS = 8


def view(s: Scenario) -> View:
    r, subject = s.result, Subject.of(s, "gemm")
    limit = r.hardware.sram_bytes
    # No chart here depends on the rate table, so the footnote does not cite it.
    footnote = [line for line in wording.footnote(s) if line != wording.rests_on(s)]

    def budget() -> list[Block]:
        against_k = charts.depth_chart(_by_type(s, r), r, footnote)
        return [(charts.hex_chart(r, footnote), against_k)]

    def fit_map() -> list[Block]:
        steps = s.tile_step * np.arange(1, _MAP_STEPS + 1)
        sides = {
            "tile_m": np.union1d(steps, r.tile_m)[:, None],
            "tile_n": np.union1d(steps, r.tile_n),
        }
        return [charts.fit_map_chart(s.estimate(**sides), r, footnote), buffer_table(r)]

    return View(
        _headline(s, r),
        metrics=[
            Metric("Per HEX", size(r.hex_bytes), _margin(r)),
            Metric("K held at once", f"{r.tile_k:,}", f"this tile has room for {r.largest_k:,}"),
            advice.time_metric(subject, "Total time"),
            advice.floor_metric(subject),
        ],
        panels=[
            Panel("budget", "The HEX, and against K", budget),
            Panel("tiles", "Which tiles fit", fit_map),
        ],
        method=[
            f"A = tile_m × K held × bytes = {r.tile_m} × {r.tile_k:,} in {r.type_a} = "
            f"{size(r.tile_a_bytes)}",
            f"B = tile_n × K held × bytes = {r.tile_n} × {r.tile_k:,} in {r.type_b} = "
            f"{size(r.tile_b_bytes)}",
            f"C = tile_m × tile_n × 4 = {r.tile_m} × {r.tile_n} in FP32 = {size(r.tile_c_bytes)}",
            f"HEX = {s.minds_per_hex} MINDs × {s.tiles_per_mind} tiles × (A + B + C) = "
            f"{r.hex_bytes:,} bytes, against {limit:,.0f}",
            "The fit does not depend on the rate table. The times do.",
        ],
        notices=advice.notices(s, step=advice.link_to_remedy)
        if r.fits
        else Later(lambda: [_ways_out(s)]),
        runnable=subject.now.runs,
    )


def _headline(s: Scenario, r: Estimate) -> str:
    gemm = f"{wording.shape(s)} in {r.tile_m}×{r.tile_n} tiles"
    if not r.fits:
        return f"{gemm} does not fit: it {wording.overflow(r)}."
    if r.k <= r.largest_k:
        return f"{gemm} fits: it {wording.overflow(r)}."
    cut = (
        f"split {r.slices:,} ways" if r.span <= r.largest_k else f"cut into chunks of {r.tile_k:,}"
    )
    return f"{gemm} fits only because K is {cut}: it {wording.overflow(r)}."


def _margin(r: Estimate) -> str:
    spare_bytes = r.hardware.sram_bytes - r.hex_bytes
    return f"✓ fits, {size(spare_bytes)} spare" if r.fits else f"✗ {size(-spare_bytes)} over"


def _by_type(s: Scenario, r: Estimate) -> Estimate:
    pairs = [(s.type_a, s.type_b), ("BF16", "BF16"), ("BF16", "FP8"), ("FP8", "FP8")]
    type_a, type_b = np.array(list(dict.fromkeys(pairs))).T[:, :, None]
    shallowest = min(64, r.tile_k, r.largest_k or 64)
    deepest = max(16_384, r.tile_k, min(r.largest_k, 10**9))
    k = np.unique(np.geomspace(shallowest, deepest, 40).round())
    # Bytes need no rates, so the stand-in serves for a type that the user's table lacks.
    held = s.changed(rates=None, m=1, n=1, count=1, **Tiling(r.tile_m, r.tile_n).changes)
    return held.estimate(k=k, type_a=type_a, type_b=type_b)


def _action(way: WayOut) -> Action:
    """Its label names all that it changes."""
    r, parts = way.result, []
    if way.kind == "tile":
        parts.append(f"{r.tile_m}×{r.tile_n} tiles")
    if way.kind == "fp8":
        parts.append("FP8")
    if way.needs_chunks:
        parts.append(f"K in chunks of {r.tile_k:,}")
    return Action(f"{' with '.join(parts)}: {duration(r.total_ns)}", way.changes)


def _ways_out(s: Scenario) -> Notice:
    if why := s.no_room():
        return advice.no_room_notice(s, why)

    actions = [_action(way) for way in ways_out(s)] or [advice.apply_best(s.best())]
    return Notice("Not runnable. Each of these fits:", "error", actions)


SCREEN = Screen(
    name="sram",
    title="SRAM",
    group="GEMM",
    question="Does it fit in SRAM, and if not, what does?",
    view=view,
    subject="gemm",
)
