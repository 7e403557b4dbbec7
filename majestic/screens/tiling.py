"""Which tiling is best, and how many AIUs does a latency target need?"""

from majestic._checks import InputError
from majestic._units import counted, duration, percent, size
from majestic.analysis import tiling
from majestic.charts import tiling as charts
from majestic.scenario import Scenario
from majestic.scenario.setup import tiling_of
from majestic.screens import wording
from majestic.screens.view import Action, Block, Metric, Notice, Panel, Table, View
from majestic.server import Tiling
from majestic.server.result import tiling_at
from majestic.server.search import K_STEP

_RANKED_ROWS = 12


def view(s: Scenario) -> View:
    now, best, footnote = s.result, s.best(), wording.footnote(s)
    if not best.fits:
        raise InputError(s.no_room())
    target_ns = s.target_us * 1e3
    by_aius, held = tiling.scaling(s)
    fewest = tiling.fewest_aius(by_aius, target_ns)
    gain = now.total_ns / best.total_ns
    in_use = tiling_of(now) == tiling_of(best)
    current = "now" if now.fits else "the current one, which cannot run"
    against = "It is in use" if in_use else f"That is {wording.than(gain)} {current}"
    least_ns = by_aius.total_ns.min()

    def scaling() -> list[Block]:
        chart = charts.scaling_chart(by_aius, held, now, target_ns, footnote)
        if fewest is None:
            text = (
                f"No number of AIUs meets {duration(target_ns)}; the least is {duration(least_ns)}."
            )
            return [chart, text]
        chosen = s.best(aius=fewest)
        label = f"Apply {counted(fewest, 'AIU')}, {wording.tiling_in(chosen)}"
        action = Action(label, tiling_of(chosen) | {"aius": fewest, "auto_tiling": s.auto_tiling})
        text = f"The target is met from {counted(fewest, 'AIU')}, in {duration(chosen.total_ns)}."
        return [chart, Notice(text, actions=[action])]

    text = "A better tiling fits." if now.fits else f"Not runnable now: {wording.overflow(now)}."
    offer = Notice(text, "info" if now.fits else "error", [wording.apply_best(best)])
    return View(
        f"The best tiling is {wording.tiling_in(best)}: {duration(best.total_ns)}. {against}.",
        [
            Metric("Best time", duration(best.total_ns), f"{percent(best.utilization)} of peak"),
            Metric("Its SRAM", size(best.hex_bytes), f"of {s.display('sram_mib')} per HEX"),
            Metric(
                "Current tiling",
                duration(now.total_ns),
                wording.tiling_in(now) + wording.unrunnable(now),
            ),
            Metric("Gain", wording.ratio(gain), "best against current"),
            Metric(
                f"Fewest AIUs for {duration(target_ns)}",
                str(fewest or "none"),
                "each with its best tiling" if fewest else f"the least is {duration(least_ns)}",
            ),
        ],
        [
            Panel(
                "space",
                "Time against SRAM",
                lambda: [charts.space_chart(tiling.space(s, best), now, footnote)],
            ),
            Panel("ranking", "Ranking", lambda: [_ranking(tiling.space(s, best))]),
            Panel("scaling", "Scaling over AIUs", scaling),
        ],
        [
            f"The search covers every tile whose sides are multiples of {s.tile_step}, with all of "
            f"K = {s.k:,} or a chunk that is a multiple of {K_STEP}.",
            f"Of those within {s.display('sram_mib')} it takes the least time, and among equal "
            "times the least SRAM.",
            "A tile larger than the padded matrix cannot win, and is not drawn.",
            "The rate table gives one rate for every tile size. A MIND that ran small tiles less "
            "efficiently would favour larger ones than these.",
        ],
        [] if in_use else [offer],
    )


def _ranking(space: tiling.Space) -> Table:
    every = space.candidates
    frame = every.to_frame([*charts.COLUMNS, "k"])
    top = frame.take(space.best_per_tile[:_RANKED_ROWS]).to_dict("records")
    tilings: list[Tiling] = [tiling_at(every, i) for i in space.best_per_tile[:_RANKED_ROWS]]
    rows = [
        [
            str(rank),
            str(tilings[rank - 1]),
            duration(row["total_ns"]),
            f"+{percent(row['total_ns'] / top[0]['total_ns'] - 1)}" if rank > 1 else "",
            size(row["hex_bytes"]),
            f"{row['passes']:,}",
            row["bottleneck"],
        ]
        for rank, row in enumerate(top, start=1)
    ]
    return Table(
        "tilings",
        "The best tiles, each with its best chunk of K",
        ["Rank", "Tiling", "Time", "Over best", "SRAM per HEX", "Passes", "Bound by"],
        rows,
        lambda: frame.take(space.ranked)[charts.COLUMNS],
        [Action("Apply", one.changes) for one in tilings],
    )
