"""The steady state of conversations that pause, in one layout. docs/serving.md has the equations.

Everything follows from the mean number decoding. A step is timed at a table of such numbers and
interpolated between them. The whole table is searched, since a step need not grow with its users.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Floats
from majestic.core.lazy import cached_property
from majestic.core.search import edge
from majestic.gpu.engine_fit import FITTED
from majestic.serving.load import MAX_USERS, PARTS, Layout, Load, others_prefills
from majestic.serving.node import Node
from majestic.serving.server import Server

# Four counts per doubling, and those at which the batch needs one more tile of 128 rows.
_QUARTERS = np.outer(2 ** np.arange(20), [1, 1.25, 1.5, 1.75]).ravel()
_TABLE_USERS = np.unique([*np.floor(_QUARTERS), 129, 257, 385, 513])
_PROBES = np.linspace(0, 1, 33)
_REFINING_POINTS = np.arange(1, 8) / 8
_ROUNDS = 3
_TICKS = 2**20
"""The number decoding is found to one part in so many."""
_TIE = 1 + 1e-9


class State(NamedTuple):
    """The steady state for `decoding` users. Axis 0 is the point, and axis 1 the number tried."""

    decoding: Floats
    conversations: Floats
    tokens_per_s: Floats
    tpot_ns: Floats
    prefills_ns: Floats
    hit_share: Floats
    host_share: Floats


@dataclass(frozen=True)
class Conversations:
    """Each array has a row for each point."""

    load: Load
    layout: Layout
    users: Floats
    """The numbers of users at which a step was timed. Shorter rows repeat their last number."""
    terms: dict[str, Floats]
    output_tokens: Floats
    pause_ns: Floats
    target_ns: Floats
    most_users: Floats
    near_caches: Floats
    host_caches: Floats
    """How many caches the machine's memory holds, and how many its host's."""
    near_ns: Floats
    host_ns: Floats
    miss_ns: Floats
    """A turn's prefill, by where its cache is found."""

    @staticmethod
    def of(
        load: Load,
        machine: Node | Server,
        layout: Layout,
        which: NDArray[np.intp],
        pause_ns: Floats,
        target_ns: Floats,
    ) -> "Conversations":
        """`load` has each distinct set of lengths, and `which` is each point's index into it."""
        memory, groups, lengths = layout.memory(load), layout.data_parallel, len(load.users)
        twice = load.only(np.tile(np.arange(lengths), 2))
        cached = np.r_[load.cached_tokens, np.zeros(lengths)]
        prompts, position = replace(twice, cached_tokens=cached).prefill(groups)
        prefill = layout.quick_times(prompts)
        near_ns, miss_ns = prefill.total_ns[position].reshape(2, lengths)
        # An engine recomputes a cache if that is quicker than reusing it.
        host_ns = near_ns = np.minimum(near_ns, miss_ns)
        if isinstance(machine, Node):
            gbps = machine.figure("host_gbps") * machine.gpus / groups
            host_ns = np.minimum(near_ns + load.cache_bytes(load.cached_tokens) / gbps, miss_ns)

        # Past this number the others' prefills alone miss the target, however quick the step.
        most_others = target_ns.max() * load.output_tokens / (FITTED.prefill_share * near_ns)
        table = np.unique([*_TABLE_USERS[groups > _TABLE_USERS], *groups * _TABLE_USERS])
        beyond = table[
            np.minimum(np.searchsorted(table, groups * (1 + most_others)), len(table) - 1)
        ]
        most = np.clip(np.minimum(beyond, memory.most_users), 1, MAX_USERS)[:, None]
        users = np.minimum(table[: np.searchsorted(table, most.max()) + 1], most)
        terms, runs = _steps(load, layout, users)
        by_length = {
            "output_tokens": load.output_tokens,
            "most_users": memory.most_users * (runs and layout.can_run(prefill)),
            "near_caches": max(memory.room_bytes, 0) / memory.user_bytes,
            "host_caches": machine.host_bytes / load.cache_bytes(load.final_tokens),
            **{"near_ns": near_ns, "host_ns": host_ns, "miss_ns": miss_ns},
        }
        terms = {name: ns[which] for name, ns in terms.items()}
        return Conversations(
            *(load.only(which), layout, users[which], terms),
            pause_ns=pause_ns[:, None],
            target_ns=target_ns[:, None],
            **{name: values[which, None] for name, values in by_length.items()},
        )

    @cached_property
    def step_ns(self) -> Floats:
        return np.asarray(sum(self.terms.values()))

    def refined(self, points: NDArray[np.intp]) -> "Conversations":
        """Only these points, with more steps timed around each one's best number of users."""
        arrays = {name: x[points] for name, x in vars(self).items() if name in _BY_POINT}
        load, users = self.load.only(points), self.users[points]
        after = (users <= self.busiest[0][points]).sum(axis=1)
        low, high = _pick(users, after - 1), _pick(users, after)
        more = np.ceil(low + (high - low) * _REFINING_POINTS)
        found, _ = _steps(load, self.layout, more)
        order = np.argsort(np.c_[users, more], axis=1)

        def merged(old: Floats, new: Floats) -> Floats:
            return np.take_along_axis(np.c_[old, new], order, axis=1)

        terms = {name: merged(ns[points], found[name]) for name, ns in self.terms.items()}
        return Conversations(load, self.layout, merged(users, more), terms, **arrays)

    def _interpolated(self, decoding: Floats, table: Floats) -> Floats:
        """Each point's table at `decoding`. They are set end to end, for a single `interp`."""
        offsets = 2.0 * MAX_USERS * np.arange(len(table))[:, None]
        within = np.clip(decoding, 1, self.users[:, -1:])
        return np.interp(within + offsets, (self.users + offsets).ravel(), table.ravel())

    def at(self, decoding: Floats) -> State:
        step_ns, output = self._interpolated(decoding, self.step_ns), self.output_tokens
        groups = self.layout.data_parallel
        prefills = np.maximum(decoding / groups, 1)

        def turn_ns(prefill_ns: Floats) -> Floats:
            """One turn's time: all the steps of an answer, and every prefill of its group."""
            return output * step_ns + prefills * prefill_ns

        # Little's law: idle × turn = decoding × pause. Idle caches fill the near memory, then the
        # host's, then are lost, and each kind takes its part of that product at its own turn.
        left = np.maximum(decoding * self.pause_ns, 1e-9)
        rooms = np.maximum(self.near_caches - decoding, 0), self.host_caches, np.array(np.inf)
        idle = []
        for room, prefill_ns in zip(rooms, (self.near_ns, self.host_ns, self.miss_ns), strict=True):
            idle.append(np.minimum(left / turn_ns(prefill_ns), room))
            left = np.maximum(left - idle[-1] * turn_ns(prefill_ns), 0)
        near, host, missed = (count / sum(idle) for count in idle)
        # With no pause a cache never leaves.
        never = self.pause_ns == 0
        near, host, missed = np.where(never, 1, near), host * ~never, missed * ~never
        prefill_ns = near * self.near_ns + host * self.host_ns + missed * self.miss_ns
        waits_ns = FITTED.prefill_share * others_prefills(decoding, groups, output) * prefill_ns
        return State(
            decoding=decoding,
            conversations=decoding * (1 + self.pause_ns / turn_ns(prefill_ns)),
            tokens_per_s=decoding * output * 1e9 / turn_ns(prefill_ns),
            tpot_ns=step_ns + waits_ns,
            prefills_ns=waits_ns,
            hit_share=np.round(1 - missed, 12),
            host_share=host,
        )

    @cached_property
    def busiest(self) -> tuple[Floats, NDArray[np.bool_]]:
        """The number decoding that makes the most tokens, and whether a few more are too slow."""
        tried = self.users
        for _ in range(_ROUNDS):
            state = self.at(tried)
            is_slow = state.tpot_ns > self.target_ns
            rate = np.where(is_slow, 0, state.tokens_per_s)
            best = (rate * _TIE >= rate.max(axis=1, keepdims=True)).argmax(axis=1)
            low, found, high = (_pick(tried, best + step) for step in (-1, 0, 1))
            is_next_slow = _pick(is_slow, best + 1)
            tried = np.c_[low + (found - low) * _PROBES[:-1], found + (high - found) * _PROBES]
        return found, is_next_slow

    def score(self) -> Floats:
        """Ranks layouts: the most tokens/s, or 0 if too slow, or -1 if memory is too small."""
        peak = self.at(self.busiest[0])
        rate = np.where(peak.tpot_ns <= self.target_ns, peak.tokens_per_s, 0)
        return np.where(self.most_users >= 1, rate, -1)[:, 0]

    def _state_of(self, conversations: Floats, most_decoding: Floats) -> State:
        """The state with the most users decoding that has no more than this many conversations."""
        tick = most_decoding / _TICKS

        def is_within(ticks: Floats) -> NDArray[np.bool_]:
            return self.at(ticks * tick).conversations <= conversations * _TIE

        scan = np.tile(_TICKS * _PROBES, (len(tick), 1))
        last = edge(is_within, scan, farthest=True, whole=True, probes=len(_PROBES) - 2).inside
        return self.at(last[:, None] * tick)

    def best(self) -> dict[str, Any]:
        """The figures of a `Capacity`, flat."""
        decoding, is_next_slow = self.busiest
        peak = self.at(decoding)
        whole = np.floor(peak.conversations * _TIE)
        state = self._state_of(whole, decoding)
        is_served = (self.most_users >= 1) & (peak.tpot_ns <= self.target_ns)
        is_full = (self.most_users < 1) | (is_served & (decoding >= self.most_users))
        limit = np.where(is_full, "memory", np.where(is_next_slow | ~is_served, "latency", "time"))
        counts = {"conversations": whole.astype(np.int64)}
        counts |= {name: getattr(state, name) for name in ("decoding", "tokens_per_s")}
        others = {name: getattr(state, name) for name in ("tpot_ns", "hit_share", "host_share")}
        others |= {name: self._interpolated(state.decoding, ns) for name, ns in self.terms.items()}
        others["prefills"] = state.prefills_ns
        figures = {name: values * is_served for name, values in counts.items()}
        figures |= {name: np.where(is_served, values, np.nan) for name, values in others.items()}
        figures["limit"] = limit
        figures["data_parallel"] = np.full(limit.shape, self.layout.data_parallel)
        return {name: values[:, 0] for name, values in figures.items()}


_BY_POINT = [field.name for field in fields(Conversations)][4:]


def _pick(rows: NDArray[Any], columns: NDArray[np.intp]) -> NDArray[Any]:
    return rows[np.arange(len(rows)), np.clip(columns, 0, rows.shape[1] - 1)][:, None]


def _steps(load: Load, layout: Layout, users: Floats) -> tuple[dict[str, Floats], bool]:
    """The parts of a step for each number in each row of `users`, and whether they all run."""
    rows = np.repeat(np.arange(len(users)), users.shape[1])
    keys = load.context_tokens[rows] * (MAX_USERS + 1) + users.ravel()
    _, first, position = np.unique(keys, return_index=True, return_inverse=True)
    times = layout.quick_times(replace(load.only(rows[first]), users=users.ravel()[first]).decode)
    position, none = position.reshape(users.shape), np.zeros(len(first))
    return {name: times.terms.get(name, none)[position] for name in PARTS}, layout.can_run(times)
