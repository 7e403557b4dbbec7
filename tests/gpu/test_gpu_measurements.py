import pytest

from majestic import InputError, gpu


@pytest.mark.parametrize(
    "text",
    [
        "m,k,n,time_us\n8,4096,512,14.25\n",
        "My runs\r\n\r\nN;K;M;Time (µs);note\r\n512;4096;8;14,25;warm\r\n",
        'gpu,m,k,n,time_us,dtype\nh100,8.0,"4,096", 512 ,1.425e1,\n',
        "m\tk\tn\tTIME US\n8\t4096\t512\t14.25",
    ],
)
def test_tables_as_people_save_them(text):
    rows = gpu.read_measurements(text.encode()).to_dict("records")
    assert rows == [{"m": 8, "k": 4096, "n": 512, "time_us": 14.25}]


def test_types_in_any_case_and_as_pytorch_prints_them():
    table = gpu.read_measurements(b"dtype,m,k,n,time_us\nfp8,1,1,1,2\ntorch.bfloat16,1,1,1,2")
    assert table["dtype"].tolist() == ["FP8", "BF16"]


def test_operand_types_give_the_type_that_was_computed_in():
    text = b"m,k,n,ms,type_a,type_b\n1,1,1,2,half,half\n2,1,1,2,bf16,fp8\n3,1,1,2,bf16,int4"
    table = gpu.read_measurements(text)
    assert table[["m", "time_us", "dtype"]].to_numpy().tolist() == [
        [1, 2e3, "BF16"],
        [2, 2e3, "FP8"],
    ]
    assert "Left out 1 row whose type_a and type_b differ" in table.attrs["notes"][0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m,k,n,time\n1,1,1,1", "No header with the columns m, k, n and a time"),
        ("m,k,n,time_us\n1,1,1,1\n1,1,1,0", "Row 3: time_us must be a positive number"),
        ("m,k,n,time_us\n1,1.5,1,1", "Row 2: k must be a whole number"),
        ("m,k,n,time_us\n1,4,096,1,1", "Row 2: it has 5 cells"),
        ("m,k,n,time_us,dtype\n1,1,1,1,fp4", "Row 2: dtype must be one of .*'fp4'"),
        ("m,k,n,time_us,time µs\n1,1,1,1,2", "a time more than once"),
        (
            "GPU,m,k,n,time_us\nh100,1,1,1,1\nH100,2,1,1,1\n,3,1,1,1\na100,1,1,1,2",
            "Row 5: gpu is 'a100', but earlier rows are of 'h100'",
        ),
    ],
)
def test_refusals_name_the_row_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        gpu.read_measurements(text.encode())
