"""Checked design points: the model's inputs as arrays that broadcast together."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from majestic import _checks as checks
from majestic._checks import Floats, InputError, refusal
from majestic.server.hardware import SCOPES, VENDOR, Hardware, minds_per_scope, numbers_of
from majestic.server.rates import BYTES_PER_ELEMENT, TYPES

EDGES = ("pad", "clip")
MEMORY_GBPS_RANGE = (0.001, 1e9)

_TYPE_BYTES = np.array(list(BYTES_PER_ELEMENT.values()), dtype=np.float64)


@dataclass(frozen=True)
class Design:
    """Choices are positions in TYPES, EDGES and SCOPES. Infinity means no limit."""

    m: Floats
    k: Floats
    n: Floats
    tile_m: Floats
    tile_n: Floats
    tile_k: Floats
    type_a: NDArray[np.intp]
    type_b: NDArray[np.intp]
    aius: Floats
    count: Floats
    overlap: NDArray[np.bool_]
    edge: NDArray[np.intp]
    bandwidth_scope: NDArray[np.intp]
    memory_gbps: Floats
    hardware: Hardware

    @cached_property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "hardware"}

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return checks.common_shape(**self.arrays, **numbers_of(self.hardware))

    @cached_property
    def a_bytes(self) -> Floats:
        return _TYPE_BYTES[self.type_a]

    @cached_property
    def b_bytes(self) -> Floats:
        return _TYPE_BYTES[self.type_b]

    @cached_property
    def compute_type(self) -> NDArray[np.intp]:
        """FP8 if either operand is; it comes last in TYPES."""
        return np.maximum(self.type_a, self.type_b)

    @cached_property
    def minds_per_link(self) -> Floats:
        return np.asarray(np.choose(self.bandwidth_scope, minds_per_scope(self.hardware)), float)

    def reshaped(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Self:
        """With `change` applied to every input and hardware figure that is an array."""
        swept = {name: change(v) for name, v in numbers_of(self.hardware).items() if np.ndim(v)}
        changed: dict[str, Any] = {name: change(v) for name, v in self.arrays.items() if v.ndim}
        if swept:
            changed["hardware"] = replace(self.hardware, **swept)  # type: ignore[arg-type]
        return replace(self, **changed)


def checked_design(
    m: ArrayLike,
    k: ArrayLike,
    n: ArrayLike,
    tile_m: ArrayLike,
    tile_n: ArrayLike,
    tile_k: ArrayLike | None,
    type_a: ArrayLike,
    type_b: ArrayLike,
    aius: ArrayLike | None,
    count: ArrayLike,
    overlap: ArrayLike,
    edge: ArrayLike,
    bandwidth_scope: ArrayLike,
    memory_gbps: ArrayLike | None,
    hardware: Hardware | None,
) -> Design:
    hardware = checked_hardware(hardware)
    aius = hardware.aius_per_server if aius is None else aius
    design = Design(
        m=checks.whole("m", m),
        k=checks.whole("k", k),
        n=checks.whole("n", n),
        tile_m=checks.whole("tile_m", tile_m),
        tile_n=checks.whole("tile_n", tile_n),
        tile_k=_unless_none(tile_k, lambda given: checks.whole("tile_k", given)),
        type_a=checks.choice("type_a", type_a, TYPES),
        type_b=checks.choice("type_b", type_b, TYPES),
        aius=checks.whole("aius", aius, high=int(np.max(hardware.aius_per_server, initial=1))),
        count=checks.whole("count", count),
        overlap=checks.flag("overlap", overlap),
        edge=checks.choice("edge", edge, EDGES),
        bandwidth_scope=checks.choice("bandwidth_scope", bandwidth_scope, SCOPES),
        memory_gbps=_unless_none(
            memory_gbps, lambda given: checks.number("memory_gbps", given, *MEMORY_GBPS_RANGE)
        ),
        hardware=hardware,
    )
    _ = design.shape  # Refuses shapes that do not broadcast, before any are combined.
    for name in ("tile_m", "tile_n"):
        check_tile_side(name, getattr(design, name), hardware.tile_step)
    if np.ndim(hardware.aius_per_server):
        limit = hardware.aius_per_server
        _refuse_where(design.aius > limit, "aius", design.aius, "at most", limit)
    return design


def _unless_none(value: object, check: Callable[[object], Floats]) -> Floats:
    """None, alone or among numbers, sets no limit."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        return check(value)
    given = np.array(value, dtype=object)
    absent = np.equal(given, np.array(None))
    return np.where(absent, np.inf, check(np.where(absent, 1, given)))


def checked_hardware(hardware: Hardware | None) -> Hardware:
    if not isinstance(hardware, Hardware | None):
        raise refusal("hardware", "a Hardware", hardware)
    return hardware or VENDOR


def check_tile_side(name: str, side: ArrayLike, step: ArrayLike) -> None:
    steps = np.divide(side, step)
    _refuse_where(steps != np.floor(steps), name, side, "a multiple of", step)


def _refuse_where(
    bad: NDArray[np.bool_], name: str, values: ArrayLike, relation: str, limits: ArrayLike
) -> None:
    if bad.any():
        value, limit = (np.broadcast_to(x, bad.shape)[bad].flat[0] for x in (values, limits))
        raise refusal(name, f"{relation} {limit}", value)


def check_tile_count(tiles: Floats) -> None:
    """Beyond 2^53 a float64 no longer counts by ones."""
    most = tiles.max(initial=0)
    if most > 2**53:
        raise InputError(
            f"count × ⌈m/tile_m⌉ × ⌈n/tile_n⌉ makes {most:.4g} tiles, past the limit of 2^53. "
            "Lower count, m or n"
        )
