"""The time per token, from the times of a step and of a prefill. Nothing else works it out."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from majestic.core.checks import Floats, Values
from majestic.gpu.engine_fit import FITTED
from majestic.serving.load import Speculation

PARTS = {
    "weights": "Dense weights",
    "experts": "Experts",
    "attention": "Attention and cache",
    "routing": "Expert routing",
    "all_reduce": "All-reduces",
    "exchange": "Exchange with experts",
    "overhead": "Overhead",
    "drafting": "Drafting",
    "prefills": "Others' prefills",
}
"""The named terms of the time per token. They add up.

The first three are the step's operations. Those up to `overhead` come from each machine's
`time_between`, and are 0 on a machine that does not give them. The last two are worked out below.
"""


def decode_terms(
    step_terms: Mapping[str, Floats], speculation: Speculation, layers: Values
) -> dict[str, Floats]:
    """What decoding costs for each token that it yields. A drafted token costs one more layer."""
    layer_ns = sum(step_terms.values()) / layers
    terms = {**step_terms, "drafting": speculation.draft_tokens * layer_ns}
    return {name: ns / speculation.accepted_tokens for name, ns in terms.items()}


class Turn(NamedTuple):
    """One request, from the start of its prefill to the end of its answer."""

    tpot_ns: Floats
    prefills_ns: Floats
    """The part of `tpot_ns` that is spent waiting for others' prefills."""
    total_ns: Floats


def turn(
    decode_ns: Values,
    prefill_ns: Values,
    group_users: Values,
    output_tokens: Values,
    prefill_share: float = FITTED.prefill_share,
) -> Turn:
    """During an answer each other user of the group asks once, and its prefill holds up the rest.

    Args:
        decode_ns: The sum of `decode_terms`.
        prefill_ns: Of one prompt; 0 where other workers do the prefills.
        prefill_share: Of the wait for others' prefills, the part that follows the first token.
    """
    others_ns = np.maximum(group_users - 1, 0) * prefill_ns
    prefills_ns = prefill_share * others_ns / output_tokens
    return Turn(
        tpot_ns=decode_ns + prefills_ns,
        prefills_ns=prefills_ns,
        total_ns=prefill_ns + others_ns + output_tokens * decode_ns,
    )
