"""Charts as slide-sized image files, through the optional kaleido package."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from majestic._checks import InputError
from majestic.charts.chart import SLIDE, Chart


def write_figures(charts: Sequence[Chart], folder: Path, image_format: str) -> list[Path]:
    try:
        import kaleido
        from kaleido.errors import ChromeNotFoundError
    except ImportError:
        raise InputError(
            "--figures needs the optional kaleido extra. In a clone of the project, run "
            'pip install ".[kaleido]", or anywhere: pip install kaleido'
        ) from None
    paths = [folder / f"{i:02}-{chart.name}.{image_format}" for i, chart in enumerate(charts, 1)]

    async def draw_all() -> None:
        # Left on, MathJax would be fetched from the network.
        async with kaleido.Kaleido(mathjax=False) as browser:
            for chart, path in zip(charts, paths, strict=True):
                image = await browser.calc_fig(chart.slide(), {"format": image_format, **SLIDE})
                path.write_bytes(image)

    folder.mkdir(parents=True, exist_ok=True)
    try:
        asyncio.run(draw_all())
    except ChromeNotFoundError:
        raise InputError(
            "--figures needs Chrome or Chromium. Install one, or name it in BROWSER_PATH"
        ) from None
    return paths
