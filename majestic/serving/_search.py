"""Among the plans and their numbers of users, the one that makes the most tokens.

`users` are those on one group that decodes, and need not be whole. `conversations` are all that
the machine has open, paused ones included; `Fleet.state` finds them from the users. So the search
runs over users:

1. Rank every plan by the numbers of users at which its step was timed, and keep a few finalists.
2. Bracket each finalist's best with three numbers of users, and narrow that by probing within it.
3. Round down to whole conversations, find the users that make so many, and take the best plan.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Floats
from majestic.serving._plans import Plans
from majestic.serving._steady import Fleet, State
from majestic.serving.load import MAX_USERS

_FINALISTS = 4
"""So many plans are searched closely, after all have been ranked by their timed steps."""
_PROBES = np.linspace(0, 1, 25)
"""Where a bracket is probed, from its start to its end."""
_ROUNDS = 2
_TIE = 1 + 1e-9
_MULTIPLES = np.geomspace(1, 100 * MAX_USERS, 1 + len(_PROBES))
"""Factors on the users at the peak, for a number of conversations that lies past it."""


class BestPlans(NamedTuple):
    """Each has a row for each target."""

    plans: Plans
    state: State
    conversations: Floats
    """0 where not even one can be served."""
    limit: NDArray[np.str_]


@dataclass(frozen=True)
class Search:
    fleet: Fleet
    plans: Plans
    ttft_target_ns: float
    prefill_device_weight: float
    """For prefills on another machine: one of its devices' power, as a share of this machine's."""

    def _score(self, state: State) -> Floats:
        return state.tokens_per_s / (1 + self.prefill_device_weight * state.prefill_devices)

    def _strain(self, state: State, tpot_target_ns: Floats) -> Floats:
        """At most 1 where both targets are met."""
        return np.maximum(state.tpot_ns / tpot_target_ns, state.ttft_ns / self.ttft_target_ns)

    def _usable_score(self, plans: Plans, state: State, tpot_target_ns: Floats) -> Floats:
        can_serve = (plans.most_users >= 1) & (state.conversations * _TIE >= 1)
        is_in_time = self._strain(state, tpot_target_ns) <= 1
        return np.where(can_serve & is_in_time, self._score(state), 0)

    def most(self, tpot_targets_ns: Floats) -> BestPlans:
        """With as many conversations as make the most tokens."""
        finalists, users = self._finalists(tpot_targets_ns)
        plans = self.plans.take(finalists.ravel())
        target_ns = tpot_targets_ns.repeat(finalists.shape[1])[:, None]
        for _ in range(_ROUNDS):
            tried = _between(users)
            state = self.fleet.state(plans, tried)
            scores = self._usable_score(plans, state, target_ns)
            best = _first_best(scores)
            users = _around(tried, best)

        peak_scores = scores.max(axis=1, keepdims=True)
        # Conversations are whole, which costs some plans more than others where there are few.
        whole = np.floor(_around(state.conversations, best)[:, 1:2] * _TIE)
        whole = np.where(peak_scores > 0, whole, 0)
        state = self._state_of(plans, whole, scan=_up_to(users[:, 1:2]), rounds=_ROUNDS)
        winner = _first_best(self._score(state).reshape(finalists.shape))
        rows = np.arange(len(finalists)) * finalists.shape[1] + winner
        plans = plans.take(rows)
        limit = self._limit(plans, users[rows], peak_scores[rows], target_ns[rows])
        return BestPlans(plans, state.take(rows), whole[rows], limit)

    def _limit(
        self, plans: Plans, around_peak: Floats, peak_score: Floats, tpot_target_ns: Floats
    ) -> NDArray[np.str_]:
        """What rules out the numbers of users that would make more tokens, if there are any."""
        state = self.fleet.state(plans, np.hstack([around_peak, plans.timed_users_with_room]))
        is_better = self._score(state) > peak_score * _TIE
        is_full = (peak_score > 0) & (around_peak[:, 1:2] >= plans.most_users)
        lacks_room = is_full | (plans.most_users < 1)
        # Column 2 is the number of users just past the peak.
        next_starts_late = (is_better & (state.ttft_ns > self.ttft_target_ns))[:, 2:3]
        any_too_slow = (is_better & (state.tpot_ns > tpot_target_ns)).any(axis=1, keepdims=True)
        any_starts_late = is_better.any(axis=1, keepdims=True) & np.isfinite(self.ttft_target_ns)
        return np.select(
            [lacks_room, next_starts_late, any_too_slow, any_starts_late],
            ["memory", "first token", "latency", "first token"],
            "time",
        )

    def _finalists(self, tpot_targets_ns: Floats) -> tuple[NDArray[np.intp], Floats]:
        """For each target, the most promising plans; and for each of those, three numbers of users
        that have its best between them.
        """
        plans = self.plans
        users = plans.timed_users_with_room
        state = self.fleet.state(plans, users)
        # The axes are the target, the plan and the users.
        target_ns = tpot_targets_ns[:, None, None]
        scores, strain = self._usable_score(plans, state, target_ns), self._strain(state, target_ns)
        target, plan = np.arange(len(scores))[:, None], np.arange(len(users))
        best = _first_best(scores)
        following = np.minimum(
            (users <= users[plan, best][..., None]).sum(axis=-1), users.shape[1] - 1
        )

        # Where a target is met between two timed steps, the users and each one's cost are
        # interpolated, since those are close to linear.
        rise = strain[target, plan, following] - strain[target, plan, best]
        reach = np.clip((1 - strain[target, plan, best]) / np.maximum(rise, 1e-12), 0, 1)

        def at_target(values: Floats) -> Floats:
            return np.asarray((1 - reach) * values[plan, best] + reach * values[plan, following])

        timed_scores = scores[target, plan, best]
        promise = np.maximum(timed_scores, at_target(users) / at_target(users / self._score(state)))
        # A plan that serves nobody ranks by how near it comes, which gives the reason.
        shortfall = np.where(plans.most_users.T >= 1, strain[..., 0], np.inf)
        promise = np.where(timed_scores > 0, promise, -shortfall)
        finalists = np.sort(np.argsort(-promise, axis=1, kind="stable")[:, :_FINALISTS], axis=1)
        is_hopeless = promise.max(axis=1, keepdims=True) <= 0
        finalists = np.where(is_hopeless, promise.argmax(axis=1, keepdims=True), finalists)

        best, following = best[target, finalists], following[target, finalists]
        columns = np.stack([np.maximum(best - 1, 0), best, following], axis=-1)
        return finalists, users[finalists[..., None], columns].reshape(-1, 3)

    def given(self, conversations: float, tpot_targets_ns: Floats) -> BestPlans:
        """The best plan that meets the targets with so many conversations; or else the best."""
        # Lost caches slow the turns, so more users can make fewer conversations. The same number
        # then has a second state, which thrashes. It is taken only where there is no other.
        tried = self.plans.timed_users_with_room
        for _ in range(_ROUNDS + 1):
            found = self.fleet.state(self.plans, tried).conversations
            around_peak = _around(tried, found.argmax(axis=1))
            tried = _between(around_peak)
        is_within_peak = found.max(axis=1, keepdims=True) >= conversations
        peak_users = around_peak[:, 1:2]
        scan = np.where(is_within_peak, _up_to(peak_users), peak_users * _MULTIPLES)
        state = self._state_of(self.plans, conversations, scan=scan, rounds=_ROUNDS + 1)
        scores = np.where(self.plans.most_users >= 1, self._score(state), 0).T
        is_in_time = self._strain(state, tpot_targets_ns).T <= 1
        usable = np.where(is_in_time, scores, 0)
        rows = _first_best(np.where(usable.any(axis=1, keepdims=True), usable, scores))

        plans, state = self.plans.take(rows), state.take(rows)
        limit = np.select(
            [
                np.maximum(state.users, 1) > plans.most_users * _TIE,
                state.tpot_ns > tpot_targets_ns[:, None],
                state.ttft_ns > self.ttft_target_ns,
            ],
            ["memory", "latency", "first token"],
            "conversations",
        )
        return BestPlans(plans, state, np.where(plans.most_users >= 1, conversations, 0), limit)

    def _state_of(
        self, plans: Plans, conversations: Floats | float, *, scan: Floats, rounds: int
    ) -> State:
        """With the fewest users that make so many conversations. `scan` starts from too few."""
        for _ in range(rounds):
            found = self.fleet.state(plans, scan).conversations
            is_enough = found >= conversations
            is_enough[:, -1] = True
            first = np.maximum(is_enough.argmax(axis=1), 1)
            low, high, _ = np.hsplit(_around(scan, first), 3)
            fewer, enough, _ = np.hsplit(_around(found, first), 3)
            scan = low + (high - low) * _PROBES
        reach = np.clip((conversations - fewer) / np.maximum(enough - fewer, 1e-300), 0, 1)
        return self.fleet.state(plans, low + (high - low) * reach)


def _up_to(users: Floats) -> Floats:
    """Probes at none, and then from one user up to each row's number."""
    return np.hstack([np.zeros_like(users), users**_PROBES])


def _between(three: Floats) -> Floats:
    """Closer probes from the first of each row's three numbers, by the second, to the third."""
    low, middle, high = np.hsplit(three, 3)
    return np.hstack([low + (middle - low) * _PROBES[:-1], middle + (high - middle) * _PROBES])


def _first_best(scores: Floats) -> NDArray[np.intp]:
    """Along the last axis. Scores that differ by rounding alone are tied."""
    return np.asarray((scores * _TIE >= scores.max(axis=-1, keepdims=True)).argmax(axis=-1))


def _around(table: Floats, columns: NDArray[np.intp]) -> Floats:
    """Of each row, the given column and its two neighbours."""
    three = np.clip(columns[:, None] + np.arange(-1, 2), 0, table.shape[1] - 1)
    return np.take_along_axis(table, three, axis=1)
