import gzip
import json
import math
import random
from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest

from majestic import InputError, serving
from majestic.serving.traffic import LOADS

TABLE = """session,prompt_tokens,cached_tokens,output_tokens,pause_s,answer_s
a,1000,0,100,,2
a,2000,1100,200,4,2
a,3000,2200,300,10.5,2
b,6000,0,200,,2
b,8000,6200,200,75.5,2
"""
OF_TABLE = {
    "prompt_tokens": 4000,
    "cached_tokens": 1900,
    "output_tokens": 200,
    "pause_s": 10.5,
    "mean_pause_s": 30,
}


def lines(*requests):
    keys = ("timestamp", "input_length", "output_length", "hash_ids")
    return "\n".join(json.dumps(dict(zip(keys, each, strict=True))) for each in requests).encode()


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode(),
        gzip.compress(TABLE.encode()),
        f"Last week's turns\n\n{TABLE.upper()}\n\n".encode("utf-16"),
        TABLE.replace(",", ";").replace(".", ",").encode(),
        TABLE.replace("prompt_tokens", "Input tokens").replace("pause_s", "Pause (s)").encode(),
        TABLE.replace(",,", ",-,").encode(),
    ],
)
def test_a_table_gives_its_means_and_its_median_pause(content):
    traffic = serving.read_traffic(content)
    assert traffic.load == OF_TABLE and not traffic.notes
    assert (traffic.requests, traffic.requests_per_s) == (5, 2 / 32)
    assert serving.capacity("gpt2", serving.Node(), **traffic.load).mean_pause_s == 30


def test_what_a_table_leaves_out_is_said_and_a_unit_is_read():
    bare = serving.read_traffic(b"ContextTokens,GeneratedTokens\n10,0\n20,0")
    assert list(bare.load.values()) == [15, 0, 1, 0, 0] and len(bare.notes) == 2
    with pytest.raises(InputError, match="Give requests_per_s"):
        bare.found_share(1e6)
    even = serving.read_traffic(b"prompt_tokens,output_tokens,pause_ms\n9,9,0\n9,9,3000\n9,9,3000")
    assert (even.pause_s, even.mean_pause_s) == (3, 3)


def test_a_log_counts_the_blocks_that_were_seen_before_in_order_of_time():
    log = lines((30_000, 1200, 30, [1, 2, 4]), (0, 1100, 10, [1, 2, 3]), (130_000, 700, 20, [1, 5]))
    traffic = serving.read_traffic(log)
    assert list(traffic.load.values()) == [1000, 512, 20, 30, 53.3]
    assert traffic.requests_per_s == 3 / 130
    pasted = (
        b"```\n# A morning\n" + log.replace(b"1200", b'"1200"').replace(b"5]", b"5.0]") + b"\n```"
    )
    assert serving.read_traffic(pasted) == traffic
    assert traffic.found_share([0, math.inf]).tolist() == [0, 0.512]


def test_the_found_share_is_close_to_an_exact_lrus():
    rng, requests, blocks = random.Random(1), [], 0
    for _ in range(1200):
        at_ms, hash_ids = rng.uniform(0, 2e7), []
        for _ in range(rng.randint(1, 12)):
            hash_ids = [*hash_ids, blocks, blocks + 1]
            requests.append((at_ms, 512 * len(hash_ids), 100, hash_ids))
            at_ms, blocks = at_ms + 1e4 * rng.lognormvariate(0, 1.5), blocks + 2
    traffic = serving.read_traffic(lines(*requests))
    for room in (40, 100, 400):
        cache, found = OrderedDict(), 0
        for *_, hash_ids in sorted(requests):
            found += sum(block in cache for block in hash_ids)
            for block in reversed(hash_ids):
                cache[block] = cache.pop(block, None)
            while len(cache) > room:
                cache.popitem(last=False)
        exact = found / sum(len(request[3]) for request in requests)
        assert traffic.found_share(512 * room) == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"a,b\n1,2", "prompt_tokens and output_tokens"),
        (TABLE.replace("2000,1100", "200,1100").encode(), "Row 3: cached_tokens must be at most"),
        (TABLE.replace("10.5", "-1").encode(), "Row 4: pause_s"),
        (TABLE.replace("pause_s", "pause").encode(), "needs its unit"),
        (TABLE.replace("answer_s", "input_tokens").encode(), "mean the same"),
        (f"{TABLE}Total,20000,9500,1000,90,10".encode(), "Row 7: 'Total' sums up"),
        (lines((0, 600, 1, [1, 2])) + b'\n{"timestamp": 1', "Line 2: each line"),
        (b'[{"timestamp": 0}]', "Line 1: each line must hold one"),
        (b'{"timestamp": 0}', "Line 1: input_length is missing"),
        (lines((0, 600, 1, list(range(38)))), "one for each 512 tokens"),
        (lines((math.nan, 600, 1, [1, 2])), "timestamp must be"),
        (lines((0, 600.5, 1, [1, 2])), "input_length must be a whole"),
        (lines((0, 600, 1, [[1], 2])), "hash_ids must be a list"),
        pytest.param(b"{}\n" * 100_001, "limit of 100,000 requests", id="long"),
        pytest.param(gzip.compress(b"{" * 10**7), "unpacks to more", id="packed"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(content, words):
    with pytest.raises(InputError, match=words):
        serving.read_traffic(content)


def test_the_presets_and_the_hits_are_those_of_the_real_traffic(reference):
    folder = reference / "serving" / "traffic"
    assert serving.read_traffic(folder / "agent_turns.csv.gz").load == LOADS["agents"]
    chat = serving.read_traffic(folder / "chat_requests.jsonl.gz")
    assert chat.load == LOADS["chat"]
    exact = pd.read_csv(folder / "expected.csv")
    assert chat.requests_per_s == pytest.approx(exact.requests_per_s[0], rel=1e-4)
    assert np.abs(chat.found_share(exact.cache_tokens) - exact.prompt_share_found).max() < 0.03
