"""What leaves the app as a file carries its name and its basis with it."""

import pandas as pd

from majestic.kit.content import wording
from majestic.server.result import table_label
from majestic.server.setup import Setup

_OF_NO_ONE_GEMM = (
    *("workload", "step-ns", "tokens-per-s", "link", "wavefront", "convolution", "published"),
    *("hierarchy", "hardware", "readings", "figures", "calibration", "winners", "serving", "fit"),
)


def file_stem(name: str, setup: Setup) -> str:
    shape = "" if name.startswith(_OF_NO_ONE_GEMM) else f"-{setup.m}x{setup.k}x{setup.n}"
    return f"majestic-{name}{shape}"


def labelled(frame: pd.DataFrame, setup: Setup) -> pd.DataFrame:
    """With the rate table and the reading of the links that its times rest on."""
    basis = {"rate_table": table_label(setup.rate_table), "bandwidth_scope": setup.bandwidth_scope}
    if setup.fit:
        basis["fit"] = wording.fitted(setup)
    return frame.assign(**{name: value for name, value in basis.items() if name not in frame})
