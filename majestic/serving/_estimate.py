"""`estimate`: check the inputs, then time them on a node or on the server."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from majestic._checks import Values, refusal, spread
from majestic.gpu.engine_fit import ACCURACY
from majestic.serving.load import PARTS, checked_load
from majestic.serving.node import Node
from majestic.serving.server import Server
from majestic.workload.evaluation import evaluate
from majestic.workload.operations import CHECKPOINT, Types
from majestic.workload.timing import Workload, runnable_times

_BLOCK_POINTS = 4096


@dataclass(frozen=True, repr=False)
class Estimate:
    """Python scalars where the three counts are, and otherwise read-only arrays."""

    concurrency: Values
    prompt_tokens: Values
    output_tokens: Values
    tpot_ns: Values
    """The time per output token of one user."""
    ttft_ns: Values
    """One prefill on an idle machine. No measurement checks it."""
    tokens_per_s: Values
    """Output tokens of all users together: concurrency / TPOT."""
    fits: Values
    """Where false, the times are those of a machine with room enough, and cannot be had."""
    resident_bytes: Values
    """The weights and every user's whole cache, with the copies that GPUs must hold."""
    max_concurrency: Values
    """The most users that memory holds; infinite where the server's is unlimited."""
    low_ns: Values
    high_ns: Values
    """A band for TPOT that held nine in ten measured runs. The server has none: NaN."""
    terms: Mapping[str, Values]
    """The parts of `tpot_ns`, in nanoseconds by name."""
    notes: tuple[str, ...]
    """What was assumed for this model and this machine."""

    def to_frame(self) -> pd.DataFrame:
        """One row per point, with a column for each term."""
        columns = {
            name: value for name, value in vars(self).items() if name not in ("terms", "notes")
        }
        columns |= {f"{name}_ns": ns for name, ns in self.terms.items()}
        return pd.DataFrame({name: np.ravel(value) for name, value in columns.items()})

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
    weights: str = CHECKPOINT,
    kv: str = CHECKPOINT,
) -> Estimate:
    """Serve `concurrency` users at once, each asking again as soon as it has its answer.

    Args:
        model: A preset's key, the path or bytes of a config.json, or a Model.
        concurrency, prompt_tokens, output_tokens: They broadcast as numpy does.
        weights, kv: As for `Model.gemms`.

    Raises:
        InputError: naming the field and the value that cannot be used.
    """
    if not isinstance(machine, Node | Server):
        raise refusal("machine", "a serving.Node or a serving.Server", machine)
    activations = machine.activations if isinstance(machine, Server) else "BF16"
    types = Types.checked(weights, activations, kv)
    load, shape = checked_load(model, types, concurrency, prompt_tokens, output_tokens)
    points, runs = math.prod(shape), True
    terms, ttft_ns = {name: np.zeros(points) for name in PARTS}, np.zeros(points)
    for start in range(0, points, _BLOCK_POINTS):
        block = slice(start, start + _BLOCK_POINTS)
        part = load.only(block)
        steps = part.decode, part.prefill
        if isinstance(machine, Node):
            step, prompt = (evaluate(o, machine.machine) for o in steps)
            found, ttft_ns[block] = part.per_token(step, prompt)
        else:
            decode, prefill = (runnable_times(o, machine.machine) for o in steps)
            found, ttft_ns[block] = part.per_token(decode, prefill)
            runs &= bool(decode.rows.fits.all() and prefill.rows.fits.all())
        for name, ns in found.items():
            terms[name][block] = ns

    tpot_ns, user_bytes = sum(terms.values()), machine.user_bytes(load)
    most = np.maximum(np.floor((machine.memory_bytes - load.weight_bytes) / user_bytes), 0)
    band = (ACCURACY.low_ratio, ACCURACY.high_ratio)
    if isinstance(machine, Server):
        band = (math.nan, math.nan)
    figures = {
        "concurrency": load.users.astype(np.int64),
        "prompt_tokens": load.prompt_tokens.astype(np.int64),
        "output_tokens": load.output_tokens.astype(np.int64),
        "tpot_ns": tpot_ns,
        "ttft_ns": ttft_ns,
        "tokens_per_s": load.users * 1e9 / tpot_ns,
        "fits": (load.users <= most) & runs,
        "resident_bytes": load.weight_bytes + load.users * user_bytes,
        "max_concurrency": most,
        "low_ns": tpot_ns * band[0],
        "high_ns": tpot_ns * band[1],
    }

    def shaped(flat: Mapping[str, ArrayLike]) -> dict[str, Values]:
        return {name: spread(np.reshape(v, shape), shape) for name, v in flat.items()}

    notes = (*load.notes(), *machine.notes(load))
    return Estimate(**shaped(figures), terms=shaped(terms), notes=notes)
