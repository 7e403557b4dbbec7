"""Numbers as they are printed, and users' text on its way into a spreadsheet, page or chart."""

import pandas as pd
import pytest

from majestic.core.files import to_csv
from majestic.core.table_files import Wanted, open_table
from majestic.core.units import amount, duration, sig, size
from majestic.kit.charts.chart import plain
from majestic.kit.ui.text import as_text


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        (duration(46_575.4), "46.6 µs"),
        (duration(999.7), "1 µs"),
        (duration(0.0123), "0.0123 ns"),
        (duration(3.2e16), "3.2×10⁷ s"),
        (size(6.5 * 2**20), "6.5 MiB"),
        (amount(137.4e9), "137 G"),
        (amount(10**27), "1×10²⁷"),
        (sig(1365.3), "1,365"),
    ],
)
def test_three_figures_and_a_unit_that_suits(printed, expected):
    assert printed == expected


def test_csv_keeps_formulas_as_text_and_reads_back():
    names = ["=1+1", "@sum", "-x", "+y", "plain"]
    text = to_csv(pd.DataFrame({"name": names, "value": [-1, 2, 3, 4, 5]}))
    assert text.splitlines()[1:3] == ["'=1+1,-1", "'@sum,2"]
    table = open_table(text.encode(), Wanted(lambda headers: "name" in headers, "name"))
    assert [row.text(0) for row in table.rows] == names


@pytest.mark.parametrize(
    "word",
    [
        "<b>x</b>",
        "**x**",
        "_x_",
        "[a](b)",
        ":smile:",
        ":red[x]",
        "$x$",
        "www.a.test",
        "a@b.test",
        "->",
    ],
)
def test_markdown_cannot_act_on_a_word(word):
    assert as_text(f"got {word}") == f"got `{word}`"


def test_plain_words_are_left_alone_and_backticks_cannot_escape():
    sentence = "Not applied: tile_m must be a multiple of 128; got '100' (1,024.5 µs, 3×)."
    assert as_text(sentence) == sentence
    assert as_text("`a`![x](y)") == "`` `a`![x](y) ``"


def test_plotly_cannot_act_on_a_name():
    assert plain("<b>%{x}$</b>") == "&lt;b&gt;%&#123;x}&#36;&lt;/b&gt;"
