"""Files that are not text: a workbook's sheets as CSV, and the names of kinds that are not read."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from majestic._checks import InputError, shown

MAX_UNPACKED_BYTES = 64 * 2**20
MAX_CELLS = 3_000_000

_SAVE_AS = "Save it as .xlsx or CSV"
_WEIGHTS = "Give the model's config.json, an ONNX export or a profiler trace"
_KERNELS = "Give a PyTorch profiler trace, or a table of its GEMMs"
_OTHER_KINDS = {
    rb"\xd0\xcf\x11\xe0": ("an old or encrypted Office file (.xls)", _SAVE_AS),
    rb"PK.{28}mimetype.{0,40}opendocument": ("an OpenDocument file (.ods)", _SAVE_AS),
    rb"PAR1|ARROW1": ("a Parquet or Arrow file", _SAVE_AS),
    rb"%PDF": ("a PDF", "Copy its table into a spreadsheet"),
    rb"\x89PNG|\xff\xd8\xff|GIF8": ("an image", "Type its table into a spreadsheet"),
    rb"PK.{28,200}data\.pkl|\x80[\2-\5]": ("a PyTorch checkpoint or a pickle", _WEIGHTS),
    rb'.{4}\0{4}\{"': ("a safetensors file", _WEIGHTS),
    rb"GGUF": ("a GGUF file", _WEIGHTS),
    rb"\x89HDF|\x93NUMPY": ("an HDF5 or NumPy file", _WEIGHTS),
    rb".{4}(?:TFL3|ORTM)": ("a TensorFlow Lite or ONNX Runtime (.ort) model", _WEIGHTS),
    rb"SQLite format|NVIDIA Tegra|NVR\0": ("an SQLite database or an Nsight report", _KERNELS),
    rb"BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc|.{257}ustar": ("an archive", "Unpack it"),
    rb"version https://git-lfs": ("a Git LFS pointer", "Fetch the real file with git lfs pull"),
    rb"\s*<(?i:!doctype html|html|\?xml)": ("an HTML or XML page", "Download the raw file"),
}


def refuse_other_kinds(content: bytes) -> None:
    for signature, (kind, advice) in _OTHER_KINDS.items():
        if re.match(signature, content[:512], re.DOTALL):
            raise InputError(f"This is {kind}, which is not read. {advice}")


def sheets(content: bytes) -> dict[str, str]:
    """The visible sheets by title. A formula gives its saved result, or else stays as its text."""
    try:
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
        if not any(member.filename == "xl/workbook.xml" for member in members):
            raise InputError("This is a zip archive but no .xlsx workbook. Unpack it, or save CSV")
        if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise InputError(f"Unpacked, it is over the limit of {MAX_UNPACKED_BYTES // 2**20} MB")
        with warnings.catch_warnings(action="ignore"):
            typed = results = dict(_cells(content, results=False))
            if any(str(c)[0] == "=" for rows in typed.values() for row in rows for c in row if c):
                results = dict(_cells(content, results=True))
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise InputError(f"The workbook is damaged or cut short: {shown(str(error))}") from None
    texts = {}
    for title, rows in typed.items():
        pairs = (zip(*both, strict=True) for both in zip(rows, results[title], strict=True))
        text = io.StringIO()
        csv.writer(text).writerows([a if b is None else b for a, b in row] for row in pairs)
        texts[title] = text.getvalue()
    return texts


def _cells(content: bytes, *, results: bool) -> Iterator[tuple[str, list[Any]]]:
    import openpyxl  # Slow to load.

    book, cells = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=results), 0
    for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
        sheet.reset_dimensions()  # Some programs write them wrongly, which would cut rows off.
        rows: list[Any] = []
        for row in sheet.iter_rows(values_only=True):
            if (cells := cells + len(row) + 1) > MAX_CELLS:
                raise InputError(f"The workbook has more than the limit of {MAX_CELLS:,} cells")
            width = len(rows[-1]) if rows and len(rows[-1]) < 100 else 0
            rows.append((*row, *[None] * (width - len(row))))
        yield sheet.title, rows
