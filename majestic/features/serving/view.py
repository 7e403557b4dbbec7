"""What the Serving screen says."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from majestic.core.units import at_least, bandwidth, counted, duration, percent, sig, size, typed
from majestic.features.serving import answer as analysis
from majestic.features.serving import users
from majestic.features.serving.answer import SCALES, Comparison, Deployment, frame_of
from majestic.features.serving.charts import pause, step_chart, winner_chart
from majestic.features.serving.settings import LOADS, MEASURES, SYSTEM
from majestic.gpu.engine_fit import ACCURACY, ENGINES, FITTED, SOURCE
from majestic.kit.charts import marks
from majestic.kit.content import wording
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import Action, Block, Metric, Notice, Panel, Screen, Table, View
from majestic.server.hardware import PUBLISHED
from majestic.serving import Node, Server
from majestic.serving.load import TOO_LONG
from majestic.serving.token_time import PARTS
from majestic.workload import Model

_WORTH_TRYING = 1.1
_USUAL_NODE = {"gpus": SYSTEM, "data_parallel": None, "memory_fraction": None}
_WHAT_IFS = (
    *("data_parallel", "expert_parallel", "memory_fraction", "host_gib", "host_gbps", "gpu_kw"),
    *("power_kw", "layer_overhead_us", "hop_us", "pool_passes"),
)
_LIMITS = {"latency": "the latency target", "memory": "memory", "time": "all its time is used"}
_SLOWER_AT = {
    "weights": "multiplying weights",
    "experts": "on experts",
    "attention": "attending to caches",
    "routing": "routing to experts",
    "all_reduce": "exchanging results",
    "exchange": "exchanging tokens",
    "overhead": "on overhead",
    "drafting": "on drafting",
    "prefills": "on prefills",
}


def view(s: Scenario) -> View:
    c = analysis.compare(s.changed(tab=""))
    load = f"{counted(s.concurrency, 'user')} who never pause; {_lengths(s)}"
    return View(
        _headline(c),
        [_served(c, c.server), _served(c, c.rival), _break_even(c), _flip(c), _memory(c)],
        [
            Panel("map", "Who wins", lambda: _map(c)),
            Panel("why", "Why", lambda: _why(c)),
            Panel("users", "Without pauses", lambda: users.blocks(c, _footnote(c, load))),
        ],
        _method(c),
        list(_notices(c)),
    )


def _model(s: Scenario) -> Model:
    assert isinstance(s.workload, Model)
    return s.workload


def _name(s: Scenario) -> str:
    return marks.shortened(_model(s).name, 40)


def _lengths(s: Scenario) -> str:
    return f"{s.prompt_tokens:,} tokens in, {s.output_tokens:,} out"


def _headline(c: Comparison) -> str:
    s, unable = c.s, [each for each in c.pair if not each.score]
    load = analysis.load_name(s)
    subject = f"{_name(s)} for {load}" if load else _name(s)
    if unable:
        causes = "; ".join(f"{each.name} {_cannot(each)}" for each in unable)
        able = c.rival if c.rival.score else c.server
        who = "Neither" if len(unable) == 2 else f"Only {able.name}"
        return f"{who} can serve {subject}: {causes}."
    winner, loser = (c.server, c.rival) if c.lead >= 1 else (c.rival, c.server)
    margin = f"{sig(winner.score / loser.score)}× the {MEASURES[s.measure]} of {loser.name}"
    if analysis.is_close(c.lead):
        return f"Too close to call on {subject}: {winner.name} makes {margin}."
    cause = _why_it_loses(winner, loser)
    return f"{winner.name} wins on {subject}, with {margin}, which {cause}."


def _cannot(each: Deployment) -> str:
    for note in each.capacity.notes:
        if note.startswith("The engine would not start: "):
            return f"would not start, as {note.partition(': ')[2]}"
    if each.capacity.limit == "memory":
        return "cannot hold the model and one conversation"
    return f"misses {duration(each.s.tpot_target_ms * 1e6)} a token even for one user"


def _deciding_part(winner: Deployment, loser: Deployment) -> str:
    """The part of an output token's cost in which the loser trails most."""

    def costs(each: Deployment) -> dict[str, float]:
        r = each.capacity
        shares = {part: ns * r.tokens_per_s / r.decoding / 1e9 for part, ns in r.terms.items()}
        shares["prefills"] += 1 - sum(shares.values())
        return {part: share / each.score for part, share in shares.items()}

    ahead, behind = costs(winner), costs(loser)
    return max(PARTS, key=lambda part: behind[part] - ahead[part])


def _why_it_loses(winner: Deployment, loser: Deployment) -> str:
    r, part = loser.capacity, _deciding_part(winner, loser)
    if r.tokens_per_s >= winner.capacity.tokens_per_s:
        return "draws more power"
    if r.hit_share < winner.capacity.hit_share and part == "prefills":
        return f"loses {percent(1 - r.hit_share)} of paused conversations' caches"
    if r.limit == "memory" and r.decoding < winner.capacity.decoding:
        return "runs out of memory"
    if r.host_share > 0.5 and part == "prefills":
        return "spends longer on prefills and on fetching caches"
    return f"spends longer {_SLOWER_AT[part]}"


def _layout(each: Deployment) -> str:
    if not (isinstance(each.machine, Node) and each.score):
        return ""
    groups = each.capacity.data_parallel
    return f"{counted(groups, 'group')} of {counted(each.capacity.worker_size // groups, 'GPU')}"


def _served(c: Comparison, each: Deployment) -> Metric:
    if not each.score:
        return Metric(each.name, "✗ cannot serve")
    note = [counted(each.capacity.conversations, "conversation"), _layout(each)]
    if each is c.server and c.s.fit:
        low, high = (sig(each.score / ratio) for ratio in reversed(c.s.fit.band))
        note.append(wording.band(c.s, low, high))
    value = f"{sig(float(f'{each.score:.3g}'))} {MEASURES[c.s.measure].replace(' per ', '/')}"
    return Metric(each.name, value, "; ".join(filter(None, note)))


def _break_even(c: Comparison) -> Metric:
    if math.isnan(usd := c.break_even_usd_per_hour):
        return Metric("Break-even cost", "none")
    note = f"the GPUs cost ${c.node.usd_per_hour:,.2f}"
    return Metric("Break-even cost", f"${math.floor(100 * usd) / 100:,.2f} an hour", note)


def _flip(c: Comparison) -> Metric:
    if c.flip_scale is not None:
        return Metric("Verdict flips at", f"{typed(c.flip_scale)}×", "the MACs/cycle")
    end = SCALES[-1] if c.server.score < c.rival.score else SCALES[0]
    note = f"not even at {typed(end)}× the MACs/cycle" if c.rival.score else ""
    return Metric("Verdict flips", "never", note)


def _memory(c: Comparison) -> Metric:
    assert isinstance(c.server.machine, Server)
    r, one = c.server.capacity, c.server.at(1)
    weight_bytes = _model(c.s).stored_bytes(c.s.weights)
    total_bytes = c.server.machine.layout.memory_bytes
    held_bytes = weight_bytes + max(r.conversations, 1) * (one.resident_bytes - weight_bytes)
    note = "of unlimited memory" if math.isinf(total_bytes) else f"of {size(total_bytes)}"
    if not r.conversations:
        return Metric("Majestic must hold", size(held_bytes), note)
    return Metric("Majestic holds", size(min(held_bytes, total_bytes)), note)


def _notices(c: Comparison) -> Iterator[Notice]:
    for note in (note for note in c.server.capacity.notes if TOO_LONG in note):
        longest = int(analysis.longest_prompt(c.s))
        cut = Action(f"Cut the prompt to {longest:,}", {"prompt_tokens": longest})
        yield Notice(f"{note}.", "warning", [cut] if longest > 0 else [])
    if c.server.score and c.rival.score:
        return
    fixes = [
        Action("Use a whole node, at its best", _USUAL_NODE),
        Action("Use the published memory", {"memory_gib": None, "memory_gbps": None}),
        Action("Allow split-K", {"allow_split": True}),
        Action("Use FP8", {"weights": "FP8", "kv": "FP8"}),
    ]
    slowest_ms = at_least(1.01 * max(each.at(1).tpot_ns for each in c.pair) / 1e6)
    if c.s.tpot_target_ms < slowest_ms <= 1e9:
        accept = Action(f"Accept {typed(slowest_ms)} ms a token", {"tpot_target_ms": slowest_ms})
        fixes.insert(3, accept)

    def works(fix: Action) -> bool:
        return not math.isnan(analysis.compare(c.s.changed(**fix.changes)).lead)

    everything = {name: value for fix in fixes[:3] for name, value in fix.changes.items()}
    everything |= LOADS["chat"] | {"tpot_target_ms": Scenario.tpot_target_ms}
    afresh = [Action("Start from chat on a whole node, with split-K", everything)]
    working = list(islice(filter(works, fixes), 2)) or list(filter(works, afresh))
    ways = " or ".join(fix.label[0].lower() + fix.label[1:] for fix in working)
    unless = f" unless you {ways}" if working else ""
    yield Notice(f"The two cannot be compared{unless}.", "warning", working)


def _footnote(c: Comparison, load: str) -> list[str]:
    s = c.s
    types = f"{wording.weight_types(s, _model(s))} weights, {_model(s).kv_type(s.kv)} cache"
    if s.activations != "BF16":
        types += f", {s.activations} activations on Majestic"
    changed = [name for name in _WHAT_IFS if getattr(s, name) != getattr(Scenario, name)]
    what_ifs = (f"{SETTINGS[name].label} {s.display(name)}" for name in changed)
    return wording.footnote(
        s, "; ".join([f"{_name(s)}, {load}", types, ENGINES[s.engine], *what_ifs])
    )


def _load(s: Scenario) -> str:
    return (
        f"{_lengths(s)}, pauses of {pause(s.pause_s)}, {typed(s.cached_pct)}% seen before, "
        f"within {duration(s.tpot_target_ms * 1e6)} a token"
    )


def _map(c: Comparison) -> list[Block]:
    s, chart = c.s, winner_chart(c, _footnote(c, _load(c.s)))
    # A problem's own button is the next step.
    is_sound = c.server.score and c.rival.score and s.prompt_tokens <= analysis.longest_prompt(s)
    return [chart, *_next_step(c)] if is_sound else [chart]


def _next_step(c: Comparison) -> Iterator[Notice]:
    s, mapped = c.s, c.winner_map[c.server.name]
    split = c.server if s.allow_split else analysis.server_of(s.changed(allow_split=True))
    leads = analysis.lead(*(getattr(r, s.measure) for r in c.winner_map.values()))
    if split.score > _WORTH_TRYING * c.server.score:
        gain = sig(split.score / c.server.score)
        text = f"Split-K, which is not the vendor's schedule, gives Majestic {gain}× as much."
        yield Notice(text, actions=[Action("Allow split-K", {"allow_split": True})])
    elif np.any(leads > _WORTH_TRYING * c.lead):
        best = np.nanargmax(leads)
        prompt, pause_s = mapped.prompt_tokens.flat[best], mapped.pause_s.flat[best]
        changes = {"prompt_tokens": int(prompt), "pause_s": float(pause_s), **c.pinned_rival}
        text = f"Majestic does best with {prompt:,} tokens and pauses of {pause(pause_s)}."
        yield Notice(text, actions=[Action("Go there", changes)])


def capacities(c: Comparison) -> pd.DataFrame:
    return frame_of({each.name: each.capacity for each in c.everyone})


def _why_title(able: Sequence[Deployment]) -> str:
    """About the part that the headline blames; for a machine alone, its largest."""
    terms = able[0].capacity.terms
    part = max(terms, key=terms.__getitem__)
    if len(able) == 2:
        part = _deciding_part(*sorted(able, key=lambda each: -each.score))
    costs = (
        f"{duration(x.capacity.terms[part])} for {sig(x.capacity.decoding)} tokens on {x.name}"
        for x in able
    )
    return f"{PARTS[part]}: {'; '.join(costs)}"


def _why(c: Comparison) -> list[Block]:
    s, charts = c.s, []
    able = [each for each in c.everyone if each.score]
    if pair := [each for each in c.pair if each.score]:
        steps = {each.name: each.capacity for each in able}
        charts.append(step_chart(_why_title(pair), steps, _footnote(c, _load(s))))
    counts = ["Conversations", "Decoding", "Caches kept"]
    headers = ["", *counts, "Tokens/s", "Per kW", "Limit", "Layout"]
    rows = [[each.name, *_cells(each), _layout(each)] for each in c.everyone]
    table = Table(
        "serving-capacity", "Each machine at its most", headers, rows, lambda: capacities(c)
    )
    said = [*(f"Left out: {why}" for why in c.left_out), *(x for x in c.notes if TOO_LONG not in x)]
    return [*charts, table, _claims(c), *[" ".join(f"{note}." for note in said)] * bool(said)]


def _cells(each: Deployment) -> Sequence[str]:
    r = each.capacity
    if not each.score:
        return ["✗ none", "", "", "", "", _LIMITS[r.limit]]
    counts = f"{r.conversations:,}", sig(r.decoding), percent(r.hit_share)
    return [*counts, sig(r.tokens_per_s), sig(r.tokens_per_s_per_kw), _LIMITS[r.limit]]


def _claims(c: Comparison) -> Table:
    s, server = c.s, c.server.machine
    assert isinstance(server, Server)
    is_limited = math.isfinite(server.memory_gib)
    values = {
        "memory_gib": size(server.memory_gib * 2**30) if is_limited else s.display("memory_gib"),
        "memory_gbps": wording.memory(s),
        "power_kw": f"{sig(server.power_kw)} kW",
    }
    rows = []
    for name, value in values.items():
        figure = PUBLISHED[name]
        origin = (figure.status, figure.source) if getattr(s, name) is None else ("yours", "")
        rows.append([figure.label, value, *origin])
    return Table("serving-claims", "Majestic's figures", ["", "Value", "Status", "Source"], rows)


def _method(c: Comparison) -> list[str]:
    node, server = c.node, c.server.machine
    assert isinstance(server, Server)
    return [
        "Each conversation takes turns: a prefill, an answer, and a pause of one fixed length "
        f"({pause(c.s.pause_s)}). A machine takes as many as make the most tokens/s within the "
        "latency target, its memory and its time.",
        f"time per token = a decode step + {sig(FITTED.prefill_share)} × the others decoding in "
        f"its group / {c.s.output_tokens:,} output tokens × one prefill.",
        "A paused conversation's cache stays in memory, or else in the GPUs' "
        f"{size(node.tiers[0].room_bytes * node.gpus)} of host memory, "
        f"{bandwidth(node.tiers[0].gbps)} from each "
        "GPU. If it is lost, the whole prompt is computed again.",
        f"Too close to call is within the GPUs' band: nine in ten measured runs took "
        f"{sig(ACCURACY.low_ratio)} to {sig(ACCURACY.high_ratio)}× the estimate. {SOURCE}.",
        f"Majestic pays {duration(server.layout.layer_ns)} a layer for its software, which is "
        f"unknown. Where GPUs would all-reduce, we assume that each AIU waits "
        f"{duration(server.layout.hop_ns)} and moves the message to or from memory "
        f"{sig(server.layout.pool_passes)} times.",
        f"Power is the most that each may draw: {sig(server.power_kw)} kW and {sig(node.power_kw)} "
        "kW. Break-even cost = the GPUs' cost × Majestic's tokens/s / theirs.",
    ]


SCREEN = Screen(
    "serving",
    "Serving",
    "Model",
    "How many people can it serve, and does it beat a node of GPUs?",
    view,
    subject="workload",
    what_ifs=_WHAT_IFS,
    remedies=[Action("Use the best layout", {"data_parallel": None})],
)
