"""Workers of GPUs: what an engine adds between their operations, and what they hold."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from majestic import gpu
from majestic.core.checks import Floats
from majestic.core.units import GIB
from majestic.gpu.engine_fit import ENGINES, FITTED, EngineCoefficients
from majestic.serving._distinct import distinct
from majestic.serving.load import Load
from majestic.serving.machine import (
    ACTIVATION_BYTES,
    Memory,
    StepTimes,
    all_reduces,
    sampled_tokens,
)
from majestic.workload import Model
from majestic.workload.evaluation import Machine, Progress, evaluate
from majestic.workload.on_gpu import GpuMachine, RowWork, Shard
from majestic.workload.operations import Operations, Step, Types

# Not fitted: measured times per token cannot separate these from the fitted coefficients.
RING_EFFICIENCY = 0.75
SMALL_RING_BYTES = 8e6
ROUTING_PASSES = 2
LONG_CONTEXT_TOKENS = 32_768
"""Between the benchmarks' contexts, of up to 9,000 tokens, and conversations', from 77,000."""

MEMORY_FRACTIONS = {"trtllm": 0.9, "vllm": 0.92, "sglang": 0.85}
"""Each engine's default."""
SGLANG_FRACTIONS = {"H100 SXM": 0.83, "H200 SXM": 0.9, "B300 SXM": 0.9, "GB300": 0.9}
"""SGLang's depends on the GPU. Those that are not here get the B200's."""

# From vLLM's start-up logs. An H100 shows 79.19 of its 80 GiB. The working space grows with the
# vocabulary, whose logits the sampler holds, and GPUs that talk to others add buffers.
VISIBLE_SHARE = 79.19 / 80
WORKING_BYTES = 0.6 * GIB
WORKING_BYTES_PER_WORD = 14 * 2**10
LINK_BUFFER_BYTES = 1.9 * GIB


class BetweenRows(NamedTuple):
    """What happens between a step's rows, before any fitted coefficient applies."""

    engine: Any
    """Its position in ENGINES."""
    layers: Floats
    users: Floats
    long_latent_ns: Floats
    """One pass of a batch's long latent caches through a GPU's memory."""
    sparse_layers: Floats
    routed_ns: Floats
    """One pass of all routed activations through a GPU's memory."""
    hops: Floats
    network_hops: Floats
    """The steps of all all-reduces: within NVLink's reach, and beyond it."""
    ring_ns: Floats
    """The all-reduces' time at full bandwidth."""
    small_share: Floats
    """How small their messages are, from 0 to 1."""
    exchanges: Floats
    network_exchanges: Floats
    """The exchanges with experts, likewise."""
    sent_ns: Floats
    """Their time at full bandwidth."""

    def terms(self, fit: EngineCoefficients) -> dict[str, Floats]:
        """Keyed as `token_time.PARTS`. The fit calls this for each trial of its coefficients."""
        small = self.small_share
        ring_cost = small / fit.small_ring_efficiency + (1 - small) / RING_EFFICIENCY
        latency_ns = self.hops * fit.hop_ns + self.network_hops * fit.network_hop_ns
        exchanges_ns = (
            self.exchanges * fit.exchange_ns + self.network_exchanges * fit.network_exchange_ns
        )
        by_engine = np.array([(fit.layer_ns(engine), fit.user_ns(engine)) for engine in ENGINES])
        layer_ns, user_ns = by_engine[self.engine].T
        latent_passes = np.where(
            self.engine == list(ENGINES).index("vllm"), fit.vllm_latent_passes, 0
        )
        latent_ns = latent_passes * self.long_latent_ns
        return {
            "routing": self.sparse_layers * fit.routing_ns + self.routed_ns * ROUTING_PASSES,
            "all_reduce": latency_ns + self.ring_ns * ring_cost,
            "exchange": exchanges_ns + self.sent_ns / RING_EFFICIENCY,
            "overhead": self.layers * layer_ns + self.users * user_ns + latent_ns,
        }


class _Rows(NamedTuple):
    total_ns: Floats


@dataclass(frozen=True, eq=False)
class NodeLayouts(Machine[_Rows]):
    chip: gpu.Chip
    """With a value for each of its links."""
    engine: str
    memory_fraction: float | None
    time_factor: float
    devices: Floats
    data_parallel: Floats
    expert_parallel: Floats
    starts: Floats
    """0 where the engine would refuse to start, and otherwise 1."""
    machine_gpus: int

    @property
    def group_gpus(self) -> Floats:
        return self.devices / self.data_parallel

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(
            self,
            devices=self.devices[rows],
            data_parallel=self.data_parallel[rows],
            expert_parallel=self.expert_parallel[rows],
            starts=self.starts[rows],
        )

    def times(self, operations: Operations, *, quick: bool = False) -> StepTimes:
        terms = evaluate(operations, self).terms
        return StepTimes({name: ns * self.time_factor for name, ns in terms.items()}, runs=True)

    def time_rows(self, operations: Operations, progress: Progress | None) -> _Rows:
        return _Rows(self.work(operations).total_ns(FITTED))

    def time_between(self, operations: Operations) -> dict[str, Floats]:
        return self.between_rows(operations).terms(FITTED)

    def work(self, operations: Operations) -> RowWork:
        gpus = GpuMachine(
            self.chip,
            gpus=self.devices[..., None],
            expert_parallel=self.expert_parallel[..., None],
            data_parallel=self.data_parallel[..., None],
        )
        shard = gpus.shard(operations)
        return gpus.work(operations, shard, _plain_gemms_ns(gpus, operations, shard))

    def between_rows(self, o: Operations) -> BetweenRows:
        groups, group_gpus = self.data_parallel, self.group_gpus
        sparse = o.repeat * o.ends_block * o.is_kind("expert")
        sparse_layers = sparse.sum(axis=-1)
        routed_bytes = (sparse * o.routed_rows * o.n).sum(axis=-1) * ACTIVATION_BYTES
        count, message_bytes = all_reduces(o)
        ring_bytes = 2 * (group_gpus - 1) / group_gpus * message_bytes / groups
        hops = count * np.log2(group_gpus)
        is_near = group_gpus <= (self.chip.nvlink_gpus or 1)
        is_on_one_link = self.devices <= (self.chip.nvlink_gpus or 1)
        exchanges = np.where(groups > 1, 2, 0)
        return BetweenRows(
            engine=list(ENGINES).index(self.engine),
            layers=count / 2,
            users=sampled_tokens(o) / groups,
            long_latent_ns=_long_latent_bytes(o, groups) / self.chip.memory_gbps,
            sparse_layers=sparse_layers,
            # A slice of every expert needs every routed token; whole experts need only their own.
            routed_ns=routed_bytes / self.expert_parallel / self.chip.memory_gbps,
            hops=np.where(is_near, hops, 0),
            network_hops=np.where(is_near, 0, hops),
            ring_ns=count * ring_bytes / self._ring_gbps(),
            small_share=SMALL_RING_BYTES / (SMALL_RING_BYTES + ring_bytes),
            exchanges=np.where(is_on_one_link, exchanges * sparse_layers, 0),
            network_exchanges=np.where(is_on_one_link, 0, exchanges * sparse_layers),
            sent_ns=exchanges * routed_bytes / self.devices / self._exchange_gbps(),
        )

    def _ring_gbps(self) -> Floats:
        chip = self.chip
        assert chip.nvlink_gpus and chip.nvlink_gbps and chip.network_gbps
        # What a ring sends out of a node is spread over the network ports of all its GPUs.
        beyond_gbps = min(chip.nvlink_gbps, chip.network_gbps * chip.nvlink_gpus)
        return np.where(self.group_gpus <= chip.nvlink_gpus, chip.nvlink_gbps, beyond_gbps)

    def _exchange_gbps(self) -> Floats:
        """Every GPU sends to every other, so what leaves its node has only its own port."""
        chip = self.chip
        assert chip.nvlink_gpus and chip.nvlink_gbps and chip.network_gbps
        leaving_share = np.maximum(1 - chip.nvlink_gpus / self.devices, 0)
        return 1 / np.maximum(1 / chip.nvlink_gbps, leaving_share / chip.network_gbps)

    def cache_bytes(self, load: Load, tokens: Floats) -> Floats:
        sizes, which = np.unique(self.group_gpus.ravel(), return_inverse=True)
        by_size = [np.atleast_1d(load.cache_bytes(tokens, int(gpus))) for gpus in sizes]
        return np.array(by_size)[which]

    def memory(self, load: Load) -> Memory:
        weight_bytes = self._gpu_weight_bytes(load)
        visible_bytes = VISIBLE_SHARE * (self.chip.memory_bytes or 0)
        fraction = self.memory_fraction or usual_fraction(self.engine, self.chip)
        if self.engine == "sglang":
            # Its working space lies outside its share.
            room_bytes = fraction * visible_bytes - weight_bytes
        elif self.engine == "trtllm":
            room_bytes = fraction * (visible_bytes - weight_bytes - self._working_bytes(load.model))
        else:
            room_bytes = fraction * visible_bytes - weight_bytes - self._working_bytes(load.model)
        return Memory(
            weight_bytes=weight_bytes * self.machine_gpus,
            room_bytes=room_bytes * self.group_gpus * self.starts,
            user_bytes=self.cache_bytes(load, load.final_tokens),
        )

    def _working_bytes(self, model: Model) -> Floats:
        is_linked = (self.devices if model.experts else self.group_gpus) > 1
        # Each GPU has its own table of rotary angles, for all of the model's positions.
        rotary_width = model.latent.rope_dim if model.latent else model.head_dim
        rotary_bytes = (model.max_positions or 0) * rotary_width * ACTIVATION_BYTES
        sampler_bytes = WORKING_BYTES_PER_WORD * model.vocab
        link_bytes = np.where(is_linked, LINK_BUFFER_BYTES, 0)
        return WORKING_BYTES + sampler_bytes + rotary_bytes + link_bytes

    def _gpu_weight_bytes(self, load: Load) -> Floats:
        """On the fullest GPU."""
        weights = _weights(load.model, load.types)
        held_bytes = weights.whole_bytes + weights.sliced_bytes / self.group_gpus
        if experts := load.model.experts:
            dealt_share = np.ceil(experts.count / self.expert_parallel) / experts.count
            slices = self.devices / self.expert_parallel
            held_bytes = held_bytes + weights.expert_bytes * dealt_share / slices
        return held_bytes


def usual_fraction(engine: str, chip: gpu.Chip) -> float:
    if engine == "sglang" and chip.name in SGLANG_FRACTIONS:
        return SGLANG_FRACTIONS[chip.name]
    return MEMORY_FRACTIONS[engine]


def _long_latent_bytes(o: Operations, groups: Floats) -> Floats:
    """Of all a group's users but one: a lone conversation ran as fast as the benchmarks predict."""
    # A latent cache's values are its keys, so their row holds no matrices of its own.
    is_latent = o.is_kind("values") & o.holds("kv") & (o.b_matrices == 0)
    long_share = o.k**2 / (o.k**2 + LONG_CONTEXT_TOKENS**2)
    user_bytes = (is_latent * long_share * o.b_bytes * o.repeat).sum(axis=-1)
    users = (is_latent * o.count).max(axis=-1) / groups
    return np.asarray(np.maximum(users - 1, 0) * user_bytes)


def _plain_gemms_ns(gpus: GpuMachine, o: Operations, shard: Shard) -> Floats:
    """Attention and experts have rooflines of their own, so their rows are left at 0."""
    rows = np.flatnonzero(~o.is_kind("expert", "scores", "values", "state"))
    sizes = [np.ceil(size[..., rows]) for size in np.broadcast_arrays(*shard)]
    positions, which = distinct(rows, *sizes)
    each = Shard._make(size.ravel()[positions] for size in sizes)
    found_ns = gpus.as_plain_gemms(o, each, rows[positions % len(rows)]).total_ns
    gemms_ns = np.zeros((*which.shape[:-1], len(o)))
    gemms_ns[..., rows] = found_ns[which]
    return gemms_ns


@lru_cache(maxsize=64)
def one_token(model: Model, types: Types) -> Operations:
    """The rows of any one step tell which weights a model has."""
    return model.operations(Step(1, 1, 0), types)


class _Weights(NamedTuple):
    whole_bytes: float
    """Every GPU holds all of these."""
    sliced_bytes: float
    """These are split within a group, as embeddings and the like are."""
    expert_bytes: float


@lru_cache(maxsize=64)
def _weights(model: Model, types: Types) -> _Weights:
    o = one_token(model, types)
    row_bytes = o.b_matrices * o.b_bytes * o.holds("weights")
    expert_bytes = row_bytes[o.is_kind("expert")].sum()
    whole_bytes = row_bytes[o.divides_by("whole") & ~o.is_kind("expert")].sum()
    sliced_bytes = model.stored_bytes(types.weights) - whole_bytes - expert_bytes
    return _Weights(whole_bytes, sliced_bytes, expert_bytes)
