import io
import zipfile

import openpyxl
import pytest

from majestic import InputError, RateTable, _workbooks

RATES = [["k", "bf16", "fp8"], [256, 4096, None], [1024, 1.125, 8192]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def zipped(name, content):
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(name, content)
    return archive.getvalue()


def test_the_visible_sheet_with_the_header_is_read():
    content = workbook(about=[["Lab, May"]], rates=[["Rates"], [], *RATES], hidden=RATES[:2])
    assert RateTable.read(content) == RateTable("", ((256, 4096), (1024, 1.125)), ((1024, 8192),))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (workbook(old=RATES, new=RATES), "Several sheets hold such a table: 'old', 'new'"),
        (workbook(a=[*RATES, [2048, "=B2*2", 1]]), r"Row 4: bf16 .*got '=B2\*2'"),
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
