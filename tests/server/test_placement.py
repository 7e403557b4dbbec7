import pytest

from majestic import InputError, estimate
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


def test_every_tile_is_placed_exactly_once():
    result = estimate(3000, 64, 2000, aius=1, count=5)
    placed = [
        tuple(tile)
        for number in range(1, result.passes + 1)
        for tile in Pass(result, number)
        .minds()[["gemm", "tile_row", "tile_column"]]
        .dropna()
        .values
    ]
    assert placed == [(g, i, j) for g in range(5) for i in range(12) for j in range(8)]
    with pytest.raises(InputError, match="pass must be a whole number from 1 to 3"):
        Pass(result, 4)


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("memory_gbps", [None, 10])
def test_the_timeline_ends_at_the_total(overlap, memory_gbps):
    shared = {"bandwidth_scope": "aiu", "overlap": overlap, "memory_gbps": memory_gbps}
    result = estimate(256 * 400, 512, 256, aius=1, **shared)
    last = timeline(result, 8).iloc[-1]
    ends_ns = last.transfer_start_ns + last.transfer_ns, last.compute_start_ns + last.compute_ns
    assert max(ends_ns) == pytest.approx(result.total_ns)
