"""The controls of the Compare screen, with the editor of the user's own chip."""

from typing import Any

import streamlit as st

from majestic import gpu
from majestic.core.checks import InputError
from majestic.features.compare import baseline
from majestic.features.compare.calibration import held_out_blocks, lost_fits, whose_fits
from majestic.gpu.chip_file import chip_file_text
from majestic.gpu.dtypes import DTYPES, PEAK_FIELDS
from majestic.kit.settings import CUSTOM_CHIP
from majestic.kit.ui import blocks, controls, entry, groups, state, work, workload
from majestic.kit.ui.layout import Layout
from majestic.kit.view import Action, Notice

_FIELDS = {
    "name": "Name",
    "bf16_tflops": "BF16 TFLOP/s",
    "fp8_tflops": "FP8 TFLOP/s",
    "memory_gbps": "Memory GB/s",
    "memory_gb": "Memory GiB",
    "sms": "SMs",
}


def sidebar() -> None:
    controls.control("subject", "chips", "gpu_basis")
    groups.subject()


def prepare() -> None:
    if state.scenario().subject == "workload":
        workload.prepare(one_aiu=True)


def budget() -> None:
    if state.scenario().subject == "workload":
        controls.control("step_budget_ms")


def pin() -> None:
    scenario = state.scenario()
    with st.container(horizontal=True):
        pinned = baseline.pinned(scenario)
        st.button("Pin this scenario", on_click=state.apply, kwargs=pinned, type="primary")
        if scenario.baseline:
            st.button("Unpin", on_click=state.apply, kwargs=baseline.UNPINNED)


def chip_editor() -> None:
    """The chip is typed in, loaded from a chip file, or fitted to measurements."""
    own = state.scenario().custom_chip
    with st.container():
        if own:
            blocks.draw([*_replaced(own), *whose_fits(own)], "own_chip", times_majestic=False)
    with st.container(horizontal=True, key="pair_chip"):
        with st.container(border=True):
            _measurements(own)
        with st.container(border=True):
            _figures(own)
    fitted: gpu.Calibration | None = st.session_state.get("calibration")
    with st.container():
        if own and fitted and fitted.chip.fits == own.fits:
            blocks.draw(held_out_blocks(fitted, own.name), "calibration", times_majestic=False)


def _using(chip: gpu.Chip) -> dict[str, Any]:
    scenario = state.scenario()
    st.session_state["chips_swapped"] = scenario.custom_chip, chip
    return {"custom_chip": chip, "chips": (CUSTOM_CHIP, *scenario.chips)}


def _replaced(own: gpu.Chip) -> list[Notice]:
    old, new = st.session_state.get("chips_swapped", (None, None))
    if old and new == own and (lost := lost_fits(old, new)):
        return [Notice(lost, "warning", [Action("Bring it back", {"custom_chip": old})])]
    return []


def _measurements(own: gpu.Chip | None) -> None:
    st.markdown("**Fit your own measurements**")
    bases = {key: chip for key, chip in gpu.chips().items() if chip.sms}
    if own:
        bases[CUSTOM_CHIP] = state.scenario().chip(CUSTOM_CHIP)
    with st.container(horizontal=True):
        base = st.selectbox(
            "Measured on",
            list(bases),
            index=None,
            format_func=lambda key: bases[key].name,
            key="fit_on",
        )
        dtype = st.selectbox("Type", DTYPES, index=None, placeholder="The table's, or BF16")
    file = entry.staged("A table of m, k, n and a time, such as time_us", "measurements_file")

    def fitted(calibration: gpu.Calibration) -> dict[str, Any]:
        st.session_state["calibration"] = calibration
        return _using(calibration.chip)

    def start() -> dict[str, Any]:
        if file is None or base is None:
            raise InputError("Upload the measurements, and choose the chip they were measured on")
        chip = _starting_point(bases[base], own)

        def fit(progress: work.Progress) -> gpu.Calibration:
            return gpu.calibrate(file.content, chip, dtype, progress=lambda done: progress(done, 1))

        work.start("chip_fit", f"Fitting {file.name}", fit, fitted)
        return {}

    entry.submit("Fit", start, disabled=work.running("chip_fit"))
    if own:
        st.caption("A fit of the same type, or on another chip, replaces the one that you have.")


def _starting_point(base: gpu.Chip, own: gpu.Chip | None) -> gpu.Chip:
    """The chip to add a fit to. It keeps the user's fits of this hardware, and drops a preset's."""
    aside = {"name", "fits"}
    same = own and own.model_dump(exclude=aside) == base.model_dump(exclude=aside)
    chip = own if own and same else base
    return chip.model_copy(update={"fits": tuple(fit for fit in chip.fits if not fit.shipped)})


def _figures(own: gpu.Chip | None) -> None:
    st.markdown("**Or define a chip**, with its dense peaks")
    typed = {}
    with st.container(horizontal=True):
        for field, label in _FIELDS.items():
            value = getattr(own, field, None)
            typed[field] = st.text_input(label, str(value or "").removesuffix(".0"), width=130)

    def define() -> dict[str, Any]:
        figures = {field: text.strip() or None for field, text in typed.items()}
        figures["name"] = figures["name"] or "My chip"
        kept = dict(own or {}) | figures
        chip = gpu.Chip.model_validate({k: v for k, v in kept.items() if v and k != "fits"})
        return _using(_with_fits_of(own, chip) if own else chip)

    with st.container(horizontal=True):
        entry.submit("Use this chip", define)
        if own:
            text = chip_file_text(own)
            st.download_button("Save the chip file", text, "chip.json", on_click="ignore")
    entry.upload(
        "Or load a chip file",
        "chip_file",
        lambda content, _: _using(gpu.load_chip(content)),
        holds=["custom_chip"],
    )


def _with_fits_of(old: gpu.Chip, new: gpu.Chip) -> gpu.Chip:
    """`new`, with each fit of `old` whose peak, bandwidth and SMs are unchanged."""

    def rests_on(chip: gpu.Chip, dtype: str) -> tuple[object, ...]:
        return chip.sms, chip.memory_gbps, getattr(chip, PEAK_FIELDS[dtype])

    fits = tuple(fit for fit in old.fits if rests_on(old, fit.dtype) == rests_on(new, fit.dtype))
    return new.model_copy(update={"fits": fits})


above = {"winners": budget, "baseline": pin, "presets": chip_editor}
LAYOUT = Layout(sidebar, prepare=prepare, above=above)
