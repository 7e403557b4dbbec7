"""What the Tiling screen says."""

from majestic.core.checks import InputError
from majestic.core.units import counted, duration, percent, size
from majestic.features.tiling import answer, charts
from majestic.kit.analysis.subject import Subject
from majestic.kit.content import advice, wording
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Metric, Notice, Panel, Screen, Table, View
from majestic.server import Tiling
from majestic.server.result import tiling_at
from majestic.server.search import K_STEP, TIE

_RANKED_ROWS = 12


def view(s: Scenario) -> View:
    now, footnote = s.result, wording.footnote(s)
    by_aius = answer.scaling(s)
    best = now if s.auto_tiling else s.estimate(**tiling_at(by_aius, s.aius_in_use - 1)._asdict())
    if not best.fits:
        raise InputError(s.no_room())
    target_ns = s.target_us * 1e3
    fewest = answer.fewest_aius(by_aius, target_ns)
    can_gain = now.total_ns > TIE * best.total_ns or not now.fits
    subject, at_best = Subject.of(s, "gemm"), answer.at_its_best(s, best)

    def ranked() -> list[Block]:
        every = charts.space_chart(answer.space(s, best), now, footnote)
        if not answer.is_skinny(best):
            return [every]
        return [(charts.split_chart(answer.by_split(s, best), now, footnote), every)]

    def scaling() -> list[Block]:
        blocks: list[Block] = [_ranking(answer.space(s, best)), *by_aiu_count()]
        # The screen offers one next step. If that is a better tiling, split-K is offered here.
        if can_gain and not s.allow_split and (split := advice.with_split(subject)):
            blocks.insert(0, split)
        return blocks

    def by_aiu_count() -> list[Block]:
        held = s.estimate(aius=by_aius.aius, tile_m=now.tile_m)
        chart = charts.scaling_chart(by_aius, held, now, target_ns, footnote)
        if fewest is None:
            return [chart]
        chosen = s.best_or_own(aius=fewest)
        label = f"Apply {counted(fewest, 'AIU')}, {Tiling.of(chosen)}"
        action = Action(
            label, Tiling.of(chosen).changes | {"aius": fewest, "auto_tiling": s.auto_tiling}
        )
        text = f"The target is met from {counted(fewest, 'AIU')}, in {duration(chosen.total_ns)}."
        return [chart, Notice(text, actions=[action])]

    def next_step(subject: Subject) -> Notice | None:
        if can_gain:
            text = f"That is {wording.than(now.total_ns / best.total_ns)} your {s.tiling}."
            return Notice(text, actions=[advice.apply_best(best)])
        split = None if s.allow_split or subject.is_split else advice.with_split(subject)
        return split or advice.link_to_remedy(subject)

    metrics = [
        advice.time_metric(at_best, "Best time"),
        advice.floor_metric(at_best),
        Metric("Its SRAM", size(best.hex_bytes), f"of {s.display('sram_mib')}"),
        Metric(
            f"Fewest AIUs for {duration(target_ns)}",
            str(fewest or "none"),
            "" if fewest else f"missed by {duration(by_aius.total_ns.min() - target_ns)}",
        ),
    ]
    if not s.auto_tiling:
        note = "the best" if s.tiling == Tiling.of(best) else f"{s.tiling}{wording.unrunnable(now)}"
        metrics.insert(3, Metric("Your tiling", duration(now.total_ns), note))
    return View(
        f"The best tiling of {wording.shape(s)} is {Tiling.of(best)}: {duration(best.total_ns)}.",
        metrics,
        panels=[
            Panel("space", "Every tiling", ranked),
            Panel("scaling", "Runners-up, and AIUs", scaling),
        ],
        method=[
            f"The search covers every tile whose sides are multiples of {s.tile_step}, with all of "
            f"K = {s.k:,} or a chunk that is a multiple of {K_STEP}.",
            "With split-K allowed, it also tries every split up to K / 64 and the number of MINDs.",
            f"Of those within {s.display('sram_mib')} it takes the least time, and among equal "
            "times the least SRAM.",
            "A tile larger than the padded matrix cannot win, and is not drawn.",
            "The rate table gives one rate for every tile size. A MIND that ran small tiles less "
            "efficiently would favour larger ones than these.",
        ],
        notices=advice.notices(s, step=next_step),
        runnable=at_best.now.runs,
    )


def _ranking(space: answer.Space) -> Table:
    every, top = space.candidates, space.best_per_tile[:_RANKED_ROWS]
    tilings = [tiling_at(every, position) for position in top]
    rows = [
        [
            str(rank),
            str(one),
            duration(every.total_ns[i]),
            f"+{percent(every.total_ns[i] / every.total_ns[top[0]] - 1)}" if rank > 1 else "",
            size(every.hex_bytes[i]),
            f"{every.busy_minds[i]:,}",
            f"{every.passes[i]:,}",
        ]
        for rank, (i, one) in enumerate(zip(top, tilings, strict=True), start=1)
    ]
    return Table(
        "tilings",
        "The best tiles, each with its best cut of K",
        headers=["Rank", "Tiling", "Time", "Over best", "SRAM per HEX", "MINDs at work", "Passes"],
        rows=rows,
        data=lambda: every.to_frame([*charts.COLUMNS, "busy_minds"]).take(space.ranked),
        actions=[Action("Apply", one.changes) for one in tilings],
    )


SCREEN = Screen(
    name="tiling",
    title="Tiling",
    group="GEMM",
    question="Which tiling is best, and how many AIUs does it need?",
    view=view,
    subject="gemm",
)
