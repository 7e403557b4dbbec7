"""A chip of the user's own: typed in, loaded from a chip file, or fitted to measurements."""

from typing import Any

import streamlit as st

from majestic import gpu
from majestic._checks import InputError
from majestic.gpu.chip_file import chip_file_text
from majestic.gpu.dtypes import DTYPES
from majestic.scenario.scenario import CUSTOM_CHIP
from majestic.screens.calibration import calibration_blocks
from majestic.ui import blocks, entry, state

_FIELDS = {
    "name": "Name",
    "bf16_tflops": "BF16 TFLOP/s",
    "fp8_tflops": "FP8 TFLOP/s",
    "memory_gbps": "Memory GB/s",
    "memory_gb": "Memory GB",
    "sms": "SMs",
}


def editor() -> None:
    chip = state.scenario().custom_chip
    fitted: gpu.Calibration | None = st.session_state.get("calibration")
    with st.container():
        if fitted and fitted.chip == chip:
            blocks.draw(calibration_blocks(fitted), "calibration", times_majestic=False)
    with st.container(horizontal=True, key="pair_chip"):
        with st.container(border=True):
            _measurements(chip)
        with st.container(border=True):
            _figures(chip)
    if chip:
        with st.container(horizontal=True):
            text = chip_file_text(chip)
            st.download_button("Save the chip file", text, "chip.json", on_click="ignore")
            st.button("Remove your chip", on_click=_remove)


def _using(chip: gpu.Chip) -> dict[str, Any]:
    return {"custom_chip": chip, "chips": (CUSTOM_CHIP, *state.scenario().chips)}


def _remove() -> None:
    state.apply(**state.scenario().without_custom_chip())


def _measurements(own: gpu.Chip | None) -> None:
    st.markdown("**Fit your own measurements**")
    bases = {key: chip for key, chip in gpu.chips().items() if chip.sms}
    bases |= {CUSTOM_CHIP: state.scenario().chip(CUSTOM_CHIP)} if own else {}
    with st.container(horizontal=True):
        base = st.selectbox("Measured on", list(bases), None, lambda key: bases[key].name, "fit_on")
        dtype = st.selectbox("Type", DTYPES, None, placeholder="The table's, or BF16")
    file = st.file_uploader("A table with the columns m, k, n and time_us", key="measurements_file")

    def fit() -> dict[str, Any]:
        if file is None or base is None:
            raise InputError("Upload the measurements, and choose the chip they were measured on")
        fitted = gpu.calibrate(file.getvalue(), chip=bases[base], dtype=dtype)
        st.session_state["calibration"] = fitted
        return _using(fitted.chip)

    entry.submit("Fit", fit)


def _figures(own: gpu.Chip | None) -> None:
    st.markdown("**Or define a chip**, with its dense peaks")
    typed = {}
    with st.container(horizontal=True):
        for field, label in _FIELDS.items():
            value = getattr(own, field, None)
            typed[field] = st.text_input(label, str(value or "").removesuffix(".0"), width=130)

    def define() -> dict[str, Any]:
        figures = {field: text.strip() for field, text in typed.items() if text.strip()}
        return _using(gpu.Chip.model_validate({"name": "My chip"} | figures))

    entry.submit("Use this chip", define)
    entry.upload(
        "Or load a chip file", "chip_file", lambda content, _: _using(gpu.load_chip(content))
    )
