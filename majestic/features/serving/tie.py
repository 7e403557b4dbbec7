"""The nearest server whose time per token equals a rival's, for users who never pause."""

import math
from typing import NamedTuple

import numpy as np

from majestic.core.checks import Floats
from majestic.core.search import edge
from majestic.core.units import at_least
from majestic.features.serving.answer import SCALES, Deployment
from majestic.gpu.engine_fit import FITTED
from majestic.server.hardware import rate_factor
from majestic.server.inputs import MEMORY_GBPS
from majestic.serving import Server
from majestic.serving.load import checked_load, others_prefills
from majestic.serving.server import ServerLayout
from majestic.workload.evaluation import evaluate
from majestic.workload.on_server import tilings_of
from majestic.workload.operations import Types

_DISTANCES = np.geomspace(1, 1e12, 25)
_ANGLES = np.linspace(0, math.pi / 2, 25)[:, None]


class Tie(NamedTuple):
    """With these settings the server is at least as fast as its rival."""

    rate_scale: float
    memory_gbps: float


def nearest_tie(server: Deployment, target_ns: float) -> Tie | None:
    """The least change of rate and memory bandwidth, on log axes, that ties; None if none does.

    A server that is already faster keeps its rate, and gets the least bandwidth that still ties.
    """
    s, machine = server.s, server.machine
    assert isinstance(machine, Server)
    counts = s.concurrency, s.prompt_tokens, s.output_tokens
    load, _ = checked_load(s.workload, Types(s.weights, s.activations, s.kv), *counts)
    steps = load.decode, load.prefill()[0]
    prefills = FITTED.prefill_share * others_prefills(load.users, 1, load.output_tokens)
    is_behind, gbps = bool(server.now.tpot_ns > target_ns), machine.memory_gbps
    if math.isinf(gbps):
        gbps = MEMORY_GBPS.published if is_behind else MEMORY_GBPS.high
    # Each row is a direction in which to move.
    powers = (
        np.round([np.cos(_ANGLES), np.sin(_ANGLES)], 9)
        if is_behind
        else np.reshape([0, -1], (2, 1, 1))
    )

    def settings(distance: Floats) -> tuple[Floats, Floats]:
        return (
            np.minimum(s.rate_scale * distance ** powers[0], max(SCALES[-1], s.rate_scale)),
            np.clip(gbps * distance ** powers[1], MEMORY_GBPS.low, MEMORY_GBPS.high),
        )

    def moved(start: ServerLayout, distance: Floats) -> ServerLayout:
        scale, memory_gbps = settings(distance)
        factor = rate_factor(s.hardware) * scale / s.rate_scale
        return start.given(rate_factor=factor, memory_gbps=memory_gbps)

    def tying_distance(tiled_at: Floats) -> Floats:
        """How far along each direction the tie lies. Tilings are fixed, which is quick and safe."""
        tiled = moved(machine.layout, tiled_at)
        held = [tiled.holding(tilings_of(tiled.quick_times(o).rows)) for o in steps]

        def is_unchanged(distance: Floats) -> Floats:
            decode, prefill = map(evaluate, steps, (moved(each, distance) for each in held))
            tpot_ns = decode.total_ns + prefills * prefill.total_ns
            return np.asarray((tpot_ns > target_ns) == is_behind)

        found = edge(is_unchanged, np.broadcast_to(_DISTANCES, (len(tiled_at), len(_DISTANCES))))
        return (found.outside if is_behind else found.inside)[:, None]

    first = tying_distance(np.ones(powers[0].shape))
    second = tying_distance(np.nan_to_num(first, nan=_DISTANCES[-1]))
    distance = np.fmin(first, second) if is_behind else np.fmax(np.fmax(first, second), 1)
    if np.isnan(distance).all():
        return None
    scale, memory_gbps = (float(x.flat[np.nanargmin(distance)]) for x in settings(distance))
    return Tie(scale if scale == s.rate_scale else at_least(scale), at_least(memory_gbps))
