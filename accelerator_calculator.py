"""The vendor's calculator's interface, as a thin adapter over the `majestic` package.

Times rest on a stand-in MACs/cycle table, since the vendor's is not published.
"""

import argparse
import math
from typing import Any

import majestic
from majestic.core.checks import choice, option
from majestic.core.dtypes import BYTES
from majestic.core.units import duration, sig, size

__all__ = [
    "bytes_per_elem",
    "compute",
    "get_macs_per_cycle",
    "hex_mem_total",
    "mind_mem_total",
    "print_results",
    "tile_a_mem",
    "tile_b_mem",
    "tile_c_mem",
]


_TYPES = ("BF16", "FP8")
_VENDORS_NAMES = {"m": "M", "k": "K", "n": "N", "aius": "avail_aius"}


def _estimate(M: int, K: int, N: int, **inputs: Any) -> majestic.Estimate:
    """As the vendor's program: its two types only, no limit on memory, and its names in errors."""
    for name in ("type_a", "type_b"):
        choice(name, inputs.get(name, "BF16"), _TYPES)
    try:
        return majestic.estimate(M, K, N, **inputs, memory_gbps=math.inf)
    except majestic.InputError as error:
        raise majestic.InputError(error.message.renamed(_VENDORS_NAMES)) from None


def _tile(K: int = 1, **inputs: Any) -> majestic.Estimate:
    return _estimate(1, K, 1, **inputs)


def bytes_per_elem(dtype: str) -> int:
    return int(BYTES[option("dtype", dtype, _TYPES)])


def get_macs_per_cycle(K: int, dtype: str) -> float:
    """Of one MIND, interpolated in the stand-in table."""
    dtype = option("dtype", dtype, _TYPES)
    return float(_tile(K, type_a=dtype, type_b=dtype).macs_per_cycle)


def tile_a_mem(tile_m: int, K: int, type_a: str) -> int:
    return int(_tile(K, tile_m=tile_m, type_a=type_a).tile_a_bytes)


def tile_b_mem(tile_n: int, K: int, type_b: str) -> int:
    return int(_tile(K, tile_n=tile_n, type_b=type_b).tile_b_bytes)


def tile_c_mem(tile_m: int, tile_n: int) -> int:
    return int(_tile(tile_m=tile_m, tile_n=tile_n).tile_c_bytes)


def mind_mem_total(tile_m: int, tile_n: int, K: int, type_a: str, type_b: str) -> int:
    """Bytes for the two tiles that a MIND holds."""
    return int(_tile(K, tile_m=tile_m, tile_n=tile_n, type_a=type_a, type_b=type_b).mind_bytes)


def hex_mem_total(tile_m: int, tile_n: int, K: int, type_a: str, type_b: str) -> int:
    """Bytes for the eight tiles that a HEX holds."""
    return int(_tile(K, tile_m=tile_m, tile_n=tile_n, type_a=type_a, type_b=type_b).hex_bytes)


def compute(
    M: int = 256,
    K: int = 256,
    N: int = 256,
    tile_m: int = 256,
    tile_n: int = 256,
    type_a: str = "BF16",
    type_b: str = "BF16",
    avail_aius: int = 12,
) -> dict[str, Any]:
    """The vendor's four documented keys, and the whole `majestic.Estimate` under `estimate`."""
    r = _estimate(
        M, K, N, tile_m=tile_m, tile_n=tile_n, type_a=type_a, type_b=type_b, aius=avail_aius
    )
    return {
        "ns_total": r.total_ns,
        "hex_total": r.hex_bytes,
        "n_passes": r.passes,
        "speedup": r.speedup,
        "estimate": r,
    }


def print_results(r: dict[str, Any]) -> None:
    e = r["estimate"]
    verdict = "fits" if e.fits else "DOES NOT FIT, so it cannot run; try `majestic tune`"
    lines = {
        "GEMM": f"{e.m} x {e.k} x {e.n}, {e.type_a} x {e.type_b}, tile {e.tile_m} x {e.tile_n}",
        "MACs": f"{e.macs:,}, at {sig(e.macs_per_cycle)} a cycle per MIND",
        "Passes": f"{e.passes:,}, for {e.tiles:,} tiles on {e.slots:,} MINDs of {e.aius} AIUs",
        "Compute": f"{duration(e.compute_ns)} ({duration(e.pass_compute_ns)} a pass)",
        "Transfer": f"{duration(e.transfer_ns)} ({duration(e.pass_transfer_ns)} a pass)",
        "Total": f"{duration(e.total_ns)} ({duration(e.pass_total_ns)} a pass)",
        "Speedup": f"{sig(e.speedup)}x over one MIND",
        "Per tile": f"A {size(e.tile_a_bytes)}, B {size(e.tile_b_bytes)}, C {size(e.tile_c_bytes)}",
        "Per MIND": size(e.mind_bytes),
        "Per HEX": f"{size(e.hex_bytes)} of {size(e.hardware.sram_bytes)}: {verdict}",
        "Basis": f"MACs/cycle from the {e.rate_table}; one link per MIND; no limit on memory",
    }
    for label, text in lines.items():
        print(f"{label:<10}{text}")


def _main() -> None:
    parser = argparse.ArgumentParser(description="Time one GEMM on the Majestic server.")
    for flag in ("M", "K", "N", "tile_m", "tile_n", "type_a", "type_b", "avail_aius"):
        parser.add_argument(f"--{flag}", default=argparse.SUPPRESS)
    try:
        print_results(compute(**vars(parser.parse_args())))
    except majestic.InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    _main()
