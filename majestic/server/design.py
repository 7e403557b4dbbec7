"""Checked inputs of the server model, from which its equations are solved on demand."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from majestic.core.checks import Floats, InputError, common_shape, refusal, whole
from majestic.core.lazy import cached_property
from majestic.server.equations import EQUATIONS, TERMS
from majestic.server.hardware import (
    Hardware,
    checked_hardware,
    minds_per_scope,
    numbers_of,
    rate_factor,
)
from majestic.server.inputs import INPUT_SETTINGS, Inputs

_DEFAULTS = {name: s.to_array(name, getattr(Inputs, name)) for name, s in INPUT_SETTINGS.items()}
_DERIVED_FIGURES = ("minds_per_aiu", "tiles_per_hex", "sram_bytes", "sxm_mib_per_aiu")


class Design:
    """Arrays that broadcast together. Any equation's name is an attribute, computed on first use.

    A choice is held as its index among the options. Infinity means no limit.
    """

    def __init__(self, values: Mapping[str, NDArray[Any]], hardware: Hardware) -> None:
        self.values, self.hardware, self.rates = values, hardware, hardware.rates
        vars(self).update(values)

    def __getattr__(self, name: str) -> Any:
        if name not in EQUATIONS:
            raise AttributeError(name)
        value = vars(self)[name] = self._solved(name)
        return value

    def _solved(self, name: str) -> Any:
        function, arguments, _, where, otherwise = EQUATIONS[name]
        holds: Any = getattr(self, where) if where else True
        points = np.count_nonzero(holds) if where else 1
        if points:
            value = function(*[getattr(self, argument) for argument in arguments])
            if not where or points == holds.size:
                return value
        other = getattr(self, otherwise) if isinstance(otherwise, str) else np.float64(otherwise)
        return np.where(holds, value, other) if points else other

    @property
    def terms(self) -> dict[str, Floats]:
        return {name: getattr(self, term.attribute) for name, term in TERMS.items()}

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return _shape_of(self.values)

    def given(self, **values: ArrayLike) -> "Design":
        """A copy in which these inputs, or results of equations, are overridden without checks."""
        given = {name: np.asarray(value) for name, value in values.items()}
        return Design({**self.values, **given}, self.hardware)

    def reshaped(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> "Design":
        """With `change` applied to every value that is an array."""
        return self.given(**{name: change(v) for name, v in self.values.items() if v.ndim})


def _shape_of(values: Mapping[str, NDArray[Any]]) -> tuple[int, ...]:
    return common_shape(**{name: array for name, array in values.items() if array.ndim})


def checked_design(hardware: Hardware | None = None, **inputs: Any) -> Design:
    h = checked_hardware(hardware)
    aius = inputs.pop("aius", None)
    given = {name: v for name, v in inputs.items() if v is not getattr(Inputs, name)}
    values = _DEFAULTS | {name: INPUT_SETTINGS[name].to_array(name, v) for name, v in given.items()}
    values |= {name: np.asarray(figure) for name, figure in numbers_of(h).items()}
    values["aius"] = _checked_aius(aius, values["aius_per_server"])
    _shape_of(values)
    for name in ("tile_m", "tile_n"):
        check_tile_side(name, values[name], h.tile_step)
    scope_minds = np.choose(values["bandwidth_scope"], minds_per_scope(h))
    derived = {name: getattr(h, name) for name in _DERIVED_FIGURES}
    return Design(values, h).given(
        **derived, minds_per_link=scope_minds, rate_factor=rate_factor(h)
    )


def _checked_aius(given: object, most: NDArray[Any]) -> Floats:
    """None, alone or in an array, means all of the server's AIUs."""
    if given is None:
        return most.astype(np.float64)
    absent = np.equal(np.array(given, dtype=object), np.array(None))
    numbers = np.where(absent, 1, np.array(given, dtype=object)) if absent.any() else given
    aius = whole("aius", numbers, high=int(most.max(initial=1)))
    common_shape(aius=aius, aius_per_server=most)
    _refuse_where(aius > most, "aius", aius, "at most", most)
    return np.where(absent, most, aius)


def check_tile_side(name: str, side: ArrayLike, step: ArrayLike) -> None:
    steps = np.divide(side, step)
    _refuse_where(steps != np.floor(steps), name, side, "a multiple of", step)


def _refuse_where(
    bad: NDArray[np.bool_], name: str, values: ArrayLike, relation: str, limits: ArrayLike
) -> None:
    if bad.any():
        value, limit = (np.broadcast_to(x, bad.shape)[bad].flat[0] for x in (values, limits))
        raise refusal(name, f"{relation} {limit}", value)


def check_task_count(tasks: Floats) -> None:
    """Beyond 2^53 a float64 no longer counts by ones."""
    most = tasks.max(initial=0)
    if most > 2**53:
        raise InputError(
            f"count × ⌈m/tile_m⌉ × ⌈n/tile_n⌉ × slices makes {most:.4g} tiles, past the limit of "
            "2^53. Lower count, m or n"
        )
