from majestic.ui import controls, groups, shell, workload
from majestic.scenario.setup import FIXED_COSTS, READINGS


def sidebar() -> None:
    workload.chooser()
    groups.aius()
    controls.control("chips", "gpu_basis")
    controls.folded("Types", groups.workload_types)
    controls.folded("What-ifs", lambda: groups.workload_schedule((*READINGS, *FIXED_COSTS)))


shell.show(
    __file__,
    sidebar,
    prepare=workload.prepare,
    above={"gpus": lambda: controls.control("step_budget_ms")},
    below={"gemms": workload.editor},
)
