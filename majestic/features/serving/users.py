"""A fixed number of users who never pause: each machine's speed."""

from collections.abc import Sequence

import pandas as pd

from majestic.core.units import counted, duration, sig
from majestic.features.serving.answer import Comparison, Deployment, frame_of
from majestic.features.serving.charts import throughput_chart
from majestic.kit.content import rivals
from majestic.kit.view import Block, Table
from majestic.serving.token_time import PARTS


def machines(everyone: Sequence[Deployment]) -> pd.DataFrame:
    """A row for each, at the scenario's users."""
    frame = frame_of({each.name: each.now for each in everyone})
    return frame.assign(most_users=[each.most_users for each in everyone])


def blocks(c: Comparison, notes: Sequence[str]) -> list[Block]:
    most = "; ".join(f"{_most_users(each)} on {each.name}" for each in c.pair)
    title = f"Most users within {duration(c.s.tpot_target_ms * 1e6)} a token: {most}"
    holds_any = any(each.most_searched for each in c.everyone)
    charts = [throughput_chart(c, title, notes)] if holds_any else []
    return [*charts, _table(c)]


def _most_users(each: Deployment) -> str:
    if not (users := each.most_users):
        return "none"
    if users == each.now.max_concurrency:
        return f"{users:,} (memory is full)"
    return f"{users:,} or more" if users == each.most_searched else f"{users:,}"


def _table(c: Comparison) -> Table:
    """A column for each machine."""
    everyone = c.everyone
    parts = [part for part in PARTS if any(each.now.terms[part] for each in everyone)]
    labels = ["Most users", "Time per token", *(f"· {PARTS[part]}" for part in parts)]
    labels += ["Band", "Tokens/s", "First token when idle (unchecked)"]

    def column(each: Deployment) -> list[str]:
        r = each.now
        if not r.fits:
            return [_most_users(each), "✗ too small", *[""] * (len(labels) - 2)]
        times = [duration(ns) if ns else "" for ns in (r.tpot_ns, *map(r.terms.get, parts))]
        return [_most_users(each), *times, rivals.band(r), sig(r.tokens_per_s), duration(r.ttft_ns)]

    rows = list(zip(labels, *map(column, everyone), strict=True))
    title = f"At {counted(c.s.concurrency, 'user')}, with every request new"
    headers = ["", *(each.name for each in everyone)]
    return Table("serving-machines", title, headers, rows, lambda: machines(everyone))
