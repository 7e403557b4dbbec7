"""`estimate`: time a stated number of users, on one worker that is the whole machine."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from majestic.core.checks import Floats, InputError, Values, common_shape, whole
from majestic.serving._distinct import distinct
from majestic.serving._result import (
    ServingResult,
    flattened,
    require_machine,
    shaped,
    whole_lengths,
)
from majestic.serving.load import MAX_USERS, Load, Speculation, checked_lengths, servable
from majestic.serving.machine import Layouts
from majestic.serving.node import Band, Node, band
from majestic.serving.server import Server
from majestic.serving.token_time import PARTS, decode_terms, turn
from majestic.workload.operations import CHECKPOINT, Types
from majestic.workload.timing import Workload

MAX_POINTS = 10**6
MAX_LENGTHS = 10**4

_BLOCK_POINTS = 2048


@dataclass(frozen=True, repr=False)
class Estimate(ServingResult):
    """The result of `estimate`, for users who never pause."""

    concurrency: Values
    prompt_tokens: Values
    output_tokens: Values
    tpot_ns: Values
    """The time per output token of one user."""
    ttft_ns: Values
    """One prefill on an idle machine."""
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
    draft_tokens: Values
    accepted_tokens: Values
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
    draft_tokens: ArrayLike = 0,
    accepted_tokens: ArrayLike | None = None,
    weights: str = CHECKPOINT,
    kv: str = CHECKPOINT,
) -> Estimate:
    """Serve `concurrency` users at once, each asking again as soon as it has its answer.

    All the numbers broadcast, as numpy's do.

    Args:
        model: A preset's key, the path or bytes of a config.json, or a Model.
        cached_tokens: The start of each prompt whose cache is there already.
        draft_tokens: The tokens that a draft head guesses for each step.
        accepted_tokens: What a step then yields, on average. None is what is usual.
        weights, kv: As for `Model.gemms`.

    Raises:
        InputError: naming the field and the value that cannot be used.
    """
    require_machine("machine", machine)
    types = Types.checked(weights, machine.activations, kv)
    model = servable(model)
    lengths = checked_lengths(prompt_tokens, output_tokens, cached_tokens)
    inputs = {
        "concurrency": whole("concurrency", concurrency, high=MAX_USERS),
        **lengths,
        **Speculation.checked(draft_tokens, accepted_tokens)._asdict(),
    }
    shape = common_shape(**inputs)
    points, length_sets = math.prod(shape), math.prod(common_shape(**lengths))
    if points > MAX_POINTS or length_sets > MAX_LENGTHS:
        raise InputError(
            f"The limit is {MAX_POINTS:,} points, of {MAX_LENGTHS:,} pairs of prompt_tokens and "
            f"output_tokens; got {points:,}, of {length_sets:,}"
        )
    flat = flattened(inputs, shape)
    load = Load(model, types, flat["prompt_tokens"], flat["output_tokens"], flat["cached_tokens"])

    layouts, blocks = machine.layouts(load), []
    for start in range(0, max(points, 1), _BLOCK_POINTS):
        block = slice(start, start + _BLOCK_POINTS)
        speculation = Speculation(flat["draft_tokens"][block], flat["accepted_tokens"][block])
        found = _in_each_layout(layouts, load.only(block), flat["concurrency"][block], speculation)
        blocks.append(_in_best_layout(found))
    figures = {name: np.concatenate([each[name] for each in blocks]) for name in blocks[0]}

    ratios = band(model) if isinstance(machine, Node) else Band(math.nan, math.nan)
    figures |= whole_lengths(flat) | {
        "concurrency": flat["concurrency"].astype(np.int64),
        "draft_tokens": flat["draft_tokens"].astype(np.int64),
        "accepted_tokens": flat["accepted_tokens"],
        "low_ns": figures["tpot_ns"] * ratios.low,
        "high_ns": figures["tpot_ns"] * ratios.high,
    }
    return Estimate(**shaped(figures, shape), notes=(*load.notes(), *machine.notes(load)))


def _in_each_layout(
    layouts: Layouts, load: Load, users: Floats, speculation: Speculation
) -> dict[str, Any]:
    """Each figure has a row for each layout, and a column for each point."""
    groups, memory = layouts.data_parallel, layouts.memory(load)
    step = layouts.times(load.decode(users, speculation.draft_tokens))
    terms = decode_terms(step.terms, speculation, load.model.layers)

    positions, which = distinct(load.prompt_tokens, load.cached_tokens)
    prompts = load.only(positions)
    prefill = layouts.times(prompts.prefill(groups, prompts.reused_tokens))
    prefill_ns = np.asarray(sum(prefill.terms.values()))[:, which]

    each = turn(sum(terms.values()), prefill_ns, users / groups, load.output_tokens)
    most_users = memory.group_users * groups
    figures = {
        **dict.fromkeys(PARTS, 0.0),
        **terms,
        "prefills": each.prefills_ns,
        "tpot_ns": each.tpot_ns,
        "ttft_ns": prefill_ns,
        "tokens_per_s": users * load.output_tokens * 1e9 / each.total_ns,
        "fits": (users <= most_users) & step.runs & prefill.runs,
        "resident_bytes": memory.weight_bytes + users * memory.user_bytes,
        "max_concurrency": most_users,
        "data_parallel": groups.astype(np.int64),
    }
    return {name: np.broadcast_to(values, prefill_ns.shape) for name, values in figures.items()}


def _in_best_layout(figures: dict[str, Any]) -> dict[str, Any]:
    """The quickest layout that fits; where none does, the one that holds most."""
    fits, most_users = figures["fits"], figures["max_concurrency"]
    quickest = np.where(fits, figures["tpot_ns"], np.inf).argmin(axis=0)
    chosen = np.where(fits.any(axis=0), quickest, most_users.argmax(axis=0))
    best = {name: values[chosen, np.arange(len(chosen))] for name, values in figures.items()}
    return best | {"max_concurrency": most_users.max(axis=0)}
