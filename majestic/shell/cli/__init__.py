"""Private: the `majestic` command. Its commands and flags are public, and listed in the docs."""

import io
import sys
from contextlib import suppress
from itertools import chain
from typing import Any

import click

from majestic.core.checks import InputError, printable
from majestic.core.files import one_command
from majestic.features import declared
from majestic.shell.cli import app, report


class _Commands(click.Group):
    """Whatever the command, a fault in its input or output is one line of plain text."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                # Windows gives a redirected stream a code page, which lacks signs such as 10⁶.
                stream.reconfigure(encoding="utf-8", errors="replace")
        try:
            return super().main(*args, **kwargs)
        except OSError as error:
            where = error.filename or "Cannot write the output"
            click.ClickException(printable(f"{where}: {error.strerror}")).show()
            with suppress(OSError):
                sys.stdout.close()  # Or Python would try again on its way out, and complain.
            sys.exit(1)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with one_command():
                return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(printable(str(error))) from None
        except click.UsageError as error:
            raise click.UsageError(printable(error.format_message()), error.ctx) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="majestic", prog_name="majestic")
def main() -> None:
    """Estimate matrix-multiply time on the Majestic AI accelerator server."""


main.add_command(app.app)
main.add_command(report.report)
for _command in chain.from_iterable(declared("command", "COMMANDS")):
    main.add_command(_command)
