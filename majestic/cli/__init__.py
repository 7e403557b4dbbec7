"""Private: the `majestic` command. Its commands and flags are public, and listed in the docs."""

from typing import Any

import click

from majestic._checks import InputError
from majestic._files import one_command
from majestic.cli import app, array, calibrate, compare, gemm, report, sweep, workload


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with one_command():
                return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            if error.filename is None:
                raise
            raise click.ClickException(f"{error.filename}: {error.strerror}") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="majestic", prog_name="majestic")
def main() -> None:
    """Estimate matrix-multiply time on the Majestic AI accelerator server."""


for _command in (
    app.app,
    gemm.gemm,
    gemm.tune,
    sweep.sweep,
    compare.compare,
    calibrate.calibrate,
    workload.workload,
    array.array,
    array.link,
    report.report,
):
    main.add_command(_command)
