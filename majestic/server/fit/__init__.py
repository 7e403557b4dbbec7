"""Fitting the server's equations to measured times. docs/fitting.md has the method."""

from majestic.server.hardware import SCOPES
from majestic.server.inputs import EDGES

OPTIONS = {
    "bandwidth_scope": SCOPES,
    "overlap": (False, True),
    "edge": EDGES,
    "multicast": (False, True),
}
"""The inputs that the vendor leaves open. One value for each of them is called a reading."""
BANDWIDTHS = ("bandwidth_gbps", "memory_gbps")
FIGURES = (*BANDWIDTHS, "launch_ns", "pass_ns")
FITTED = (*OPTIONS, *FIGURES, "rates")
