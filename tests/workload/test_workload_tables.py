import csv
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from majestic import InputError
from majestic.workload import Conv, Gemm, Layers, estimate, read
from majestic.workload.importers.gemm_table import TEMPLATE, table_text

FILES = Path(__file__).parent / "files"
PAIR = (Gemm("a", 4096, 20, 3), Gemm("b", 5, 60, 7))
CLEAN = "name,m,k,n\na,4096,20,3\nb,5,60,7\n"
CONV = (
    "Layer name, IFMAP Width, IFMAP Width, Filter Height, Filter Width, Channels, Num Filter, "
    "Strides,"
)


def layers(text):
    return read(text.encode())


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffLayer,M,N,K,\r\na,4096,3,20,\r\n,,,,\r\nb,5,7,60,",
        "L;M;N;K\na;4 096;3;20\nb;5;7;60,0\n",
        'My layers\n\nK,Name,N,M\n20,a,3,"4,096"\n60.0,b,7,5\n',
        "name\tm\tk\tn\n a \t4096\t20\t3\n# a remark\nb\t5\t60\t7\n",
        "name  m     k   n\na     4096  20  3\nb     5     60  7\n",
        "```csv\n" + CLEAN + "```\n",
        "| name | m | k | n |\n|:--|---|---|--:|\n| a | 4096 | 20 | 3 |\n| b | 5 | 60 | 7 |\n",
        CLEAN.replace("a,4", "\x1b[32ma\x1b[0m\x00,4"),
        "Kernel,m,k,n,count,Type A\na,4096,20,3,,\nb,5,60,7,1\n",
    ],
)
def test_tables_as_people_save_them(text):
    assert layers(text) == Layers(PAIR)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (CLEAN + "Total,4101,80,10", "Skipped as totals: row 4 ('Total')"),
        (CLEAN + "Grand total:,,,10", "Skipped as totals: row 4"),
        ("L,M,K,N\nEncoder 1,\na,4096,20,3\nb,5,60,7", "title, having no sizes: row 2"),
        ("L,M,K,N,Sparsity\na,4096,20,3,2:4\nb,5,60,7,1:4", "Columns not used: sparsity"),
        ("L,M,K,N\na,4096,20,3,2:4\nb,5,60,7", "without a header is not used: row 2"),
        ("L,M,K,N,Batch Size\na,1024,20,3,4\nb,5,60,7,1", "batch column multiplies m"),
    ],
)
def test_what_is_left_out_is_said(text, note):
    found = layers(text)
    assert found.gemms == PAIR
    assert len(found.notes) == 1
    assert note in found.notes[0]


@pytest.mark.parametrize("row", ["sum,1,2,3", ",4101,80,10", "# old,1,2,3"])
def test_a_doubtful_row_is_kept_and_pointed_out(row):
    found = layers(CLEAN + row)
    assert len(found.gemms) == 3
    assert re.match("Counted .* row 4", found.notes[0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "The table is empty"),
        ("a,1,2,3", "No header with the columns m, k and n"),
        ("c,1,2,3\n" + CLEAN, "Row 1: it holds numbers but lies above the header, which is row 2"),
        ("name,m,k\na,1,2", "no column n"),
        ("name,m,k,n,m\na,1,2,3,4", "column m more than once"),
        ("name,m,k,n,repaet\na,1,2,3,4", "'repaet' is not known. Name it repeat"),
        ("name,m,k,n,calls,repeat\na,1,2,3,4,5", "calls and repeat mean the same"),
        ("name,m,k,n,type_a\na,1,2,3,INT3", "Row 2: .*type_a must be one of BF16, "),
        (CLEAN + "c,1,,3", "Row 4: k must be"),
        (CLEAN + "c", "Row 4: m must be"),
        (CLEAN + "c,1.5,2,3", "Row 4: m must be"),
        (CLEAN + "c,8,192,2,3", "Row 4: the number '3' in column 5 has no header"),
        ("name,m,k,n,count\nc,4,096,2,3", "Row 2: '4,096' could be one number or two"),
        ("L,M,N,K\na,1,2,3\nb;1;2;3", "Row 3: m must be"),
        (f"{CONV}\ngate, 1, B, 1, 1, H, H, 1,", "Row 2.*got 'B'.*gate"),
        (f"{CONV}\nc, 4, 4, 5, 1, 1, 1, 2,", "Row 2: Filter Height must be at most"),
        (f"{CONV}\nc, 99999, 99999, 1, 1, 1, 1, 1,", "Row 2: GEMM 'c': m must be"),
        (f"{CONV}\nc, 4, 4, 1, 1, 1,024, 1, 2,", "Row 2: .*has no header"),
        (CONV.replace("Channels, Num Filter", "Num Filter, Channels") + "\nc,4", "Column 6 must"),
    ],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        layers(text)


def test_convolution_lists_go_by_position_and_round_up():
    found = layers(
        f"{CONV}\n\nA network,\n\tc1 , 10, 21, 3, 5, 6, 8, 2,\nc2_DP, 9, 9, 3, 3, 16, 1, 1,\n"
        "c3_dw, 9, 9, 3, 3, 16, 1, 1,#dw"
    )
    assert found.gemms == (
        Gemm("c1", 5 * 9, 90, 8),
        Gemm("c2_DP", 49, 9, 1, count=16),
        Gemm("c3_dw", 49, 144, 1),
    )
    assert [note.partition(": row ")[2][0] for note in found.notes] == ["3", "5", "6"]


def test_a_convolution_list_under_scalesims_own_names_may_be_in_any_order():
    header = "Strides,Num Filter,Channels,Filter Width,Filter Height,IFMAP Width,IFMAP Height,Name"
    assert layers(f"{header}\n2,8,6,5,3,21,10,c1").gemms == (Gemm("c1", 5 * 9, 90, 8),)


def test_convolution_batch_and_second_stride():
    found = layers(f"{CONV} Stride Width, Batch Size\nc, 9, 9, 1, 1, 2, 3, 2, 4, 10")
    assert found == Layers((Gemm("c", 10 * 5 * 3, 2, 3),))


@pytest.mark.parametrize(
    "case",
    list(csv.DictReader((FILES / "field" / "expected.csv").read_text("utf-8").splitlines())),
    ids=lambda case: case["file"],
)
def test_tables_from_benchmarks_and_profilers(case):
    assert estimate(FILES / "field" / case["file"]).macs.sum() == int(case["macs"])


def test_types_as_other_programs_spell_them():
    def types(name):
        return [(g.type_a, g.type_b) for g in read(FILES / "field" / name).gemms]

    assert types("torch_dtype.csv") == [("BF16", "BF16"), ("FP8", "FP8"), ("FP16", "FP16")]
    assert types("blas_bench.csv") == [("FP8", "FP8")]
    (note,) = layers("m,k,n,dtype\n1,2,3,torch.float32").notes
    assert "no FP32" in note and "row 2" in note


@pytest.mark.parametrize(
    ("cells", "warned"),
    [((8, 12), True), (("fp8", "bf16"), True), ((0.5, 1.5), False), (("x", "y"), False)],
)
def test_a_column_that_may_change_the_meaning_gets_a_warning(cells, warned):
    (note,) = layers("m,k,n,extra\n1,2,3,{}\n4,5,6,{}".format(*cells)).notes
    assert note.startswith("Warning: the column 'extra'") == warned


def test_the_library_says_that_batch_leaves_a_table_alone():
    bill = estimate(CLEAN.encode(), batch=8)
    assert (list(bill.m), *bill.attrs["notes"]) == (
        [4096, 5],
        "A table's sizes are fixed, so batch is not used",
    )


@pytest.mark.parametrize("name", ["layers.csv", "layers.xlsx"])
def test_a_list_that_libreoffice_saved(name):
    found = read(FILES / "libreoffice" / name)
    assert found.gemms == (
        Gemm("qkv; fused", 4096, 1024, 3072, repeat=24),
        Gemm('mlp "up", gated', 4096, 1024, 8192, repeat=24),
        Gemm("head", 1, 1024, 128_256),
    )
    assert found.notes == ("Skipped as totals: row 8 ('Total')",)


def test_libreoffices_other_forms_are_refused_with_their_cause():
    with pytest.raises(InputError, match=r"Row 4: m '4.096' could be read two ways"):
        read(FILES / "libreoffice" / "semicolons.csv")
    with pytest.raises(InputError, match=r"OpenDocument file \(.ods\).*Save it as .xlsx or CSV"):
        read(FILES / "libreoffice" / "layers.ods")


@given(*[st.integers(1, 3)] * 4, st.integers(0, 2), st.integers(7, 12))
def test_a_convolution_has_the_macs_of_sliding_its_filter(
    extent, stride, dilation, groups, pad, side
):
    starts = range(-pad, side + pad, stride)
    places = sum(start + dilation * (extent - 1) < side + pad for start in starts)
    sizes = side, side, 2 * groups, 5 * groups, extent, extent, stride, pad
    gemm = Conv(*sizes, groups=groups, dilation=dilation).gemm()
    assert (gemm.macs, gemm.count) == (places**2 * extent**2 * 2 * 5 * groups, groups)
    cells = "convolution", side, side, extent, extent, *sizes[2:4], stride, dilation, pad, groups
    assert layers(f"{CONV}Dilation,Padding,Groups\n{','.join(map(str, cells))}").gemms == (gemm,)


def test_real_topologies_lose_no_row(reference):
    paths = sorted((reference / "topologies").glob("*__*.csv"))
    assert len(paths) == 12
    for path in paths:
        if "LSTM" in path.name:
            with pytest.raises(InputError, match=r"Row 2.*'B'.*LSTM_igate_h"):
                read(path)
            continue
        rows = [re.split("[,\t]", line.strip()) for line in path.read_text("utf-8").splitlines()]
        names = [row[0].strip() for row in rows if len(row) > 3 and row[1].strip().isdigit()]
        assert [gemm.name for gemm in read(path).gemms] == names


SIZE = st.integers(1, 10**9)
TYPE = st.sampled_from([None, "BF16", "FP8"])
NAME = st.sampled_from(["=1+1", "<b>x</b>", "#1", "total", "m", "1,5", 'a"b', "'=x", "nan"]) | (
    st.text().map("x{}".format)
)


@given(st.lists(st.builds(Gemm, NAME, *[SIZE] * 5, TYPE, TYPE), min_size=1, max_size=5))
def test_table_text_reads_back(gemms):
    assert layers(table_text(gemms)).gemms == tuple(gemms)


def test_formulas_stay_text_and_the_template_reads():
    assert "\n'=1+1," in table_text([Gemm("=1+1", 1, 2, 3)])
    assert layers(table_text(TEMPLATE)) == Layers(TEMPLATE)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["€²", "Q×K – tête"])
def test_names_survive_the_encodings_that_excel_saves(name, encoding):
    assert read(f"name\tm\tk\tn\r\n{name}\t1\t2\t3".encode(encoding)).gemms == (
        Gemm(name, 1, 2, 3),
    )


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("m,k,n\n14336.00000000001,4095.9999999999995,1", (14336, 4096, 1)),
        ("m\tk\tn\n3,000\t512\t8", (3000, 512, 8)),
        ("m\tk\tn\n3,000\t4,096\t1,000", (3000, 4096, 1000)),
        ("m;k;n\n3,000;4096,000;8,000", (3, 4096, 8)),
        ('m,k,n,remark\n1,2,3,"two lines,\nof 1 remark"', (1, 2, 3)),
    ],
)
def test_sizes_as_spreadsheets_write_them(text, sizes):
    (gemm,) = layers(text).gemms
    assert (gemm.m, gemm.k, gemm.n) == sizes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m,k,n\n14336.001,1,1", "m must be a whole number"),
        ("m;k;n\n3,000;4,000;8,000", "could be read two ways"),
        ('m,k,n,note\n1,2,3,"wide\n4,5,6,\n7,8,9,\n', "Row 2: a quote opens here"),
        ('m,k,n,note\n1,2,3,"wide\n4,5,6,', "Row 2: a quote opens here"),
        ('name;m;k;n\n"a;1;2;3\n"b;4;5;6\nc;7;8;9', "Row 2: a quote opens here.* line 3"),
        ("m,k,n,num_layers\n" + "1,2,3,4\n" * 4, "num_layers is 4 in every row, and 4 rows"),
    ],
)
def test_what_would_change_the_total_unseen_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        layers(text)


@pytest.mark.parametrize("header", ["num_layers", "n_layer", "Layers", "num_hidden_layers"])
def test_a_number_of_layers_is_the_repeat(header):
    found = layers(f"name,m,k,n,{header}\na,1,2,3,32\nb,4,5,6,32")
    assert [gemm.repeat for gemm in found.gemms] == [32, 32]
    assert "is read as repeat" in found.notes[0]


@pytest.mark.parametrize(("header", "cells"), [("heads", (8, 8)), ("layers", (1, 2))])
def test_any_other_column_that_may_multiply_is_a_warning(header, cells):
    found = layers("m,k,n,{}\n1,2,3,{}\n4,5,6,{}".format(header, *cells))
    assert [gemm.repeat for gemm in found.gemms] == [1, 1]
    assert found.notes[0].startswith(f"Warning: the column '{header}' is not used")


def test_the_rare_columns_take_the_files_own_marks():
    text = "m;k;n;op_kind;unmasked_share;b_matrices\n1;2;3;scores;0,5;1.024"
    (gemm,) = layers(text).gemms
    assert (gemm.op_kind, gemm.unmasked_share, gemm.b_matrices) == ("scores", 0.5, 1024)


@pytest.mark.parametrize("share", [0.5, 2.125, 1 / 3, 1e-7])
def test_rows_that_share_their_weights_read_back(share):
    gemms = (Gemm("prefill", 128, 64, 64, b_matrices=share), Gemm("other", 1, 64, 64))
    assert read(table_text(gemms).encode()).gemms == gemms


@pytest.mark.parametrize("header", ["num_layers", "repeat"])
@pytest.mark.parametrize("blank", ["", "-", "–", "N/A"])
def test_a_placeholder_is_an_empty_cell(header, blank):
    found = layers(f"name,m,k,n,{header}\nmlp,5,6,7,8192\nhead,1,6,9,{blank}")
    assert [gemm.repeat for gemm in found.gemms] == [8192, 1]


def test_a_placeholder_for_the_second_stride_is_the_first():
    found = [layers(f"{CONV} Stride W\nc,9,9,3,3,4,5,2,{cell}").gemms for cell in "-2"]
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("heads", 32, "-"),
        ("heads", 32, "all"),
        ("runs", "x32", "1×"),
        ("steps", 8192, 256),
        ("times", 8192, 8192),
        ("num_layers", "0-31", "last"),
        ("quant", "fp4", "fp4"),
    ],
)
def test_one_odd_cell_does_not_silence_a_columns_warning(header, first, second):
    (note,) = layers(f"name,m,k,n,{header}\na,5,6,7,{first}\nb,1,6,9,{second}").notes
    assert note.startswith(f"Warning: the column '{header}' is not used")


@pytest.mark.parametrize("label", ["Total (per layer)", "Model total", "Sum of layers", "TOTAL:"])
def test_a_total_may_say_what_it_is_of(label):
    assert layers(f"{CLEAN}{label},,n/a,-").gemms == PAIR


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16-le"), "UTF-16 with no byte-order mark"),
        (CLEAN.encode("utf-16-be"), "UTF-16 with no byte-order mark"),
        ('{"traceEvents": []}'.encode("utf-16"), "trace must be UTF-8"),
        (b'[{"m": 1, "k": 2, "n": 3}]', "a JSON list.*CSV"),
        (b"m,k,n,type\n1,2,3,fp4", "Write MXFP4 or NVFP4"),
        (b"m,k,n,dtype\n1,2,3,torch.float4_e2m1fn_x2", "Write MXFP4 or NVFP4"),
    ],
)
def test_forms_that_are_not_read_say_what_to_give_instead(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    "field", ["measured_ns", "b_matrices", "routed_rows", "unmasked_share", "b_new_share"]
)
@pytest.mark.parametrize("several", [list, np.array])
def test_a_gemm_takes_one_number_for_each_field(field, several):
    with pytest.raises(InputError, match=f"GEMM 'a': {field} must be one"):
        Gemm("a", 4, 4, 4, **{field: several([1, 1])})
