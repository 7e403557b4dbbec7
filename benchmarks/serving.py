"""How fast serving is estimated: `python -m benchmarks.serving`."""

from functools import partial

import numpy as np

from benchmarks._timing import best_seconds, report
from majestic import serving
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


def main() -> None:
    for model in ("llama-3.1-70b", "deepseek-v3"):
        for name, machine in MACHINES.items():
            for case, (call, guide) in CASES.items():
                seconds = best_seconds(partial(call, model, machine), 3)
                report(f"Serving, {case}, {model} on {name}", f"{seconds * 1e3:,.1f} ms", guide)


if __name__ == "__main__":
    main()
