from itertools import product

import pytest

from majestic import Hardware, InputError, estimate
from majestic.server.parts import PARTS
from majestic.server.placement import Pass, timeline


def test_minds_fill_before_hexes_tiles_and_aius():
    minds = Pass(estimate(256 * 197, 256, 256, aius=2), 1).minds()
    busy = minds[minds.busy_share == 1][["aiu", "majestic_tile", "hex", "mind"]].to_numpy().tolist()
    assert len(busy) == 197
    assert [busy[i] for i in (3, 4, 47, 48, 196)] == [
        [0, 0, 0, 3],
        [0, 0, 1, 0],
        [0, 0, 11, 3],
        [0, 1, 0, 0],
        [1, 0, 1, 0],
    ]
    assert minds.allocated.sum() == 384


def test_every_slice_of_every_tile_is_placed_exactly_once():
    result = estimate(1500, 64, 2000, aius=1, count=5, split_k=2)
    placed = [
        tuple(tile)
        for number in range(1, result.passes + 1)
        for tile in Pass(result, number)
        .minds()[["gemm", "tile_row", "tile_column", "slice"]]
        .dropna()
        .values
    ]
    assert placed == list(product(range(5), range(6), range(8), range(2)))
    with pytest.raises(InputError, match="pass must be a whole number from 1 to 3"):
        Pass(result, 4)


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("memory_gbps", [None, 10])
@pytest.mark.parametrize("split_k", [1, 3])
def test_the_timeline_ends_at_the_total(overlap, memory_gbps, split_k):
    shared = {"bandwidth_scope": "aiu", "overlap": overlap, "memory_gbps": memory_gbps}
    shared |= {"hardware": Hardware(launch_ns=700, pass_ns=90), "multicast": split_k > 1}
    result = estimate(256 * 400, 512, 256, aius=1, split_k=split_k, **shared)
    frame = timeline(result, 8)
    ends_ns = [(frame[f"{name}_start_ns"] + frame[p.attribute]).max() for name, p in PARTS.items()]
    assert max(ends_ns) == pytest.approx(result.total_ns)
    for part in PARTS.values():
        assert frame[part.attribute].sum() == pytest.approx(
            getattr(result, part.attribute), abs=1e-6
        )
