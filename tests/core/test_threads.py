"""Users share one process, each on a thread."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from majestic.server import setup
from majestic.server.setup import Setup


def test_one_users_lazy_result_does_not_lock_out_anothers(monkeypatch):
    both_inside = Barrier(2, timeout=20)
    monkeypatch.setattr(setup, "_result_of", lambda _: both_inside.wait())
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(lambda m: Setup(m=m).result, [1, 2])) == [0, 1]
