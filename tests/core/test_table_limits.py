"""Small files that ask for much, each read in a process with capped memory and CPU time."""

import gzip
import subprocess
import sys

import pytest

from tests.core.test_workbooks import rewritten, workbook

pytest.importorskip("resource", reason="the caps need a POSIX system")

READ = """
import os, resource, sys, time
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
import bs4, majestic, openpyxl
from majestic.core.timings import read_timings
for path in sys.argv[1:]:
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 8, -1))
    try:
        read = read_timings if "timings" in path else majestic.workload.read
        print("read", len(read(path).gemms))
    except majestic.InputError as error:
        print(error)
"""
SHEET = "xl/worksheets/sheet1.xml"


def book(part, old, new):
    return rewritten(workbook(a=[["m", "k", "n"], [1, 2, 3]]), part, old, new + old)


def wide(columns, rows):
    header = "m,k,n" + "".join(f",c{i}" for i in range(columns - 3))
    return (header + "\n1,2,3" * rows).encode()


def merged(cells, times):
    ranges = b'<mergeCell ref="%b"/>' % cells * times
    return book(SHEET, b"<pageMargins", b"<mergeCells>%b</mergeCells>" % ranges)


def cases():
    yield "limit of 1,000 columns", wide(20_000, 20_000)
    yield "read 20000", wide(1000, 20_000)
    yield "limit of 100,000 rows", wide(3, 1_000_000)
    yield "limit of 1,048,576 lines", b"\n" * 10**7
    yield "limit of 3,000,000 cells", b"m,k,n\n" + (b"1," * 999 + b"\n") * 10_000
    yield "limit of 70,000 styles", book("xl/styles.xml", b"</cellXfs>", b"<xf/>" * 300_000)
    yield "limit of 400,000 formats", book("xl/styles.xml", b"</fonts>", b"<font/>" * 500_000)
    yield "limit of 200 sheets", book("xl/workbook.xml", b"</sheets>", b"<sheet/>" * 200)
    yield "limit of 3,000,000 cells", book(SHEET, b"</row>", b"<c/>" * 3_000_000)
    yield (
        "limit of 3,000,000 cells",
        book(SHEET, b"</sheetData>", b'<row><c r="XFD9"/></row>' * 999),
    )
    yield "limit of 1,048,576 rows", book(SHEET, b"</sheetData>", b'<row r="999999999"/>')
    yield "read 1", merged(b"C2:XFD1048576", 1)
    yield "limit of 3,000,000 cells", merged(b"C2:XFD1048576", 1000)


@pytest.mark.slow
def test_each_is_read_or_refused_by_name(tmp_path):
    files = {str(i): case for i, case in enumerate(cases())}
    files["timings.gz"] = "limit of 20 MB", gzip.compress(bytes(10**8), 1)
    files["timings.csv"] = "No header", b"m,k,n," + b"runtime" * 40
    for name, (_, content) in files.items():
        (tmp_path / name).write_bytes(content)
    command = [sys.executable, "-c", READ, *(str(tmp_path / name) for name in files)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    for (expected, _), said in zip(files.values(), done.stdout.splitlines(), strict=True):
        assert expected in said
