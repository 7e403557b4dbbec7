"""Refit the serving model's coefficients, and measure its error on runs left out of the fit.

    python scripts/fit_serving.py FOLDER [--write]

FOLDER holds runs.csv, more_runs.csv, decode_runs.csv and, for each value of their model column, a
config as MODEL.json. The other columns are weights, kv, chip, gpus, expert_parallel, engine,
concurrency, prompt_tokens, output_tokens and tpot_ms. The workers of decode_runs.csv run no
prefills, and also have data_parallel. --write replaces majestic/data/serving.json.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from majestic import workload
from majestic.core import fitting
from majestic.core.files import write_output
from majestic.gpu.engine_fit import Coefficients
from majestic.serving import Node
from majestic.serving.load import checked_load, others_prefills
from majestic.serving.node_layout import NodeLayout, Traffic
from majestic.workload.on_gpu import RowWork
from majestic.workload.operations import Operations, Types

SHIPPED = Path(__file__).parent.parent / "majestic" / "data" / "serving.json"
SOURCE = "Fitted to the serving runs in NVIDIA's aiconfigurator-core 0.12.0 (Apache-2.0)"
FILES = ("runs", "more_runs", "decode_runs")
START = Coefficients(
    **{"trtllm_layer_ns": 20e3, "vllm_layer_ns": 30e3, "sglang_layer_ns": 35e3},
    **{"sglang_user_ns": 10e3, "fused_quantise_ns": 2e3, "routing_ns": 12e3},
    **{"cache_efficiency": 0.8, "expert_efficiency": 0.95, "expert_compute_efficiency": 0.5},
    **{"expert_padding_rows": 32, "expert_thin_side": 128, "small_ring_efficiency": 0.2},
    **{"hop_ns": 3e3, "network_hop_ns": 15e3, "exchange_ns": 25e3, "prefill_share": 0.9},
)
SCATTER = 0.1
"""Two engines on the same settings differ by about this much."""

_SHARES = [name.endswith(("efficiency", "share")) for name in Coefficients._fields]
_NODE = ["chip", "gpus", "engine", "expert_parallel", "data_parallel"]
_COUNTS = ["concurrency", "prompt_tokens", "output_tokens"]


class Steps:
    """Many steps end to end. Their rows are timed once, and only the coefficients change."""

    def __init__(self, steps: list[tuple[NodeLayout, Operations]]) -> None:
        work, traffic, repeats, lengths = [], [], [], []
        for layout, o in steps:
            work.append([x.ravel() for x in np.broadcast_arrays(*layout.work(o)[0])])
            traffic.append(np.broadcast_arrays(*layout.traffic(o)))
            repeats.append(o.repeat.ravel())
            lengths += [len(o)] * len(o.tokens)
        self.work = RowWork(*map(np.concatenate, zip(*work, strict=True)))
        self.traffic = Traffic(*map(np.concatenate, zip(*traffic, strict=True)))
        self.repeat, self.starts = np.concatenate(repeats), np.cumsum([0, *lengths[:-1]])

    def total_ns(self, fit: Coefficients) -> Any:
        rows_ns = np.add.reduceat(self.work.total_ns(fit) * self.repeat, self.starts)
        return rows_ns + sum(self.traffic.terms(fit).values())


class Runs:
    def __init__(self, folder: Path) -> None:
        files = [pd.read_csv(folder / f"{name}.csv").assign(file=name) for name in FILES]
        table = pd.concat(files).drop_duplicates().fillna({"data_parallel": 1})
        models = {name: workload.read(folder / f"{name}.json") for name in set(table.model)}
        groups, decodes, prefills, lengths = [], [], [], 0
        for (name, weights, kv, *node), rows in table.groupby(["model", "weights", "kv", *_NODE]):
            types, counts = Types(weights, "BF16", kv), rows[_COUNTS].to_numpy().T
            load, _ = checked_load(models[name], types, *counts)
            (layout,) = Node(*node).layouts(load.model)
            prefill, which = load.prefill(layout.data_parallel)
            decodes.append((layout, load.decode))
            prefills.append((layout, prefill))
            ideal = replace(layout, basis="ideal").times(load.decode)
            found = {
                "fits": load.users <= layout.memory(load).most_users,
                "prefill": lengths + which,
                "prefills": others_prefills(load.users, layout.data_parallel, load.output_tokens),
                "roofline_ns": ideal.summed(ideal.rows.total_ns),
            }
            groups.append(rows.assign(**found))
            lengths += len(prefill.tokens)
        self.rows = rows = pd.concat(groups, ignore_index=True)
        self.decodes, self.prefills = Steps(decodes), Steps(prefills)
        self.measured_ns = rows.tpot_ms.to_numpy() * 1e6
        self.which = rows.prefill.to_numpy()
        self.waits = (rows.prefills * (rows.file != "decode_runs")).to_numpy()

    def predicted_ns(self, fit: Coefficients) -> Any:
        waits_ns = fit.prefill_share * self.waits * self.prefills.total_ns(fit)[self.which]
        return self.decodes.total_ns(fit) + waits_ns

    def fitted(self, used: fitting.Mask) -> Coefficients:
        # Past its memory an engine queues users, so such a run is scored but not fitted.
        used = used & self.rows.fits.to_numpy()

        def log_errors(logs: np.ndarray) -> Any:
            return np.log(self.predicted_ns(Coefficients(*np.exp(logs))) / self.measured_ns)[used]

        # The pull only holds a coefficient of which the runs that are left say little.
        bounds = -np.inf, np.where(_SHARES, 0, np.inf)
        solution = fitting.solve(log_errors, np.log(START), bounds, pull=0.1, scatter=SCATTER)
        return Coefficients(*map(fitting.rounded, np.exp(solution.unknowns)))

    def left_out_ns(self, column: str) -> Any:
        """Each run by a fit that saw none with its value in that column."""
        labels = self.rows[column].to_numpy(str)
        return fitting.held_out(
            labels, lambda held: self.predicted_ns(self.fitted(~held))[held], len(set(labels))
        )


@fitting.one_thread()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    runs = Runs(arguments.folder)
    rows, fit = runs.rows, runs.fitted(np.ones(len(runs.rows), bool))
    predictions = {
        "fitted": runs.predicted_ns(fit),
        "left_out": runs.left_out_ns("model"),
        "chip_left_out": runs.left_out_ns("chip"),
        "roofline": rows.roofline_ns.to_numpy(),
    }
    print(f"{'Median / p90 error, %':<32} {'runs':>5}", *(f"{name:>13}" for name in predictions))
    sets = {" ".join(key): at for key, at in rows.groupby(["file", "model"]).indices.items()}
    for name, at in (sets | rows.groupby("file").indices | {"all": rows.index}).items():
        errors = [fitting.accuracy(ns[at], runs.measured_ns[at]) for ns in predictions.values()]
        cells = (f"{e.median_error_pct:6.1f} /{e.p90_error_pct:5.1f}" for e in errors)
        print(f"{name:<32} {len(at):>5}", *cells)

    content = {"source": SOURCE, "runs": len(rows), "chips": sorted(set(rows.chip))}
    content["coefficients"] = fit._asdict()
    for name in ("left_out", "roofline"):
        accuracy = fitting.accuracy(predictions[name], runs.measured_ns)
        content[name] = {key: fitting.rounded(value) for key, value in accuracy._asdict().items()}
    write_output(SHIPPED if arguments.write else "-", json.dumps(content, indent=2) + "\n")


if __name__ == "__main__":
    main()
