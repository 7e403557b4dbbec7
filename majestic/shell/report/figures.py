"""Charts as slide-sized image files, through the optional kaleido package."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from majestic.core.checks import InputError
from majestic.core.files import write_output
from majestic.kit.charts.chart import SLIDE, Chart


def write_figures(charts: Sequence[Chart], folder: Path, image_format: str) -> list[Path]:
    try:
        import kaleido
        from kaleido.errors import BrowserClosedError, BrowserFailedError, ChromeNotFoundError
    except ImportError:
        raise InputError(
            "--figures needs the optional kaleido extra. In a clone of the project, run "
            'pip install ".[kaleido]", or anywhere: pip install kaleido'
        ) from None
    paths = [folder / f"{i:02}-{chart.name}.{image_format}" for i, chart in enumerate(charts, 1)]

    async def draw_all() -> list[bytes]:
        options = {"format": image_format, **SLIDE}
        # Left on, MathJax would be fetched from the network.
        async with kaleido.Kaleido(mathjax=False) as browser:
            return [await browser.calc_fig(chart.slide(), options) for chart in charts]

    try:
        images = asyncio.run(draw_all())
    except (ChromeNotFoundError, BrowserFailedError, BrowserClosedError, OSError):
        raise InputError(
            "--figures could not run Chrome or Chromium. Install one, or name it in BROWSER_PATH"
        ) from None
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {str(folder)!r}: {error.strerror}") from None
    for path, image in zip(paths, images, strict=True):
        write_output(path, image)
    return paths
