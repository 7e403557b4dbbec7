"""Refit the serving model's coefficients, and measure its error on runs left out of the fit.

    python scripts/fit_serving.py FOLDER [--write] [--without MODEL|CHIP]

FOLDER holds runs.csv, more_runs.csv, decode_runs.csv, pool_runs.csv and, for each value of their
model column, a config as MODEL.json. The other columns are weights, kv, chip, gpus,
expert_parallel, engine, concurrency, prompt_tokens, output_tokens and tpot_ms. The workers of the
last two files run no prefills, and also have data_parallel; the last has draft_tokens.
It also holds paused_runs.csv, which scripts/check_serving.py describes.
--write replaces majestic/data/serving.json. --without fits none of one model's or chip's runs.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from majestic import workload
from majestic.core import fitting
from majestic.core.files import write_output
from majestic.gpu.engine_fit import EngineCoefficients
from majestic.serving import Node
from majestic.serving.load import Load, Speculation
from majestic.serving.node_layouts import BetweenRows, NodeLayouts
from majestic.serving.token_time import decode_terms, turn
from majestic.workload.evaluation import evaluate
from majestic.workload.on_gpu import GpuMachine, RowWork
from majestic.workload.operations import Operations, Types

SHIPPED = Path(__file__).parent.parent / "majestic" / "data" / "serving.json"
SOURCE = "Fitted to the serving runs in NVIDIA's aiconfigurator-core 0.12.0 (Apache-2.0)"
FILES = ("runs", "more_runs", "decode_runs", "pool_runs")
START = EngineCoefficients(
    trtllm_layer_ns=20e3,
    vllm_layer_ns=30e3,
    sglang_layer_ns=35e3,
    sglang_user_ns=10e3,
    vllm_latent_passes=0.1,
    fused_quantise_ns=2e3,
    routing_ns=12e3,
    cache_efficiency=0.8,
    expert_efficiency=0.95,
    expert_compute_efficiency=0.5,
    expert_padding_rows=32,
    expert_thin_side=128,
    small_ring_efficiency=0.2,
    hop_ns=3e3,
    network_hop_ns=15e3,
    exchange_ns=25e3,
    network_exchange_ns=100e3,
    prefill_share=0.9,
)
SCATTER = 0.1
"""Two engines on the same settings differ by about this much."""
R1_MOST_ACCEPTED = 2.4
"""The runs that speculate are of DeepSeek R1, whose steps yield about this with 3 drafted."""

_IS_SHARE = [name.endswith(("efficiency", "share")) for name in EngineCoefficients._fields]
_NODE = ["chip", "gpus", "engine", "expert_parallel", "data_parallel"]


def read_paused_runs(folder: Path) -> pd.DataFrame:
    """Those that kept their caches, with the number decoding as each of its users finds it."""
    rows = pd.read_csv(folder / "paused_runs.csv")
    rows = rows[rows.prompt_share_from_gpu + rows.prompt_share_from_host > 0.9]
    decoding = rows.tokens_per_s * rows.tpot_ms / 1000
    return rows.assign(
        file="paused_runs",
        decodes_only=False,
        model="deepseek-v3",
        weights="NVFP4",
        kv="FP8",
        chip="b200_sxm",
        engine="vllm",
        expert_parallel=1,
        concurrency=1 + decoding * (1 - 1 / rows.conversations),
    )


def read_runs(folder: Path) -> pd.DataFrame:
    """Each run once, less those that speculated by an unknown length."""
    files = []
    for name in FILES:
        rows = pd.read_csv(folder / f"{name}.csv")
        if name == "pool_runs":
            rows = rows.dropna(subset="draft_tokens")
        files.append(rows.assign(file=name, decodes_only=name in ("decode_runs", "pool_runs")))
    files.append(read_paused_runs(folder))
    table = pd.concat(files).fillna({"data_parallel": 1, "draft_tokens": 0, "cached_tokens": 0})
    table["rounded_ms"] = table.tpot_ms.round(2)
    # The files of decode workers give one run's lengths differently: as asked for, and as drawn.
    table["lengths"] = (table.prompt_tokens + 2 * table.output_tokens).mask(table.decodes_only)
    same_run = ["model", "weights", *_NODE, "concurrency", "draft_tokens", "lengths", "rounded_ms"]
    table = table.drop_duplicates(same_run)
    usual = Speculation.checked(table.draft_tokens.to_numpy()).accepted_tokens
    return table.assign(accepted_tokens=np.minimum(usual, R1_MOST_ACCEPTED))


class TimedSteps:
    """Many steps end to end. Their rows are timed once, and only the coefficients change."""

    def __init__(self, steps: list[tuple[NodeLayouts, Operations]]) -> None:
        work, between, repeats, lengths = [], [], [], []
        for layout, o in steps:
            work.append([x.ravel() for x in np.broadcast_arrays(*layout.work(o))])
            between.append([x.ravel() for x in np.broadcast_arrays(*layout.between_rows(o))])
            repeats.append(o.repeat.ravel())
            lengths += [len(o)] * o.tokens.size
        self.work = RowWork._make(map(np.concatenate, zip(*work, strict=True)))
        self.between = BetweenRows._make(map(np.concatenate, zip(*between, strict=True)))
        self.repeat, self.starts = np.concatenate(repeats), np.cumsum([0, *lengths[:-1]])

    def total_ns(self, fit: EngineCoefficients) -> Any:
        rows_ns = np.add.reduceat(self.work.total_ns(fit) * self.repeat, self.starts)
        return rows_ns + sum(self.between.terms(fit).values())


class Runs:
    def __init__(self, folder: Path) -> None:
        table = read_runs(folder)
        models = {name: workload.read(folder / f"{name}.json") for name in set(table.model)}
        groups, decodes, prefills = [], [], []
        for (name, weights, kv, *of_node), rows in table.groupby(
            ["model", "weights", "kv", *_NODE]
        ):
            node, users = Node(*of_node), rows.concurrency.to_numpy()
            lengths = rows[["prompt_tokens", "output_tokens", "cached_tokens"]].to_numpy().T
            load = Load(models[name], Types(weights, "BF16", kv), *lengths)
            layout = node.layouts(load)
            decode = load.decode(users, rows.draft_tokens.to_numpy())
            decodes.append((layout, decode))
            prefills.append((layout, load.prefill(layout.data_parallel, load.reused_tokens)))
            counts = layout.devices, layout.expert_parallel, layout.data_parallel
            ideal = evaluate(decode, GpuMachine(node.spec, "ideal", *counts))
            most_users = layout.memory(load).group_users * layout.data_parallel
            rows = rows.assign(
                layers=load.model.layers,
                fits=(users <= most_users[0]) | (rows.file == "paused_runs"),
                roofline_ns=ideal.total_ns / rows.accepted_tokens,
            )
            groups.append(rows)
        self.rows = pd.concat(groups, ignore_index=True)
        self.columns = {name: values.to_numpy() for name, values in self.rows.items()}
        self.decodes, self.prefills = TimedSteps(decodes), TimedSteps(prefills)
        self.measured_ns = self.columns["tpot_ms"] * 1e6

    def predicted_ns(self, fit: EngineCoefficients) -> Any:
        runs = self.columns
        speculation = Speculation(runs["draft_tokens"], runs["accepted_tokens"])
        terms = decode_terms({"step": self.decodes.total_ns(fit)}, speculation, runs["layers"])
        return turn(
            decode_ns=sum(terms.values()),
            prefill_ns=np.where(runs["decodes_only"], 0, self.prefills.total_ns(fit)),
            group_users=runs["concurrency"] / runs["data_parallel"],
            output_tokens=runs["output_tokens"],
            prefill_share=fit.prefill_share,
        ).tpot_ns

    def fitted(self, used: fitting.Mask) -> EngineCoefficients:
        # Past its memory an engine queues users, so such a run is scored but not fitted.
        used = used & self.columns["fits"]

        def log_errors(logs: np.ndarray) -> Any:
            return np.log(self.predicted_ns(EngineCoefficients(*np.exp(logs))) / self.measured_ns)[
                used
            ]

        # The pull only holds a coefficient of which the runs that are left say little.
        bounds = -np.inf, np.where(_IS_SHARE, 0, np.inf)
        solution = fitting.solve(log_errors, np.log(START), bounds, pull=0.1, scatter=SCATTER)
        return EngineCoefficients(*map(fitting.rounded, np.exp(solution.unknowns)))

    def left_out_ns(self, column: str) -> Any:
        """Each run by a fit that saw none with its value in that column."""
        labels = self.rows[column].to_numpy(str)
        return fitting.held_out(
            labels, lambda held: self.predicted_ns(self.fitted(~held))[held], len(set(labels))
        )


def sets_of(rows: pd.DataFrame) -> dict[str, Any]:
    """The rows of each line of the table of errors."""
    sets = {}
    for file in ("runs", "more_runs"):
        sets[file] = rows.file == file
        for model in sorted(set(rows.model[sets[file]])):
            sets[f"  {model} ({file})"] = sets[file] & (rows.model == model)
    sets["decode workers"] = rows.decodes_only & (rows.draft_tokens == 0)
    sets["decode workers that speculate"] = rows.draft_tokens > 0
    sets["conversations"] = rows.file == "paused_runs"
    sets["all"] = rows.tpot_ms > 0
    return sets


@fitting.one_thread()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--without", metavar="MODEL|CHIP")
    arguments = parser.parse_args()
    runs = Runs(arguments.folder)
    rows = runs.rows
    is_used = (rows.model != arguments.without) & (rows.chip != arguments.without)
    fit = runs.fitted(is_used.to_numpy())
    predictions = {
        "fitted": runs.predicted_ns(fit),
        "left_out": runs.left_out_ns("model"),
        "chip_left_out": runs.left_out_ns("chip"),
        "roofline": rows.roofline_ns.to_numpy(),
    }
    print(f"{'Median / p90 error, %':<32} {'runs':>5}", *(f"{name:>13}" for name in predictions))
    for name, at in sets_of(rows).items():
        errors = [fitting.accuracy(ns[at], runs.measured_ns[at]) for ns in predictions.values()]
        cells = (f"{e.median_error_pct:6.1f} /{e.p90_error_pct:5.1f}" for e in errors)
        print(f"{name:<32} {at.sum():>5}", *cells)

    content = {"source": SOURCE, "runs": len(rows), "chips": sorted(set(rows.chip))}
    content["coefficients"] = fit._asdict()
    for name in ("left_out", "roofline"):
        accuracy = fitting.accuracy(predictions[name], runs.measured_ns)
        content[name] = {key: fitting.rounded(value) for key, value in accuracy._asdict().items()}
    write_output(SHIPPED if arguments.write else "-", json.dumps(content, indent=2) + "\n")


if __name__ == "__main__":
    main()
