"""Parts of a view as HTML, alike on a page and in a report. Every string is escaped here."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from majestic.screens.view import Metric, Table

STYLE = (files("majestic.screens") / "parts.css").read_text("utf-8")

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


def table_html(table: Table) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    return (
        f'<div class="mj-table"><table><caption>{escape(table.title)}</caption>'
        f"<thead>{row('th', table.headers)}</thead>"
        f"<tbody>{''.join(row('td', cells) for cells in table.rows)}</tbody></table></div>"
    )


def paragraph_html(text: str) -> str:
    return f'<p class="mj-text">{escape(text)}</p>'


def list_html(lines: Iterable[str]) -> str:
    return f'<ul class="mj-text">{"".join(f"<li>{escape(line)}</li>" for line in lines)}</ul>'
