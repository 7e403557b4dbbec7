"""The controls of the Hardware screen."""

from majestic.features.hardware.controls import fit, rates
from majestic.kit.ui import controls, groups, state, workload
from majestic.kit.ui.layout import Layout
from majestic.server.hardware import HARDWARE
from majestic.server.setup import OPEN_INPUTS

SPEEDS = ("clock_ghz", "rate_scale", "bandwidth_gbps", "bandwidth_scope", "memory_gbps")
SRAM = ("sram_mib", "tiles_per_mind")
COUNTS = ("cores_per_mind", "minds_per_hex", "hexes_per_tile", "tiles_per_aiu", "aius_per_server")
HIERARCHY = (*COUNTS, "sxm_mib", "memory_gib", "tile_step")
SCHEDULE = [name for name in (*OPEN_INPUTS, *HARDWARE) if name not in (*SPEEDS, *SRAM, *HIERARCHY)]
"""All the rest, so that no input or figure of the server lacks a control."""


def the_gemm() -> None:
    groups.gemm(what_ifs=())
    controls.control("count", "b_on_chip")


def the_workload() -> None:
    workload.chooser()
    groups.aius()
    groups.workload_types()
    groups.workload_schedule(())


def sidebar() -> None:
    controls.control("subject", *SPEEDS)
    controls.control(*SRAM)
    controls.folded("Hierarchy", lambda: controls.control(*HIERARCHY))
    controls.folded("Schedule", lambda: controls.control(*SCHEDULE))
    if state.scenario().subject == "gemm":
        controls.folded("The GEMM", the_gemm)
    else:
        controls.folded("The workload", the_workload)


def axes() -> None:
    controls.row("sweep_x", "sweep_x_values", "sweep_y", "sweep_y_values")


def prepare() -> None:
    if state.scenario().subject == "workload":
        workload.prepare()


LAYOUT = Layout(
    sidebar, prepare=prepare, above={"sweep": axes, "fit": fit.editor}, below={"fit": rates.editor}
)
