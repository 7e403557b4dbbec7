import io
import zipfile

import openpyxl
import pytest

from majestic import InputError, RateTable
from majestic.core import workbooks as _workbooks
from majestic.core.timings import read_timings
from majestic.workload import Gemm, read

RATES = [["k", "bf16", "fp8"], [256, 4096, None], [1024, 1.125, 8192]]


def workbook(merged=(), hide=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
        for line in hide:
            sheet.row_dimensions[line].hidden = True
    book.save(content := io.BytesIO())
    return content.getvalue()


def zipped(name, content):
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(name, content)
    return archive.getvalue()


def rewritten(content, part, old, new):
    source = zipfile.ZipFile(io.BytesIO(content))
    assert old in source.read(part)
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        for name in source.namelist():
            text = source.read(name)
            file.writestr(name, text.replace(old, new, 1) if name == part else text)
    return archive.getvalue()


def test_a_merged_cell_holds_for_every_row_and_column_that_it_covers():
    rows = [
        ["Layer", "m", "k", "n", "repeat", "type_a", "type_b"],
        ["Decoder"],
        ["q", 8, 64, None, 32, "FP8"],
        ["up", None, 64, 256],
        ["head", 1, 64, 999],
    ]
    found = read(workbook(["A2:G2", "B3:B4", "C3:D3", "E3:E4", "F3:G4"], a=rows))
    assert found.gemms == (
        Gemm("q", 8, 64, 64, 1, 32, "FP8", "FP8"),
        Gemm("up", 8, 64, 256, 1, 32, "FP8", "FP8"),
        Gemm("head", 1, 64, 999),
    )


def test_merging_only_to_make_room_adds_no_row_or_column():
    rows = [["name", "m", "k", "n"], ["a", 2, 3, 4], [], ["b", 5, 6, 7]]
    found = read(workbook(["D1:E1", "A2:A3", "B2:B3", "C2:C3", "D2:E3", "D4:E4"], a=rows))
    assert found.gemms == (Gemm("a", 2, 3, 4), Gemm("b", 5, 6, 7))


def test_hidden_rows_count_and_are_named():
    content = workbook(
        hide=[3], a=[["name", "m", "k", "n", "us"], *([x, 2, 3, 4, 1] for x in "ab")]
    )
    (note,) = read(content).notes
    assert len(read(content).gemms) == len(read_timings(content).rows) == 2
    assert note.startswith("Warning: hidden rows are counted")
    assert note.endswith("row 3 ('b')")
    assert "hides 1 row" in read_timings(content).notes[-1]


def test_a_formula_gives_its_saved_result_even_if_that_is_empty():
    content, sheet = workbook(a=[RATES[0], [256, "=1", "=2"]]), "xl/worksheets/sheet1.xml"
    content = rewritten(content, sheet, b"<f>1</f>", b"<f>1</f><v>4096</v>")
    content = rewritten(content, sheet, b'<c r="C2">', b'<c r="C2" t="str">')
    assert RateTable.read(content) == RateTable("", ((256, 4096),))


def test_the_visible_sheet_with_the_header_is_read():
    content = workbook(about=[["Lab, May"]], rates=[["Rates"], [], *RATES], hidden=RATES[:2])
    assert RateTable.read(content) == RateTable("", ((256, 4096), (1024, 1.125)), ((1024, 8192),))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (workbook(old=RATES, new=RATES), "Several sheets hold such a table: 'old', 'new'"),
        (
            workbook(a=[*RATES, [2048, "=B2*2", 1]]),
            r"Row 4: bf16 .*got '=B2\*2', a formula with no",
        ),
        (workbook(a=RATES)[:900], "damaged or cut short"),
        (zipped("a.txt", "k,bf16"), "zip archive but no .xlsx"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", r"Office file \(.xls\)"),
        (b"%PDF-1.7", "This is a PDF"),
        (b"k,bf16,fp8\n256,4096\n512,1,2\n", "Row 2: it has 2 cells and the header has 3"),
    ],
    ids=range(7),
)
def test_refusals_name_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        RateTable.read(content)


def test_the_limit_counts_what_is_unpacked():
    content = zipped("xl/workbook.xml", bytes(_workbooks.MAX_UNPACKED_BYTES + 1))
    with pytest.raises(InputError, match="Unpacked, it is over the limit of 64 MB"):
        RateTable.read(content)
