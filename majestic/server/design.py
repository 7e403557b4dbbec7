"""Checked inputs of the server model, from which its equations are solved on demand."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from majestic.core.checks import Floats, InputError, common_shape, refusal, whole
from majestic.core.lazy import cached_property
from majestic.server.equations import EQUATIONS, TERMS, Equation
from majestic.server.hardware import (
    VENDOR,
    Hardware,
    checked_hardware,
    minds_per_scope,
    numbers_of,
    rate_factor,
)
from majestic.server.inputs import INPUT_SETTINGS, Inputs

_DEFAULTS = {name: s.to_array(name, getattr(Inputs, name)) for name, s in INPUT_SETTINGS.items()}


class Design:
    """Arrays that broadcast together. Any equation's name is an attribute, computed on first use.

    A choice is held as its index among the options. Infinity means no limit.
    """

    def __init__(self, values: Mapping[str, NDArray[Any]], hardware: Hardware) -> None:
        self.values, self.hardware, self.rates = values, hardware, hardware.rates
        vars(self).update(values)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    @property
    def terms(self) -> dict[str, Floats]:
        return {name: getattr(self, term.attribute) for name, term in TERMS.items()}

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return _shape_of(self.values)

    def given(self, **values: ArrayLike) -> "Design":
        """A copy in which these inputs, or results of equations, are overridden without checks.

        It keeps whatever has been solved and does not depend on them.
        """
        other, known = object.__new__(Design), vars(self).copy()
        for name in known.keys() & _depending_on(*values):
            if name not in self.values:
                del known[name]
        known["values"] = inputs = {**self.values}
        for name, value in values.items():
            known[name] = inputs[name] = np.asarray(value)
        other.__dict__ = known
        return other

    def reshaped(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> "Design":
        """With `change` applied to every value that is an array."""
        return self.given(**{name: change(v) for name, v in self.values.items() if v.ndim})


class _Unsolved:
    """An equation as an attribute. Once solved, the design's own value hides this one."""

    def __init__(self, equation: Equation) -> None:
        self.equation = equation

    def __get__(self, design: Design | None, owner: type) -> Any:
        if design is None:
            return self
        function, arguments, _, where, otherwise = self.equation
        holds: Any = getattr(design, where) if where else np.True_
        points = np.count_nonzero(holds) if holds.ndim else bool(holds)
        value: Any = function(*map(design.__getattribute__, arguments)) if points else None
        if not points or points < holds.size:
            other = (
                getattr(design, otherwise) if isinstance(otherwise, str) else np.float64(otherwise)
            )
            value = np.where(holds, value, other) if points else other
        vars(design)[function.__name__] = value
        return value


for _name, _equation in EQUATIONS.items():
    setattr(Design, _name, _Unsolved(_equation))


@lru_cache(maxsize=1024)
def _depending_on(*names: str) -> frozenset[str]:
    """All that must be worked out again when these change. What calls `given` may read anything."""
    found, size = {*names, "given", "shape"}, 0
    while size < len(found):
        size = len(found)
        found |= {n for n, e in EQUATIONS.items() if found & {*e.arguments, e.where, e.otherwise}}
        found |= {"terms" for term in TERMS.values() if term.attribute in found}
    return frozenset(found)


def _shape_of(values: Mapping[str, NDArray[Any]]) -> tuple[int, ...]:
    return common_shape(**{name: array for name, array in values.items() if array.ndim})


def _arrays_of(hardware: Hardware) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Its figures as the equations take them, and the totals that they read besides."""
    figures = {name: np.asarray(value) for name, value in numbers_of(hardware).items()}
    derived = ("minds_per_aiu", "tiles_per_hex", "sram_bytes", "sxm_mib_per_aiu")
    totals = {name: np.asarray(getattr(hardware, name)) for name in derived}
    return figures, totals | {"rate_factor": np.asarray(rate_factor(hardware))}


_VENDORS_ARRAYS = _arrays_of(VENDOR)


def checked_design(hardware: Hardware | None = None, **inputs: Any) -> Design:
    h = checked_hardware(hardware)
    aius = inputs.pop("aius", None)
    given = {name: v for name, v in inputs.items() if v is not getattr(Inputs, name)}
    values = _DEFAULTS | {name: INPUT_SETTINGS[name].to_array(name, v) for name, v in given.items()}
    figures, totals = _VENDORS_ARRAYS if h is VENDOR else _arrays_of(h)
    values |= figures
    values["aius"] = _checked_aius(aius, values["aius_per_server"])
    _shape_of(values)
    for name in ("tile_m", "tile_n"):
        check_tile_side(name, values[name], h.tile_step)
    scope, minds = values["bandwidth_scope"], minds_per_scope(h)
    values["minds_per_link"] = np.asarray(np.choose(scope, minds) if scope.ndim else minds[scope])
    return Design(values | totals, h)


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
    _refuse_where(np.remainder(side, step) != 0, name, side, "a multiple of", step)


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
