from majestic.ui import controls, groups, shell, state, workload


def types() -> None:
    controls.row("weights", "activations")
    controls.control("kv")


def server() -> None:
    controls.control("overlap", "edge", "bandwidth_scope", "memory_gbps", "keep_tiling")
    if state.scenario().keep_tiling:
        groups.tiling()


def sidebar() -> None:
    workload.chooser()
    groups.aius()
    controls.control("chips")
    controls.folded("Types", types)
    controls.folded("What-ifs", server)


shell.show(
    __file__,
    sidebar,
    prepare=workload.prepare,
    above={"batches": lambda: controls.control("step_budget_ms")},
    below={"edit": workload.editor},
)
