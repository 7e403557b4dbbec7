from majestic.features.workload.view import view
from majestic.kit.scenario import Scenario


def test_a_cache_larger_than_the_servers_memory_does_not_look_like_a_result():
    # 128 KiB of cache a token, so 16 GiB a sequence, and 128 TiB holds just under 8,192.
    s = Scenario(preset="llama-3.1-8b", phase="decode", tokens=131_072, batch=10_000)
    shown = view(s)
    (notice,) = (x for x in shown.notices if x.level == "error")
    assert not shown.runnable and "of the server's 128 TiB" in notice.text
    assert "NOT RUNNABLE" in shown.panels[0].build()[0].footnote[-1]
    assert notice.actions[0].changes == {"batch": 8191}
    assert view(s.changed(batch=8191)).runnable and not view(s.changed(batch=8192)).runnable
