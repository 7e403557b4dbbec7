"""How fast serving is estimated: `python -m benchmarks.serving`."""

from functools import partial

import numpy as np

from benchmarks._timing import best_seconds, report
from majestic import serving

MACHINES = {
    "8 H200s in one layout": serving.Node("h200_sxm", 8, data_parallel=1),
    "8 H200s in their best layout": serving.Node("h200_sxm", 8),
    "the server": serving.Server(),
    "the server, split-K": serving.Server(allow_split=True),
}
PROMPTS = np.geomspace(1024, 2**18, 20).round()[:, None]
ONE = {"prompt_tokens": 65_536, "cached_tokens": 60_000, "pause_s": 60}
MAP = {
    "prompt_tokens": PROMPTS,
    "cached_tokens": PROMPTS * 9 // 10,
    "pause_s": np.geomspace(1, 3600, 20),
}
CASES = {
    "256 concurrencies": (partial(serving.estimate, concurrency=np.arange(1, 257)), ""),
    "one capacity": (partial(serving.capacity, **ONE), "about 20 ms"),
    "a map of 20 × 20": (partial(serving.capacity, **MAP), "about 1 s"),
}


def main() -> None:
    for model in ("llama-3.1-70b", "deepseek-v3"):
        for name, machine in MACHINES.items():
            for case, (call, guide) in CASES.items():
                seconds = best_seconds(partial(call, model, machine), 3)
                report(f"Serving, {case}, {model} on {name}", f"{seconds * 1e3:,.1f} ms", guide)


if __name__ == "__main__":
    main()
