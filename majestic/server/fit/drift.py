"""A drift: a trend in a fit's errors, which shows an effect that the model lacks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from majestic.core.checks import Floats, option
from majestic.core.units import percent, size
from majestic.server.design import Design

Positive = Annotated[float, Field(ge=1e-40, le=1e40)]
Band = tuple[Positive, Positive]
"""The least and the most that measured / predicted should be."""


class Covariate(NamedTuple):
    words: str
    of: Callable[[Design], Floats]
    text: Callable[[float], str]
    """Words an amount of it."""
    absorbers: tuple[str, ...]
    """The inputs whose own effect grows along it, so that a wrong value could mimic a drift."""


def _count(amount: float) -> str:
    return f"{amount:,.0f}"


_SHARING = ("bandwidth_scope", "multicast")
QUANTITIES = {
    "busy_minds": Covariate("busy MINDs", lambda d: d.busy_minds, _count, (*_SHARING, "pass_ns")),
    "busy_share": Covariate(
        "the share of MINDs busy", lambda d: d.busy_minds / d.slots, percent, (*_SHARING, "pass_ns")
    ),
    "k": Covariate("K", lambda d: d.k, _count, ("rates", "pass_ns")),
    "aius": Covariate("AIUs", lambda d: d.aius, _count, (*_SHARING, "memory_gbps", "pass_ns")),
    "passes": Covariate("passes", lambda d: d.passes, _count, ("launch_ns", "pass_ns")),
    # No bytes count as one, since trends are sought against logarithms.
    "memory_bytes": Covariate(
        "bytes from memory", lambda d: np.maximum(d.memory_bytes, 1), size, ("memory_gbps",)
    ),
}
"""Those along which a drift is sought."""


def amounts_of(quantity: str, design: Design) -> Floats:
    """The quantity for each GEMM."""
    return np.broadcast_to(QUANTITIES[quantity].of(design), design.shape)


@dataclass(frozen=True)
class Drift:
    quantity: str
    """One of QUANTITIES."""
    slowdown: Positive
    """How many times as long the affected GEMMs take at the high end, beyond what is modelled."""
    low_end: Positive
    high_end: Positive
    """Most of the change comes between these two amounts of the quantity."""
    low_end_band: Band
    high_end_band: Band
    measured: tuple[Positive, Positive]
    """The least and the most of the quantity in any row. The trend may go on beyond them."""

    @property
    def words(self) -> str:
        return QUANTITIES[self.quantity].words

    def text(self, amount: float) -> str:
        return QUANTITIES[self.quantity].text(amount)

    def checked(self) -> "Drift":
        """For one that comes from a link or a file."""
        return replace(
            self,
            quantity=option("drifts", self.quantity, tuple(QUANTITIES)),
            low_end_band=(min(self.low_end_band), max(self.low_end_band)),
            high_end_band=(min(self.high_end_band), max(self.high_end_band)),
        )

    def band_at(self, amounts: Floats) -> tuple[Any, Any]:
        """Between the ends the trend's shape is unsure, so the band there spans both of theirs."""
        at_an_end = [amounts <= self.low_end, amounts >= self.high_end]
        lows, highs = zip(self.low_end_band, self.high_end_band, strict=True)
        return np.select(at_an_end, lows, min(lows)), np.select(at_an_end, highs, max(highs))
