"""`estimate`: check the inputs, then time them on a node or on the server."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from majestic.core.checks import Floats, Values, refusal, spread
from majestic.gpu.engine_fit import ACCURACY, FITTED
from majestic.serving.load import PARTS, Layout, Load, checked_load, others_prefills
from majestic.serving.node import Node
from majestic.serving.server import Server
from majestic.workload.operations import CHECKPOINT, Types
from majestic.workload.timing import Workload

_BLOCK_POINTS = 4096


@dataclass(frozen=True, repr=False)
class Result:
    """Python scalars where the inputs are, and otherwise read-only arrays."""

    def to_frame(self) -> pd.DataFrame:
        """One row per point, with a column for each term."""
        columns = dict(vars(self))
        columns |= {f"{name}_ns": ns for name, ns in columns.pop("terms").items()}
        del columns["notes"]
        return pd.DataFrame({name: np.ravel(value) for name, value in columns.items()})


@dataclass(frozen=True, repr=False)
class Estimate(Result):
    """The result of `estimate`, for users who never pause."""

    concurrency: Values
    prompt_tokens: Values
    output_tokens: Values
    tpot_ns: Values
    """The time per output token of one user."""
    ttft_ns: Values
    """One prefill on an idle machine. No measurement checks it."""
    tokens_per_s: Values
    """Output tokens of all users together, with the whole time of their prefills paid."""
    fits: Values
    """Where false, the times are those of a machine with room enough, and cannot be had."""
    resident_bytes: Values
    """The weights and every user's whole cache, with the copies that GPUs must hold."""
    max_concurrency: Values
    """The most users that memory holds, in any layout; infinite where the server's is unlimited."""
    low_ns: Values
    high_ns: Values
    """A band for TPOT that held nine in ten measured runs. The server has none: NaN."""
    cached_tokens: Values
    data_parallel: Values
    """The number of data-parallel groups in the layout that was timed."""
    terms: Mapping[str, Values]
    """The parts of `tpot_ns`, in nanoseconds by name."""
    notes: tuple[str, ...]
    """What was assumed for this model and this machine."""

    def __repr__(self) -> str:
        mark = "" if np.all(self.fits) else "; NOT RUNNABLE where it does not fit"
        return f"<Estimate tpot_ns={self.tpot_ns}, fits={self.fits}{mark}>"


def estimate(
    model: Workload,
    machine: Node | Server,
    *,
    concurrency: ArrayLike = 1,
    prompt_tokens: ArrayLike = 1024,
    output_tokens: ArrayLike = 1024,
    cached_tokens: ArrayLike = 0,
    weights: str = CHECKPOINT,
    kv: str = CHECKPOINT,
) -> Estimate:
    """Serve `concurrency` users at once, each asking again as soon as it has its answer.

    Args:
        model: A preset's key, the path or bytes of a config.json, or a Model.
        concurrency, prompt_tokens, output_tokens: They broadcast as numpy does.
        cached_tokens: The start of each prompt whose cache is there already. It broadcasts too.
        weights, kv: As for `Model.gemms`.

    Raises:
        InputError: naming the field and the value that cannot be used.
    """
    types = checked_types(machine, weights, kv)
    counts = concurrency, prompt_tokens, output_tokens, cached_tokens
    load, shape = checked_load(model, types, *counts)
    found = [_in_layout(load, layout) for layout in machine.layouts(load.model)]
    most = np.array([each["max_concurrency"] for each in found])
    # The quickest layout that fits; where none does, the one that holds most.
    quickest = np.argmin([np.where(x["fits"], x["tpot_ns"], np.inf) for x in found], axis=0)
    chosen = np.where(load.users <= most.max(axis=0), quickest, most.argmax(axis=0))
    points = np.arange(len(chosen))
    figures = {name: np.array([each[name] for each in found])[chosen, points] for name in found[0]}
    low, high = ACCURACY[2:] if isinstance(machine, Node) else (math.nan, math.nan)
    figures |= {
        "concurrency": load.users.astype(np.int64),
        **load.lengths,
        "max_concurrency": most.max(axis=0),
        "low_ns": figures["tpot_ns"] * low,
        "high_ns": figures["tpot_ns"] * high,
    }
    return Estimate(**shaped(figures, shape), notes=(*load.notes(), *machine.notes(load)))


def checked_types(machine: Node | Server, weights: str, kv: str) -> Types:
    if not isinstance(machine, Node | Server):
        raise refusal("machine", "a serving.Node or a serving.Server", machine)
    return Types.checked(weights, machine.activations, kv)


def shaped(flat: Mapping[str, Any], shape: tuple[int, ...]) -> dict[str, Any]:
    """Flat arrays as a result's fields, with the parts of the time per token in `terms`."""
    fields = {name: spread(np.reshape(values, shape), shape) for name, values in flat.items()}
    terms = {name: fields.pop(name) for name in PARTS}
    return fields | {"terms": terms}


def _step_terms(load: Load, layout: Layout) -> tuple[dict[str, Floats], Floats, bool]:
    """The parts of a decode step, the time of a prefill, and whether the machine can run both."""
    points, runs = len(load.users), True
    terms, prefill_ns = {name: np.zeros(points) for name in PARTS}, np.zeros(points)
    for start in range(0, points, _BLOCK_POINTS):
        block = slice(start, start + _BLOCK_POINTS)
        part = load if points <= _BLOCK_POINTS else load.only(block)
        prompts, which = part.prefill(layout.data_parallel)
        decode, prefill = layout.times(part.decode), layout.times(prompts)
        runs &= layout.can_run(decode) and layout.can_run(prefill)
        prefill_ns[block] = prefill.total_ns[which]
        for name, ns in decode.terms.items():
            terms[name][block] = ns
    return terms, prefill_ns, runs


def _in_layout(load: Load, layout: Layout) -> dict[str, Any]:
    (terms, ttft_ns, runs), memory = _step_terms(load, layout), layout.memory(load)
    step_ns, users, output = sum(terms.values()), load.users, load.output_tokens
    others_ns = others_prefills(users, layout.data_parallel, output) * ttft_ns
    terms["prefills"] = FITTED.prefill_share * others_ns
    return terms | {
        "tpot_ns": step_ns + terms["prefills"],
        "ttft_ns": ttft_ns,
        "tokens_per_s": users * 1e9 / (step_ns + others_ns + ttft_ns / output),
        "fits": (users <= memory.most_users) & runs,
        "resident_bytes": memory.weight_bytes + users * memory.user_bytes,
        "max_concurrency": memory.most_users,
        "data_parallel": np.full(len(users), layout.data_parallel),
    }
