"""What serving asks of a machine, be it a node of GPUs or the server."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Floats
from majestic.serving.load import Load
from majestic.workload.operations import Operations

ACTIVATION_BYTES = 2


class Memory(NamedTuple):
    """What each layout holds, with any copies. Axis 0 is the layout."""

    weight_bytes: Floats
    """In the whole machine."""
    room_bytes: Floats
    """What one group has left for caches; negative where the weights do not fit."""
    user_bytes: Floats
    """One user's cache at the end of a request."""

    @property
    def group_users(self) -> Floats:
        """The most users that one group holds."""
        return np.floor(np.maximum(self.room_bytes, 0) / self.user_bytes)


class Tier(NamedTuple):
    """A slower store for the caches of conversations that pause. The figures are for one device."""

    room_bytes: float
    gbps: float


class StepTimes(NamedTuple):
    terms: dict[str, Floats]
    runs: bool
    """False if a tiling that was set by hand overflows SRAM."""


class Layouts(Protocol):
    """Ways in which a worker can run a model. Each array is a column, with a row for each way.

    A worker is some of a machine's devices. Its users are dealt to groups, which each attend for
    their own users and prefill side by side.
    """

    @property
    def devices(self) -> Floats: ...

    @property
    def data_parallel(self) -> Floats:
        """The number of groups."""

    @property
    def expert_parallel(self) -> Floats: ...

    def take(self, rows: NDArray[np.intp]) -> Self: ...

    def memory(self, load: Load) -> Memory: ...

    def cache_bytes(self, load: Load, tokens: Floats) -> Floats:
        """Of one sequence in one group, with the copies that its devices hold."""

    def times(self, operations: Operations, *, quick: bool = False) -> StepTimes:
        """Each term has a row for each layout, and a column for each step.

        `quick` is for searches over many steps. It gives a time that is close, and never less.
        """


class ServingMachine(Protocol):
    @property
    def activations(self) -> str: ...

    @property
    def devices(self) -> int: ...

    @property
    def power_kw(self) -> float: ...

    @property
    def usd_per_hour(self) -> float:
        """NaN where it is not known, as the power may be too."""

    @property
    def tiers(self) -> tuple[Tier, Tier]:
        """The host's memory and the drives."""

    @property
    def handover_gbps(self) -> float:
        """For one device, the link over which a cache moves to another of its workers."""

    @property
    def network_gbps(self) -> float:
        """For one device, the link to another kind of machine."""

    def layouts(self, load: Load) -> Layouts:
        """Those of one worker that is the whole machine."""

    def worker_layouts(self, load: Load, size: int | None) -> Layouts:
        """Those of workers of this many devices, or of every size that is worth trying."""

    def notes(self, load: Load) -> Iterator[str]: ...


def column(values: Sequence[float] | Floats) -> Floats:
    return np.array(values, dtype=float)[:, None]


def all_reduces(operations: Operations) -> tuple[Floats, Floats]:
    """How often devices must add up their partial results, and the mean size of those in a step.

    That is twice a layer, since most have two blocks: attention, then an MLP.
    """
    blocks = operations.repeat * operations.ends_block
    count = blocks.sum(axis=-1)
    width = (blocks * operations.n).sum(axis=-1) / np.maximum(count, 1)
    return count, operations.tokens * width * ACTIVATION_BYTES


def sampled_tokens(operations: Operations) -> Floats:
    """The LM head has a row for each token that is sampled, and no dense GEMM has fewer."""
    is_dense = operations.holds("weights") & ~operations.is_kind("expert")
    return np.asarray(operations.m[..., is_dense].min(axis=-1))
