"""The controls of the Array screen."""

from majestic.features.array.convolution import TABS
from majestic.features.array.real_chips import tpu_actions
from majestic.features.array.settings import ASSUMPTIONS, COSTS, LOADING
from majestic.kit.scenario import SETTINGS
from majestic.kit.ui import blocks, controls, state, workload
from majestic.kit.ui.layout import Layout


def gemm_and_grid() -> None:
    controls.control("m", "k", "n")
    controls.slider("array_rows", controls.stops_between(1, 1024), lambda s: s.grid[0])
    controls.slider("array_cols", controls.stops_between(1, 1024), lambda s: s.grid[1])


def convolution() -> None:
    controls.control("rs_layer", "rs_rows", "rs_cols")
    if state.scenario().rs_layer == "own":
        controls.control("batch", *(name for name in SETTINGS if name.startswith("conv_")))


def sidebar() -> None:
    scenario = state.scenario()
    # These two tabs have a grid of their own, whose controls come first.
    if scenario.tab == "wavefront":
        controls.control("wave_m", "wave_k", "wave_n", "wave_rows", "wave_cols", "dataflow")
        controls.folded("The full-size GEMM and grid", gemm_and_grid)
    elif scenario.tab in TABS:
        convolution()
        controls.folded("The GEMM and its grid", gemm_and_grid)
    else:
        gemm_and_grid()
        controls.control("dataflow")
    if scenario.tab in ("grids", "dataflows"):
        controls.control("array_cells", "array_for")
        if scenario.array_for == "workload":
            controls.folded("Workload", workload.chooser)
    if scenario.tab in ("grids", "dataflows", *TABS):
        controls.folded("Energy costs", lambda: controls.control(*COSTS))
    controls.folded("Loading and clock", lambda: controls.control(*LOADING, "array_clock_mhz"))
    controls.folded("Hardware assumptions", lambda: controls.control(*ASSUMPTIONS))
    for position, action in enumerate(tpu_actions()):
        blocks.button(action, f"tpu_{position}")


LAYOUT = Layout(sidebar)
