"""How fast serving is estimated: `python -m benchmarks.serving`."""

import numpy as np

from benchmarks._timing import best_seconds, report
from majestic import serving

USERS = np.arange(1, 257)
LOOPED = USERS[::16]
MACHINES = {
    "8 H100s": (serving.Node("h100_sxm", 8), "under 5 ms"),
    "the server": (serving.Server(2000), "under 200 ms"),
    "the server, split-K": (serving.Server(2000, allow_split=True), "under 200 ms"),
}


def main() -> None:
    for model in ("llama-3.1-70b", "deepseek-v3"):
        for name, (machine, guide) in MACHINES.items():

            def curve(users=USERS, model=model, machine=machine) -> object:
                return serving.estimate(model, machine, concurrency=users, weights="FP8", kv="FP8")

            loop_s = best_seconds(lambda: [curve(n) for n in LOOPED], 2) * len(USERS) / len(LOOPED)
            measured = f"{best_seconds(curve) * 1e3:.1f} ms; point by point, {loop_s * 1e3:,.0f} ms"
            report(f"Serving, 256 points, {model} on {name}", measured, guide)


if __name__ == "__main__":
    main()
