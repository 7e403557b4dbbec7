"""The lines follow the calls of `log_bench` and `log_profile` in rocBLAS 6.4's source."""

import gzip
from collections import Counter

import pytest

from majestic import InputError
from majestic.core import files
from majestic.workload import Gemm, read
from majestic.workload.importers import call_log

FORMS = {
    "hipblaslt": "hipblaslt-bench --api_method c -m {n} -n {m} -k {k} --lda {k} --beta -1.0 "
    "--transA T --batch_count 1 --scaleA --a_type f8_r --b_type bf16_r --compute_type f32_r",
    "rocblas": "./rocblas-bench -f gemm_ex --transposeA T --transposeB N -m {n} -n {m} -k {k} "
    "--alpha 1 --a_type f8_r --lda {k} --b_type bf16_r --compute_type f32_r --flags 0",
}
PROFILES = {
    "hipblaslt": "- {{ function: matmul, M: {n}, N: {m}, K: {k}, transA: T, batch_count: 1, "
    "a_type: f8_r, b_type: bf16_r, call_count: {calls} }}",
    "rocblas": '- {{ rocblas_function: "rocblas_gemm_ex", atomics_mode: atomics_allowed, a_type: '
    '"f8_r", b_type: "bf16_r", transA: \'T\', M: {n}, N: {m}, K: {k}, call_count: {calls} }}',
}
LAYER = [(64, 192), (64, 64), (64, 256), (256, 64)]
MODEL = [*LAYER * 3, (64, 1000)]
CALLS = [(m, k, n) for m in (40, 2, 2, 2) for k, n in MODEL]


def lines(form, calls=CALLS):
    return "".join(form.format(m=m, k=k, n=n) + "\n" for m, k, n in calls)


def profile(form):
    counts = Counter(CALLS).items()
    return "".join(form.format(m=m, k=k, n=n, calls=c) + "\n" for (m, k, n), c in counts)


PLAIN = lines(FORMS["rocblas"])
LOGS = {
    "rocblas": PLAIN,
    "hipblaslt": lines(FORMS["hipblaslt"]),
    "rocblas's profile": profile(PROFILES["rocblas"]),
    "hipblaslt's profile": profile(PROFILES["hipblaslt"]),
    "both forms": PLAIN + profile(PROFILES["rocblas"]),
    "after uniq -c": profile("   {calls} " + FORMS["rocblas"]),
    "among other output": "Loading, 1, 2\n" * 500 + lines("[rank 0] 12:01 " + FORMS["rocblas"]),
    "run together": PLAIN.replace("\n", "", 5),
    "from Windows": PLAIN.replace("\n", "\r\n").replace("-bench", "-bench.exe"),
}


@pytest.mark.parametrize("text", LOGS.values(), ids=LOGS)
def test_every_call_counts_and_weights_count_once(text):
    found = read(text.encode())
    assert {(g.m, g.k, g.n): g.repeat for g in found.gemms} == Counter(CALLS)
    assert {(g.type_a, g.type_b) for g in found.gemms} == {("BF16", "FP8")}
    assert sum(g.b_matrices * g.k * g.n for g in found.gemms) == sum(k * n for k, n in MODEL)
    assert "4 passes" in found.notes[-1] and not found.uncounted


def test_packing_encoding_and_chunks_change_nothing(monkeypatch):
    clean = read(PLAIN.encode())
    monkeypatch.setattr(files, "_CHUNK_BYTES", 77)
    for content in (gzip.compress(PLAIN.encode()), PLAIN.encode("utf-16"), PLAIN[:-1].encode()):
        assert read(content) == clean


def test_other_routines_count_are_named_or_multiply_nothing():
    found = read(b"""
./rocblas-bench -f gemv -r f16_r --transposeA T -m 30 -n 20
- { rocblas_function: "rocblas_sgemm", M: 0, N: 4, K: 4, call_count: 1 }
./rocblas-bench -f gemm_strided_batched -r h -m 9 -n 9 -k 16 --batch_count 8
./rocblas-bench -f gemm_strided_batched -r h -m 16 -n 9 -k 9 --batch_count 8
./rocblas-bench -f axpy -r f32_r -n 100
./rocblas-bench -f trsm -r f32_r -m 4 -n 4
./rocblas-bench -f gemm -r f32_c -m 4 -n 4 -k 4
""")
    assert found.gemms[0] == Gemm("1×30×20", m=1, k=30, n=20, type_a="FP16", type_b="FP16")
    assert [(g.count, g.b_holds) for g in found.gemms[1:]] == [(8, "activations")] * 2
    assert found.uncounted == ("calls of 'trsm' (1 call), GEMMs of the type 'f32_c' (1 call)",)


def test_a_table_that_quotes_a_command_is_still_a_table():
    found = read(b"name,m,k,n\nhipblaslt-bench -m 4 -n 2 -k 3,2,3,4\n")
    assert found.origin == "table"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN + "./rocblas-bench -f gemm_ex -m 64 -n", "Line 53: n must be a whole number"),
        (PLAIN + "./rocblas-bench -f gemm_ex -m 64 -n 4", "Line 53: .* has no k"),
        ("hipblaslt-bench -m 4 -n 4 -k 4 -m 8 -n 4 -k 4", "only grouped GEMMs"),
        ("rocblas_create_handle\nrocblas_sgemm,N,T,4,4,4,1\n", "ROCBLAS_LAYER=2 or 4"),
        (lines(FORMS["rocblas"], [(m + 1, 2, 3) for m in range(51)]), "limit of 50 different"),
        (PLAIN + "x" * 2**21, "limit of 1,048,576 characters"),
        (PLAIN + "\n" * 2**23, "limit of 4 MB"),
    ],
    ids=range(7),
)
def test_refusals_name_the_cause(monkeypatch, text, message):
    monkeypatch.setattr(call_log, "MAX_ROWS", 50)
    monkeypatch.setattr(call_log, "MAX_BYTES", 2**22)
    with pytest.raises(InputError, match=message):
        read(text.encode())
