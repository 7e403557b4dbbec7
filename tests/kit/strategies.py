"""Random valid scenarios, drawn from the declarations so that a new setting is covered at once."""

from hypothesis import strategies as st

from majestic import RateTable, gpu
from majestic.core.settings import Choice, Choices, Flag, Number, Text
from majestic.features.compare.settings import Baseline
from majestic.features.study.entries import loaded
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.workload_settings import GemmTable
from majestic.server.fit.record import FitRecord
from majestic.workload import Gemm, Layers, presets

NAMES = st.sampled_from(["=1+1", "<b>x</b>", 'a, "b"; ü&v=2#', "%{x}"])
DOCUMENTS = {
    "rates": st.builds(
        RateTable, NAMES, st.just(((64, 1e3 / 3), (4096, 2e3))), st.sampled_from([(), ((9, 9),)])
    ),
    "config": st.sampled_from(list(presets().values())),
    "gemms": st.lists(
        st.builds(Gemm, NAMES, *[st.integers(1, 9999)] * 3), min_size=1, max_size=3
    ).map(lambda gemms: GemmTable.of(Layers(gemms))),
    "custom_chip": st.just(gpu.chips()["h200_sxm"])
    | st.builds(gpu.Chip, name=NAMES, bf16_tflops=st.just(500), memory_gbps=st.just(2000)),
    "fit": st.just(
        FitRecord(
            80, (0.95, 1.06), True, ("edge",), ("BF16",), (("m", 8, 99),), (("edge", "clip"),)
        )
    ),
    "study": st.builds(
        lambda name, m, sram_mib: loaded(
            {
                "jobs": [{"m": m, "k": 900, "n": 70}],
                "options": [{"name": name, "sram_mib": sram_mib}],
            }
        ),
        NAMES,
        st.integers(1, 9999),
        st.sampled_from([0.1, 24, "1.5x"]),
    ),
    "baseline": st.builds(
        Baseline, m=st.integers(1, 9999), auto_tiling=st.booleans(), batch=st.integers(1, 99)
    ),
}


def values(name):
    setting = SETTINGS[name]
    if isinstance(setting, Number):
        numbers = st.integers if setting.integral else st.floats
        ends = [setting.low, setting.high]
        usual = numbers(*(setting.usual_range or ends))
        return st.one_of(usual, usual, st.sampled_from(ends))
    if isinstance(setting, Choices):
        return st.lists(st.sampled_from(list(setting.options)), max_size=4)
    if isinstance(setting, Choice):
        return st.sampled_from(list(setting.options))
    if isinstance(setting, Flag):
        return st.booleans()
    return (
        st.sampled_from(["8,16", "1:64:x2", "a&b=c"])
        if isinstance(setting, Text)
        else DOCUMENTS[name]
    )


@st.composite
def scenarios(draw):
    names = draw(st.lists(st.sampled_from(list(SETTINGS)), min_size=4, max_size=25, unique=True))
    return Scenario().with_valid({name: draw(values(name)) for name in names})[0]
