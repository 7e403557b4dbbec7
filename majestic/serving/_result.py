"""What the results of `estimate` and `capacity` have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from majestic.core.checks import Floats, refusal, spread
from majestic.serving.load import require_at_most
from majestic.serving.node import Node
from majestic.serving.server import Server
from majestic.serving.token_time import PARTS


@dataclass(frozen=True, repr=False)
class ServingResult:
    """Python scalars where the inputs are, and otherwise read-only arrays."""

    def to_frame(self) -> pd.DataFrame:
        """One row per point, with a column for each term."""
        columns = dict(vars(self))
        columns |= {f"{name}_ns": ns for name, ns in columns.pop("terms").items()}
        del columns["notes"]
        return pd.DataFrame({name: np.ravel(value) for name, value in columns.items()})


def require_machine(name: str, machine: object) -> None:
    if not isinstance(machine, Node | Server):
        raise refusal(name, "a serving.Node or a serving.Server", machine)


def flattened(inputs: Mapping[str, Floats], shape: tuple[int, ...]) -> dict[str, Floats]:
    """Each input with a value for every point, after the checks that take two of them."""
    flat = {name: np.broadcast_to(values, shape).ravel() for name, values in inputs.items()}
    require_at_most("cached_tokens", flat["cached_tokens"], flat["prompt_tokens"], "prompt_tokens")
    if "draft_tokens" in flat:
        verified = 1 + flat["draft_tokens"]
        require_at_most("accepted_tokens", flat["accepted_tokens"], verified, "1 + draft_tokens")
    return flat


def whole_lengths(flat: Mapping[str, Floats]) -> dict[str, Any]:
    names = ("prompt_tokens", "output_tokens", "cached_tokens")
    return {name: flat[name].astype(np.int64) for name in names}


def shaped(flat: Mapping[str, Any], shape: tuple[int, ...]) -> dict[str, Any]:
    """Flat arrays as a result's fields, with the parts of the time per token in `terms`."""
    fields = {name: spread(np.reshape(values, shape), shape) for name, values in flat.items()}
    terms = {name: fields.pop(name) for name in PARTS}
    return fields | {"terms": terms}
