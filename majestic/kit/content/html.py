"""Parts of a view as HTML, alike on a page and in a report. Every string is escaped here."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from majestic.kit.view import Action, Metric, Table

STYLE = (files("majestic.kit.content") / "parts.css").read_text("utf-8")

_QUANTITY = re.compile(r"[\d.,]+ (?:[nµm]s|[KMGT]iB)\b")


def _unbroken(text: str) -> str:
    """A narrow card must not wrap between a number and its unit."""
    return _QUANTITY.sub(r"<span>\g<0></span>", escape(text))


def metrics_html(metrics: Iterable[Metric], *, runnable: bool = True) -> str:
    cards = "".join(
        f"<div><dt>{_unbroken(label)}</dt><dd>{escape(value)}</dd>"
        f"<small>{_unbroken(note)}</small></div>"
        for label, value, note in metrics
    )
    return f'<dl class="mj-metrics{"" if runnable else " mj-unrunnable"}">{cards}</dl>'


def action_html(action: Action) -> str:
    return f'<button value="{action.key}">{escape(action.label)}</button>'


def table_html(table: Table, *, live: bool = False) -> str:
    """A `live` table has buttons: its headers, which sort it, and its rows' actions."""
    headers = [escape(header) for header in table.headers]
    rows = [[escape(cell) for cell in cells] for cells in table.rows]
    if live:
        headers = [header and f"<button>{header}</button>" for header in headers]
        headers[:0] = [""] if table.actions else []
        for cells, action in zip(rows, table.actions, strict=False):
            cells.insert(0, action_html(action))

    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"

    return (
        f'<div class="mj-table"><table><caption>{escape(table.title)}</caption>'
        f"<thead>{row('th', headers)}</thead>"
        f"<tbody>{''.join(row('td', cells) for cells in rows)}</tbody></table></div>"
    )


def paragraph_html(text: str) -> str:
    return f'<p class="mj-text">{escape(text)}</p>'


def list_html(lines: Iterable[str]) -> str:
    return f'<ul class="mj-text">{"".join(f"<li>{escape(line)}</li>" for line in lines)}</ul>'
