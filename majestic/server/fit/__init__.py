"""Fitting the server's equations to measured times. docs/fit-method.md has the method.

`api.py` reads the table, and `findings.py` runs the steps. Each of these has a file:

    problem     fits the figures under one combination of assumptions
    ranking     does so for every combination
    trends      looks for drifts in the errors, and ranks again with a ramp for each
    selection   chooses one, and says what the rows leave undecided
    intervals   finds how far each figure could move
    band        finds how far predictions are from rows that the fit has not seen

`plan.py` lists what to measure. `record.py` and `drift.py` are what a scenario keeps of a result.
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
FEW_GEMMS = 20
"""With fewer distinct GEMMs, no drift is sought, and the band is widened."""
