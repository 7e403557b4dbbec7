"""Groups of controls that several screens share."""

from collections.abc import Sequence

from majestic.kit.ui import state, workload
from majestic.kit.ui.controls import control, folded, row, slider
from majestic.server.inputs import PER_GEMM
from majestic.server.setup import FIXED_COSTS, WHAT_IFS

_TILE_STEPS = 8


def gemm(*, what_ifs: Sequence[str] = (*WHAT_IFS, *FIXED_COSTS)) -> None:
    """All of the GEMM on the server."""
    control("m", "k", "n")
    types()
    aius()
    tiling()
    if what_ifs:
        folded("What-ifs", lambda: control(*what_ifs))


def subject(*, what_ifs: Sequence[str] = (*WHAT_IFS, *FIXED_COSTS)) -> None:
    """All of the GEMM or of the workload, whichever the screen is about."""
    if state.scenario().subject == "gemm":
        gemm(what_ifs=what_ifs)
        return
    workload.chooser()
    aius()
    folded("Types", workload_types)
    folded("What-ifs", lambda: workload_schedule([n for n in what_ifs if n not in PER_GEMM]))


def workload_types() -> None:
    row("weights", "activations")
    control("kv")


def workload_schedule(what_ifs: Sequence[str]) -> None:
    control(*what_ifs, "keep_tiling")
    if state.scenario().keep_tiling:
        tiling()
    else:
        control("allow_split")


def types() -> None:
    row("type_a", "type_b")


def aius() -> None:
    slider("aius", range(1, state.scenario().aius_per_server + 1), rests_on="aius_per_server")


def tile_sides() -> list[int]:
    return [state.scenario().tile_step * steps for steps in range(1, _TILE_STEPS + 1)]


def tiling() -> None:
    control("auto_tiling")
    if state.scenario().auto_tiling:
        control("allow_split")
    else:
        slider("tile_m", tile_sides(), rests_on="tile_step")
        slider("tile_n", tile_sides(), rests_on="tile_step")
        control("tile_k", "split_k")
