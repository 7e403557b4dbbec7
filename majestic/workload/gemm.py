"""A named GEMM, and a list of them as a file gave it."""

import re
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass

from majestic.core.checks import (
    MAX_DIMENSION,
    InputError,
    number,
    one_whole,
    option,
    printable,
    refusal,
    shown,
)
from majestic.core.dtypes import TYPES
from majestic.core.files import unguarded
from majestic.server import inputs

SIZES = ("m", "k", "n", "count", "repeat")
OPERAND_TYPES = ("type_a", "type_b")
WARNING = "Warning: "
"""Begins a note on something that may make the total wrong."""
B_HOLDS = ("weights", "kv", "activations")
OP_KINDS = tuple(inputs.OP_KINDS)
ORIGINS = ("table", "graph", "trace", "report")

_LONGEST_DEVICE = 60
_GAP = re.compile(r"(?:\x1b\[[\d;]*m|[\s\x00-\x1f\x7f-\x9f])+")


def gemm_error(name: str, cause: object) -> InputError:
    return InputError(f"GEMM {shown(name)}: {cause}")


def _tidy(name: str) -> str:
    """One line with no terminal codes, unchanged by being written to CSV and read back."""
    return unguarded(printable(_GAP.sub(" ", name)).strip()).strip()


@dataclass(frozen=True, slots=True)
class Gemm:
    """A[m×k] × B[k×n].

    `count` of them share passes, as attention heads do; that group runs `repeat` times in turn,
    as layers do. A type of None leaves the choice to the caller of `estimate`, whose
    `weights`, `kv` or `activations` applies to B as `b_holds` says. `measured_ns` is the time
    that the user's own machine took for all of them.
    """

    name: str
    m: int
    k: int
    n: int
    count: int = 1
    repeat: int = 1
    type_a: str | None = None
    type_b: str | None = None
    b_holds: str = "weights"
    measured_ns: float | None = None
    _: KW_ONLY
    op_kind: str = "gemm"
    unmasked_share: float = 1.0
    """The part of the work that a mask or a window leaves. `macs` counts all of it."""
    b_matrices: float | None = None
    """How many different k × n matrices memory holds for this row; None is `count` × `repeat`.

    It is fewer where steps use the same weights again, and more where some experts stand idle.
    Rows that use the same matrices each give their share, which may be a fraction.
    0 means that B is the previous row's, and is not read again.
    """
    b_new_share: float = 0.0
    """The part of a cache that this same step has made, as a prefill does its keys and values."""
    routed_rows: int | None = None
    """The rows of all `count` experts together, where some have fewer than m."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not (name := _tidy(self.name)):
            raise refusal("A GEMM's name", "some text", self.name)
        object.__setattr__(self, "name", name)
        try:
            for field in SIZES:
                object.__setattr__(self, field, one_whole(field, getattr(self, field)))
            for field in OPERAND_TYPES:
                if (dtype := getattr(self, field)) is not None:
                    object.__setattr__(self, field, option(field, dtype, TYPES))
            object.__setattr__(self, "b_holds", option("b_holds", self.b_holds, B_HOLDS))
            if self.measured_ns is not None:
                self._check_number("measured_ns", 1e-3, 1e18)
            self._check_behaviour()
        except InputError as error:
            raise gemm_error(self.name, error) from None

    def _check_behaviour(self) -> None:
        """Default values skip the checks, which are slow over 100,000 rows."""
        if self.op_kind != "gemm":
            object.__setattr__(self, "op_kind", option("op_kind", self.op_kind, OP_KINDS))
        for field, low, default in (("unmasked_share", 1e-12, 1.0), ("b_new_share", 0, 0.0)):
            if type(share := getattr(self, field)) is not float or share != default:
                self._check_number(field, low, 1)
        if self.b_matrices is not None:
            self._check_number("b_matrices", 0, MAX_DIMENSION**2)
        if self.routed_rows is not None:
            rows = one_whole("routed_rows", self.routed_rows, high=self.m * self.count)
            object.__setattr__(self, "routed_rows", rows)

    def _check_number(self, field: str, low: float, high: float) -> None:
        checked = number(field, getattr(self, field), low, high)
        if checked.size != 1:
            raise refusal(field, "one number", getattr(self, field))
        object.__setattr__(self, field, checked.item())

    @property
    def macs(self) -> int:
        """Of all `count` × `repeat` GEMMs, as a FLOP counter gives them."""
        rows = 0 if self.op_kind == "state" else self.routed_rows or self.m * self.count
        return rows * self.k * self.n * self.repeat


@dataclass(frozen=True)
class Layers:
    """The GEMMs of a file, with a note on each thing in it that was skipped or interpreted."""

    gemms: tuple[Gemm, ...]
    notes: tuple[str, ...] = ()
    origin: str = "table"
    """The kind of file: one of `ORIGINS`."""
    device: str = ""
    """What the file says that the rows' times were measured on."""
    uncounted: tuple[str, ...] = ()
    """A phrase for each piece of work in the file that could not be turned into GEMMs."""

    def __post_init__(self) -> None:
        if not isinstance(self.gemms, Iterable):
            raise refusal("A list of GEMMs", "a sequence of Gemm", self.gemms)
        object.__setattr__(self, "gemms", tuple(self.gemms))
        object.__setattr__(self, "notes", tuple(self.notes))
        object.__setattr__(self, "uncounted", tuple(self.uncounted))
        object.__setattr__(self, "origin", option("origin", self.origin, ORIGINS))
        if not isinstance(self.device, str):
            raise refusal("device", "some text", self.device)
        object.__setattr__(self, "device", _tidy(self.device[:_LONGEST_DEVICE]))
        if not self.gemms:
            raise InputError("A list of GEMMs needs at least one")
        for position, gemm in enumerate(self.gemms, start=1):
            if not isinstance(gemm, Gemm):
                raise refusal(f"Item {position} of the list", "a Gemm", gemm)
