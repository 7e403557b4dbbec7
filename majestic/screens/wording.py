"""Sentences that several screens share."""

from typing import cast

from majestic._settings import Number, settings_of
from majestic._units import MIB, counted, duration, sig, size
from majestic.scenario.setup import HARDWARE, WHAT_IFS, Setup, tiling_of
from majestic.screens.view import Action, Notice
from majestic.server import Estimate, Tiling, equations
from majestic.server.hardware import HARDWARE_SETTINGS, SCOPE_NAMES, VENDOR
from majestic.server.rates import curve
from majestic.server.search import K_STEP

BOTTLENECKS = equations.BOTTLENECKS


def shape(setup: Setup) -> str:
    return f"{setup.count:,} of " * (setup.count > 1) + f"{setup.m}×{setup.k}×{setup.n}"


def tiling_in(result: Estimate) -> str:
    return str(Tiling.of(result))


def aius(setup: Setup) -> str:
    return counted(setup.aius_in_use, "AIU")


def overlap(setup: Setup) -> str:
    return "full overlap" if setup.overlap else "no overlap"


def ratio(factor: float) -> str:
    """How a time compares with another that is `factor` times as long."""
    if abs(factor - 1) < 0.005:
        return "the same"
    return f"{sig(factor)}× faster" if factor > 1 else f"{sig(1 / factor)}× slower"


def than(factor: float) -> str:
    worded = ratio(factor)
    return f"{worded} as" if worded == "the same" else f"{worded} than"


def what_ifs(setup: Setup) -> dict[str, str]:
    """Each what-if that is not at its default, in words."""
    changed, settings = setup.differences(), settings_of(Setup)
    return {
        name: f"{settings[name].label} {setup.display(name)}"
        for name in (*WHAT_IFS, *HARDWARE)
        if name in changed
    }


def rests_on(setup: Setup) -> str:
    table = setup.rate_table
    rates = "the stand-in MACs/cycle table (our guess)"
    if not table.is_stand_in:
        rates = f"the MACs/cycle table “{table.name}”"
    return f"Times rest on {rates} and one link per {SCOPE_NAMES[setup.bandwidth_scope]}"


def footnote(setup: Setup, subject: str | None = None) -> list[str]:
    """For inside a chart. `subject` stands in for the scenario's own GEMM and its tiling."""
    lines = []
    if subject is None:
        result = setup.result
        automatic = "automatic " * setup.auto_tiling
        subject = f"M×K×N {shape(setup)}, {types(setup)}, {automatic}tile {tiling_in(result)}"
        if not result.fits:
            lines.append(f"NOT RUNNABLE: {overflow(result)}")
    changed = (text for name, text in what_ifs(setup).items() if name not in _SAID_ELSEWHERE)
    return ["; ".join([subject, aius(setup), overlap(setup), *changed]), rests_on(setup), *lines]


_SAID_ELSEWHERE = ("count", "overlap", "bandwidth_scope")


def types(setup: Setup) -> str:
    return f"{setup.type_a}×{setup.type_b}"


def overflow(result: Estimate) -> str:
    return f"needs {size(result.hex_bytes)} of a HEX's {size(result.hardware.sram_bytes)}"


def unrunnable(result: Estimate) -> str:
    """For the note under a time that stands among figures which hold regardless."""
    return "" if result.fits else "; ✗ not runnable"


def apply_best(best: Estimate) -> Action:
    return Action(f"Apply {tiling_in(best)}: {duration(best.total_ns)}", tiling_of(best))


def no_room_notice(setup: Setup, why: str) -> Notice:
    step = setup.tile_step
    needed_mib = setup.estimate(tile_m=step, tile_n=step, tile_k=K_STEP).hex_bytes / MIB
    changes = {"sram_mib": needed_mib, "auto_tiling": True}
    if needed_mib > cast(Number, HARDWARE_SETTINGS["sram_mib"]).high:
        changes = {name: getattr(VENDOR, name) for name in HARDWARE}
        return Notice(why, "error", [Action("Restore the vendor's hardware", changes)])
    return Notice(why, "error", [Action(f"Give a HEX {size(needed_mib * MIB)}", changes)])


def notices(setup: Setup) -> list[Notice]:
    """What a screen about this GEMM's time must say first: an overflow, or a rate off the table."""
    result, found = setup.result, []
    if not result.fits:
        best = setup.best()
        if best.fits:
            automatic = Action("Tile automatically", {"auto_tiling": True})
            text = f"Not runnable: {overflow(result)}."
            found.append(Notice(text, "error", [apply_best(best), automatic]))
        else:
            found.append(no_room_notice(setup, str(setup.no_room())))
    if result.rate_clamped:
        k, _ = curve(setup.rate_table, result.compute_type)
        found.append(
            Notice(
                f"A chunk of K lies outside the rate table ({k[0]:,.0f} to {k[-1]:,.0f}), "
                "so the rate at its nearer end is used."
            )
        )
    return found
