"""`majestic app`."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import click

_PACKAGE = Path(__file__).parents[2]


def entry_script() -> Path:
    """A wheel carries the script inside the package; a clone has it beside it."""
    packaged = _PACKAGE / "_app" / "streamlit_app.py"
    return packaged if packaged.is_file() else _PACKAGE.parent / packaged.name


@click.command()
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. 0.0.0.0 shares the app, which has no log-in.",
)
@click.option("--port", type=click.IntRange(1, 65535), help="[default: 8501, or the next free]")
@click.option("--no-browser", is_flag=True, help="Do not open a browser.")
def app(host: str, port: int | None, no_browser: bool) -> None:
    """Start the interactive estimator."""
    # Given no address to show, Streamlit asks an outside service for one.
    shown_host = socket.gethostname() if host in ("0.0.0.0", "::") else host
    command = [sys.executable, "-m", "streamlit", "run", str(entry_script())]
    command += [f"--server.address={host}", f"--browser.serverAddress={shown_host}"]
    if port:
        command.append(f"--server.port={port}")
    if no_browser:
        command.append("--server.headless=true")
    if os.name == "posix":
        os.execv(sys.executable, command)
    sys.exit(subprocess.call(command))
