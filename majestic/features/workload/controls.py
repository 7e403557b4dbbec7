"""The controls of the Workload screen."""

from majestic.kit.ui import controls, groups, state, workload
from majestic.kit.ui.layout import Layout
from majestic.server.setup import FIXED_COSTS, OPEN_INPUTS


def sidebar() -> None:
    workload.chooser()
    groups.aius()
    controls.control("chips", "gpu_basis")
    controls.folded("Types", groups.workload_types)
    controls.folded("What-ifs", lambda: groups.workload_schedule((*OPEN_INPUTS, *FIXED_COSTS)))


LAYOUT = Layout(
    sidebar,
    prepare=lambda: workload.prepare(one_aiu=state.scenario().tab == "gpus"),
    above={"gpus": lambda: controls.control("step_budget_ms")},
    below={"gemms": workload.editor},
)
