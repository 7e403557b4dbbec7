"""Groups of controls that several screens share."""

from collections.abc import Sequence

from majestic.scenario.setup import WHAT_IFS
from majestic.ui import state
from majestic.ui.controls import control, folded, row, slider

_TILE_STEPS = 8


def gemm(*, what_ifs: Sequence[str] = WHAT_IFS) -> None:
    """All of the GEMM on the server."""
    control("m", "k", "n")
    types()
    aius()
    tiling()
    if what_ifs:
        folded("What-ifs", lambda: control(*what_ifs))


def types() -> None:
    row("type_a", "type_b")


def aius() -> None:
    scenario = state.scenario()
    slider("aius", range(1, scenario.aius_per_server + 1), scenario.aius_in_use)


def tiling() -> None:
    control("auto_tiling")
    scenario = state.scenario()
    if not scenario.auto_tiling:
        sides = [scenario.tile_step * steps for steps in range(1, _TILE_STEPS + 1)]
        slider("tile_m", sides)
        slider("tile_n", sides)
        control("tile_k")
