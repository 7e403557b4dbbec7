"""The one table that every workload becomes, and that every machine times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from majestic.core.checks import Floats, Values, exact_product, option
from majestic.core.dtypes import BYTES, TYPES
from majestic.core.lazy import cached_property
from majestic.server.equations import schedule
from majestic.server.inputs import INPUT_SETTINGS
from majestic.workload.caveats import Caveat
from majestic.workload.gemm import B_HOLDS, OP_KINDS, SIZES, Gemm

CHECKPOINT = "checkpoint"
WEIGHT_TYPES = (CHECKPOINT, *TYPES)
WIDTHS = np.array([BYTES[dtype] for dtype in TYPES])
"""Bytes of one number, by position in TYPES."""
DIVISIONS = ("columns", "rows", "heads", "whole")
"""How a row's B is split among devices. Each device holds all of a `whole` one."""
PARTS = ("weights", "experts", "attention")
"""The categories into which a workload's time is broken down."""


class Step(NamedTuple):
    """One forward pass: a prefill, a decode, or a prompt that is partly cached."""

    sequences: Values
    new_tokens: Values
    cached_tokens: Values
    all_logits: bool = False

    @property
    def tokens(self) -> Values:
        """The tokens that pass through the layers."""
        return self.sequences * self.new_tokens


class Types(NamedTuple):
    """The type chosen for each kind of matrix. For a model's cache, ask `Model.kv_type`."""

    weights: str
    activations: str
    kv: str

    @staticmethod
    def checked(
        weights: str = CHECKPOINT, activations: str = "BF16", kv: str = CHECKPOINT
    ) -> "Types":
        return Types(
            option("weights", weights, WEIGHT_TYPES),
            option("activations", activations, TYPES),
            option("kv", kv, WEIGHT_TYPES),
        )

    def of(self, holds: str) -> str:
        """The type for a row that names none. For a list of GEMMs, "checkpoint" means BF16."""
        dtype: str = getattr(self, holds)
        return "BF16" if dtype == CHECKPOINT else dtype


@dataclass(frozen=True, eq=False)
class Operations:
    """Columns, whose last axis is the rows; any axes before it are those of the step.

    Most are the fields of a `Gemm`, with each choice as its index among the options.
    """

    name: NDArray[np.object_]
    """For people only: nothing is timed by it."""
    m: Floats
    k: Floats
    n: Floats
    count: Floats
    repeat: Floats
    type_a: NDArray[np.intp]
    type_b: NDArray[np.intp]
    a_is_open: NDArray[np.bool_]
    """The row itself names no type for A, so a GPU's engine may narrow it to suit the weights."""
    b_holds: NDArray[np.intp]
    op_kind: NDArray[np.intp]
    unmasked_share: Floats
    b_matrices: Floats
    b_new_share: Floats
    routed_rows: Floats
    """As in `Gemm`, but 0 for None."""
    division: NDArray[np.intp]
    heads: Floats
    """For a row that divides by heads, the most parts into which its B can be cut."""
    ends_block: NDArray[np.bool_]
    """Devices that share a layer must add up their partial results after this row."""
    tokens: Floats
    """For each step, the tokens that pass through the layers; 0 for a list of GEMMs."""
    whole_resident_bytes: Floats | None = None
    """If these rows are part of a larger workload, the `resident_bytes` of all of it."""
    whole_held_bytes: Floats | None = None
    """The `held_bytes`, where memory holds more than these rows tell: an engine's whole model."""
    caveats: tuple[Caveat, ...] = ()

    @staticmethod
    def of(gemms: Sequence[Gemm], types: Types) -> "Operations":
        def column(values: Any, dtype: type = float) -> Any:
            return np.fromiter(values, dtype, len(gemms))

        open_b = {holds: types.of(holds) for holds in B_HOLDS}
        numbers = (*SIZES, "unmasked_share", "b_new_share")
        return Operations(
            name=column((g.name for g in gemms), object),
            **{name: column(getattr(g, name) for g in gemms) for name in numbers},
            type_a=column((TYPES.index(g.type_a or types.activations) for g in gemms), np.intp),
            type_b=column((TYPES.index(g.type_b or open_b[g.b_holds]) for g in gemms), np.intp),
            a_is_open=column((g.type_a is None for g in gemms), bool),
            b_holds=column((B_HOLDS.index(g.b_holds) for g in gemms), np.intp),
            op_kind=column((OP_KINDS.index(g.op_kind) for g in gemms), np.intp),
            b_matrices=column(
                g.count * g.repeat if g.b_matrices is None else g.b_matrices for g in gemms
            ),
            routed_rows=column(g.routed_rows or 0 for g in gemms),
            division=np.full(len(gemms), DIVISIONS.index("whole")),
            heads=np.ones(len(gemms)),
            ends_block=np.zeros(len(gemms), bool),
            tokens=np.zeros(()),
        )

    def given(self, **inputs: ArrayLike) -> "Operations":
        """With other values of the server's inputs in `PER_GEMM`, which broadcast, in every row."""
        columns: dict[str, Any] = {
            name: INPUT_SETTINGS[name].to_array(name, value)[..., None]
            for name, value in inputs.items()
        }
        columns["b_new_share"] = columns.pop("b_on_chip", self.b_new_share)
        b_reused = columns.pop("b_reused", self.b_reused)
        columns["b_matrices"] = columns.get("count", self.count) * self.repeat * ~b_reused
        return replace(self, **columns)

    def __len__(self) -> int:
        return len(self.name)

    def take(self, rows: slice | NDArray[np.intp]) -> "Operations":
        """Some of the rows, which are still timed as part of the whole."""
        columns = {name: getattr(self, name)[..., rows] for name in _COLUMNS}
        return replace(
            self,
            **columns,
            whole_resident_bytes=self.resident_bytes,
            whole_held_bytes=self.held_bytes,
        )

    def in_large_model(self) -> "Operations":
        """As part of a model far too large for SXM, so that each B comes from memory."""
        return replace(self, whole_resident_bytes=np.array(np.inf))

    def is_kind(self, *kinds: str) -> NDArray[np.bool_]:
        return np.array([kind in kinds for kind in OP_KINDS])[self.op_kind]

    def holds(self, what: str) -> NDArray[np.bool_]:
        return np.asarray(self.b_holds == B_HOLDS.index(what))

    def divides_by(self, division: str) -> NDArray[np.bool_]:
        return np.asarray(self.division == DIVISIONS.index(division))

    @cached_property
    def part(self) -> NDArray[np.intp]:
        """Each row's position in PARTS."""
        is_attention = self.is_kind("scores", "values", "state") | self.holds("kv")
        return np.where(is_attention, PARTS.index("attention"), self.is_kind("expert"))

    @cached_property
    def moves(self) -> tuple[Values, Values, Values]:
        """How often A, B and C each move. Fusion keeps scores where they are made."""
        b_moves = schedule.b_moves(self.op_kind, self.b_reused)
        return schedule.a_moves(self.op_kind), b_moves, schedule.c_moves(self.op_kind)

    @property
    def b_reused(self) -> NDArray[np.bool_]:
        return np.asarray(self.b_matrices == 0)

    @cached_property
    def b_bytes(self) -> Floats:
        """The size of one of a row's B matrices."""
        return np.asarray(self.k * self.n * WIDTHS[self.type_b])

    @cached_property
    def resident_bytes(self) -> Floats:
        """The weights and the cache that were there before the step, each counted once."""
        if self.whole_resident_bytes is not None:
            return self.whole_resident_bytes
        matrices = self.b_matrices * (1 - self.b_new_share) * ~self.holds("activations")
        return np.asarray((matrices * self.b_bytes).sum(axis=-1))

    @cached_property
    def held_bytes(self) -> Floats:
        """What a machine's memory must hold: all weights and cache, and the largest A and C."""
        if self.whole_held_bytes is not None:
            return self.whole_held_bytes
        is_kept = ~self.holds("activations")
        a_moves, _, c_moves = self.moves
        a_width, c_width = WIDTHS[self.type_a], np.maximum(WIDTHS[self.type_a], WIDTHS[self.type_b])
        row_bytes = a_moves * self.k * a_width + c_moves * self.n * c_width
        passing_bytes = self.count * (self.m * row_bytes + self.b_bytes * ~is_kept)
        kept_bytes = self.b_matrices * self.b_bytes * is_kept
        return np.asarray(kept_bytes.sum(axis=-1) + passing_bytes.max(axis=-1))

    @cached_property
    def filled_share(self) -> Floats:
        """The share of the `count` × m rows that hold a token rather than padding."""
        return np.where(self.routed_rows > 0, self.routed_rows / (self.m * self.count), 1.0)

    @cached_property
    def macs(self) -> NDArray[Any]:
        """Exact, over all repeats, and as a FLOP counter gives them: with no saving for a mask."""
        is_routed, counted = self.routed_rows > 0, self.repeat * ~self.is_kind("state")
        rows = np.where(is_routed, self.routed_rows, self.m), np.where(is_routed, 1, self.count)
        return exact_product(*rows, self.k, self.n, counted)

    def gemms(self) -> tuple[Gemm, ...]:
        """The rows of a single step."""
        return tuple(self._gemms())

    def _gemms(self) -> Iterator[Gemm]:
        for values in zip(*(getattr(self, name).tolist() for name in _COLUMNS), strict=True):
            row = dict(zip(_COLUMNS, values, strict=True))
            m, k, n, count, repeat = (int(row[size]) for size in SIZES)
            matrices, routed_rows = row["b_matrices"], int(row["routed_rows"])
            yield Gemm(
                name=row["name"],
                m=m,
                k=k,
                n=n,
                count=count,
                repeat=repeat,
                type_a=TYPES[row["type_a"]],
                type_b=TYPES[row["type_b"]],
                b_holds=B_HOLDS[row["b_holds"]],
                op_kind=OP_KINDS[row["op_kind"]],
                unmasked_share=row["unmasked_share"],
                b_matrices=None if matrices == count * repeat else matrices,
                b_new_share=row["b_new_share"],
                routed_rows=routed_rows if 0 < routed_rows < m * count else None,
            )


_OF_ALL_ROWS = ("tokens", "whole_resident_bytes", "whole_held_bytes", "caveats")
_COLUMNS = [field.name for field in fields(Operations) if field.name not in _OF_ALL_ROWS]
