"""How fast and how well the server is fitted, on invented servers: `python -m benchmarks.fit`."""

import time

import numpy as np

import majestic
from benchmarks._timing import best_seconds, report
from majestic.server.fit import OPTIONS
from tests.server import invented

SERVERS = 30


def main() -> None:
    seconds, errors, right, wrongly_settled = [], [], 0, 0
    for seed in range(SERVERS):
        types = ("BF16", "FP8")[: 1 + seed % 2]
        machine = invented.server(seed, dip=0.3 * (seed % 2))
        table = invented.measured(invented.gemms(80, seed, types), machine, seed)
        began = time.perf_counter()
        fit = majestic.fit(table)
        seconds.append(time.perf_counter() - began)
        errors.append(invented.errors_pct(fit, invented.gemms(200, 99, types), machine))
        wrong = {name for name in OPTIONS if fit.inputs[name] != machine[name]}
        right += not wrong
        wrongly_settled += bool(wrong & set(fit.settled))
    walk_s = best_seconds(lambda: invented.true_ns(table, machine), 3)
    took = f"{np.median(seconds):.2f} s, at most {max(seconds):.2f}; one walk {walk_s:.2f} s"
    report(f"A fit of 80 rows, over {SERVERS} servers", took, "3 s")
    report("Servers whose reading was found", f"{right}; {wrongly_settled} wrongly settled")
    for name, of_servers in (("typical", np.median), ("worst", np.max)):
        median, p90 = of_servers(errors, axis=0)
        report(f"Unseen shapes, {name} server", f"{median:.1f}% median, {p90:.1f}% p90", "1.5, 4")
    within = np.all(np.less(errors, [1.5, 4]), axis=1).sum()
    report("Servers within that guide", str(within))


if __name__ == "__main__":
    main()
