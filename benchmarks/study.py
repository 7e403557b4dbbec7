"""How fast a design study is: `python -m benchmarks.study`."""

from benchmarks._timing import best_seconds, report
from majestic import study, workload

STEPS = [
    ("llama-3.1-70b", {"phase": "decode", "batch": 32, "tokens": 4096}),
    ("llama-3.1-70b", {"phase": "prefill", "tokens": 4096}),
    ("deepseek-v3", {"phase": "decode", "batch": 32, "tokens": 4096}),
]
EXAMPLE = {
    "2× SRAM": {"sram_mib": "2x"},
    "2× link": {"bandwidth_gbps": "2x"},
    "+50% HEXes": {"hexes_per_tile": "1.5x"},
    "2× memory": {"memory_gbps": "2x"},
}
FULL = {f"option {i}": {"sram_mib": 13 + i, "bandwidth_gbps": 300 + 30 * i} for i in range(12)}


def main() -> None:
    one_s = best_seconds(lambda: [workload.estimate(name, **step) for name, step in STEPS])
    for label, copies, options, guide in (("3 × 4", 1, EXAMPLE, "1 s"), ("12 × 12", 4, FULL, "")):
        jobs = [
            study.Job(name, **step | {"tokens": 4096 + 128 * copy})
            for copy in range(copies)
            for name, step in STEPS
        ]
        took_s = best_seconds(lambda jobs=jobs, options=options: study.compare(jobs, options), 3)
        estimates = copies * (len(options) + 1) * study.compare(jobs, options).reading.nunique()
        measured = f"{took_s:.2f} s; as many estimates, unsplit, {one_s * estimates:.2f} s"
        report(f"A study of {label} jobs and options", measured, guide)


if __name__ == "__main__":
    main()
