"""How many of a sparse layer's experts a step touches."""

import numpy as np
from numpy.typing import ArrayLike

from majestic.core.checks import Values

EXPERT_EVENNESS = 0.8
"""The shape of the gamma distribution of the experts' popularity; large is even.

It is the value that suited the measured runs of docs/serving-accuracy.md.
"""


def experts_reached(count: int, per_token: int, tokens: ArrayLike) -> Values:
    """The expected number, to the nearest whole expert.

    Some experts are more popular than others, so it is fewer than even chance would reach.
    """
    chance = per_token / count
    spread = (1 + np.subtract(tokens, 1.0) * chance / EXPERT_EVENNESS) ** -EXPERT_EVENNESS
    reached = np.rint(count * (1 - (1 - chance) * spread))
    return reached if np.ndim(reached) else int(reached)
