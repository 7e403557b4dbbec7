"""How a function becomes an equation, an attribute of the result, or a term of the time."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Flags: TypeAlias = NDArray[np.bool_]
Function = TypeVar("Function", bound=Callable[..., Any])
Report: TypeAlias = Callable[[Any], Any]


class Equation(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[str, ...]
    report: Report | None
    where: str | None
    otherwise: str | float


class Term(NamedTuple):
    """One part of the time. Its equation, and its attribute of the result, is `<name>_ns`."""

    name: str
    label: str
    overlaps: bool
    """With `overlap`, only the longest of such terms counts. All others always add."""
    method: str
    """The equation in words. Each `{quantity}` is filled in with a scenario's number."""

    @property
    def attribute(self) -> str:
        return f"{self.name}_ns"


EQUATIONS: dict[str, Equation] = {}
TERMS: dict[str, Term] = {}
BOTTLENECKS = {"memory": "memory"}
"""The words for each value of `bottleneck`: the name of each term, and memory."""


def equation(
    report: Report | None = None, *, where: str | None = None, otherwise: str | float = 0.0
) -> Callable[[Function], Function]:
    """Register an equation. With `report`, it is also a result's attribute, column and JSON key.

    `where` names a flag. Elsewhere the value is `otherwise`, a number or another quantity, and a
    design in which the flag is nowhere set computes neither the function nor its arguments.
    """

    def register(function: Function) -> Function:
        arguments = tuple(inspect.signature(function).parameters)
        EQUATIONS[function.__name__] = Equation(function, arguments, report, where, otherwise)
        return function

    return register


def term(
    label: str, method: str, *, overlaps: bool = False, **condition: Any
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        name = function.__name__.removesuffix("_ns")
        TERMS[name], BOTTLENECKS[name] = Term(name, label, overlaps, method), label.lower()
        return equation(plain, **condition)(function)

    return register


def plain(values: Any) -> Any:
    return values


def whole(values: Any) -> Any:
    """As int64 where that holds them, and as Python integers beyond."""
    values = np.asarray(values)
    if values.max(initial=0) < 2**63:
        return values.astype(np.int64)
    return np.asarray(np.frompyfunc(int, 1, 1)(values), dtype=object)


def share(values: Any) -> Any:
    """Capped at 1, which rounding could otherwise exceed."""
    return np.minimum(values, 1.0)


def named(names: Sequence[str]) -> Report:
    return lambda positions: np.array(names)[positions]
