"""How fast and how well the server is fitted, on invented servers: `python -m benchmarks.fit`.

The fit's thresholds were tuned on seeds below 100. These start well above, and must stay unused
for tuning. Name parts to run only those: `python -m benchmarks.fit drifts`.
"""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import majestic
from benchmarks._timing import best_seconds, report
from majestic.server.fit import BANDWIDTHS, COSTS, OPTIONS
from tests.server import invented

FIRST_SEED = 1000
SERVERS, FAITHFUL_LABS, LABS_PER_EFFECT = 30, 40, 20
# A settled figure is wrong if it is off by more than this share, or a cost by this time.
WRONG_SHARE, WRONG_NS = 0.1, 500
WORKLOADS: dict[str, dict[str, Any]] = {
    "70B prefill": {"workload": "llama-3.1-70b", "tokens": 8192},
    "70B decode": {"workload": "llama-3.1-70b", "phase": "decode", "batch": 32, "tokens": 4096},
    "8B on one AIU": {"workload": "llama-3.1-8b", "tokens": 128, "aius": 1},
}


def seeds(count: int) -> range:
    return range(FIRST_SEED, FIRST_SEED + count)


def figure(inputs: dict[str, Any], name: str) -> Any:
    return inputs[name] if name in inputs else getattr(inputs["hardware"], name)


def wrongly_settled(fit: majestic.Fit, machine: dict[str, Any]) -> Iterator[str]:
    for name in set(fit.settled) - {"rates"}:
        found, true = figure(fit.inputs, name), figure(machine, name)
        if name in BANDWIDTHS:
            is_wrong = abs(found / true - 1) > WRONG_SHARE
        elif name in COSTS:
            is_wrong = abs(found - true) > WRONG_NS
        else:
            is_wrong = found != true
        if is_wrong:
            yield name


def any_gemms() -> None:
    seconds, errors, right, wrong_and_settled, accused = [], [], 0, 0, 0
    for seed in seeds(SERVERS):
        types = ("BF16", "FP8") if seed % 2 else ("BF16",)
        machine = invented.server(seed, dip=0.3 * (seed % 2))
        table = invented.measured(invented.gemms(80, seed, types), machine, seed)
        began = time.perf_counter()
        fit = majestic.fit(table)
        seconds.append(time.perf_counter() - began)
        errors.append(invented.errors_pct(fit, invented.gemms(200, 99, types), machine))
        wrong = {name for name in OPTIONS if fit.inputs[name] != machine[name]}
        right += not wrong
        wrong_and_settled += bool(wrong & set(fit.settled))
        accused += bool(fit.drifts)
    walk_s = best_seconds(lambda: invented.true_ns(table, machine), 3)
    took = f"{np.median(seconds):.2f} s, at most {max(seconds):.2f}; one walk {walk_s:.2f} s"
    report(f"A fit of 80 rows, over {SERVERS} servers", took, "3 s")
    report("Servers whose assumptions were found", f"{right}; {wrong_and_settled} wrongly settled")
    for name, of_servers in (("typical", np.median), ("worst", np.max)):
        median, p90 = of_servers(errors, axis=0)
        report(f"Unseen shapes, {name} server", f"{median:.1f}% median, {p90:.1f}% p90", "1.5, 4")
    within = np.all(np.less(errors, [1.5, 4]), axis=1).sum()
    report("Servers within that guide", str(within))
    report("Servers accused of a drift", str(accused))


def band_holds_for_workload(
    fit: majestic.Fit, machine: dict[str, Any], effect: Any, step: dict[str, Any]
) -> tuple[bool, float]:
    """For the sum of a model's GEMMs at their best tilings; and the band's high over its low."""
    bill = majestic.workload.estimate(**step, **fit.inputs)
    gemms = bill[["m", "k", "n", "count", "tile_m", "tile_n", "tile_k", "split_k"]]
    gemms = gemms.assign(aius=step.get("aius", 12))
    result = invented.predicted(fit, gemms)
    low, high = ((result.total_ns * end) @ bill["repeat"] for end in fit.band_for(result))
    return low <= invented.true_ns(gemms, machine, effect) @ bill["repeat"] <= high, high / low


def measured_labs(name: str, effect: Any, labs: int) -> list[tuple[majestic.Fit, dict[str, Any]]]:
    """Fit the plan on each lab, and report on what it finds and on its band."""
    plan = majestic.fit_plan().drop(columns="time_us")
    fits, counts, unseen, widths = [], Counter[str](), [], []
    for seed in seeds(labs):
        machine = invented.near_the_claims(seed)
        fit = majestic.fit(invented.measured(plan, machine, seed, effect=effect))
        fits.append((fit, machine))
        counts["any drift"] += bool(fit.drifts)
        counts["the right one"] += name in fit.drifts
        counts["another"] += bool(set(fit.drifts) - {name})
        counts["something wrongly settled"] += any(wrongly_settled(fit, machine))
        for label, step in WORKLOADS.items():
            holds, width = band_holds_for_workload(fit, machine, effect, step)
            counts[f"band holds for {label}"] += int(holds)
            widths.append(width)
        unseen.append(invented.unseen(fit, machine, seed, effect))
    for label, count in counts.items():
        report(f"{name}, of {labs} labs: {label}", str(count))
    report(f"{name}: a workload's band, high over low", f"{np.median(widths):.2f} at the median")
    gemms = pd.concat(unseen)
    report(f"{name}: band holds for unseen GEMMs", f"{gemms['is_within'].mean():.0%}")
    if effect:
        low, high = gemms[name].quantile([0.1, 0.9])
        ends = gemms["is_within"][gemms[name] <= low], gemms["is_within"][gemms[name] >= high]
        report(f"{name}: at its low and high end", " and ".join(f"{x.mean():.0%}" for x in ends))
    return fits


def faithful() -> None:
    fits = measured_labs("faithful", effect=None, labs=FAITHFUL_LABS)
    for name in BANDWIDTHS:
        errors_pct = [
            100 * abs(figure(fit.inputs, name) / figure(machine, name) - 1)
            for fit, machine in fits
            if name in fit.settled
        ]
        off = f"off by {np.median(errors_pct):.1f}%, at worst {max(errors_pct):.1f}%"
        report(f"The plan settles {name}, of {len(fits)} labs", f"{len(errors_pct)}; {off}")


def drifts() -> None:
    for name, effect in invented.EFFECTS.items():
        measured_labs(name, effect, labs=LABS_PER_EFFECT)


def main() -> None:
    for part in (any_gemms, faithful, drifts):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()


if __name__ == "__main__":
    main()
