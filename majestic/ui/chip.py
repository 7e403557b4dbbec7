"""A chip of the user's own: typed in, loaded from a chip file, or fitted to measurements."""

from typing import Any

import streamlit as st

from majestic import gpu
from majestic.gpu._chip_file import chip_file_text
from majestic.scenario.scenario import CUSTOM_CHIP
from majestic.screens.calibration import calibration_blocks
from majestic.ui import blocks, controls, state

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
    bases |= {CUSTOM_CHIP: own} if own else {}
    with st.container(horizontal=True):
        base = st.selectbox(
            "Measured on", list(bases), list(bases).index("h100_sxm"), lambda key: bases[key].name
        )
        dtype = st.selectbox("Type", ["As the table says, else BF16", *bases[base].dtypes])

    def fit(content: bytes, file_name: str) -> dict[str, Any]:
        chosen = dtype if dtype in bases[base].dtypes else None
        fitted = gpu.calibrate(content, chip=bases[base], dtype=chosen)
        st.session_state["calibration"] = fitted
        return _using(fitted.chip)

    controls.upload("A table with the columns m, k, n and time_us", "measurements_file", fit)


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

    controls.submit("Use this chip", define)
    controls.upload(
        "Or load a chip file", "chip_file", lambda content, _: _using(gpu.load_chip(content))
    )
