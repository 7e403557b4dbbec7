from urllib.parse import urlencode

import numpy as np
import pytest

from majestic import gpu
from majestic.kit.links.link import from_link
from tests.shell.driver import click, headline, opened, ran, upload, warnings


def timings(dtype="BF16", device="h100_sxm"):
    m, k, n = 2 ** np.random.default_rng(0).integers(5, 14, (3, 60))
    time_us = 1.3e-3 * gpu.estimate(m, k, n, dtype=dtype, basis="calibrated").total_ns
    rows = (
        f"{device},{dtype},{a},{b},{c},{t}" for a, b, c, t in zip(m, k, n, time_us, strict=True)
    )
    return "\n".join(["gpu,dtype,m,k,n,time_us", *rows]).encode()


def fitted(app, content):
    app = upload(app, "measurements_file", "t.csv", content)
    app.selectbox(key="fit_on").set_value("h100_sxm")
    return click(app, "Fit")


def own_chip(app):
    return from_link(urlencode(app.query_params)).scenario.custom_chip


def typed(app, label, text):
    next(box for box in app.text_input if box.label == label).set_value(text)
    return click(app, "Use this chip")


def words(app):
    return " ".join(each.proto.body for each in app.get("html"))


@pytest.fixture(scope="module")
def link():
    app = fitted(opened("compare", tab="calibrate"), timings())
    assert app.download_button(key="csv_calibration")
    return dict(app.query_params)


def test_a_fit_needs_its_chip_and_the_right_one():
    app = upload(opened("compare", tab="calibrate"), "measurements_file", "t.csv", timings())
    assert "choose the chip" in warnings(click(app, "Fit"))
    app = fitted(app, timings(device="NVIDIA A100-SXM4-80GB"))
    assert "not on H100 SXM" in warnings(app)
    assert own_chip(app) is None


def test_after_a_reload_a_fit_has_its_error_and_none_of_ours(link):
    app = opened("compare", **link)
    (fit,) = own_chip(app).fits
    assert fit.dtype == "BF16"
    assert f"60 of your timings, with a median error of {fit.median_error_pct:.3g}%" in words(app)


def test_renaming_keeps_the_fit_and_a_new_bandwidth_says_that_it_does_not(link):
    app = opened("compare", **link)
    before = own_chip(app)
    renamed = before.model_copy(update={"name": "Lab H100"})
    assert own_chip(typed(app, "Name", "Lab H100")) == renamed
    assert not warnings(app)
    assert not own_chip(typed(app, "Memory GB/s", "2000")).fits
    assert "BF16 fit to 60 timings" in warnings(app)
    assert own_chip(click(app, "Bring it back")) == renamed


def test_a_second_fit_adds_a_type_or_says_what_it_replaced(link):
    app = fitted(opened("compare", **link), timings("FP8"))
    both = own_chip(app)
    assert [fit.dtype for fit in both.fits if not fit.shipped] == ["BF16", "FP8"]
    assert not warnings(app)
    app = fitted(app, timings()[: timings().rindex(b"\n")])
    assert "its BF16 fit to 60 timings" in warnings(app)
    assert own_chip(click(app, "Bring it back")) == both
    assert own_chip(ran(app.button(key="remove_chip_file_custom_chip").click())) is None


def test_a_typed_chip_is_checked_and_compared():
    app = opened("compare", tab="calibrate", chips="none")
    assert "memory_gbps" in warnings(typed(app, "BF16 TFLOP/s", "1,000"))
    assert "one ideal My chip" in headline(typed(app, "Memory GB/s", "2000"))
