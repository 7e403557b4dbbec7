import csv
import gzip
import re

import pytest

from majestic import InputError
from majestic.core.timings import read_timings
from majestic.workload import read

BLAS = "transA,transB,grouped_gemm,batch_count,m,n,k,a_type,b_type,hipblaslt-Gflops,us"
HIPBLASLT = f"""hipBLASLt version: 1000
Query device success: there are 1 devices. (Target device ID is 0)
Device ID 0 : AMD Instinct MI300X gfx942:sramecc+:xnack-
with 206.1 GB memory, max. SCLK 2100 MHz, max. MCLK 1300 MHz, compute capability 9.4
Is supported 2 / Total solutions: 2
[0]:{BLAS}
    T,N,0,1,6144,24,2048,f8_r,bf16_r,43142,14
    --Solution index: 7
[1]:{BLAS}
    T,N,0,1,6144,24,2048,f8_r,bf16_r,50332,12
Winner:
{BLAS}
    T,N,0,1,6144,24,2048,f8_r,bf16_r,50332,12
[0]:{BLAS.replace("m,n,k", "m,n,k,lda")}
    N,N,0,8,64,32,128,64,f16_r,f16_r,1398,3
"""
TUNABLE = """Validator,PT_VERSION,2.10.0
Validator,GCN_ARCH_NAME,gfx942:sramecc+:xnack-
GemmAndBiasTunableOp_BFloat16_TN,tn_3072_48_1024_ld_1024_1024_3072,Default,0.012
GemmStridedBatchedTunableOp_Half_NN,nn_64_32_128_B_8_ld_64_128_64,Gemm_Hipblaslt_7,0.003
ScaledGemmTunableOp_Float8_e4m3fnuz_BFloat16_Half_TN,tn_16_32_64_ld_64_64_16_rw_0,Default,1e-3
"""
CUTLASS = """\
Problem,Provider,OperationKind,Operation,Disposition,Status,m,n,k,A,B,batch_count,Runtime
1,CUTLASS,gemm,slow,passed,success,1024,2048,512,bf16:row,e4m3:column,1,0.014
1,CUTLASS,gemm,fast,not_verified,success,1024,2048,512,bf16:row,e4m3:column,1,0.011
1,CUTLASS,gemm,wrong,incorrect,success,1024,2048,512,bf16:row,e4m3:column,1,0.001
2,CUTLASS,gemm,slow,passed,success,64,2048,512,f16:row,f16:column,4,0.006
"""
CONSOLE = "=====\n  Problem ID: 1\n" + "  Runtime: 0.014  ms\n" * 200 + "CSV Results:\n\n" + CUTLASS
ROCBLAS_RUN = """$ ./rocblas-bench -f gemm_ex -m 6144 -n 768 -k 3072 {}
rocBLAS info: maximum library size per device is 0.5 GB.
transA,transB,M,N,K,alpha,lda,beta,ldb,ldc,ldd,batch_count,rocblas-Gflops,us
T,N,6144,768,3072,1,3072,0,3072,6144,6144,1, 452985, {}
"""
ROCBLAS = "".join(
    ROCBLAS_RUN.format(types, us)
    for types, us in [("-r h", 70), ("--a_type i8_r --b_type=i8_r", 36), ("--precision f16_r", 64)]
)
ROCBLAS_ROWS = [(768, 3072, 6144, 1, "FP16", "FP16", 64), (768, 3072, 6144, 1, "INT8", "INT8", 36)]
CUTLASS_ROWS = [(1024, 512, 2048, 1, "BF16", "FP8", 11), (64, 512, 2048, 4, "FP16", "FP16", 6)]
BATCHED = (32, 128, 64, 8, "FP16", "FP16", 3)
LOGS = {
    "hipblaslt": (HIPBLASLT, [(24, 2048, 6144, 1, "BF16", "FP8", 12), BATCHED]),
    "rocblas": (ROCBLAS, ROCBLAS_ROWS),
    "rocblas with spaces": (ROCBLAS.replace(",", " "), ROCBLAS_ROWS),
    "tunable": (
        TUNABLE,
        [(48, 1024, 3072, 1, "BF16", "BF16", 12), BATCHED, (32, 64, 16, 1, "BF16", "FP8", 1)],
    ),
    "tunable with tabs": (TUNABLE.split("\n")[3].replace(",", "\t"), [BATCHED]),
    "cutlass with points": (re.sub(r"(?<=,)(\d+)(?=,)", r"\1.0", CUTLASS), CUTLASS_ROWS),
    "cutlass": (CUTLASS, CUTLASS_ROWS),
    "cutlass on the console": (CONSOLE, CUTLASS_ROWS),
    "cutlass from Excel": (CUTLASS.replace(",", ";").replace(".", ","), CUTLASS_ROWS),
}


@pytest.mark.parametrize(("text", "rows"), LOGS.values(), ids=LOGS)
def test_a_log_is_a_workload_and_a_table_of_timings(text, rows):
    fields = ["m", "k", "n", "count", "type_a", "type_b"]
    found = read(text.encode())
    assert [
        (*(getattr(g, f) for f in fields), round(g.measured_ns / 1e3)) for g in found.gemms
    ] == rows
    assert found.uncounted == ()
    timings = read_timings(gzip.compress(text.encode()), unit="us").rows.round(6)
    assert list(timings[[*fields, "time_us"]].itertuples(index=False, name=None)) == rows


@pytest.mark.parametrize(
    "text",
    [
        re.sub(r"\$.*\n", "", ROCBLAS),
        re.sub(r"-f .*", "--yaml problems.yaml", ROCBLAS),
        ROCBLAS.replace("-m 6144", "-m 512"),
        re.sub(r"-k 3072 .*", "-k 3072 -r $TYPE", ROCBLAS),
    ],
)
def test_runs_whose_types_are_not_known_are_never_merged(text):
    found = read(text.encode())
    assert [(g.type_b, g.measured_ns) for g in found.gemms] == [
        (None, 70e3),
        (None, 36e3),
        (None, 64e3),
    ]
    assert any("name no type" in note for note in found.notes)


def test_a_command_gives_its_type_to_one_result():
    first, _, _ = ROCBLAS.partition("$ ./rocblas-bench -f gemm_ex -m 6144 -n 768 -k 3072 --a")
    unechoed = first.partition("\n")[2]
    assert [gemm.type_b for gemm in read((first + unechoed).encode()).gemms] == ["FP16", None]


def test_the_device_is_named():
    assert read(HIPBLASLT.encode()).device == "AMD Instinct MI300X"
    assert read_timings(TUNABLE.encode()).device == "gfx942"


def test_untuned_gemms_are_a_workload_with_no_times():
    (gemm,) = read(b"GemmTunableOp_float_NT,nt_8_4_2_ld_8_4_8\n").gemms
    assert (gemm.m, gemm.k, gemm.n, gemm.measured_ns) == (4, 2, 8, None)


@pytest.mark.parametrize(
    ("text", "what"),
    [
        (HIPBLASLT.replace("N,N,0", "N,N,3"), "grouped GEMMs (1 row, from row 15)"),
        (CUTLASS.replace("2,CUTLASS,gemm", "2,CUTLASS,spgemm"), "kind 'spgemm'"),
        (TUNABLE.replace("Op_Half", "Op_c10::complex<float>"), "type 'c10::complex<float>'"),
    ],
)
def test_work_that_is_no_plain_gemm_is_uncounted(text, what):
    (phrase,) = read(text.encode()).uncounted
    assert what in phrase
    assert f"Left out {phrase}." in read_timings(text.encode()).notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HIPBLASLT[:-15], "Row 15: it has 9 cells and the header has 12"),
        (
            TUNABLE.replace("tn_3072_48_1024_ld_1024_1024_3072", "tn_3072"),
            "Row 3: 'tn_3072' is not",
        ),
        ("Validator,PT_VERSION,2.10.0\n", "no line of results"),
    ],
)
def test_a_log_that_is_cut_short_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text.encode())


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        *(("logs_and_checkpoints", f"{log}.csv") for log in ("hipblaslt", "tunableop", "cutlass")),
        ("uncounted", "merged_cells.xlsx"),
    ],
)
def test_the_reference_files(folder, name, reference):
    rows = csv.DictReader((reference / folder / "expected.csv").read_text().splitlines())
    row = next(row for row in rows if row["file"] == name)
    macs = sum(gemm.macs for gemm in read(reference / folder / name).gemms)
    assert macs == int(row.get("macs") or row["expected"])
