"""Each stated limit, just under and just over, in a process with capped memory and CPU time."""

import subprocess
import sys

import pytest

pytest.importorskip("resource", reason="the caps need a POSIX system")

PRELUDE = """
import os, resource
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30, 2 * 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

import base64, json, zlib
import majestic
from majestic.kit.catalogue import SCREENS
from majestic.features.hardware import sweep
from majestic.kit.cli.options import strictly
from majestic.kit.links.link import from_link
from majestic.kit.scenario import Scenario

def app_sweep(more):
    s = Scenario(sweep_x="m", sweep_x_values=f"1:{2000 + more}", sweep_y_values="1:1000")
    return len(SCREENS["hardware"].view(s).panels[1].build()[0].data())

def cli_sweep(more):
    axes = [sweep.parse_axis("m", f"1:{10_000 + more}"), sweep.parse_axis("k", "1:10000")]
    points = sweep.count_points(axes, sweep.MAX_CLI_POINTS)
    return points, next(sweep.chunks(Scenario(), axes)).shape

def file_of(length):
    return (b"k,bf16\\n64,1\\n" + (b"#" * 1023 + b"\\n") * 20_500)[:length]

def link_unpacking_to(length):
    content = json.dumps({"m": 9}).ljust(length).encode()
    return "baseline=" + base64.urlsafe_b64encode(zlib.compress(content)).decode()

for more in (0, 1):
    try:
        print(EXPRESSION)
    except majestic.InputError as error:
        print(error)
"""

LIMITS = {
    "dimension": (
        "majestic.best_tiling(10**9 + more, 10**9, 10**9).macs",
        str(10**27),
        "m must be",
    ),
    "count": ("majestic.estimate(1, 1, 1, count=10**9 + more).tiles", str(10**9), "count must be"),
    "tiles": (
        "majestic.estimate(2**29, 1, 2**29, count=2**11 + more).tiles",
        str(2**53),
        "limit of 2^53",
    ),
    "app sweep": ("app_sweep(more)", "2000000", "limit of 2,000,000"),
    "command-line sweep": ("cli_sweep(more)", "(100000000, (100000,))", "limit of 100,000,000"),
    "file size": (
        "majestic.RateTable.read(file_of(20 * 2**20 + more)).bf16",
        "((64, 1.0),)",
        "limit of 20 MB",
    ),
    "rows": (
        r"len(majestic.workload.estimate(b'm,k,n\n' + b'7,8,9\n' * (100_000 + more)))",
        "100000",
        "limit of 100,000 rows",
    ),
    "link": ("strictly(from_link('m=' + '9'.zfill(7998 + more))).m", "9", "limit of 8,000"),
    "unpacked link": (
        "strictly(from_link(link_unpacking_to(2**20 + more))).baseline.m",
        "9",
        "limit of 1 MB",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("limit", LIMITS)
def test_at_the_limit_it_works_and_past_it_is_refused(limit):
    expression, answer, refusal = LIMITS[limit]
    script = PRELUDE.replace("EXPRESSION", expression)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    at, past = done.stdout.splitlines()
    assert at == answer
    assert refusal in past
