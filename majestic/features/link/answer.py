"""The link question asked of Majestic itself: how fast must a link be to keep up with a MIND?"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from majestic.array.bandwidth import bandwidths_around
from majestic.core.settings import limits_of
from majestic.server.hardware import HARDWARE_SETTINGS
from majestic.server.result import design_of
from majestic.server.setup import Setup

BANDWIDTH = limits_of(HARDWARE_SETTINGS["bandwidth_gbps"])


class MindLink(NamedTuple):
    required_gbps: float
    """The link bandwidth from which transfer over the links takes no longer than compute."""
    bandwidth_gbps: float
    minds_on_link: int
    """On the busiest link, in the first pass."""
    utilization: float
    """The share of time spent computing, with full overlap."""
    busy_share: float
    """The same with the scenario's own overlap."""


def mind_link(setup: Setup) -> MindLink:
    design = design_of(setup.result)
    return MindLink(
        # Time on the links is inversely proportional to their bandwidth.
        required_gbps=float(setup.bandwidth_gbps * design.link_ns / design.compute_ns),
        bandwidth_gbps=setup.bandwidth_gbps,
        minds_on_link=int(min(design.full_link_tasks, design.tasks)),
        utilization=float(design.given(total_ns=design.overlapped_ns).busy_share),
        busy_share=setup.result.busy_share,
    )


def by_bandwidth(setup: Setup, mind: MindLink) -> pd.DataFrame:
    """Time spent computing, with and without overlap, in the tiling now in use."""
    rates = bandwidths_around(np.array([mind.required_gbps, mind.bandwidth_gbps]))
    rates = np.unique(rates.clip(BANDWIDTH.low, BANDWIDTH.high))
    held = setup.tiling._asdict()
    curves = setup.estimate(**held, bandwidth_gbps=rates, overlap=[[True], [False]])
    return curves.to_frame(["bandwidth_gbps", "overlap", "busy_share"])
