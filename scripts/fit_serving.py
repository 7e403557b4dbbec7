"""Refit the serving model's coefficients, and measure its error on models left out of the fit.

    python scripts/fit_serving.py FOLDER [--write]

FOLDER holds runs.csv and, for each value of its model column, a config as MODEL.json. The other
columns are weights, kv, chip, gpus, expert_parallel, engine, concurrency, prompt_tokens,
output_tokens and tpot_ms. --write replaces majestic/data/serving.json.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from majestic import _fitting as fitting
from majestic._files import write_output
from majestic.gpu.engine_fit import Coefficients
from majestic.serving import Node
from majestic.serving.load import checked_load
from majestic.workload.evaluation import evaluate
from majestic.workload.on_gpu import GpuMachine
from majestic.workload.operations import Types

SHIPPED = Path(__file__).parent.parent / "majestic" / "data" / "serving.json"
SOURCE = "Fitted to the serving runs in NVIDIA's aiconfigurator-core 0.12.0 (Apache-2.0)"
START = Coefficients(40e3, 50e3, 70e3, 3e3, 10e3, 10, 0.7, 0.2, 0.8)
SCATTER = 0.1
"""Two engines on the same settings differ by about this much."""

_NODE = ["chip", "gpus", "engine", "expert_parallel"]
_COUNTS = ["concurrency", "prompt_tokens", "output_tokens"]


class Runs:
    """In groups that share a model and a node, each of which is one vectorised call."""

    def __init__(self, folder: Path) -> None:
        self.rows = pd.read_csv(folder / "runs.csv").drop_duplicates(ignore_index=True)
        self.measured_ns = self.rows.tpot_ms.to_numpy() * 1e6
        self.fits = np.empty(len(self.rows), bool)
        self.groups = []
        for (name, weights, kv, *node), rows in self.rows.groupby(
            ["model", "weights", "kv", *_NODE]
        ):
            counts = rows[_COUNTS].to_numpy().T
            load, _ = checked_load(folder / f"{name}.json", Types(weights, "BF16", kv), *counts)
            machine = Node(*node)
            held_bytes = load.weight_bytes + load.users * machine.user_bytes(load)
            self.fits[rows.index] = held_bytes <= machine.memory_bytes
            self.groups.append((rows.index.to_numpy(), machine, load))

    def predicted_ns(self, fit: Coefficients, wanted: fitting.Mask) -> np.ndarray:
        tpot_ns = np.empty(len(self.rows))
        for rows, node, load in self.groups:
            if wanted[rows].any():
                machine = replace(node.machine, fit=fit)
                times = (evaluate(step, machine) for step in (load.decode, load.prefill))
                tpot_ns[rows] = sum(load.per_token(*times, fit.prefill_share)[0].values())
        return tpot_ns[wanted]

    def fitted(self, used: fitting.Mask) -> Coefficients:
        # Past its memory an engine queues users, so such a run is scored but not fitted.
        used = used & self.fits

        def log_errors(logs: np.ndarray) -> np.ndarray:
            predicted_ns = self.predicted_ns(Coefficients(*np.exp(logs)), used)
            return np.log(predicted_ns / self.measured_ns[used])

        # The pull only holds a coefficient of which the runs that are left say nothing.
        solution = fitting.solve(log_errors, np.log(START), pull=0.02, scatter=SCATTER)
        return Coefficients(*map(fitting.rounded, np.exp(solution.unknowns)))

    def roofline_ns(self) -> np.ndarray:
        """One decode step at the datasheet's figures: each row's bytes or its FLOPs."""
        tpot_ns = np.empty(len(self.rows))
        for rows, node, load in self.groups:
            ideal = GpuMachine(node.spec, "ideal", node.gpus, node.expert_parallel)
            tpot_ns[rows] = evaluate(load.decode, ideal).total_ns
        return tpot_ns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    runs = Runs(arguments.folder)
    models, everything = runs.rows.model.to_numpy(str), np.ones(len(runs.rows), bool)

    fit = runs.fitted(everything)
    predictions = {
        "fitted": runs.predicted_ns(fit, everything),
        "left_out": fitting.held_out(
            models, lambda held: runs.predicted_ns(runs.fitted(~held), held), len(set(models))
        ),
        "roofline": runs.roofline_ns(),
    }
    print(f"{'Median / p90 error, %':<22} {'runs':>5}", *(f"{name:>13}" for name in predictions))
    for name, rows in [*((m, models == m) for m in np.unique(models)), ("all", everything)]:
        errors = [fitting.accuracy(ns[rows], runs.measured_ns[rows]) for ns in predictions.values()]
        cells = (f"{e.median_error_pct:6.1f} /{e.p90_error_pct:5.1f}" for e in errors)
        print(f"{name:<22} {rows.sum():>5}", *cells)

    content = {"source": SOURCE, "runs": len(models), "chips": sorted(set(runs.rows.chip))}
    content["coefficients"] = fit._asdict()
    for name in ("left_out", "roofline"):
        accuracy = fitting.accuracy(predictions[name], runs.measured_ns)
        content[name] = {key: fitting.rounded(value) for key, value in accuracy._asdict().items()}
    write_output(SHIPPED if arguments.write else "-", json.dumps(content, indent=2) + "\n")


if __name__ == "__main__":
    main()
