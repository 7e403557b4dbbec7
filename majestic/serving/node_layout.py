"""GPUs in one layout: what an engine adds between their operations, and what they hold."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from majestic.core.checks import Floats
from majestic.gpu.engine_fit import ENGINES, FITTED, Coefficients
from majestic.serving.load import ACTIVATION_BYTES, Load, Memory, all_reduces, sampled_tokens
from majestic.workload import Model
from majestic.workload.evaluation import Times, evaluate
from majestic.workload.on_gpu import GpuMachine
from majestic.workload.operations import Operations, Step, Types

# Not fitted: measured times per token cannot separate these from the fitted coefficients.
RING_EFFICIENCY = 0.75
SMALL_RING_BYTES = 8e6
ROUTING_PASSES = 2

MEMORY_FRACTIONS = {"trtllm": 0.9, "vllm": 0.92, "sglang": 0.88}
"""Each engine's default. TensorRT-LLM's is a share of the memory that the weights leave."""

# From vLLM's start-up logs. An H100 shows 79.19 of its 80 GiB. The working space grows with the
# vocabulary, whose logits the sampler holds, and GPUs that talk to others add buffers.
VISIBLE_SHARE = 79.19 / 80
WORKING_BYTES, WORKING_BYTES_PER_WORD, LINK_BUFFER_BYTES = 0.6 * 2**30, 14 * 2**10, 1.9 * 2**30


class Traffic(NamedTuple):
    """What happens between a step's rows, before any fitted coefficient applies."""

    engine: Any
    """Its position in ENGINES."""
    layers: Floats
    users: Floats
    sparse_layers: Floats
    routed_ns: Floats
    """One pass of all routed activations through a GPU's memory."""
    hops: Floats
    network_hops: Floats
    ring_ns: Floats
    small_share: Floats
    """The all-reduces' time at full bandwidth, and how small their messages are, from 0 to 1."""
    exchanges: Floats
    sent_ns: Floats

    def terms(self, fit: Coefficients) -> dict[str, Floats]:
        small = self.small_share
        ring_cost = small / fit.small_ring_efficiency + (1 - small) / RING_EFFICIENCY
        latency_ns = self.hops * fit.hop_ns + self.network_hops * fit.network_hop_ns
        by_engine = np.array([(fit.layer_ns(engine), fit.user_ns(engine)) for engine in ENGINES])
        layer_ns, user_ns = by_engine[self.engine].T
        return {
            "routing": self.sparse_layers * fit.routing_ns + self.routed_ns * ROUTING_PASSES,
            "all_reduce": latency_ns + self.ring_ns * ring_cost,
            "exchange": self.exchanges * fit.exchange_ns + self.sent_ns / RING_EFFICIENCY,
            "overhead": self.layers * layer_ns + self.users * user_ns,
        }


@dataclass(frozen=True)
class NodeLayout(GpuMachine):
    """`Node.layouts` fills in any figure of the chip that serving needs and the chip lacks."""

    engine: str = "vllm"
    memory_fraction: float | None = None

    def times(self, operations: Operations) -> Times[Any]:
        return evaluate(operations, self)

    quick_times = times

    def can_run(self, times: Times[Any]) -> bool:
        return True

    def time_between(self, operations: Operations) -> dict[str, Floats]:
        return self.traffic(operations).terms(FITTED)

    def traffic(self, o: Operations) -> Traffic:
        groups, in_group = self.data_parallel, self.group_gpus
        sparse = o.repeat * o.ends_block * o.is_kind("expert")
        sparse_layers = sparse.sum(axis=-1)
        routed_bytes = (sparse * o.routed_rows * o.n).sum(axis=-1) * ACTIVATION_BYTES
        count, message_bytes = all_reduces(o)
        ring_bytes = 2 * (in_group - 1) / in_group * message_bytes / groups
        hops, is_near = count * np.log2(in_group), in_group <= (self.chip.nvlink_gpus or 1)
        exchanges = 2 * (groups > 1)
        return Traffic(
            engine=list(ENGINES).index(self.engine),
            layers=count / 2,
            users=sampled_tokens(o) / groups,
            sparse_layers=sparse_layers,
            # A slice of every expert needs every routed token; whole experts need only their own.
            routed_ns=routed_bytes / self.expert_parallel / self.chip.memory_gbps,
            hops=hops * is_near,
            network_hops=hops * (not is_near),
            ring_ns=count * ring_bytes / self._link_gbps(in_group),
            small_share=SMALL_RING_BYTES / (SMALL_RING_BYTES + ring_bytes),
            exchanges=exchanges * sparse_layers,
            sent_ns=exchanges * routed_bytes / self.gpus / self._link_gbps(self.gpus),
        )

    def _link_gbps(self, gpus: int) -> float:
        chip = self.chip
        assert chip.nvlink_gpus and chip.nvlink_gbps and chip.network_gbps
        if gpus <= chip.nvlink_gpus:
            return chip.nvlink_gbps
        # What leaves a node is spread over the network ports of all its GPUs.
        return min(chip.nvlink_gbps, chip.network_gbps * chip.nvlink_gpus)

    def memory(self, load: Load) -> Memory:
        model, gpus = load.model, self.gpus
        weight_bytes = _weight_bytes(model, load.types, self)
        is_linked = self.group_gpus > 1 or (gpus > 1 and model.experts is not None)
        working_bytes = WORKING_BYTES + WORKING_BYTES_PER_WORD * model.vocab
        # Each GPU has its own table of rotary angles, for all of the model's positions.
        rotary_width = model.latent.rope_dim if model.latent else model.head_dim
        working_bytes += (model.max_positions or 0) * rotary_width * ACTIVATION_BYTES
        taken_bytes = weight_bytes + working_bytes + LINK_BUFFER_BYTES * is_linked
        visible_bytes = VISIBLE_SHARE * (self.chip.memory_bytes or 0)
        fraction = self.memory_fraction or MEMORY_FRACTIONS[self.engine]
        if self.engine == "trtllm":
            room_bytes = fraction * (visible_bytes - taken_bytes)
        else:
            room_bytes = fraction * visible_bytes - taken_bytes
        # A cache splits by KV head at the finest, so further GPUs hold copies.
        heads = 1 if model.latent else model.kv_heads
        copies = self.group_gpus * -(-heads // self.group_gpus) / heads
        user_bytes = load.cache_bytes(load.final_tokens, copies)
        in_group = np.floor(max(room_bytes, 0) * self.group_gpus / user_bytes)
        most_users = in_group * self.data_parallel * self.starts(model)
        return Memory(gpus * weight_bytes, gpus * room_bytes, user_bytes, most_users)

    def starts(self, model: Model) -> bool:
        """An engine refuses to start unless the query heads divide evenly among a group's GPUs."""
        return model.heads % self.group_gpus == 0


@lru_cache(maxsize=64)
def one_token(model: Model, types: Types) -> Operations:
    """The rows of any one step tell which weights a model has."""
    return model.operations(Step(1, 1, 0), types)


@lru_cache(maxsize=256)
def _weight_bytes(model: Model, types: Types, layout: NodeLayout) -> float:
    """The bytes on the fullest GPU. Embeddings and the like are split within a group."""
    o = one_token(model, types)
    whole_bytes = o.b_matrices * o.b_bytes * o.holds("weights")
    shares = np.where(o.divides_by("whole"), 1, 1 / layout.group_gpus)
    if experts := model.experts:
        dealt = -(-experts.count // layout.expert_parallel) / experts.count
        shares = np.where(o.is_kind("expert"), dealt * layout.expert_parallel / layout.gpus, shares)
    rest_bytes = model.stored_bytes(types.weights) - whole_bytes.sum()
    return float((whole_bytes * shares).sum() + rest_bytes / layout.group_gpus)
