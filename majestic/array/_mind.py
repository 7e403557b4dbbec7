"""The link question asked of Majestic itself: when does a MIND stop waiting for its tile?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from majestic._checks import Values, spread
from majestic.array._counts import require_one_case
from majestic.array._link import bandwidths_around
from majestic.server import Estimate


@dataclass(frozen=True, eq=False)
class MindLink:
    """The result of `mind_link`, for the busiest link in the first pass."""

    required_gbps: Values
    """The link bandwidth at which a pass's transfer takes no longer than its compute."""
    bandwidth_gbps: Values
    minds_on_link: Values
    utilization: Values
    """The share of time spent computing, with full overlap and no limit but the link."""

    def by_bandwidth(self) -> pd.DataFrame:
        require_one_case("by_bandwidth", np.shape(self.required_gbps))
        rates = bandwidths_around(np.array([self.required_gbps, self.bandwidth_gbps], dtype=float))
        shares = np.minimum(rates / self.required_gbps, 1)
        return pd.DataFrame({"bandwidth_gbps": rates, "utilization": shares})


def mind_link(result: Estimate) -> MindLink:
    """What the tile of a server estimate asks of its link."""
    bandwidth_gbps = result.hardware.bandwidth_gbps
    # `links_gbps` counts the links that serve the slots, and a short pass may not fill even one.
    minds = np.minimum(np.rint(result.slots * bandwidth_gbps / result.links_gbps), result.tiles)
    required_gbps = minds * result.tile_bytes / result.pass_compute_ns
    return MindLink(
        required_gbps=spread(required_gbps, result.shape),
        bandwidth_gbps=spread(bandwidth_gbps, result.shape),
        minds_on_link=spread(minds.astype(np.int64), result.shape),
        utilization=spread(np.minimum(bandwidth_gbps / required_gbps, 1), result.shape),
    )
