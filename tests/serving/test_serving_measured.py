"""`capacity` and speculation against measured deployments."""

import numpy as np
import pandas as pd

from majestic import serving
from scripts import check_serving


def test_the_best_separate_pools_are_near_the_best_that_were_run(reference):
    ratios = check_serving.pools(reference / "serving").set_index(
        ["weights", "engine", "prompt_tokens"]
    )
    long_prompts = ratios.loc["NVFP4", "trtllm", 7373].drop(columns="chip").to_numpy()
    assert long_prompts.size == 9 and ((long_prompts > 0.75) & (long_prompts < 2)).all()


def test_replayed_conversations_are_met(reference):
    errors = abs(check_serving.paused(reference / "serving").ratio - 1)
    assert errors.median() < 0.1 and errors.max() < 0.25


def test_workers_that_speculate_are_met(reference):
    runs, errors = pd.read_csv(reference / "serving" / "pool_runs.csv"), []
    for run in runs[runs.draft_tokens == 3].itertuples():
        r = serving.estimate(
            "deepseek-v3",
            serving.Node(run.chip, run.gpus, run.engine, run.expert_parallel, run.data_parallel),
            concurrency=run.concurrency,
            prompt_tokens=run.prompt_tokens,
            output_tokens=run.output_tokens,
            draft_tokens=3,
            accepted_tokens=2.4,
            weights=run.weights,
            kv=run.kv,
        )
        errors.append(abs((r.tpot_ns - r.terms["prefills"]) / 1e6 / run.tpot_ms - 1))
    assert len(errors) > 25 and (np.percentile(errors, [50, 90]) < (0.12, 0.3)).all()
