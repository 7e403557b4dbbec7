"""The tables of the Why tab: what each machine chose, and the lead under each assumption."""

import math
from collections.abc import Mapping

import pandas as pd

from majestic.core.units import counted, duration, percent, sig
from majestic.features.serving.answer import Contest, frame_of
from majestic.features.serving.machines import Deployment
from majestic.kit.view import Table
from majestic.server.assumptions import AS_SET
from majestic.serving import Capacity, Node
from majestic.serving.load import TOO_LONG
from majestic.workload.gemm import WARNING

_LIMITS = {
    "latency": "the target speed",
    "first token": "the time to the first token",
    "memory": "memory",
    "time": "all its time is used",
}


def capacities(contest: Contest) -> dict[str, Capacity]:
    server, rival = contest.pair
    return {server.name: contest.without_borrowed_power(server.now), rival.name: rival.now}


def notes(contest: Contest) -> list[str]:
    """The model's own warnings are left to the shell."""
    said = dict.fromkeys(note for each in contest.pair for note in each.now.notes)
    return [note for note in said if not note.startswith(WARNING)]


def remarks(contest: Contest) -> list[str]:
    """One paragraph, or none."""
    sentences = [f"{note}." for note in notes(contest) if TOO_LONG not in note]
    return [" ".join(sentences)] if sentences else []


def choices_table(contest: Contest) -> Table:
    columns = [_choices(each) for each in contest.pair]
    labels = max(columns, key=len)
    return Table(
        "serving-capacity",
        "What each machine chose, and what it makes",
        headers=["", *(each.name for each in contest.pair)],
        rows=[[label, *(column.get(label, "") for column in columns)] for label in labels],
        data=lambda: frame_of(capacities(contest)),
    )


def _choices(each: Deployment) -> dict[str, str]:
    now = each.now
    if not each.serves:
        return {"Tokens/s": "✗ none", "Limited by": _LIMITS[now.limit]}
    device = "GPU" if isinstance(each.machine, Node) else "AIU"
    worker = counted(now.worker_size, device)
    if now.data_parallel > 1:
        worker += f" in {now.data_parallel} groups"
    prefills = "on the same workers"
    if now.pools == "separate":
        share = percent(now.prefill_devices / each.machine.devices)
        workers = counted(now.prefill_worker_size, device)
        prefills = f"on workers of {workers}, which take {share} of the {device}s"
    speculation = "none"
    if now.draft_tokens:
        speculation = f"{now.draft_tokens} drafted, {sig(now.accepted_tokens)} tokens a step"
    found = percent(now.hit_share)
    for tier, tier_share in (("the host", now.host_share), ("drives", now.storage_share)):
        if tier_share >= 0.005:
            found += f"; {percent(tier_share)} from {tier}"
    return {
        "Tokens/s": sig(now.tokens_per_s),
        "Conversations": f"{now.conversations:,}, of which {sig(now.decoding)} decode at a time",
        "A worker that decodes": worker,
        "Prefills": prefills,
        "Speculation": speculation,
        "Turns that find their cache": found,
        "First token": duration(now.ttft_ns),
        "Limited by": _LIMITS[now.limit],
    }


def leads_table(contest: Contest, replaced: Mapping[str, float]) -> Table:
    """`replaced` has the GPUs that the server replaces under each assumption."""
    verdict = contest.verdict
    headers = ["With", "GPUs replaced"]
    rows = [[label, _gpus(gpus)] for label, gpus in replaced.items()]
    title = "One assumption at a time"
    if verdict:
        headers.append("Tokens/s per kW")
        title += "; ⇄ overturns the verdict"
        for row, (label, lead) in zip(rows, verdict.leads.items(), strict=True):
            row.append(_lead(lead) + (" ⇄" if label in verdict.overturned_by else ""))
        # The table is long, so what overturns the verdict comes straight after the verdict.
        leading = [AS_SET.label, *verdict.overturned_by]
        rows.sort(key=lambda row: leading.index(row[0]) if row[0] in leading else len(leading))

    def data() -> pd.DataFrame:
        frame = pd.DataFrame(replaced.items(), columns=["assumption", "gpus_replaced"])
        return frame.assign(lead=contest.lead_at(frame.gpus_replaced))

    return Table("serving-leads", title, headers, rows, data)


def _gpus(gpus: float) -> str:
    if math.isnan(gpus):
        return "✗ no ratio"
    if math.isinf(gpus):
        return "✗ the GPUs cannot serve"
    return sig(gpus) if gpus else "✗ Majestic cannot serve"


def _lead(lead: float) -> str:
    if not 0 < lead < math.inf:
        return ""
    return f"Majestic by {sig(lead)}×" if lead >= 1 else f"the GPUs by {sig(1 / lead)}×"
