"""What the Serving screen says."""

import math
from collections.abc import Callable
from functools import partial

from majestic.core.settings import own_settings
from majestic.core.units import (
    GIB,
    at_least,
    at_most,
    bandwidth,
    counted,
    duration,
    sig,
    size,
    typed,
)
from majestic.features.serving import charts, why
from majestic.features.serving.answer import Contest, compare
from majestic.features.serving.loads import PRESETS
from majestic.features.serving.machines import OF_RIVAL, OF_SERVER, Deployment
from majestic.features.serving.notices import notices
from majestic.features.serving.settings import Settings
from majestic.gpu.engine_fit import ENGINES, FITTED, SOURCE
from majestic.kit.charts import marks
from majestic.kit.content import rivals, wording
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Deferred, Metric, Panel, Screen, View
from majestic.server.hardware import PUBLISHED
from majestic.serving.node import band

_WHAT_IFS = (
    "ttft_target_s",
    "draft_tokens",
    "accepted_tokens",
    "pools",
    "expert_parallel",
    *OF_RIVAL,
    *OF_SERVER,
)
_NOT_STARTING = "The engine would not start: "
_TRYING = "The assumptions are being tried."


def view(s: Scenario, *, tries_assumptions: bool = True) -> View:
    contest = compare(s)
    return View(
        _headline(contest, tries_assumptions),
        metrics=[
            _served(contest, contest.server),
            _served(contest, contest.rival),
            _break_even_power(contest),
            _break_even_price(contest),
            _memory(contest),
        ],
        panels=[
            Panel("speed", "Against speed", partial(_against_speed, contest)),
            Panel("map", "Where it wins", partial(_where_it_wins, contest)),
            Panel("why", "Why", partial(_why, contest, tries_assumptions)),
        ],
        method=_method(contest),
        notices=list(notices(contest)),
        assumptions=rivals.figures_tables(s.changed(chips=(s.node_chip,))),
    )


def try_assumptions(
    s: Scenario, progress: Callable[[float, float], None] = lambda done, total: None
) -> None:
    compare(s).replaced_under(progress)


def _model_name(contest: Contest) -> str:
    return marks.shortened(contest.load.model.name, 40)


def _speed(s: Scenario) -> str:
    return f"{sig(1000 / s.tpot_target_ms)} tokens/s a user"


def _headline(contest: Contest, tries_assumptions: bool) -> str:
    s, load = contest.s, contest.load
    if load.is_too_long:
        return (
            f"A turn of {load.prompt_tokens + load.output_tokens:,} tokens is longer than the "
            f"{load.model.max_positions:,} positions of {_model_name(contest)}."
        )
    subject = f"{_model_name(contest)} {load.name} at {_speed(s)}"
    if unable := [each for each in contest.pair if not each.serves]:
        causes = "; ".join(f"{each.name} {_cannot(each)}" for each in unable)
        who = f"Only {contest.winner.name}" if contest.winner else "Neither"
        return f"{who} can serve {subject}: {causes}."

    gpus = f"{sig(contest.gpus_replaced)} × {marks.shortened(contest.node.spec.name, 40)}"
    said = f"Serving {subject}, one server does the work of {gpus}"
    if not contest.needs_rivals_power:
        said += f", which draw {_kw(contest.break_even_kw)}"
    if not contest.knows_power:
        return f"{said}. Without both powers there is no winner."
    outcome = "wins" if contest.winner is contest.server else "loses"
    said += f" to its {_kw(contest.majestic.power_kw)}, so it {outcome}."
    if tries_assumptions and (verdict := contest.verdict):
        return f"{said} {verdict.sentence()}."
    return f"{said} {_TRYING}"


def _cannot(each: Deployment) -> str:
    for note in each.now.notes:
        if note.startswith(_NOT_STARTING):
            return f"would not start, as {note.removeprefix(_NOT_STARTING)}"
    if each.now.limit == "memory":
        return "cannot hold the model and one conversation"
    if each.now.limit == "first token":
        return f"takes over {duration(each.s.ttft_target_s * 1e9)} to the first token"
    return "is too slow even for one user"


def _kw(power_kw: float) -> str:
    """Rounded down, so that the server does break even at the figure as printed."""
    return f"{typed(at_most(power_kw))} kW"


def _served(contest: Contest, each: Deployment) -> Metric:
    now, s = each.now, contest.s
    if not each.serves or contest.load.is_too_long:
        return Metric(each.name, "✗ cannot serve")
    rate, unit, notes = now.tokens_per_s, "tokens/s", []
    if contest.knows_power:
        rate, unit = now.tokens_per_s_per_kw, "tokens/s/kW"
        notes.append(f"{sig(now.tokens_per_s)} tokens/s")
    if each is contest.server and s.fit:
        low, high = (sig(rate / ratio) for ratio in reversed(s.fit.band))
        notes.insert(0, wording.band(s, low, high))
    return Metric(each.name, f"{sig(rate)} {unit}", "; ".join(notes))


def _break_even_power(contest: Contest) -> Metric:
    label, server = "Break-even power", contest.majestic
    if not contest.is_comparable:
        return Metric(label, "none")
    if contest.needs_rivals_power:
        if contest.needs_servers_power:
            return Metric(label, "unknown")
        gpu_kw = at_least(server.power_kw / contest.gpus_replaced)
        return Metric(label, f"{typed(gpu_kw)} kW a GPU", "Majestic wins above it")
    note = "Majestic wins below it"
    all_aius = contest.s.aius_per_server
    if server.devices != all_aius:
        # The power that the user gives is that of all of them.
        whole_kw = contest.break_even_kw * all_aius / server.devices
        note = f"{_kw(whole_kw)} for {all_aius} AIUs"
    return Metric(label, _kw(contest.break_even_kw), note)


def _break_even_price(contest: Contest) -> Metric:
    label, usd_per_hour = "Break-even price", contest.break_even_usd_per_hour
    if not contest.is_comparable:
        return Metric(label, "none")
    if math.isnan(usd_per_hour):
        return Metric(label, "unknown", "give the GPUs' cost")
    value = f"${math.floor(100 * usd_per_hour) / 100:,.2f} an hour"
    return Metric(label, value, "those GPUs' cost")


def _memory(contest: Contest) -> Metric:
    total_bytes = contest.majestic.memory_gib * GIB
    note = "of unlimited memory" if math.isinf(total_bytes) else f"of {size(total_bytes)}"
    if contest.server.serves and not contest.load.is_too_long:
        now = contest.server.now
        note += f", for {counted(now.conversations, 'conversation')}"
        return Metric("Majestic holds", size(now.resident_bytes), note)
    weight_bytes = contest.load.model.stored_bytes(contest.s.weights)
    return Metric("The weights take", size(weight_bytes), note)


def _footnote(contest: Contest) -> list[str]:
    s, model = contest.s, contest.load.model
    types = f"{wording.weight_types(s, model)} weights, {model.kv_type(s.kv)} cache"
    if s.activations != "BF16":
        types += f", {s.activations} activations on Majestic"
    subject = [
        f"{_model_name(contest)}, {contest.load}, {_speed(s)}",
        types,
        f"against {marks.shortened(contest.rival.name, 40)} under {ENGINES[s.engine]}",
    ]
    return wording.footnote(s, "; ".join(subject), also=_WHAT_IFS)


def _against_speed(contest: Contest) -> list[Block]:
    if contest.load.is_too_long:
        return []
    if not any(each.curve.tokens_per_s.any() for each in contest.pair):
        return []
    return [charts.speed_chart(contest, _footnote(contest))]


def _where_it_wins(contest: Contest) -> list[Block]:
    if contest.load.is_too_long:
        return []
    footnote = _footnote(contest)
    winners = charts.winner_chart(contest, footnote)
    if not contest.memory_curve.tokens_per_s.any():
        return [winners]
    return [(winners, charts.memory_chart(contest, footnote))]


def _why(contest: Contest, tries_assumptions: bool) -> list[Block]:
    if contest.load.is_too_long:
        return []
    blocks: list[Block] = []
    if able := {name: now for name, now in why.capacities(contest).items() if now.tokens_per_s}:
        blocks.append(charts.token_chart(able, _footnote(contest)))
    blocks += [why.choices_table(contest), *why.remarks(contest)]
    if contest.is_comparable and tries_assumptions:
        blocks.append(why.leads_table(contest, contest.replaced_under()))
    return blocks


def _method(contest: Contest) -> list[str]:
    s, node, server = contest.s, contest.node, contest.majestic
    host, drives = node.tiers
    low, high = band(contest.load.model)
    power = f"Its power is a {PUBLISHED['power_kw'].status} of {PUBLISHED['power_kw'].source}"
    if s.power_kw:
        power = "The server's is the one that you gave"
    return [
        "Each conversation takes turns: a prefill, an answer and a pause. A machine takes as many "
        f"as make the most tokens/s within {duration(s.tpot_target_ms * 1e6)} a token, with its "
        "best size of worker, speculation and pools. Its figures are its share of a fleet's.",
        "Time per token = a decode step / the tokens that it yields. Where workers also prefill, "
        f"add {sig(FITTED.prefill_share)} × the others in the group / "
        f"{contest.load.output_tokens:,} output tokens × one prefill.",
        f"Idle caches are evicted oldest first: from a GPU's memory, its {size(host.room_bytes)} "
        f"on the host ({bandwidth(host.gbps)}) and its {size(drives.room_bytes)} of drives "
        f"({bandwidth(drives.gbps)}). A prompt whose cache is lost is computed again.",
        f"GPUs replaced = {node.gpus} × Majestic's tokens/s / theirs. It breaks even at their "
        f"power and cost. Power is the most that a system may draw. {power}.",
        f"The GPUs' band is {sig(low)} to {sig(high)}× the estimate of their times. {SOURCE}.",
        f"Majestic pays {duration(server.layout.layer_ns)} a layer for its software, which is "
        "unknown. Where GPUs would all-reduce, we assume that each AIU waits "
        f"{duration(server.layout.hop_ns)} and moves the message to or from memory "
        f"{sig(server.layout.pool_passes)} times.",
    ]


SCREEN = Screen(
    name="serving",
    title="Serving",
    group="Model",
    question="How many GPUs does it replace, at which speed, and what would overturn that?",
    view=view,
    subject="workload",
    first=PRESETS["agents"],
    inputs=("source", "preset", "config", "weights", "activations", "kv", *own_settings(Settings)),
    prepare=try_assumptions,
    deferred=Deferred(try_assumptions, view_until_done=partial(view, tries_assumptions=False)),
    what_ifs=_WHAT_IFS,
    remedies=[
        Action("Use the best layout", {"data_parallel": None}),
        Action("Use the best speculation", {"draft_tokens": None, "accepted_tokens": None}),
    ],
)
