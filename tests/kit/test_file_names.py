import pytest

from majestic.kit.catalogue import SCREENS, blocks_of
from majestic.kit.content.file_names import file_stems
from majestic.kit.scenario import Scenario


@pytest.mark.parametrize(
    ("name", "settings", "has_shape"),
    [
        ("single", {"tab": "map"}, True),
        ("single", {"count": 4}, True),
        ("sram", {"tab": "tiles", "k": 10**5}, True),
        ("roofline", {"tab": "chips"}, True),
        ("array", {"count": 4}, True),
        ("array", {"tab": "convolution"}, False),
        ("link", {}, False),
        ("link", {"tab": "mind"}, True),
        ("workload", {"source": "conv"}, False),
        ("hardware", {"tab": "sweep"}, True),
        ("hardware", {"tab": "sweep", "subject": "workload", "source": "conv"}, False),
    ],
)
def test_a_download_names_the_gemm_only_if_it_is_about_it(name, settings, has_shape):
    s, screen = Scenario(m=300, n=500, **settings), SCREENS[name]
    blocks = blocks_of(screen, s, screen.view(s).panel(s.tab))
    stems = file_stems(blocks, s, of_the_gemm=screen.subject == "gemm")
    shape = f"-300x{s.k}x500" if has_shape else ""
    assert stems and stems == {part: f"majestic-{part}{shape}" for part in stems}
