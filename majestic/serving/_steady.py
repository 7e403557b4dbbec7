"""The steady state of conversations that pause. docs/serving-model.md has these equations.

Everything is for one group that decodes, and follows from `users`: how many are on that group, as
one of them finds it, itself included. Axis 0 is the plan, and axis 1 the number tried.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Floats
from majestic.core.lazy import cached_property
from majestic.serving._plans import Plans
from majestic.serving.lru import Reuse
from majestic.serving.token_time import Turn, turn

_HALVINGS = 6


class Cycle(NamedTuple):
    """One conversation's round of a turn and a pause."""

    turn: Turn
    stay_ns: Floats
    """Its time on the group: the turn, and any wait for room."""
    away_ns: Floats
    """Its time with a prefill worker."""
    turns_per_ns: Floats
    """Of all the group's conversations."""


class State(NamedTuple):
    """The figures of the whole machine."""

    users: Floats
    conversations: Floats
    decoding: Floats
    tokens_per_s: Floats
    tpot_ns: Floats
    prefills_ns: Floats
    ttft_ns: Floats
    decode_devices: Floats
    prefill_devices: Floats
    shares: Floats
    """A leading axis, for the turns whose cache comes from each source."""

    def take(self, plans: NDArray[np.intp]) -> "State":
        return State._make(values[..., plans, :] for values in self)


@dataclass(frozen=True)
class Fleet:
    """What all the plans have in common."""

    devices: int
    prefills_elsewhere: bool
    """Whether the prefill workers are another machine's, and take none of `devices`."""
    output_tokens: float
    reuse: Reuse

    def state(self, plans: Plans, users: Floats) -> State:
        # Below one user, that share of the groups has one conversation each, and the rest idle.
        busy_share, found_users = np.minimum(users, 1), np.maximum(users, 1)
        batch = np.minimum(found_users, np.maximum(plans.most_users, 1))
        group = _Group(self, plans, found_users, batch, plans.at_users(plans.decode_ns, batch))
        shares = group.settled_shares()
        cycle = group.cycle(shares)

        group_turns_per_ns = busy_share * cycle.turns_per_ns
        prefill_devices = group_turns_per_ns * _mean(shares, plans.prefills.device_ns)
        own_prefill_devices = 0 if self.prefills_elsewhere else prefill_devices
        groups = self.devices / (plans.group_devices + own_prefill_devices)
        turns_per_ns = groups * group_turns_per_ns
        request_ns = cycle.away_ns + cycle.stay_ns
        return State(
            users=users,
            conversations=turns_per_ns * (request_ns + self.reuse.mean_pause_s * 1e9),
            decoding=turns_per_ns * cycle.turn.total_ns,
            tokens_per_s=turns_per_ns * 1e9 * self.output_tokens,
            tpot_ns=cycle.turn.tpot_ns,
            prefills_ns=cycle.turn.prefills_ns,
            ttft_ns=request_ns - self.output_tokens * cycle.turn.tpot_ns,
            decode_devices=groups * plans.group_devices,
            prefill_devices=groups * prefill_devices,
            shares=shares,
        )


@dataclass(frozen=True)
class _Group:
    fleet: Fleet
    plans: Plans
    users: Floats
    batch: Floats
    """Those of the users for whom memory has room. The others wait."""
    decode_ns: Floats

    def cycle(self, shares: Floats) -> Cycle:
        """Given the share of turns whose cache comes from each source."""
        stall_ns = _mean(shares, self.plans.prefills.stall_ns)
        away_ns = _mean(shares, self.plans.prefills.away_ns)
        one_turn = turn(self.decode_ns, stall_ns, self.batch, self.fleet.output_tokens)
        stay_ns = one_turn.total_ns * self.users / self.batch
        round_ns = stay_ns + away_ns + self.fleet.reuse.mean_pause_s * 1e9
        # Little's law, for the others whom a user finds there and for that user.
        turns_per_ns = (self.users - 1) / stay_ns + 1 / round_ns
        return Cycle(one_turn, stay_ns, away_ns, turns_per_ns)

    def shares(self, turns_per_ns: Floats) -> Floats:
        """Given the rate of turns. A tier holds a copy of the one above, so rooms do not add."""
        plans, reuse = self.plans, self.fleet.reuse
        # The devices that prefill for this group have memory, hosts and drives too.
        reach = 1.0 + np.zeros_like(turns_per_ns)
        if not self.fleet.prefills_elsewhere:
            reach += turns_per_ns * plans.prefills.device_ns[:, :1] / plans.group_devices
        idle_caches = plans.caches.T[..., None] * reach - self.caches_in_use
        near, host, storage = reuse.kept_share(idle_caches, turns_per_ns * 1e9)
        host = np.maximum(host, near)
        storage = np.maximum(storage, host)
        return np.array([near, host - near, storage - host, 1 - storage])

    @cached_property
    def caches_in_use(self) -> Floats:
        """On average: those of the others whom a user finds, and its own while it answers."""
        answer_ns = self.fleet.output_tokens * self.decode_ns
        return self.users - 1 + answer_ns / (answer_ns + self.fleet.reuse.mean_pause_s * 1e9)

    def settled_shares(self) -> Floats:
        """More turns evict more caches, and lost caches slow the turns. This is their balance."""
        only_near, only_missed = np.eye(4)[[0, -1], :, None, None]
        ends = self.cycle(only_near).turns_per_ns, self.cycle(only_missed).turns_per_ns
        slow, fast = np.minimum(*ends), np.maximum(*ends)
        if np.all(self.shares(fast)[0] == 1):
            return np.broadcast_to(only_near, (4, *fast.shape))
        for _ in range(_HALVINGS):
            middle = np.sqrt(slow * fast)
            is_too_slow = self.cycle(self.shares(middle)).turns_per_ns > middle
            slow, fast = np.where(is_too_slow, middle, slow), np.where(is_too_slow, fast, middle)
        # Equal pauses make the shares jump, so the balance is a blend of those on either side.
        slow_shares, fast_shares = self.shares(slow), self.shares(fast)
        surplus = np.maximum(self.cycle(slow_shares).turns_per_ns - slow, 0)
        shortfall = np.maximum(fast - self.cycle(fast_shares).turns_per_ns, 0)
        weight = surplus / np.maximum(surplus + shortfall, 1e-300)
        return np.asarray(slow_shares + weight * (fast_shares - slow_shares))


def _mean(shares: Floats, by_source: Floats) -> Floats:
    return np.asarray((shares * by_source.T[..., None]).sum(axis=0))
