"""Fitting the server's equations to measured times. docs/fitting.md has the method."""

from majestic.server.hardware import SCOPES
from majestic.server.inputs import EDGES

OPTIONS = {
    "bandwidth_scope": SCOPES,
    "overlap": (False, True),
    "edge": EDGES,
    "multicast": (False, True),
}
"""The readings that a fit chooses among."""
FIGURES = ("bandwidth_gbps", "launch_ns", "pass_ns")
FITTED = (*OPTIONS, *FIGURES, "rates")
