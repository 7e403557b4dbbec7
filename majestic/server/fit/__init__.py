"""Fitting the server's equations to measured times. docs/fitting.md has the method.

`api.py` runs the steps, each of which has a file:

    _timed_rows   reads the table, and completes it from the scenario
    problem       fits the figures under one combination of assumptions
    ranking       does so for every combination
    selection     chooses one, and says what the rows leave undecided
    intervals     finds how far each figure could move
    plan          lists what to measure
    record        is what a scenario keeps of the result
"""

from majestic.server.hardware import SCOPES
from majestic.server.inputs import EDGES

OPTIONS = {
    "bandwidth_scope": SCOPES,
    "overlap": (False, True),
    "edge": EDGES,
    "multicast": (False, True),
}
"""The assumptions that the vendor leaves open, and the values that each may take."""
BANDWIDTHS = ("bandwidth_gbps", "memory_gbps")
COSTS = ("launch_ns", "pass_ns")
FIGURES = (*BANDWIDTHS, *COSTS)
FITTED = (*OPTIONS, *FIGURES, "rates")
