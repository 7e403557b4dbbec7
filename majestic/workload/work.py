"""The work to be timed: a model's step, a file's rows, or one GEMM as a table of one row."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from majestic.core.checks import Values
from majestic.core.lazy import cached_property
from majestic.workload.caveats import Caveat, caveats_in
from majestic.workload.gemm import WARNING, Gemm, Layers
from majestic.workload.model import Model, step_of
from majestic.workload.operations import CHECKPOINT, Operations, Step, Types


class Footprint(NamedTuple):
    """The parts of what memory holds. `Operations.held_bytes` is the whole."""

    weight_bytes: int
    """Of all GEMMs."""
    active_weight_bytes: int
    """Those that this step reads: of the experts, only the ones that its tokens reach."""
    kv_bytes: int
    state_bytes: int
    """Of recurrent layers."""


@dataclass(frozen=True, eq=False)
class Work:
    """A list of GEMMs has its own sizes, and uses only the types, where a row names none."""

    source: Model | Layers
    phase: str = "prefill"
    batch: int = 1
    tokens: int = 128
    logits: str = "last"
    weights: str = CHECKPOINT
    activations: str = "BF16"
    kv: str = CHECKPOINT
    in_large_model: bool = False
    """Whether it is a part of a model far too large for SXM, so that each B comes from memory."""

    @staticmethod
    def of_gemm(gemm: Gemm) -> "Work":
        """One GEMM alone, as `majestic.estimate` times it."""
        return Work(Layers((gemm,)), in_large_model=True)

    @property
    def model(self) -> Model | None:
        return self.source if isinstance(self.source, Model) else None

    @cached_property
    def operations(self) -> Operations:
        if isinstance(self.source, Model):
            step = self.source.checked_step(self.phase, self.batch, self.tokens, self.logits)
            return self._of_step(self.source, step)
        rows = replace(Operations.of(self.source.gemms, self._types), caveats=self.caveats)
        return rows.in_large_model() if self.in_large_model else rows

    def at_batches(self, batches: Values) -> Operations:
        """A model's operations at other batch sizes."""
        assert self.model
        return self._of_step(self.model, step_of(self.phase, batches, self.tokens, self.logits))

    def largest_batch(self, capacity_bytes: float) -> float:
        """The most sequences of a model that so much memory holds; it may be 0 or infinite."""
        stored_bytes, sequence_bytes = self._engine_bytes
        return float(np.floor(max(capacity_bytes - stored_bytes, 0) / max(sequence_bytes, 1)))

    def tokens_per_s(self, total_ns: Values, batches: Values = None) -> Values:
        step = step_of(self.phase, self.batch if batches is None else batches, self.tokens)
        return step.tokens * 1e9 / total_ns

    @cached_property
    def caveats(self) -> tuple[Caveat, ...]:
        if isinstance(self.source, Model):
            return caveats_in(self._notes)
        return caveats_in(self._notes, self.source.uncounted)

    @property
    def remarks(self) -> list[str]:
        """What its reader noted that leaves the meaning of a time as it is."""
        return [note for note in self._notes if not note.startswith(WARNING)]

    @cached_property
    def footprint(self) -> Footprint:
        o = self.operations

        def total_bytes(matrices: Values, chosen: Values) -> int:
            return math.ceil(float((matrices * o.b_bytes * chosen).sum()))

        is_weights, is_state = o.holds("weights"), o.is_kind("state")
        if self.model:
            state_bytes = self.model.state_bytes(self.batch)
            kv_bytes = math.ceil(self.batch * self._engine_bytes[1]) - state_bytes
        else:
            state_bytes = total_bytes(o.b_matrices, is_state)
            kv_bytes = total_bytes(o.b_matrices, o.holds("kv") & ~is_state)
        read_matrices = np.minimum(o.b_matrices, o.count * o.repeat)
        return Footprint(
            weight_bytes=total_bytes(o.b_matrices, is_weights),
            active_weight_bytes=total_bytes(read_matrices, is_weights),
            kv_bytes=kv_bytes,
            state_bytes=state_bytes,
        )

    @property
    def _types(self) -> Types:
        return Types.checked(self.weights, self.activations, self.kv)

    @cached_property
    def _notes(self) -> tuple[str, ...]:
        return self.model.remarks(self.weights) if self.model else self.source.notes

    @cached_property
    def _engine_bytes(self) -> tuple[float, float]:
        """What an engine holds of the model itself, and what it adds for each sequence."""
        assert self.model
        sequence_bytes = self.model.sequence_cache_bytes(self.tokens, self.kv)
        return float(self.model.stored_bytes(self.weights)), float(sequence_bytes)

    def _of_step(self, model: Model, step: Step) -> Operations:
        operations = model.operations(step, self._types)
        stored_bytes, sequence_bytes = self._engine_bytes
        held_bytes = np.asarray(stored_bytes + sequence_bytes * step.sequences)
        return replace(operations, whole_held_bytes=held_bytes, caveats=self.caveats)
