"""Where the server's peak goes, cause by cause."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from majestic.core.checks import Values
from majestic.core.units import percent, sig
from majestic.kit.charts import marks
from majestic.kit.charts.chart import BOTTLENECK, COMPUTE, IDLE, Chart
from majestic.server import Estimate
from majestic.server.equations import BOTTLENECKS

_CAUSES = {"idle": "Idle MINDs", "padding": "Padding", "rate": "Short K"}
_LOSSES = {"idle": "idle MINDs cost", "padding": "padding costs", "rate": "a short K costs"}


def peak_factors(result: Estimate, losses: Mapping[str, float]) -> dict[str, Values]:
    """The share of the peak that is left after each cause in turn, as columns."""
    left = np.cumprod(list(losses.values()))
    columns = {"cause": list(map(_cause, losses)), "factor": list(losses.values())}
    return columns | {"share_left": left, "tflops": left * result.peak_tflops}


def _cause(name: str) -> str:
    return _CAUSES.get(name) or f"Waiting on {BOTTLENECKS[name]}"


def slowdown(factor: float) -> str:
    """What it costs to keep only this share of the speed."""
    return "no loss" if factor > 0.995 else f"{sig(1 / factor)}× slower"


def peak_chart(result: Estimate, losses: Mapping[str, float], footnote: Sequence[str]) -> Chart:
    steps = peak_factors(result, losses)
    left = np.r_[1, steps["share_left"], result.utilization]
    lost = np.r_[0, -np.diff(left)]
    labels = ["Peak", *steps["cause"], "Achieved"]
    texts = [
        f"  {sig(result.peak_tflops)} TFLOP/s",
        *(f"  {slowdown(factor)}" for factor in steps["factor"]),
        f"  {percent(result.utilization)}",
    ]
    first = next(iter(losses))
    worst = _LOSSES.get(first) or f"waiting on {BOTTLENECKS[first]} costs"
    y = list(range(len(labels)))
    colors = [IDLE, *(BOTTLENECK.get(cause, IDLE) for cause in losses), IDLE]
    traces = [
        marks.bars("", left, y, COMPUTE),
        marks.bars("", lost, y, colors),
        marks.words(left + lost, y, texts),
    ]
    xaxis = marks.share_axis("Share of peak") | {"range": [0, 1.01]}
    layout = {"barmode": "stack", "xaxis": xaxis, **marks.rows(labels, r=120)}
    return Chart(
        "peak",
        f"{percent(result.utilization)} of the peak is reached; {worst} most",
        traces,
        layout,
        lambda: pd.DataFrame(steps),
        footnote,
        subtitle="Blue is what is left after each loss",
    )
