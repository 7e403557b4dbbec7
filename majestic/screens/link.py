"""How much bandwidth keeps one array computing?"""

from majestic._units import bandwidth, counted, percent, sig
from majestic.array import Link, link
from majestic.array._link import SIZES
from majestic.array._mind import mind_link
from majestic.charts import link as charts
from majestic.charts.chart import Chart
from majestic.charts.link import KINDS, SCOPES, brief, exact
from majestic.scenario import Scenario
from majestic.scenario.array import MVM_CYCLES_RANGE
from majestic.scenario.setup import tiling_of
from majestic.screens import wording
from majestic.screens.array_wording import GENERIC
from majestic.screens.export import labelled
from majestic.screens.view import Block, Metric, Notice, Panel, Table, View

_TIME_FACTORS = (0.25, 0.5, 1, 2)
_IDEAL = "Ideal steady state: weights in place, transfers fully overlapped"


def view(s: Scenario) -> View:
    r = link(**s.link_inputs)
    scope = SCOPES[r.shared]
    subject = (
        f"N = {r.n:,}, {brief(r.mvm_cycles)} cycles an MVM, {KINDS[r.shared].lower()}, "
        f"{brief(r.bandwidth)} B/cycle {scope}, {_values(s)}"
    )
    footnote = [subject, f"{_IDEAL}. {GENERIC}"]

    def size() -> list[Block]:
        curve = r.by_size(min(r.n, SIZES[0]), max(r.n, SIZES[-1]))
        return [
            charts.size_chart(r, curve, footnote),
            "Below the balance point, a larger array gives more output. Above it, only a faster "
            "link does. The MVM time is held fixed.",
        ]

    def busy() -> list[Block]:
        return [
            charts.utilization_chart(r, footnote),
            "At an equal bandwidth, separate links have twice the capacity of a shared one.",
        ]

    what_if = f" What-if: {_values(s)}." * (s.link_value_bytes != Scenario.link_value_bytes)
    return View(
        f"A {r.n}×{r.n} array needs {brief(r.required_bandwidth)} B/cycle {scope} "
        "to keep computing.",
        [
            Metric("Required", f"{brief(r.required_bandwidth)} B/cycle", scope),
            Metric("Utilisation", percent(r.utilization), f"at {brief(r.bandwidth)} B/cycle"),
            Metric("MVMs a cycle", sig(r.throughput), f"limited by {r.bound}"),
            Metric("Balance point", f"N = {brief(r.balance_n)}", "the link is just enough"),
        ],
        [
            Panel("utilisation", "Utilisation", busy),
            Panel("throughput", "Throughput", lambda: _throughput(r, footnote)),
            Panel("size", "Array size", size),
            Panel("maps", "Heatmaps", lambda: _maps(s)),
            Panel("mind", "Majestic MIND", lambda: _mind(s)),
        ],
        _method(s, r),
        [Notice(f"{GENERIC}. Only the MIND's answer is about Majestic.{what_if}")],
    )


def _values(s: Scenario) -> str:
    return f"{s.display('link_value_bytes')} a value"


def _method(s: Scenario, r: Link) -> list[str]:
    vectors = 2 if r.shared else 1
    row = f"{vectors} × {exact(s.link_value_bytes)}"
    time, rate, needed = exact(r.mvm_cycles), exact(r.bandwidth), exact(r.required_bandwidth)
    return [
        "A matrix-vector product (MVM) takes N values in and gives N out. Separate links carry one "
        "vector each; a shared link carries both.",
        f"required bandwidth = vectors × bytes × N / MVM time = {row} × {r.n:,} / {time} = "
        f"{needed} B/cycle",
        f"utilisation = min(1, bandwidth / required) = min(1, {rate} / {needed}) = "
        f"{percent(r.utilization)}",
        f"MVMs a cycle = utilisation / MVM time = {sig(r.utilization)} / {time} = "
        f"{sig(r.throughput)}",
        f"balance point = bandwidth × MVM time / (vectors × bytes) = {rate} × {time} / ({row}) = "
        f"{exact(r.balance_n)}",
        f"{_IDEAL}. Start-up, request latency and scheduling delays are left out.",
        "For Majestic, required bandwidth = MINDs on the busiest link × a tile's bytes / its "
        "compute time.",
    ]


def _throughput(r: Link, footnote: list[str]) -> list[Block]:
    low, high = MVM_CYCLES_RANGE
    times = [time for factor in _TIME_FACTORS if low <= (time := factor * r.mvm_cycles) <= high]
    curves = r.by_bandwidth(times)
    plateaus = curves[curves.plateau]
    rows = [
        [exact(p["mvm_cycles"]), exact(p["bandwidth"]), sig(p["throughput"])]
        for p in plateaus.to_dict("records")
    ]
    headers = ["MVM time (cycles)", f"Plateau from (B/cycle, {SCOPES[r.shared]})", "MVMs a cycle"]
    return [
        charts.throughput_chart(r, curves, footnote),
        Table(
            "link-plateaus", "Bandwidth for continuous computation", headers, rows, lambda: plateaus
        ),
        "Before its plateau a faster array finishes no more work: a slower one only looks busier.",
    ]


def _maps(s: Scenario) -> list[Block]:
    def one(shared: bool, cycles: float) -> Chart:
        mapped = link(**s.link_inputs | {"shared": shared, "mvm_cycles": cycles})
        marked = (shared, cycles) == (s.link_shared, s.mvm_cycles)
        # The click opens the first tab, so that the cell is seen to arrive there.
        on_click = {"link_shared": shared, "mvm_cycles": cycles, "tab": ""}
        return charts.map_chart(mapped, marked, on_click, [_IDEAL, f"{_values(s)}. {GENERIC}"])

    return [
        (one(False, s.separate_mvm_cycles), one(True, s.shared_mvm_cycles)),
        "Click a cell to load it into the utilisation chart. Match the MVM times to compare the "
        "maps; at an equal bandwidth, separate links have twice the capacity.",
    ]


def _mind(s: Scenario) -> list[Block]:
    mind = mind_link(s.result)
    sharing = f", shared by {counted(mind.minds_on_link, 'MIND')}" * (mind.minds_on_link > 1)
    changed = "; ".join(wording.what_ifs(s).values())
    answer = (
        f"On {wording.shape(s)} in tiles of {wording.tiling_in(s.result)}, a Majestic MIND "
        f"{'stops' if s.result.fits else 'would stop'} waiting at {bandwidth(mind.required_gbps)} "
        f"a link{sharing}. At {bandwidth(mind.bandwidth_gbps)} and with full overlap, it "
        f"computes {percent(mind.utilization)} of the time. {wording.rests_on(s)}."
    )
    # The curve is the full-overlap bound, whichever the scenario's own times use.
    overlapped = s.changed(**tiling_of(s.result), overlap=True)
    curve = labelled(mind.by_bandwidth(), s)
    return [
        *wording.notices(s),
        answer + f" What-ifs: {changed}." * bool(changed),
        charts.mind_chart(mind, curve, wording.footnote(overlapped)),
    ]
