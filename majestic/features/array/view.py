"""What the Array screen says."""

from majestic.array import Energy, Systolic, energy, systolic
from majestic.array.accesses import ENERGY_DATAFLOWS
from majestic.array.schedule import DATAFLOWS
from majestic.core.units import counted, duration, percent, sig
from majestic.features.array import charts, convolution, real_chips, wording
from majestic.features.array.settings import ARRAY_WHAT_IFS, ASSUMPTIONS, DATAFLOW_NAMES
from majestic.features.array.shape import shape_blocks
from majestic.features.array.wavefront_chart import wavefront_chart
from majestic.features.array.wording import number
from majestic.kit.content.wording import GENERIC_ARRAY
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Metric, Notice, Panel, Screen, Table, View


def energy_of(s: Scenario, dataflow: str | tuple[str, ...]) -> Energy:
    return energy(
        s.m, s.k, s.n, rows=s.grid[0], cols=s.grid[1], dataflow=dataflow, costs=s.energy_costs
    )


def view(s: Scenario) -> View:
    panels = [
        Panel("cycles", "Cycles", lambda: _cycles(s)),
        Panel("grids", "Best grid and dataflow", lambda: [*shape_blocks(s), *_dataflows(s)]),
        Panel("wavefront", "Wavefront", lambda: _wavefront(s), printed=False),
        Panel(
            "convolution",
            "Convolution and real chips",
            lambda: [*convolution.convolution_blocks(s), *real_chips.published_blocks()],
        ),
    ]
    # Two tabs have a grid of their own, and the answer above them is about that grid.
    if s.tab in convolution.TABS:
        return convolution.convolution_view(s, panels)
    if s.tab == "wavefront":
        return _gemm_view(_small(s), panels)
    return _gemm_view(s, panels)


def _small(s: Scenario) -> Scenario:
    """The simulated GEMM and its grid, with no what-ifs."""
    return Scenario(
        m=s.wave_m,
        k=s.wave_k,
        n=s.wave_n,
        array_rows=s.wave_rows,
        array_cols=s.wave_cols,
        dataflow=s.dataflow,
        array_clock_mhz=s.array_clock_mhz,
    )


def _wavefront(s: Scenario) -> list[Block]:
    small = _small(s)
    return [wavefront_chart(small.m, small.k, small.n, **small.array_grid)]


def _cycles(s: Scenario) -> list[Block]:
    r, footnote = systolic(**s.array_inputs), wording.footnote(s)
    split = charts.split(r)
    return [
        (charts.split_chart(split, footnote), charts.folds_chart(r, footnote)),
        # A terminal has no chart to give these.
        f"Cycles: {', '.join(f'{number(cycles)} {part}' for part, cycles in split.items())}.",
        charts.stream_chart(s, footnote),
    ]


def _gemm_view(s: Scenario, panels: list[Panel]) -> View:
    r = systolic(**s.array_inputs)
    busy = percent(r.utilization) if r.utilization >= 1e-5 else "under 0.001%"
    clock = f"at {s.display('array_clock_mhz')}"
    metrics = [
        Metric("Utilisation", percent(r.utilization), f"of {counted(r.rows * r.cols, 'cell')}"),
        Metric("Cycles", number(r.cycles), f"{number(r.useful_cycles)} useful"),
        Metric("Time", duration(r.time_ns(s.array_clock_mhz)), clock),
        Metric("Folds", number(r.folds), f"each streams {number(r.stream_length)}"),
    ]
    if wording.changed(s, ASSUMPTIONS):
        metrics.append(Metric("Speed-up", f"{sig(r.speedup)}×", "as assumed"))
    headline = f"A {wording.grid(**s.array_grid)} array is {busy} busy on {s.m}×{s.k}×{s.n}."
    return View(headline, metrics, panels, method=_method(r), notices=[_basis(s)])


def _basis(s: Scenario) -> Notice:
    what_ifs = wording.what_ifs(s)
    text = ". ".join([GENERIC_ARRAY, *what_ifs, *real_chips.tpu_comparison(s)]) + "."
    changed = s.differences().keys() & set(ARRAY_WHAT_IFS)
    reset = Action("Reset", {name: getattr(Scenario, name) for name in sorted(changed)})
    onward = [] if s.tab else [Action("Find the best grid", {"tab": "grids"})]
    return Notice(text, actions=[reset] if what_ifs else onward)


def _method(r: Systolic) -> list[str]:
    held = charts.PLACEMENTS[r.dataflow]
    height, width = int(r.schedule.mapped_rows), int(r.schedule.mapped_cols)
    return [
        f"{held.matrix} stays in the cells, with {held.down} down the rows and "
        f"{held.across} across the columns. {held.streamed} streams through each fold.",
        f"folds = ⌈{height:,} / {r.rows:,}⌉ × ⌈{width:,} / {r.cols:,}⌉ = {r.folds:,}",
        f"cycles = folds × stream length + folds × (rows + columns − 2) + loading = "
        f"{r.folds:,} × {r.stream_length:,} + {r.fill_drain_cycles:,} + {r.loading_cycles:,} = "
        f"{r.cycles:,}",
        f"utilisation = useful cycles / cycles = {sig(r.useful_cycles)} / {r.cycles:,} = "
        f"{percent(r.utilization)}",
        "With weights or inputs stationary, a fold takes a cycle for each row to load, unless the "
        "load is hidden. Waiting for weights counts as loading.",
        "Narrower types and 2:4 sparsity are hardware assumptions. They shorten K as the grid "
        "sees it, and utilisation counts against the widened peak.",
        "energy = each level's accesses × its relative cost, for a dense GEMM at full width whose "
        "matrices all fit the buffer.",
    ]


def _dataflows(s: Scenario) -> list[Block]:
    times = systolic(**(s.array_inputs | {"dataflow": DATAFLOWS})).to_frame()
    spent = energy_of(s, ENERGY_DATAFLOWS).to_frame()
    subject = f"{wording.gemm(s)} on {s.grid[0]}×{s.grid[1]} cells"
    basis = [f"{subject}; dense, at full width", wording.energy_basis(s)]
    rows = [
        [
            DATAFLOW_NAMES[flow["dataflow"]].capitalize(),
            number(flow["cycles"]),
            percent(flow["utilization"]),
            *(number(flow[name]) for name in ("a_reads", "b_reads", "c_writes")),
            sig(per_mac),
        ]
        for flow, per_mac in zip(times.to_dict("records"), spent.per_mac, strict=False)
    ]
    headers = ["Dataflow", "Cycles", "Utilisation", "A reads", "B reads", "C writes", "Energy/MAC"]
    return [
        (
            charts.dataflow_time_chart(times, s.dataflow, wording.footnote(s, subject)),
            charts.energy_chart(spent, s.dataflow, basis),
        ),
        *wording.edited_costs(s),
        Table("array-accesses", "The dataflows side by side", headers, rows, data=lambda: times),
    ]


SCREEN = Screen(
    name="array",
    title="Array",
    group="Arrays",
    question="How busy is a generic systolic array?",
    view=view,
    times_majestic=False,
    remedies=[
        Action("Lift the weight bandwidth's limit", {"weight_bytes_per_cycle": None}),
        Action("Rank grids on this GEMM", {"array_for": "gemm"}),
    ],
)
