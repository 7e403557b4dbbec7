import math

import pandas as pd
import pytest

from majestic import InputError
from majestic.core.timings import read_timings


def read(text, *args, **options):
    return read_timings(text.encode(), *args, **options)


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        *[("time_ns", "2500"), ("us", "2.5"), ("latency (µs)", "2.5"), ("Time [μs]", "2.5")],
        *[("ms", "0.0025"), ("timems", "0.0025"), ("Duration (s)", "2.5e-6"), ("cycles", "5000")],
        ("GB/s,std_us,mean_us,median_us", "900,0.1,3,2.5"),
    ],
)
def test_a_time_is_in_the_unit_that_its_header_names(header, cell):
    rows = read(f"m,k,n,{header}\n1,2,3,{cell}", clock_ghz=2).rows
    assert rows.to_dict("index") == {2: {"m": 1, "k": 2, "n": 3, "time_ns": pytest.approx(2500)}}


def test_a_dataframe_reads_as_its_file_does():
    frame = pd.DataFrame({"M": [8], "K": 4096.0, "N": 2, "latency (ms)": 1.234, "dtype": "float16"})
    (row,) = read_timings(frame).rows.to_dict("records")
    assert row == {"m": 8, "k": 4096, "n": 2, "time_ns": 1234e3, "type_a": "FP16", "type_b": "FP16"}


def test_counts_types_the_device_and_optional_columns_are_all_read():
    timings = read(
        "device,m,k,n,us,batch_count,dtype,type_b,tile_k,aius,split_k\n"
        "Lab 1,1,1,1,1,32,bf16,int4,64,,\n"
        "lab 1,1,1,1,1,,fp8,,all,,\n",
        ["tile_k", "aius", "tile_m"],
    )
    rows = timings.rows
    assert list(rows) == ["m", "k", "n", "time_ns", "count", "tile_k", "type_a", "type_b"]
    assert rows[["count", "type_a", "type_b"]].to_numpy().tolist() == [
        [32, "BF16", "INT4"],
        [1, "FP8", "FP8"],
    ]
    assert rows.tile_k[2] == 64
    assert math.isnan(rows.tile_k[3])
    assert timings.device == "Lab 1"
    assert timings.notes[0].startswith("Columns not used: 'split_k'.")


def test_rows_that_cannot_be_used_leave_the_rest_and_a_note():
    timings = read("dtype,m,k,n,us\nfp6,1,1,1,1\nbf16,2,1,1,1\nbf16,3,1,1,NaN\nfloat32,4,1,1,1")
    assert timings.rows.m.to_dict() == {3: 2}
    assert timings.notes[0] == "Left out 1 row with no time."
    assert timings.notes[1].startswith("Left out 2 rows of type 'fp6', 'float32'")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m,k,n,time\n1,1,1,1", "a time that names its unit"),
        ("m,k,n,tflop/s\n1,1,1,1", "a time that names its unit"),
        ("m,k,n,us,ms\n1,1,1,1,1", "a time more than once: us, ms"),
        ("m,k,n,cycles\n1,1,1,1", "clock is not known"),
        ("m,k,n,us\n1,1,1,", "No row has a time"),
        ("m,k,n,us,count\n1,1,1,1,1\n1,1,1,1,0", "Row 3: count must be"),
        ("m,k,n,us,dtype\n1,1,1,1,fp8\n1,1,1,1,", "Row 3: it has no type"),
        ("m,k,n,us,device\n1,1,1,1,a\n1,1,1,1,b", "Row 3: device is 'b', but earlier"),
    ],
)
def test_refusals_name_the_row_and_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)
