"""The controls of the Workload screen."""

from majestic.kit.ui import controls, groups, workload
from majestic.kit.ui.layout import Layout
from majestic.server.setup import FIXED_COSTS, READINGS


def sidebar() -> None:
    workload.chooser()
    groups.aius()
    controls.control("chips", "gpu_basis")
    controls.folded("Types", groups.workload_types)
    controls.folded("What-ifs", lambda: groups.workload_schedule((*READINGS, *FIXED_COSTS)))


LAYOUT = Layout(
    sidebar,
    prepare=workload.prepare,
    above={"gpus": lambda: controls.control("step_budget_ms")},
    below={"gemms": workload.editor},
)
