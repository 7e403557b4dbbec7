"""What leaves the app as a file carries its basis with it."""

import pandas as pd

from majestic.kit.content import wording
from majestic.server.result import table_label
from majestic.server.setup import Setup


def basis_of(setup: Setup) -> dict[str, str]:
    """The rate table, the scope of the links and any fit that times rest on."""
    basis = {"rate_table": table_label(setup.rate_table), "bandwidth_scope": setup.bandwidth_scope}
    return basis | {"fit": wording.fitted(setup)} if setup.fit else basis


def labelled(frame: pd.DataFrame, setup: Setup) -> pd.DataFrame:
    """With its basis, unless its rows have their own."""
    return frame.assign(**{name: x for name, x in basis_of(setup).items() if name not in frame})
