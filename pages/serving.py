from majestic.ui import controls, groups, shell, workload
from majestic.scenario.setup import FIXED_COSTS, READINGS


def requests() -> None:
    controls.control("prompt_tokens", "output_tokens")
    groups.workload_types()


def what_ifs() -> None:
    groups.aius()
    others = (name for name in READINGS if name != "memory_gbps")
    controls.control("layer_overhead_us", *others, *FIXED_COSTS)


def sidebar() -> None:
    workload.chooser(step=False)
    controls.control("concurrency", "node_chip", "gpus", "memory_gbps", "memory_gib", "rate_scale")
    controls.folded("Lengths and types", requests)
    controls.folded("Nodes", lambda: controls.control("engine", "expert_parallel", "chips"))
    controls.folded("What-ifs", what_ifs)


shell.show(__file__, sidebar, above={"users": lambda: controls.control("tpot_target_ms")})
