"""Compare `capacity` and the rule for caches with measured runs and with an exact LRU.

    python scripts/check_serving.py FOLDER

FOLDER is that of fit_serving.py. Its pool_runs.csv also has tokens_per_s_per_gpu. Its
paused_runs.csv is of DeepSeek R1 in NVFP4 on B200s under vLLM, with the columns gpus, host_gib,
conversations, prompt_tokens, cached_tokens, output_tokens, mean_pause_s, tokens_per_s, tpot_ms,
prompt_share_from_gpu and prompt_share_from_host. In traffic/, expected.csv has the file,
cache_tokens and prompt_share_found of an exact LRU.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from majestic import gpu, serving, workload

SPEEDS = np.array([20, 50, 100])


def pools(folder: Path) -> pd.DataFrame:
    """Our tokens/s over the best run's, at each speed for a user. NaN where no run reached it."""
    model, found = workload.read(folder / "deepseek-v3.json"), []
    keys = ["weights", "engine", "prompt_tokens", "chip"]
    for key, runs in pd.read_csv(folder / "pool_runs.csv").groupby(keys):
        weights, engine, prompt_tokens, chip = key
        gpus = int(max(gpu.chips()[chip].nvlink_gpus, runs.gpus.max()))
        ours = serving.capacity(
            model,
            serving.Node(chip, gpus, engine),
            prompt_tokens=prompt_tokens,
            output_tokens=runs.output_tokens.iloc[0],
            tpot_target_ms=1000 / SPEEDS,
            weights=weights,
            kv="FP8",
        )
        best = [runs.tokens_per_s_per_gpu[runs.tpot_ms <= 1000 / speed].max() for speed in SPEEDS]
        found.append([*key, *(ours.tokens_per_s / gpus / best)])
    return pd.DataFrame(found, columns=[*keys, *SPEEDS])


def paused(folder: Path) -> pd.DataFrame:
    """Each run, with our tokens/s over its own."""
    model, runs = (
        workload.read(folder / "deepseek-v3.json"),
        pd.read_csv(folder / "paused_runs.csv"),
    )
    ratios = []
    for run in runs.itertuples():
        node = serving.Node(
            "b200_sxm",
            run.gpus,
            data_parallel=1,
            memory_fraction=0.9,
            host_gib=run.host_gib,
            storage_gib=0,
        )
        ours = serving.capacity(
            model,
            node,
            prompt_tokens=run.prompt_tokens,
            cached_tokens=run.cached_tokens,
            output_tokens=run.output_tokens,
            pause_s=run.mean_pause_s,
            conversations=run.conversations,
            draft_tokens=0,
            pools="shared",
            weights="NVFP4",
            kv="FP8",
        )
        ratios.append(ours.tokens_per_s / run.tokens_per_s)
    return runs[["gpus", "host_gib", "conversations"]].assign(ratio=ratios)


def hits(folder: Path) -> pd.DataFrame:
    exact = pd.read_csv(folder / "traffic" / "expected.csv")
    found = []
    for file, sizes in exact.groupby("file"):
        ours = serving.read_traffic(folder / "traffic" / file).found_share(sizes.cache_tokens)
        found.append(sizes.assign(ours=ours, points=100 * (ours - sizes.prompt_share_found)))
    return pd.concat(found)[["file", "cache_tokens", "prompt_share_found", "ours", "points"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    conversations = paused(folder)
    for table in (pools(folder), hits(folder), conversations):
        print(table.round(2).to_string(index=False), end="\n\n")
    median, p90 = np.percentile(100 * abs(conversations.ratio - 1), [50, 90])
    print(f"Conversations' tokens/s are off by {median:.1f}% at the median, and {p90:.1f}% at p90")


if __name__ == "__main__":
    main()
