"""How fast serving is estimated: `python -m benchmarks.serving`."""

import time
from functools import partial

import numpy as np

from benchmarks._timing import best_seconds, report
from majestic import serving
from majestic.features.serving.loads import PRESETS
from majestic.kit.catalogue import SCREENS
from majestic.kit.scenario import Scenario
from majestic.serving.traffic import LOADS

MACHINES = {
    "8 H200s": serving.Node("h200_sxm", 8),
    "72 GB300s": serving.Node("gb300", 72),
    "the server": serving.Server(),
}
AGENTS = LOADS["agents"]
TARGETS_MS = np.geomspace(4, 200, 32)
PROMPTS = 2 ** np.arange(9, 18)[:, None]
MAP = AGENTS | {"prompt_tokens": PROMPTS, "cached_tokens": PROMPTS * 9 // 10}
CASES = {
    "256 concurrencies": (partial(serving.estimate, concurrency=np.arange(1, 257)), ""),
    "one capacity": (partial(serving.capacity, **AGENTS), "about 50 ms"),
    "32 speeds": (partial(serving.capacity, tpot_target_ms=TARGETS_MS, **AGENTS), ""),
    "9 prompts × 8 speeds": (partial(serving.capacity, tpot_target_ms=TARGETS_MS[::4], **MAP), ""),
}


def time_the_screen(model: str, chip: str) -> None:
    """Each round has another length of answer, so that nothing comes from a cache."""
    screen, answers_s, verdicts_s = SCREENS["serving"], [], []
    for output_tokens in (434, 435, 436):
        load = PRESETS["agents"] | {"output_tokens": output_tokens}
        scenario = Scenario(preset=model, node_chip=chip, **load)
        began = time.perf_counter()
        (chart,) = screen.at_once.view(scenario).panels[0].build()
        chart.to_json()
        answers_s.append(time.perf_counter() - began)
        screen.view(scenario)
        verdicts_s.append(time.perf_counter() - began)
    against = f"{model} against {chip}"
    report(f"/serving, headline and chart, {against}", f"{min(answers_s):.2f} s", "under 0.5 s")
    report(f"/serving, with the assumptions, {against}", f"{min(verdicts_s):.2f} s", "under 3 s")


def main() -> None:
    for model in ("llama-3.1-70b", "deepseek-v3"):
        for name, machine in MACHINES.items():
            for case, (call, guide) in CASES.items():
                seconds = best_seconds(partial(call, model, machine), 3)
                report(f"Serving, {case}, {model} on {name}", f"{seconds * 1e3:,.1f} ms", guide)
    time_the_screen("llama-3.1-70b", "b200_sxm")
    time_the_screen("deepseek-v3.2", "gb300")


if __name__ == "__main__":
    main()
