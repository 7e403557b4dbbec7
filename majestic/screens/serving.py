"""How many users can it serve, how fast, against a node of GPUs?"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from majestic._units import at_least, counted, duration, percent, sig, size, typed
from majestic.analysis import serving as analysis
from majestic.analysis.serving import Contest, Entrant
from majestic.analysis.subject import Subject
from majestic.charts import marks
from majestic.charts.chart import MAJESTIC, NOT_RUNNABLE
from majestic.charts.serving import Line, step_chart, throughput_chart
from majestic.gpu.engine_fit import ACCURACY, ENGINES, FITTED, ROOFLINE_ACCURACY, SOURCE
from majestic.scenario import Scenario
from majestic.scenario.serving import FEWEST
from majestic.screens import advice, rivals, serving_tie, wording
from majestic.screens.view import Action, Block, Metric, Notice, Panel, Table, View
from majestic.serving import Node
from majestic.serving.load import PARTS
from majestic.workload import Model

_TOO_SMALL = "✗ too small"


def view(s: Scenario) -> View:
    field = analysis.contest(s.changed(tab=""))
    headline, notes = _headline(s, field), _footnote(s, field)
    return View(
        headline,
        [*(_metric(s, each) for each in (field.rival, *field.servers)), _memory(s, field)],
        [
            Panel("tie", "What must be true", lambda: serving_tie.tie_blocks(s, field, notes)),
            Panel("users", "Users and speed", lambda: _users(s, field, notes)),
            Panel("step", "Where a step goes", lambda: _step(s, field, notes)),
        ],
        _method(s, field),
        list(_notices(s, field)),
    )


def _model(s: Scenario) -> str:
    assert isinstance(s.workload, Model)
    return marks.shortened(s.workload.name, 40)


def _headline(s: Scenario, field: Contest) -> str:
    rival, (vendors, split) = field.rival, field.servers
    load = f"{counted(s.concurrency, 'user')} of {_model(s)}"
    for each in (rival, vendors):
        if not each.now.fits:
            held, room = size(each.now.resident_bytes), size(each.machine.memory_bytes)
            return f"{each.name} cannot hold {load}: that takes {held}, and it has {room}."
    leads = [rival.now.tpot_ns / ours.now.tpot_ns for ours in (vendors, split)]
    return (
        f"For {load}, Majestic takes {duration(vendors.now.tpot_ns)} a token: "
        f"{wording.than(leads[0])} {rival.name}; with split-K, {wording.ratio(leads[1])}."
    )


def _metric(s: Scenario, each: Entrant) -> Metric:
    r = each.now
    if not r.fits:
        return Metric(each.name, _TOO_SMALL, f"it holds {counted(each.last, 'user')}")
    if isinstance(each.machine, Node):
        return Metric(each.name, duration(r.tpot_ns), f"a token; {rivals.band(r)}")
    note = f"{sig(r.tokens_per_s)} tokens/s"
    timed = _decode_step(s, each.s.allow_split).held.rows if s.fit else None
    return wording.time_metric(s, each.name, r.tpot_ns, f"a token; {note}", timed)


def _decode(s: Scenario) -> dict[str, Any]:
    context = s.prompt_tokens + math.ceil(s.output_tokens / 2)
    return {"phase": "decode", "batch": s.concurrency, "tokens": context}


def _decode_step(s: Scenario, allow_split: bool) -> Subject:
    return Subject.of(
        s.changed(**_decode(s), keep_tiling=False, allow_split=allow_split), "workload"
    )


def _memory(s: Scenario, field: Contest) -> Metric:
    ours = field.servers[0]
    note = f"of {s.display('memory_gib')}"
    return Metric("Majestic must hold", size(ours.now.resident_bytes), note)


def _notices(s: Scenario, field: Contest) -> Iterator[Notice]:
    rival, ours = field.rival, field.servers[0]
    if not rival.now.fits:
        yield Notice(f"No ratio is taken against {rival.name}.", "warning", _ways_to_fit(s, rival))
    elif not ours.now.fits:
        gib = at_least(ours.now.resident_bytes / 2**30)
        enough = Action(f"Give it {typed(gib)} GiB", {"memory_gib": gib})
        yield Notice("The server's memory is too small for this.", "warning", [enough])
    elif rival.now.low_ns <= ours.now.tpot_ns <= rival.now.high_ns:
        yield Notice("On the vendor's schedule that is within the node's band: too close to call.")
    yield from (Notice(f"Left out: {why}.") for why in field.left_out)
    if doubts := [f"{note}." for note in rival.now.notes if note not in ours.now.notes]:
        yield Notice(" ".join(doubts))


def _ways_to_fit(s: Scenario, rival: Entrant) -> list[Action]:
    actions = [
        Action("Use the fewest GPUs that hold it", {"gpus": FEWEST}),
        Action(f"Serve {counted(rival.last, 'user')}", {"concurrency": max(1, rival.last)}),
        Action("Use FP8", {"weights": "FP8", "kv": "FP8"}),
        Action("Use 4-bit weights", {"weights": "INT4"}),
        Action("Use B200s in FP8", {"node_chip": "b200_sxm", "weights": "FP8", "kv": "FP8"}),
        Action("Serve one user in 4 bits", {"concurrency": 1, "weights": "INT4", "gpus": FEWEST}),
    ]
    changed = [(action, s.changed(**action.changes)) for action in actions]
    return [action for action, c in changed if analysis.node_of(c, c.node_chip).now.fits][:2]


def _footnote(s: Scenario, field: Contest) -> list[str]:
    ours = field.servers[0]
    load = (
        f"{_model(s)}, {counted(s.concurrency, 'user')}, {counted(s.prompt_tokens, 'token')} in "
        f"and {s.output_tokens:,} out, {s.weights} weights, {s.kv} cache; GPUs on "
        f"{ENGINES[s.engine]}{' with expert parallelism' if s.expert_parallel else ''}"
    )
    server = f"Majestic with {duration(ours.machine.layer_ns)} a layer"
    if s.activations != "BF16":
        server += f" and {s.activations} activations"
    scenario, basis = wording.footnote(s.changed(allow_split=False), f"{load}; {server}")
    notes = [scenario, f"{basis}; no traffic between AIUs"]
    if not ours.now.fits:
        notes.append(f"{NOT_RUNNABLE}: the server's memory holds {counted(ours.last, 'user')}")
    return notes


def _assumed(field: Contest) -> str:
    return " ".join(f"{note}." for note in field.notes)


def _line(s: Scenario, field: Contest, each: Entrant) -> Line:
    if isinstance(each.machine, Node):
        return Line(each.name, rivals.color(each.machine.spec), "solid", each is field.rival)
    color, dash = (MAJESTIC[1], "dash") if each.s.allow_split else (MAJESTIC[0], "solid")
    return Line(each.name, color, dash)


def _most_users(each: Entrant) -> str:
    if each.busiest is None:
        return "none"
    users = each.busiest.concurrency
    if users == each.now.max_concurrency:
        return f"{users:,} (memory is full)"
    return f"{users:,} or more" if users == each.last else f"{users:,}"


def _users(s: Scenario, field: Contest, notes: Sequence[str]) -> list[Block]:
    target_ns, rival, ours = s.tpot_target_ms * 1e6, field.rival, field.servers[0]
    title = (
        f"Most users within {duration(target_ns)} a token: {_most_users(rival)} on {rival.name}; "
        f"{_most_users(ours)} on {ours.name}"
    )
    curves = {_line(s, field, each): each.curve for each in field.everyone if each.last}
    charts = [throughput_chart(title, curves, s.concurrency, target_ns, notes)] if curves else []
    rows = []
    for each in field.everyone:
        r, busiest = each.now, each.busiest
        now = [duration(r.tpot_ns), rivals.band(r), sig(r.tokens_per_s), duration(r.ttft_ns)]
        rate = sig(busiest.tokens_per_s) if busiest else ""
        rows.append(
            [
                each.name,
                _most_users(each),
                rate,
                *(now if r.fits else [_TOO_SMALL, "", "", ""]),
            ]
        )
    headers = ["", f"Most users within {duration(target_ns)}", "Their tokens/s"]
    headers += [f"A token, at {counted(s.concurrency, 'user')}", "Band", "Tokens/s", "First token"]
    table = Table("serving-machines", "Each machine", headers, rows, lambda: machines(field))
    unchecked = "The first token's time is a prefill on an idle machine, and nothing checks it."
    return [*charts, table, unchecked, _assumed(field)]


def machines(field: Contest) -> pd.DataFrame:
    """A row for each, at the scenario's users."""
    frame = pd.concat([each.now.to_frame() for each in field.everyone], ignore_index=True)
    frame.insert(0, "machine", [each.name for each in field.everyone])
    most = [each.busiest.concurrency if each.busiest else 0 for each in field.everyone]
    return frame.assign(most_users=most)


def _step(s: Scenario, field: Contest, notes: Sequence[str]) -> list[Block]:
    able = [each for each in field.everyone if each.now.fits]
    if not able:
        return ["No machine holds this, so there is no step to show."]
    largest = []
    for each in (each for each in able if each in (field.servers[0], field.rival)):
        part, ns = max(each.now.terms.items(), key=lambda term: term[1])
        share = percent(ns / each.now.tpot_ns)
        largest.append(f"{each.name} spends {share} of a step on {PARTS[part].lower()}")
    title = "; ".join(largest) or "Neither Majestic nor its rival can hold this"
    steps = {each.name: each.now for each in able}
    rows = [
        [label, *(duration(r.terms[part]) if r.terms[part] else "" for r in steps.values())]
        for part, label in PARTS.items()
        if any(r.terms[part] for r in steps.values())
    ]
    cause = advice.cause(_decode_step(s, allow_split=False))
    gemms = Action("Open these GEMMs", _decode(s), "workload")
    return [
        step_chart(title, steps, notes),
        Notice(f"In the server's GEMMs on the vendor's schedule, {cause}.", actions=[gemms]),
        Table("serving-terms", "The parts of a token's time", ["", *steps], rows),
        _assumed(field),
    ]


def _method(s: Scenario, field: Contest) -> list[str]:
    r = field.rival.now
    parts = (f"{PARTS[part].lower()} {duration(ns)}" for part, ns in r.terms.items() if ns)
    return [
        "time per token = a decode step for all users at their mean context + "
        f"{sig(FITTED.prefill_share)} × {s.concurrency - 1:,} other users / {s.output_tokens:,} "
        "output tokens × one prefill. Attention is fused and causal on both sides.",
        f"{field.rival.name}: {' + '.join(parts)} = {duration(r.tpot_ns)}",
        f"{SOURCE}. On models left out of the fit, a node's median error is "
        f"{ACCURACY.median_error_pct:.0f}% and its p90 {ACCURACY.p90_error_pct:.0f}%; a plain "
        f"roofline's median is {ROOFLINE_ACCURACY.median_error_pct:.0f}%.",
        "The server gives each GEMM its best tiling, and pays "
        f"{duration(field.servers[0].machine.layer_ns)} a layer for norms, sampling and "
        "scheduling. Unless you set that, it is the lowest fitted to any of the GPUs' engines.",
        "A tie is an equal time per token, and so equal tokens/s, at this number of users. "
        "Split-K is ours, not the vendor's: it assumes that links can carry partial sums.",
    ]
