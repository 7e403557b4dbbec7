"""Every plan by which a machine could serve one load: its layout, speculation and pools."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Floats
from majestic.serving._prefills import Prefills, PrefillTimes, in_own_pool, in_shared_pool
from majestic.serving.load import MAX_USERS, Load, Speculation
from majestic.serving.machine import Layouts, ServingMachine
from majestic.serving.token_time import decode_terms

_DOUBLINGS = 2 ** np.arange(14)
_HALFWAY = 3 * 2 ** np.arange(9)
_VAST = np.array([2**15, 2**17, 2**20])
_TOKENS = np.unique(np.concatenate([_DOUBLINGS, _HALFWAY, _VAST]))
"""A step is timed with so many tokens in a group, and interpolated between them."""
_FULL_TILES = np.array([128, 256, 384, 512])
"""One more user than makes so many tokens needs another row of tiles, so that is timed too."""


@dataclass(frozen=True)
class Plans:
    """Each array has a row for each plan. Counts and sizes are for one group that decodes."""

    worker_size: Floats
    data_parallel: Floats
    expert_parallel: Floats
    draft_tokens: Floats
    accepted_tokens: Floats
    is_separate: NDArray[np.bool_]
    timed_users: Floats
    """A column for each number of users at which a step was timed, in order."""
    decode_ns: Floats
    """The sum of `decode_terms` at each of them."""
    step_row: NDArray[np.intp]
    """The plan's row in `Steps.terms`."""
    most_users: Floats
    caches: Floats
    """How many conversations' caches each tier holds: the devices' own, the host's, the drives."""
    weight_bytes: Floats
    user_bytes: Floats
    prefills: Prefills

    @property
    def group_devices(self) -> Floats:
        return self.worker_size / self.data_parallel

    @property
    def timed_users_with_room(self) -> Floats:
        return np.minimum(self.timed_users, np.maximum(self.most_users, 1))

    def take(self, rows: NDArray[np.intp]) -> Self:
        arrays = {each.name: getattr(self, each.name)[rows] for each in _ARRAYS}
        return replace(self, **arrays, prefills=self.prefills.take(rows))

    def at_users(self, table: Floats, users: Floats) -> Floats:
        """A table like `decode_ns`, interpolated at other numbers of users."""
        timed, rows = self.timed_users, np.arange(len(users))[:, None]
        below = np.maximum((timed[:, None, :] <= users[..., None]).sum(axis=-1) - 1, 0)
        above = np.minimum(below + 1, timed.shape[1] - 1)
        gap = np.maximum(timed[rows, above] - timed[rows, below], 1)
        weight = (users - timed[rows, below]) / gap
        return np.asarray(table[rows, below] + weight * (table[rows, above] - table[rows, below]))


_ARRAYS = [each for each in fields(Plans) if each.name != "prefills"]


class Steps(NamedTuple):
    """Decode steps, with a row for each pair of a layout and a speculation."""

    layout: NDArray[np.intp]
    speculation: Speculation
    group_users: Floats
    terms: dict[str, Floats]
    runs: bool


def time_steps(layouts: Layouts, load: Load, speculation: Speculation) -> Steps:
    groups = layouts.data_parallel
    verified = 1 + speculation.draft_tokens[:, None]
    users = np.sort(np.hstack([_TOKENS // verified, _FULL_TILES // verified + 1]), axis=1)
    most_users = np.clip(layouts.memory(load).group_users, 1, MAX_USERS // groups)
    needed = 1 + (users.min(axis=0) < most_users.max()).sum()
    # The axes are the layout, the speculation and the users.
    users = np.clip(users[:, :needed], 1, most_users[..., None])
    layout, choice = (index.ravel() for index in np.indices(users.shape[:2]))
    users = users.reshape(len(layout), -1)
    chosen = Speculation(*(values[choice, None] for values in speculation))
    operations = load.decode(users * groups[layout], chosen.draft_tokens)
    step = layouts.take(layout).times(operations, quick=True)
    return Steps(
        layout, chosen, users, decode_terms(step.terms, chosen, load.model.layers), step.runs
    )


@dataclass(frozen=True)
class LoadTimes:
    """All that is timed for one load. It does not depend on pauses or on targets."""

    load: Load
    machine: ServingMachine
    layouts: Layouts
    steps: Steps
    prefill_times: PrefillTimes
    pools: tuple[str, ...]

    def plans(self, ttft_target_ns: float) -> Plans:
        """Each row of the steps, once for each kind of pools."""
        layouts, steps, machine = self.layouts, self.steps, self.machine
        by_pools = []
        for pools in self.pools:
            if pools == "shared":
                prefills = in_shared_pool(self.prefill_times, self.load, machine)
                by_pools.append(prefills.take(steps.layout))
            else:
                prefills = in_own_pool(self.prefill_times, self.load, machine, ttft_target_ns)
                by_pools.append(prefills.take(np.zeros_like(steps.layout)))
        prefills = Prefills._make(map(np.vstack, zip(*by_pools, strict=True)))

        row = np.tile(np.arange(len(steps.layout)), len(self.pools))
        layout = steps.layout[row]
        memory = layouts.memory(self.load)
        group_devices = layouts.devices / layouts.data_parallel
        rooms: list[Any] = [np.maximum(memory.room_bytes, 0)]
        rooms += [tier.room_bytes * group_devices for tier in machine.tiers]
        caches = np.hstack(rooms) / memory.user_bytes
        most_users = np.minimum(memory.group_users[layout], steps.group_users[row, -1:])
        return Plans(
            worker_size=layouts.devices[layout],
            data_parallel=layouts.data_parallel[layout],
            expert_parallel=layouts.expert_parallel[layout],
            draft_tokens=steps.speculation.draft_tokens[row],
            accepted_tokens=steps.speculation.accepted_tokens[row],
            is_separate=np.repeat(np.equal(self.pools, "separate"), len(steps.layout))[:, None],
            timed_users=steps.group_users[row],
            decode_ns=np.asarray(sum(steps.terms.values()))[row],
            step_row=row,
            most_users=np.where(steps.runs & prefills.runs, most_users, 0),
            caches=np.where(prefills.is_worth_keeping, caches[layout], 0),
            weight_bytes=memory.weight_bytes[layout],
            user_bytes=memory.user_bytes[layout],
            prefills=prefills,
        )
