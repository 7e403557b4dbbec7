"""Validation shared by every model: scalars or arrays in, float64 arrays or a named error out."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from majestic.core.messages import Message, Name

Floats: TypeAlias = NDArray[np.float64]
Values: TypeAlias = Any
"""A result: a Python scalar where every input was one, otherwise an array."""

MAX_DIMENSION = 10**9

_NUMBER = re.compile(r"[+-]?(?:[1-9]\d{0,2}(?:,\d{3})+|\d+|(?=\.\d))(?:\.\d*)?(?:[eE][+-]?\d+)?")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FALSE_WORDS = ("false", "0", "no", "off")
_TRUE_WORDS = ("true", "1", "yes", "on")
_broadcast_shapes = lru_cache(maxsize=1024)(np.broadcast_shapes)


class InputError(ValueError):
    """Input that cannot be used. The message names the field or row, the value and the cause."""

    @property
    def message(self) -> Message:
        """Its text, with the settings and rows that it is about."""
        if self.args and isinstance(self.args[0], Message):
            return self.args[0]
        return Message(str(self))

    def within(self, place: str | Name) -> "InputError":
        """The same error, after the thing in which it arose, as in "Job 1: …"."""
        return InputError(Message(place, ": ", self.message))


def shown(value: object) -> str:
    """A value as a message quotes it: on one line, and short."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        value = int(value)
    if isinstance(value, int) and abs(value) >= 10**30:
        return f"{Decimal(value):.3e}"
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:59]}…"


def printable(text: str) -> str:
    """Replace terminal control codes, and characters that no encoding can hold, with `?`."""
    return _UNPRINTABLE.sub("?", text)


def refusal(field: str, requirement: str, value: object) -> InputError:
    return InputError(Message(Name(field), f" must be {requirement}; got {shown(value)}"))


def typed_number(value: object) -> float:
    """One number as a person types it (`4,096`, ` 4096 `, `4e3`); NaN for anything else."""
    if isinstance(value, str):
        text = value.strip()
        return float(text.replace(",", "")) if _NUMBER.fullmatch(text) else math.nan
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        return math.nan
    return math.inf if isinstance(value, int) and abs(value) > 10**300 else float(value)


def _as_array(field: str, value: object) -> NDArray[Any]:
    try:
        return np.asarray(value)
    except ValueError:
        raise refusal(field, "one value or a rectangular array", value) from None


def _in_range(
    field: str, value: object, low: float, high: float, requirement: str, *, integral: bool
) -> Floats:
    is_plain = type(value) is int or (type(value) is float and not integral)
    if is_plain and low <= value <= high:  # type: ignore[operator]
        return np.array(value, np.float64)  # One estimate checks dozens, and the rest is slow.
    given = _as_array(field, value)
    if given.dtype.kind in "iuf":
        # Always a copy, so that a lazy result cannot change with the caller's array.
        numbers = given.astype(np.float64)
    else:
        numbers = np.array([typed_number(item) for item in given.flat]).reshape(given.shape)
    check_fraction = integral and given.dtype.kind not in "iu"
    if numbers.size == 0 or (
        numbers.min() >= low
        and numbers.max() <= high
        and not (check_fraction and (numbers != np.floor(numbers)).any())
    ):
        return numbers
    good = (numbers >= low) & (numbers <= high)
    if integral:
        good &= numbers == np.floor(numbers)
    raise refusal(field, requirement, given[~good].flat[0])


def whole(field: str, value: object, low: int = 1, high: int = MAX_DIMENSION) -> Floats:
    """Whole numbers from `low` to `high`, as float64: exact to 2^53, and free of overflow."""
    requirement = f"a whole number from {low:,} to {high:,}"
    return _in_range(field, value, low, high, requirement, integral=True)


def one_whole(field: str, value: object, low: int = 1, high: int = MAX_DIMENSION) -> int:
    """One whole number. A plain integer skips numpy, which is slow over 100,000 rows."""
    if type(value) is int and low <= value <= high:
        return value
    checked = whole(field, value, low, high)
    if checked.ndim:
        raise refusal(field, "one whole number", value)
    return int(checked)


def number(field: str, value: object, low: float, high: float, *, or_word: str = "") -> Floats:
    """Finite numbers from `low` to `high`. A refusal also offers `or_word`, if there is one."""
    requirement = f"a number from {low:,.12g} to {high:,.12g}"
    if or_word:
        requirement += f", or {or_word}"
    return _in_range(field, value, low, high, requirement, integral=False)


def choice(field: str, value: object, options: Sequence[str]) -> NDArray[np.intp]:
    """The position in `options` of each name, whatever its letter case or padding."""
    given = _as_array(field, value)
    if given.ndim == 0:
        return np.array(_position(field, given.item(), options))
    names = given.astype(str, copy=False)
    positions = np.full(names.shape, -1)
    for position, option in enumerate(options):
        positions[names == option] = position
    odd = positions < 0
    if odd.any():
        spellings, which = np.unique(names[odd], return_inverse=True)
        positions[odd] = np.array([_position(field, name, options) for name in spellings])[which]
    return positions


def _position(field: str, name: object, options: Sequence[str]) -> int:
    folded = str(name).strip().lower()
    for position, option in enumerate(options):
        if option.lower() == folded:
            return position
    raise refusal(field, f"one of {', '.join(options)}", name)


def option(field: str, value: object, options: Sequence[str]) -> str:
    """One name, in the spelling that `options` gives it."""
    return options[_position(field, value, options)]


def flag(field: str, value: object) -> NDArray[np.bool_]:
    """Booleans, also from 0 and 1 or from words such as `true` and `off`."""
    given = _as_array(field, value)
    if given.dtype.kind == "b":
        return given.copy()
    try:
        return np.asarray(choice(field, given, _FALSE_WORDS + _TRUE_WORDS) >= len(_FALSE_WORDS))
    except InputError:
        raise refusal(field, "true or false", value) from None


def common_shape(**arrays: ArrayLike) -> tuple[int, ...]:
    """The shape that the inputs broadcast to, or an error that names those that cannot."""
    shapes = {field: shape for field, array in arrays.items() if (shape := np.shape(array))}
    try:
        return _broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{field} {shape}" for field, shape in shapes.items())
        raise InputError(f"These shapes do not broadcast together: {listed}") from None


def spread(values: ArrayLike, shape: tuple[int, ...]) -> Values:
    """A result for callers: a Python scalar for shape (), otherwise a read-only array."""
    array = np.asarray(values)
    if not shape:
        return array.item()
    if array.shape != shape:
        return np.broadcast_to(array, shape)
    view = array.view()  # A fifth of the cost of broadcasting.
    view.setflags(write=False)
    return view


def exact_product(*factors: ArrayLike) -> NDArray[Any]:
    """The product of whole numbers: int64 where that holds it, Python integers beyond."""
    arrays = [np.asarray(factor).astype(np.int64) for factor in factors]
    bound = math.prod(int(array.max(initial=1)) for array in arrays)
    kind = np.int64 if bound < 2**63 else object
    return np.asarray(math.prod(array.astype(kind, copy=False) for array in arrays), dtype=kind)
