"""What the Link screen says."""

from majestic.array import Link, link
from majestic.array.bandwidth import SIZES
from majestic.core.units import bandwidth, counted, percent, sig
from majestic.features.link import answer, charts
from majestic.features.link.charts import KINDS, SCOPES, brief, enough, exact, largest_busy, size_of
from majestic.features.link.settings import MAP_TIMES, MVM_CYCLES_RANGE
from majestic.kit.analysis.subject import Subject
from majestic.kit.charts.chart import Chart
from majestic.kit.content import advice, wording
from majestic.kit.content.export import labelled
from majestic.kit.content.wording import GENERIC_ARRAY
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Metric, Notice, Panel, Screen, View

_TIME_FACTORS = (0.25, 0.5, 1, 2)
_BASIS = f"Ideal steady state, with full overlap. {GENERIC_ARRAY}"


def view(s: Scenario) -> View:
    r = link(**s.link_inputs)
    scope = SCOPES[r.shared]
    subject = (
        f"{size_of(r)}, {brief(r.mvm_cycles)} cycles an MVM, {KINDS[r.shared].lower()}, "
        f"{brief(r.bandwidth)} B/cycle {scope}, {_values(s)}"
    )
    footnote, times = [subject, _BASIS], _times_around(r.mvm_cycles)

    def generic() -> list[Block]:
        curves = r.by_bandwidth(times)
        by_size = r.by_size(
            smallest=min(r.longer_side, SIZES[0]), largest=max(r.longer_side, SIZES[-1])
        )
        return [
            (charts.utilization_chart(r, footnote), charts.throughput_chart(r, curves, footnote)),
            charts.size_chart(r, by_size, footnote),
            *_maps(s),
        ]

    panels = [
        Panel("utilisation", "A generic array", generic),
        Panel("mind", "A Majestic MIND", lambda: _mind_blocks(s)),
    ]
    if s.tab == "mind":
        return _mind_view(s, panels)
    needed = f"{enough(r.required_bandwidth)} B/cycle"
    return View(
        f"A {r.n}×{r.cols} array needs {needed} {scope} to keep computing.",
        metrics=[
            Metric("Required", needed, scope),
            Metric("Utilisation", percent(r.utilization), f"at {brief(r.bandwidth)} B/cycle"),
            Metric("Matrix-vector products a cycle", sig(r.throughput), f"limited by {r.bound}"),
            _largest(r),
        ],
        panels=panels,
        method=[*_method(s, r), _plateaus(link(**(s.link_inputs | {"mvm_cycles": times})), scope)],
        notices=[_basis(s)],
    )


def _largest(r: Link) -> Metric:
    rows, cols = largest_busy(r)
    if r.n == r.cols:
        return Metric("Largest N it keeps busy", f"{rows:,}", "the balance point")
    largest = f"{rows:,}×{cols:,}" if rows and cols else "None"
    return Metric("Largest it keeps busy", largest, "of these proportions")


def _basis(s: Scenario) -> Notice:
    """Says whether the array is the Array screen's, since setting N parts the two."""
    sentences = [GENERIC_ARRAY]
    actions = [Action("Ask it of a MIND", {"tab": "mind"})]
    if s.link_n is None:
        sentences.append("It is the grid of the Array screen")
    else:
        grid = f"{s.grid[0]}×{s.grid[1]}"
        sentences.append(f"N is set here, so it does not follow the Array screen's {grid} grid")
        actions.insert(0, Action("Follow that grid", {"link_n": None}))
    if "link_value_bytes" in s.differences():
        sentences.append(f"What-if: {_values(s)}")
    return Notice(f"{'. '.join(sentences)}.", actions=actions)


def _values(s: Scenario) -> str:
    return f"{s.display('link_value_bytes')} a value"


def _method(s: Scenario, r: Link) -> list[str]:
    if r.shared:
        carried, values = "(rows + columns)", f"({r.n:,} + {r.cols:,})"
    else:
        carried, values = "longer side", f"{r.longer_side:,}"
    time, rate, needed = exact(r.mvm_cycles), exact(r.bandwidth), exact(r.required_bandwidth)
    return [
        "A matrix-vector product (MVM) takes a value in for each row, and gives one out for each "
        "column. Separate links carry one vector each; a shared link carries both.",
        f"required bandwidth = bytes × {carried} / MVM time = {exact(s.link_value_bytes)} × "
        f"{values} / {time} = {needed} B/cycle",
        f"utilisation = min(1, bandwidth / required) = min(1, {rate} / {needed}) = "
        f"{percent(r.utilization)}",
        f"MVMs a cycle = utilisation / MVM time = {sig(r.utilization)} / {time} = "
        f"{sig(r.throughput)}",
        f"balance point = longer side × bandwidth / required = {r.longer_side:,} × {rate} / "
        f"{needed} = {exact(r.balance_side)}",
        "Below the balance point, a larger array gives more output. Above it, only a faster link "
        "does. The MVM time is held fixed.",
        "At an equal bandwidth, separate links have twice the capacity of a shared one. Before "
        "its plateau a faster array finishes no more work: a slower one only looks busier.",
        "The steady state is ideal: weights are in place, and transfers overlap compute fully. "
        "Start-up, request latency and scheduling delays are left out.",
    ]


def _times_around(mvm_cycles: float) -> list[float]:
    low, high = MVM_CYCLES_RANGE
    return [time for factor in _TIME_FACTORS if low <= (time := factor * mvm_cycles) <= high]


def _plateaus(each: Link, scope: str) -> str:
    pairs = zip(each.required_bandwidth.tolist(), each.mvm_cycles.tolist(), strict=True)
    plateaus = (f"{enough(rate)} B/cycle at {exact(time)} cycles an MVM" for rate, time in pairs)
    return f"The plateaus begin at {'; '.join(plateaus)}, {scope}."


def _maps(s: Scenario) -> list[Block]:
    own_times = not s.differences().keys().isdisjoint(MAP_TIMES)
    follow = {name: getattr(Scenario, name) for name in MAP_TIMES}

    def one(shared: bool) -> Chart:
        cycles = s.mvm_cycles
        if own_times:
            cycles = s.shared_mvm_cycles if shared else s.separate_mvm_cycles
        mapped = link(**(s.link_inputs | {"shared": shared, "mvm_cycles": cycles}))
        marked = (shared, cycles) == (s.link_shared, s.mvm_cycles)
        footnote = [f"{brief(cycles)} cycles an MVM, {_values(s)}", _BASIS]
        return charts.map_chart(mapped, marked, follow, footnote)

    text = "This scenario was saved with an MVM time for each map."
    notices = [Notice(text, actions=[Action("Use the sidebar's", follow)])] if own_times else []
    return [*notices, (one(shared=False), one(shared=True))]


def _mind_answer(s: Scenario, mind: answer.MindLink) -> str:
    computes = "computes" if s.result.fits else "would compute"
    return (
        f"On {wording.shape(s)}, a Majestic MIND {computes} {percent(mind.busy_share)} of the "
        f"time. Its link keeps up from {enough(mind.required_gbps)} GB/s."
    )


def _mind_view(s: Scenario, panels: list[Panel]) -> View:
    mind = answer.mind_link(s)
    sharing = f"for {counted(mind.minds_on_link, 'MIND')}"
    return View(
        _mind_answer(s, mind),
        metrics=[
            Metric("Computing", percent(mind.busy_share), f"of the time; {wording.overlap(s)}"),
            Metric("Required", f"{enough(mind.required_gbps)} GB/s", "transfer equals compute"),
            Metric("A link", bandwidth(mind.bandwidth_gbps), sharing),
            Metric("With full overlap", percent(mind.utilization), "of the time computing"),
        ],
        panels=panels,
        method=[
            "Every figure is the server model's, with the tiling in use held.",
            "required bandwidth = bandwidth × time on the links / compute time",
        ],
        notices=advice.notices(s),
        runnable=Subject.of(s, "gemm").now.runs,
    )


def _mind_blocks(s: Scenario) -> list[Block]:
    mind = answer.mind_link(s)
    curves = labelled(answer.by_bandwidth(s, mind), s)
    blocks: list[Block] = [] if s.tab == "mind" else [_mind_answer(s, mind), *advice.notices(s)]
    changed = "; ".join(wording.what_ifs(s).values())
    basis = f"{wording.rests_on(s)}. What-ifs: {changed}" if changed else wording.rests_on(s)
    chart = charts.mind_chart(mind, s.result, curves, wording.footnote(s))
    return [*blocks, _mind_advice(s, mind), chart, f"{basis}."]


def _mind_advice(s: Scenario, mind: answer.MindLink) -> Notice:
    low, high = answer.BANDWIDTH.low, answer.BANDWIDTH.high
    if mind.required_gbps > high:
        return Notice(f"That is past the fastest link that can be set, {bandwidth(high)}.")
    gbps = enough(max(mind.required_gbps, low))
    advised = s.changed(**s.tiling.changes, bandwidth_gbps=gbps, overlap=True)
    then, changes = advised.result, advised.differences(s)
    computes = "would compute" if changes else "computes"
    text = (
        f"With {gbps} GB/s, full overlap and tiles of {s.tiling}, it {computes} "
        f"{percent(then.busy_share)} of the time."
    )
    if then.bottleneck == "memory":
        text += " Memory holds it there, not the link."
    return Notice(text, actions=[Action("Apply", changes)] if changes else [])


SCREEN = Screen(
    name="link",
    title="Link",
    group="Arrays",
    question="What link keeps an array computing?",
    view=view,
    times_majestic=False,
)
