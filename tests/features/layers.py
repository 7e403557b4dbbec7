"""Setups that the features' answers are checked on."""

import numpy as np

from majestic.server.setup import Setup

LAYER = Setup(m=2048, k=4096, n=14336)
VARIANTS = [
    LAYER,
    LAYER.changed(auto_tiling=True, aius=3),
    LAYER.changed(edge="clip", bandwidth_scope="hex", tile_k=512),
    LAYER.changed(memory_gbps=300, overlap=True, type_b="FP8", tile_m=384),
]
EVERY_BATCH = np.arange(1, 65_537)
