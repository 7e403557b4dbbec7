"""A fit's evidence, as the tables of a `Fit`."""

import numpy as np
import pandas as pd

from majestic.core.dtypes import TYPES
from majestic.core.fitting import accuracy, rounded
from majestic.server.fit import FIGURES
from majestic.server.fit._unknowns import Trial, packed
from majestic.server.fit.selection import Selection

_MOST_ODDS = 1e12


def assumptions_table(selection: Selection) -> pd.DataFrame:
    model = selection.problem.model

    def p90_error_pct(trial: Trial) -> float:
        predicted_ns = model.measured_ns * np.exp(model.errors(trial))
        return rounded(accuracy(predicted_ns, model.measured_ns).p90_error_pct)

    return pd.DataFrame(
        {
            "input": name,
            "value": selection.chosen.assumptions[name],
            "runner_up": other.trial.assumptions[name],
            "odds": rounded(np.exp(min(other.log_odds, np.log(_MOST_ODDS)))),
            "p90_error_pct": p90_error_pct(selection.chosen),
            "runner_up_p90_error_pct": p90_error_pct(other.trial),
        }
        for name, other in selection.runners_up.items()
    )


def figures_table(selection: Selection) -> pd.DataFrame:
    """A row for each figure that was not held, and for each type's rate at each knot."""
    model, (low, high) = selection.problem.model, selection.intervals
    curves, names = model.curves, (*FIGURES, "rates")
    labels: list[tuple[str, str | None, float | None]] = [(name, None, None) for name in FIGURES]
    labels += [("rates", TYPES[dtype], k) for dtype in curves.types for k in curves.knots]
    table = pd.DataFrame(labels, columns=["input", "type", "k"]).astype({"k": "Int64"})
    table["value"] = packed(model.figures(selection.chosen.unknowns), names)
    table["low"] = packed(model.figures(low), names)
    table["high"] = packed(model.figures(high), names)
    # A figure that the rows let run to its limit has no bound on that side.
    table.loc[np.isclose(packed(high, names), packed(model.high, names)), "high"] = np.inf
    return table[table["input"].isin(model.free)].reset_index(drop=True)
