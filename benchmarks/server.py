"""The server model against bare numpy, and the tiling search against evaluating every candidate."""

import numpy as np

import majestic
from benchmarks._timing import best_seconds, peak_mb, report
from majestic.server.rates import STAND_IN, curve

TABLE_K, TABLE_RATE = curve(STAND_IN, "BF16")


def bare(m, k, n):
    """The default model as one expression, with no validation."""
    passes = np.ceil(np.ceil(m / 256) * np.ceil(n / 256) / 2304)
    link_ns = passes * ((1024 * k + 262144) / 256)
    compute_ns = passes * (65536 * k / np.interp(k, TABLE_K, TABLE_RATE))
    return compute_ns + np.maximum(link_ns, bare_memory_ns(m, k, n, 2))


def bare_memory_ns(m, k, n, b_width):
    return (b_width * k * n + np.maximum(m * (2 * k + 4 * n) - 2304 * 2**20, 0)) / 25_600


def model(m, k, n):
    return majestic.estimate(m, k, n).total_ns


def bare_with_all_on(m, k, n):
    """Split 4 ways, a link per HEX with multicast, fixed costs, and B in NVFP4."""
    span = np.ceil(k / 4)
    slices, down, across = np.ceil(k / span), np.ceil(m / 256), np.ceil(n / 256)
    tasks = down * across * slices
    passes = np.ceil(tasks / 2304)
    last = np.minimum(tasks - (passes - 1) * 2304, 4)

    def link_bytes(g):
        h = np.minimum(g, down * across)
        p = np.clip(np.sqrt(h * 144 / 512), np.maximum(1, h / across), np.minimum(down, h))
        return g / h * (p * 512 + h / p * 144) * span + g * 262144

    compute_ns = passes * 65536 * span / np.interp(span, TABLE_K, TABLE_RATE)
    link_ns = ((passes - 1) * link_bytes(4) + link_bytes(last)) / 256
    transfer_ns = np.maximum(link_ns, bare_memory_ns(m, k, n, 4.5 / 8))
    reduce_ns = ((passes - 1) * 4 + last) * 1024 * (1 + 1 / slices) * (slices > 1)
    return compute_ns + transfer_ns + reduce_ns + 1800 + 250 * passes


def model_with_all_on(m, k, n):
    inputs = {"split_k": 4, "bandwidth_scope": "hex", "multicast": True, "type_b": "NVFP4"}
    hardware = majestic.Hardware(launch_ns=1800, pass_ns=250)
    return majestic.estimate(m, k, n, **inputs, hardware=hardware).total_ns


def against_bare(what, shapes, guide, model=model, bare=bare):
    np.testing.assert_allclose(model(*shapes), bare(*shapes))
    ours, theirs = best_seconds(lambda: model(*shapes)), best_seconds(lambda: bare(*shapes))
    rate = np.broadcast(*shapes).size / ours / 1e6
    report(what, f"{1e3 * ours:.3g} ms, {ours / theirs:.2f}× bare, {rate:.0f} M/s", guide)


def candidates():
    """Every tiling of 4096³ in BF16 whose C fits, as brute force would list them."""
    sides = [(128 * i, 128 * j) for i in range(1, 25) for j in range(1, 24 // i + 1)]
    tile_m, tile_n = np.array(sides).T[:, :, None]
    return {"tile_m": tile_m, "tile_n": tile_n, "tile_k": np.arange(64, 4097, 64)}


def main():
    rng = np.random.default_rng(0)
    million = rng.integers(1, 65536, (3, 10**6))
    against_bare("estimate, a million points", million, "2×")
    against_bare("  with every new term on", million, "3×", model_with_all_on, bare_with_all_on)
    against_bare("estimate, ten million points", rng.integers(1, 65536, (3, 10**7)), "linear")
    side = np.arange(1, 101) * 97
    against_bare("estimate, a 100³ grid", np.ix_(side, side, side), "3×")
    report("  memory at a million points", f"{peak_mb(lambda: model(*million)):.0f} MB", "400 MB")

    one = best_seconds(
        lambda: majestic.best_tiling(4096, 4096, 4096, allow_split=False).total_ns, 30
    )
    report("best_tiling, one shape, unsplit", f"{1e3 * one:.2f} ms", "5 ms")
    split = best_seconds(lambda: majestic.best_tiling(32, 28672, 8192).total_ns)
    report("  32×28672×8192 with split-K", f"{1e3 * split:.2f} ms", "50 ms")
    step = {"phase": "decode", "batch": 32, "tokens": 4096}
    model_s = best_seconds(lambda: majestic.workload.estimate("llama-3.1-70b", **step))
    report("  a decode step of Llama 3.1 70B with split-K", f"{1e3 * model_s:.1f} ms", "150 ms")
    shapes = rng.integers(4096, 65536, (3, 1000))

    def search():
        return majestic.best_tiling(*shapes, allow_split=False).total_ns

    def brute_force():
        every = majestic.estimate(*shapes[:, :, None, None], **candidates())
        return np.where(every.fits, every.total_ns, np.inf).min(axis=(1, 2))

    np.testing.assert_allclose(search(), brute_force())
    count = 1000 * np.broadcast(*candidates().values()).size
    fast, slow = best_seconds(search), best_seconds(brute_force, 3)
    report(
        "best_tiling, 1,000 shapes, unsplit",
        f"{1e3 * fast:.0f} ms, {peak_mb(search):.0f} MB",
        "1 s, 300 MB",
    )
    report("  candidates settled a second", f"{count / fast / 1e6:.0f} million", "10 million")
    report("  baseline: each one evaluated by estimate", f"{count / slow / 1e6:.0f} million")
    split_s = best_seconds(lambda: majestic.best_tiling(*shapes, allow_split=True).total_ns, 3)
    report("  the same shapes with split-K", f"{1e3 * split_s:.0f} ms")


if __name__ == "__main__":
    main()
