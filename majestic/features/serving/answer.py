"""The server against nodes of GPUs: who serves more, at this load and at others."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from majestic import serving
from majestic.core.checks import Floats, InputError, Values
from majestic.core.lazy import cached_property
from majestic.core.search import edge, last_count
from majestic.features.serving.settings import FEWEST, GPU_COUNTS, LOADS, SYSTEM
from majestic.gpu.engine_fit import ACCURACY
from majestic.kit.scenario import Scenario
from majestic.serving import Capacity, Estimate, Node, Server
from majestic.serving.load import MAX_USERS, Load, servable
from majestic.serving.node import MAX_GPUS, NODE_GPUS
from majestic.workload import presets
from majestic.workload.operations import Types
from majestic.workload.timing import SERVER_INPUTS

SCALES = np.array([*(float(f"{x}e{power}") for power in range(-3, 2) for x in range(10, 100)), 1e3])
"""The scales of the MACs/cycle that two figures can name."""
MAP_PAUSES_S = (0.0, 3.0, 10.0, 30.0, 120.0, 600.0, 3600.0)

_MAP_COLUMNS, _LONGEST_MAPPED = 9, 2**20
_USERS_WITHOUT_A_SIZE = 4096
_LEAST_ROOM_SHARE = 0.15
"""Nobody serves a model on a node of whose memory it leaves less for caches."""
_OF_SERVER = ("memory_gib", "power_kw", "engine", "layer_overhead_us", "hop_us", "pool_passes")
_OF_RIVAL = ("host_gbps", "gpu_kw", "gpu_usd_per_hour")


def longest_prompt(s: Scenario) -> float:
    """The most tokens that leave room for the answer within the model's positions."""
    model = {"preset": presets()[s.preset], "config": s.config}.get(s.source)
    return float(((model and model.max_positions) or math.inf) - s.output_tokens)


def load_name(s: Scenario) -> str | None:
    """The preset load that the scenario has, perhaps with its prompt cut to suit the model."""
    held = vars(s)
    for name, load in LOADS.items():
        cut = load | {"prompt_tokens": min(load["prompt_tokens"], longest_prompt(s))}
        if load.items() <= held.items() or cut.items() <= held.items():
            return name
    return None


@dataclass(frozen=True, eq=False)
class Deployment:
    """A machine that serves the scenario's model."""

    name: str
    machine: Node | Server
    s: Scenario

    def capacity_at(self, prompt_tokens: Values, pause_s: Values) -> Capacity:
        s = self.s
        return serving.capacity(
            s.workload,
            self.machine,
            prompt_tokens=prompt_tokens,
            cached_tokens=np.floor(np.multiply(prompt_tokens, s.cached_pct) / 100),
            output_tokens=s.output_tokens,
            pause_s=pause_s,
            tpot_target_ms=s.tpot_target_ms,
            weights=s.weights,
            kv=s.kv,
        )

    @cached_property
    def capacity(self) -> Capacity:
        return self.capacity_at(self.s.prompt_tokens, self.s.pause_s)

    @property
    def score(self) -> float:
        """Its capacity, by the scenario's measure."""
        return float(getattr(self.capacity, self.s.measure))

    def at(self, users: Values) -> Estimate:
        """Its speed with this many users, who never pause and have nothing cached."""
        s = self.s
        lengths = {"prompt_tokens": s.prompt_tokens, "output_tokens": s.output_tokens}
        return serving.estimate(
            s.workload, self.machine, concurrency=users, weights=s.weights, kv=s.kv, **lengths
        )

    @cached_property
    def now(self) -> Estimate:
        return self.at(self.s.concurrency)

    @property
    def most_searched(self) -> int:
        """The upper end of a search over users: all that memory holds, if its size is known."""
        if np.isinf(self.now.max_concurrency):
            return max(_USERS_WITHOUT_A_SIZE, self.s.concurrency)
        return int(min(self.now.max_concurrency, MAX_USERS))

    @cached_property
    def curve(self) -> Estimate:
        """Its speed from one user to `most_searched`; empty if it holds none."""
        most = self.most_searched
        users = np.unique([*np.round(2 ** np.arange(0, 20, 0.5)), self.s.concurrency, most])
        return self.at(users[(users >= 1) & (users <= most)])

    @cached_property
    def most_users(self) -> int:
        """Of those who never pause, the most that meet the latency target."""
        if not self.most_searched:
            return 0
        target_ns, curve = self.s.tpot_target_ms * 1e6, self.curve
        return last_count(
            lambda users: self.at(users).tpot_ns <= target_ns,
            curve.concurrency,
            farthest=True,
            held=curve.tpot_ns <= target_ns,
        )


def server_of(s: Scenario) -> Deployment:
    names = (*SERVER_INPUTS, *_OF_SERVER, "activations")
    machine = Server(**{name: getattr(s, name) for name in names})
    return Deployment("Majestic with split-K" if s.allow_split else "Majestic", machine, s)


def node_of(s: Scenario, key: str) -> Deployment:
    """The smallest allowed node of this chip that suits the model, or else the largest."""
    names = ("data_parallel", "memory_fraction", "host_gib", *_OF_RIVAL * (key == s.node_chip))
    chip, settings = s.chip(key), {name: getattr(s, name) for name in names}
    counts = [int(s.gpus)] if s.gpus not in (SYSTEM, FEWEST) else list(GPU_COUNTS)
    if s.gpus == SYSTEM:
        counts = [n for n in counts if n >= min(chip.nvlink_gpus or NODE_GPUS, MAX_GPUS)]
    for gpus in [n for n in counts if n % (s.data_parallel or 1) == 0] or counts[:1]:
        machine = Node(chip, gpus, s.engine, gpus if s.expert_parallel else None, **settings)
        found = Deployment(str(machine), machine, s)
        if found.now.fits if s.gpus == FEWEST else _leaves_room(s, machine):
            break
    return found


def _leaves_room(s: Scenario, node: Node) -> bool:
    load = Load(servable(s.workload), Types(s.weights, node.activations, s.kv), 1, 1, 0)
    layouts = node.layouts(load)
    room_bytes = (layouts.memory(load).room_bytes * layouts.data_parallel).max()
    return bool(room_bytes >= _LEAST_ROOM_SHARE * node.gpus * (node.spec.memory_bytes or 0))


def lead(server_score: Values, rival_score: Values) -> Floats:
    """The server's score divided by the rival's; NaN where either serves nobody."""
    both = np.greater(server_score, 0) & np.greater(rival_score, 0)
    return np.asarray(np.where(both, server_score, math.nan) / np.where(both, rival_score, 1))


def is_close(ratio: Values) -> Values:
    """Whether an error within the rival's band could undo this lead of the server's."""
    return (ratio * ACCURACY.low_ratio <= 1) & (ratio * ACCURACY.high_ratio >= 1)


def frame_of(results: Mapping[str, Estimate | Capacity]) -> pd.DataFrame:
    frames = {name: r.to_frame() for name, r in results.items()}
    return pd.concat(frames, names=["machine"]).reset_index(level=0).reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class Comparison:
    s: Scenario
    server: Deployment
    rival: Deployment

    @property
    def pair(self) -> tuple[Deployment, Deployment]:
        return self.server, self.rival

    @property
    def node(self) -> Node:
        assert isinstance(self.rival.machine, Node)
        return self.rival.machine

    @property
    def lead(self) -> float:
        return float(lead(self.server.score, self.rival.score))

    @property
    def break_even_usd_per_hour(self) -> float:
        """What the server may cost for its tokens to cost what the rival's do."""
        rates = (each.capacity.tokens_per_s for each in self.pair)
        return self.node.usd_per_hour * float(lead(*rates))

    @cached_property
    def flip_scale(self) -> float | None:
        """The nearest of SCALES at which the other machine leads; None if there is none."""
        if not self.rival.score:
            return None
        is_behind, now = self.server.score < self.rival.score, self.s.rate_scale
        beyond = SCALES[now < SCALES] if is_behind else SCALES[now > SCALES][::-1]
        scales = np.r_[math.nan, now, beyond]

        def stands(position: float) -> bool:
            score = server_of(self.s.changed(rate_scale=scales[int(position)])).score
            return (score < self.rival.score) == is_behind

        # More compute never slows the server, so a search between the two ends finds the flip.
        ends, holds = [1, len(scales) - 1], np.vectorize(stands, otypes=[bool])
        found = edge(holds, ends, whole=True, probes=1, held=[True, stands(ends[1])])
        return None if np.isnan(found.outside) else float(scales[int(found.outside)])

    @cached_property
    def _others(self) -> tuple[list[Deployment], list[str]]:
        nodes, left_out = [], []
        for key in (key for key in self.s.chips if key != self.s.node_chip):
            try:
                nodes.append(node_of(self.s, key))
            except InputError as error:
                left_out.append(str(error))
        return nodes, left_out

    @property
    def everyone(self) -> list[Deployment]:
        return [*self.pair, *self._others[0]]

    @property
    def on_both_schedules(self) -> list[Deployment]:
        """The server on the vendor's schedule, then with split-K, then the nodes."""
        servers = (server_of(self.s.changed(allow_split=x)) for x in (False, True))
        return [*servers, *self.everyone[1:]]

    @property
    def left_out(self) -> list[str]:
        """For each chosen chip that cannot be compared, the reason."""
        return self._others[1]

    @property
    def notes(self) -> list[str]:
        notes = [note for each in self.everyone for note in each.capacity.notes]
        return list(dict.fromkeys(notes))

    @property
    def pinned_rival(self) -> dict[str, int]:
        """The changes that keep the rival as it is under another load."""
        return {"gpus": self.node.gpus} if self.s.gpus == FEWEST else {}

    @cached_property
    def winner_map(self) -> dict[str, Capacity]:
        """The server's and the rival's, with a row for each pause and a column for each prompt.

        The scenario's own prompt and pause each take the place of the nearest round one.
        """
        s = self.s
        positions = getattr(s.workload, "max_positions", None) or _LONGEST_MAPPED
        longest = max(min(positions, _LONGEST_MAPPED), s.prompt_tokens, 2**_MAP_COLUMNS)
        prompts = 2.0 ** (round(math.log2(longest)) - np.arange(_MAP_COLUMNS)[::-1])
        prompts = np.unique(np.minimum(prompts, max(longest_prompt(s), 1)))
        pauses_s = np.array(MAP_PAUSES_S)
        for stops, own in ((prompts, s.prompt_tokens), (pauses_s, s.pause_s)):
            stops[np.abs(np.log1p(stops) - np.log1p(own)).argmin()] = own
        return {each.name: each.capacity_at(prompts, pauses_s[:, None]) for each in self.pair}


@lru_cache(maxsize=16)
def compare(s: Scenario) -> Comparison:
    return Comparison(s, server_of(s), node_of(s, s.node_chip))
