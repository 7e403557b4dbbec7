"""How much one GEMM's time and bottleneck depend on each assumption."""

from typing import NamedTuple

import numpy as np

from majestic._checks import Values
from majestic.scenario.settings import Number, settings_of
from majestic.scenario.setup import Setup
from majestic.server import Estimate
from majestic.server.hardware import SCOPES

_SMOOTH = ("rate_scale", "clock_ghz", "bandwidth_gbps", "memory_gbps")
_COUNTED = ("cores_per_mind", "minds_per_hex", "hexes_per_tile", "tiles_per_aiu", "tiles_per_mind")
_PROBES, _ROUNDS = 24, 4


class Trial(NamedTuple):
    name: str
    value: float | str
    total_ns: float
    bottleneck: str
    fits: bool


class Flip(NamedTuple):
    name: str
    value: float
    bottleneck: str


def _limits(name: str) -> Number:
    setting = settings_of(Setup)[name]
    assert isinstance(setting, Number)
    return setting


def _one_at_a_time(setup: Setup, names: list[str], values: Values) -> Estimate:
    """Row i of `values` sets the figure `names[i]`; all others keep their current value."""
    mine = np.array(names)[:, None]
    varied = {name: np.where(mine == name, values, getattr(setup, name)) for name in names}
    return setup.estimate(**varied)


def _trials(name: str, values: Values, result: Estimate, row: Values) -> list[Trial]:
    columns = (values, result.total_ns[row], result.bottleneck[row], result.fits[row])
    return [Trial(name, *trial) for trial in zip(*(c.tolist() for c in columns), strict=True)]


def halved_and_doubled(setup: Setup) -> list[list[Trial]]:
    """Each assumption's two trials, the widest swing first."""
    names = [name for name in (*_SMOOTH, "sram_mib", *_COUNTED) if getattr(setup, name)]
    values = np.array([[getattr(setup, name)] for name in names]) * [0.5, 2]
    for row, limits in enumerate(map(_limits, names)):
        whole = np.ceil(values[row]) if limits.integral else values[row]
        values[row] = np.clip(whole, limits.low, limits.high)
    result = _one_at_a_time(setup, names, values)
    pairs = [_trials(name, values[row], result, row) for row, name in enumerate(names)]
    return sorted(pairs, key=lambda pair: -abs(np.log(pair[0].total_ns / pair[1].total_ns)))


def across_scopes(setup: Setup) -> list[Trial]:
    scopes = np.array(SCOPES)
    return _trials("bandwidth_scope", scopes, setup.estimate(bandwidth_scope=scopes), slice(None))


def flips(setup: Setup) -> list[Flip]:
    """For each smooth figure, the nearest value at which the bottleneck changes; nearest first."""
    names = [name for name in _SMOOTH if getattr(setup, name) for _direction in range(2)]
    near = now = np.array([getattr(setup, name) for name in names], dtype=np.float64)
    far = np.array([(_limits(name).low, _limits(name).high) for name in names[::2]]).ravel()
    rows = np.arange(len(names))
    for _ in range(_ROUNDS):
        ends = np.sort([near, far], axis=0)[:, :, None]
        probes = np.geomspace(near, far, _PROBES, axis=1).clip(*ends)
        verdicts = _one_at_a_time(setup, names, probes).bottleneck
        changed = verdicts != setup.result.bottleneck
        first = np.where(changed.any(axis=1), changed.argmax(axis=1), _PROBES - 1)
        near, far = probes[rows, np.maximum(first - 1, 0)], probes[rows, first]
    nearest: dict[str, Flip] = {}
    for row in np.argsort(np.abs(np.log(far / now)), kind="stable"):
        if changed[row].any():
            flip = Flip(names[row], float(far[row]), str(verdicts[row, first[row]]))
            nearest.setdefault(flip.name, flip)
    return list(nearest.values())
