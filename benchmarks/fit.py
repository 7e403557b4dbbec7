"""How fast and how well the server is fitted, on invented servers: `python -m benchmarks.fit`."""

import time

import numpy as np

import majestic
from benchmarks._timing import best_seconds, report
from majestic.server.fit import BANDWIDTHS, OPTIONS
from majestic.server.fit.api import first_plan
from majestic.server.setup import Setup
from tests.server import invented

SERVERS, LABS = 30, 20


def any_gemms() -> None:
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


def the_plan() -> None:
    plan = first_plan(Setup()).drop(columns="time_us")
    errors_pct: dict[str, list[float]] = {name: [] for name in BANDWIDTHS}
    for seed in range(LABS):
        machine = invented.near_the_claims(seed)
        fit = majestic.fit(invented.measured(plan, machine, seed))
        for name in set(BANDWIDTHS).intersection(fit.settled):
            found, true = (
                x.get(name) or getattr(x["hardware"], name) for x in (fit.inputs, machine)
            )
            errors_pct[name].append(100 * abs(found / true - 1))
    for name, errors in errors_pct.items():
        off = f"off by {np.median(errors):.1f}%, at worst {max(errors):.1f}%"
        report(f"The plan settles {name}, of {LABS} labs", f"{len(errors)}; {off}")


def main() -> None:
    any_gemms()
    the_plan()


if __name__ == "__main__":
    main()
