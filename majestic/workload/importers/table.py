"""CSV files, workbooks and benchmarks' logs. The header says which kind of list one holds."""

from majestic.core.kernel_logs import begins_log, read_log
from majestic.core.table_files import Wanted, open_table
from majestic.workload.gemm import Layers
from majestic.workload.importers import conv_list, gemm_table, kernel_report
from majestic.workload.importers._file import File

_KINDS = (conv_list, kernel_report, gemm_table)
_EXPECTED = (
    "the columns m, k and n, or with those of a SCALE-Sim convolution list "
    f"({', '.join(conv_list.COLUMNS)})"
)


def accepts(content: bytes) -> bool:
    """The last resort: the table reader itself refuses other kinds of file by name."""
    return True


def read(file: File) -> Layers:
    wanted = Wanted(lambda row: any(k.is_header(row) for k in _KINDS), _EXPECTED, (), begins_log)
    table = open_table(file.content, wanted)
    if not table.headers:
        log = read_log(table)
        listed = gemm_table.layers(log.table)
        notes = (*log.notes, *listed.notes)
        return Layers(listed.gemms, notes, "report", log.device, log.uncounted)
    found: Layers = next(kind for kind in _KINDS if kind.is_header(table.headers)).layers(table)
    return found
