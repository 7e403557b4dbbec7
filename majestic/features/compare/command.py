"""`majestic compare` and `majestic calibrate`."""

from pathlib import Path
from typing import Any

import click

from majestic import gpu
from majestic.core.files import write_output
from majestic.features.compare.answer import gemm_figures
from majestic.gpu.chip_file import chip_file_text
from majestic.kit.analysis.rivals import Comparison
from majestic.kit.analysis.subject import Subject
from majestic.kit.cli.options import SERVER_SETTINGS, Request, as_json, scenario_flags
from majestic.kit.cli.output import attributes_of, echo, print_json, print_view, verdict_of
from majestic.kit.content import wording


@click.command()
@scenario_flags(*SERVER_SETTINGS, "chips", "gpu_basis")
@as_json
def compare(as_json: bool, **flags: Any) -> None:
    """Set one GEMM on one AIU against GPUs, ideal and calibrated, and against any baseline."""
    request = Request.of(flags, "compare")
    scenario = request.scenario
    if not as_json:
        tabs = ["times", "winners", "baseline"] if scenario.baseline else ["times", "winners"]
        print_view(request, "compare", *tabs)
        return
    of_gemm = Comparison.of(scenario, "gemm")
    gemm, rivals = of_gemm.subject, of_gemm.every_basis
    figures = gemm_figures(gemm, rivals)
    content: dict[str, Any] = {
        "majestic": attributes_of(scenario.result) | _beside(gemm),
        "chips": [rival.json() | own for rival, own in zip(rivals, figures, strict=True)],
    }
    if scenario.subject == "workload":
        comparison = Comparison.of(scenario)
        content["workload"] = {
            "name": wording.workload(scenario),
            "total_ns": comparison.subject.now.total_ns,
            "at_least": comparison.subject.now.is_lower_bound,
            **_beside(comparison.subject),
            "chips": [rival.json() for rival in comparison.every_basis],
        }
    if scenario.baseline:
        content["baseline"] = attributes_of(scenario.baseline.result)
    print_json(request, content)


def _beside(subject: Subject) -> dict[str, Any]:
    return verdict_of(subject) | {"one_aiu_ns": subject.one_aiu.now.total_ns}


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--chip",
    default="h100_sxm",
    show_default=True,
    metavar="KEY|FILE",
    help="The chip that was measured: a preset, or a chip file with its peaks, bandwidth and sms.",
)
@click.option(
    "--dtype",
    metavar="TYPE",
    help="Fit only this type. Rows without a dtype column are of this type, or BF16.",
)
@click.option("--name", help="A name for the fitted chip.  [default: that of --chip]")
@click.option(
    "--out",
    "--output",
    "-o",
    type=click.Path(path_type=Path),
    help="The chip file to write.  [default: beside FILE, ending in .chip.json]",
)
def calibrate(file: Path, chip: str, dtype: str | None, name: str | None, out: Path | None) -> None:
    """Fit a GPU to measured times, and save it as a chip file.

    FILE is a table with the columns m, k, n and a time that names its unit, such as time_us.
    It may also have dtype, count and gpu.
    """
    is_file = chip.lower() not in gpu.chips() and (Path(chip).suffix or Path(chip).is_file())
    calibration = gpu.calibrate(file, gpu.load_chip(chip) if is_file else chip, dtype, name)
    echo(_report(calibration))
    out = out or file.with_suffix(".chip.json")
    write_output(out, chip_file_text(calibration.chip), updates=chip if is_file else None)
    echo(f"Saved {out}")


def _report(calibration: gpu.Calibration) -> str:
    chip, errors = calibration.chip, calibration.errors
    lines = [
        f"{chip.name}: median / p90 error on held-out (k, n) pairs",
        f"{'Type':<6}{'Rows':>8}{'Pairs':>8}{'Before (ideal)':>20}{'After (calibrated)':>22}",
    ]
    for row in errors.to_dict("records"):
        before, after = (
            f"{row[f'{stage}_median_pct']:.1f}% / {row[f'{stage}_p90_pct']:.1f}%"
            for stage in ("before", "after")
        )
        lines.append(f"{row['dtype']:<6}{row['rows']:>8,}{row['pairs']:>8,}{before:>20}{after:>22}")
    if kept := [dtype for dtype in chip.calibrated_dtypes if dtype not in set(errors["dtype"])]:
        lines.append(f"Not refitted, and kept from --chip: {', '.join(kept)}")
    return "\n".join([*lines, *calibration.notes])


COMMANDS = [compare, calibrate]
