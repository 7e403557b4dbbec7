"""One way in for every file: the content says which format it is."""

import os
import re
from pathlib import Path

from majestic._checks import refusal
from majestic._files import Source, parse_json_object, read_text
from majestic._tables import read_table
from majestic.workload.gemm import Layers
from majestic.workload.importers import conv_list, gemm_table
from majestic.workload.importers.config import from_config
from majestic.workload.model import Model

_JSON = re.compile(r'\A\s*(?:\{|\[\s*\{)|"model_type"\s*:')
_EXPECTED = (
    "the columns m, k and n, or with those of a SCALE-Sim convolution list "
    f"({', '.join(conv_list.COLUMNS)})"
)


def read(source: Source) -> Model | Layers:
    """Read a config.json, a table of GEMMs or a SCALE-Sim topology, from a path or from bytes.

    Raises:
        InputError: naming the key or the row that cannot be used.
    """
    if not isinstance(source, str | bytes | os.PathLike):
        raise refusal("The source", "a path or bytes", source)
    text = read_text(source)
    if _JSON.search(text):
        stem = "" if isinstance(source, bytes) else Path(source).stem
        return from_config(parse_json_object(text, "config"), "" if stem == "config" else stem)
    table = read_table(
        text, lambda names: gemm_table.is_header(names) or conv_list.is_header(names), _EXPECTED
    )
    if conv_list.is_header(table.headers):
        return conv_list.layers(table)
    return gemm_table.layers(table)
