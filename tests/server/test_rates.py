import pytest

from majestic import Hardware, InputError, RateTable, estimate
from majestic.core.files import to_csv
from majestic.server.rates import STAND_IN

CLEAN = "k,bf16,fp8\n64,1000.5,2000\n1024,3000,6000\n"
EXPECTED = RateTable("t", bf16=((64, 1000.5), (1024, 3000)), fp8=((64, 2000), (1024, 6000)))


def read(text):
    return RateTable.read(text.encode(), "t")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.upper(),
        CLEAN.replace("\n", ",,\n,,\n\n"),
        "Measured rates, rev. B\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN + "# checked twice\n64,1000.5,2000\n",
        "FP8,note,K,BF16 (MACs/cycle)\n6000,deep,1024,3000\n2e3,,64.0,1000.50\n",
        'k,bf16,fp8\n64,"1,000.5","2,000"\n"1,024","3,000","6,000"\n',
        "k;bf16;fp8\n64;1.000,5;2.000\n1.024;3.000;6.000\n",
        "k;bf16;fp8\n64;1\u00a0000,5;2 000\n1 024;3 000;6 000\n",
    ],
)
def test_a_table_reads_alike_however_it_was_saved(text):
    assert read(text) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "64,999,2000\n", "Row 4: k = 64 has the bf16 rate 999 here and 1000.5 in row 2"),
        ("k,bf16\n64,0\n", "Row 2: bf16 must be a positive number .* got '0'"),
        ("Title\nk,bf16\n\n64,-3\n", "Row 4: bf16 must be a positive number"),
        ("k,bf16\n64,fast\n", "Row 2: bf16 .* got 'fast'"),
        ("k,bf16\n64,nan\n", "Row 2: bf16 .* got 'nan'"),
        ("k,bf16\n64.5,1\n", "Row 2: k must be a whole number"),
        ("k,bf16\n,100\n", "Row 2: k must be a whole number"),
        ("k;bf16\n64;2,081\n", "Row 2: bf16 '2,081' could be read two ways, as 2081 or 2.081"),
        ("k\tbf16\n64\t2.081\n", "Row 2: bf16 '2.081' could be read two ways"),
        ("k,bf16\n64,2,081\n", "Row 2: it has 3 cells and the header has 2"),
        ("k,bf16,bf16\n64,1,2\n", "one column bf16"),
        ("k,bf16,fp8 rate x2\n64,1,2\n", "one column fp8"),
        ("depth,rate\n64,1\n", "No header with the column k"),
        ("k,bf16\n", "a header and no rows"),
        ("k,bf16\n64,\n", "at least one bf16 or fp8 rate"),
        ("", "empty"),
    ],
)
def test_a_bad_table_is_refused_by_row_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "cp1252"])
def test_the_encodings_that_excel_saves(encoding):
    assert RateTable.read(f"Mesuré\n{CLEAN}".encode(encoding)) == RateTable.read(CLEAN.encode())


def test_one_column_serves_its_type_and_names_what_is_missing():
    hardware = Hardware(rates=read("k,bf16\n100,1000\n300,3000\n"))
    result = estimate(1, [50, 200, 900], 1, hardware=hardware)
    assert result.macs_per_cycle == pytest.approx([1000, 2000, 3000])
    assert result.rate_clamped.tolist() == [True, False, True]
    assert result.rate_table == "t"
    with pytest.raises(InputError, match="'t' has no fp8 rates"):
        estimate(1, 1, 1, type_b="FP8", hardware=hardware)


def test_the_stand_in_follows_its_stated_rule():
    for (k, bf16), (_, fp8) in zip(STAND_IN.bf16, STAND_IN.fp8, strict=True):
        assert bf16 == round(4 * 32 * 32 * k / (k + 62))
        assert fp8 == 2 * bf16


def test_the_template_under_a_new_name_is_still_the_stand_in():
    renamed = RateTable.read(to_csv(STAND_IN.to_frame()).encode(), "measured.csv")
    assert estimate(1, 1, 1, hardware=Hardware(rates=renamed)).rate_table.startswith("stand-in")
