"""The weights of a vision tower, which an engine loads even to serve text."""

from majestic.core.checks import one_whole, refusal
from majestic.workload.importers._family import Config

_KEYS = {
    "layers": ("depth", "num_hidden_layers", "vt_num_hidden_layers"),
    "hidden": ("embed_dim", "hidden_size", "vt_hidden_size"),
    "ffn": ("intermediate_size", "vt_intermediate_size"),
}


def vision_params(outer: Config, text_hidden: int) -> int:
    """The layers are exact. Each projection into the text counts as an MLP over merged patches."""
    tower, given = outer.family.vision, outer.given.get("vision_config")
    if not tower or given is None:
        return 0
    if not isinstance(given, dict):
        raise refusal("vision_config", "a JSON object", given)
    if outer.kind == "qwen2_vl":  # Its hidden_size is the text's.
        given = {**given, "hidden_size": None}

    def size(name: str) -> int:
        key = next((key for key in _KEYS[name] if given.get(key) is not None), None)
        return one_whole(f"vision_config.{key}", given[key]) if key else tower[name]

    layers, hidden, ffn = map(size, _KEYS)
    taps, merged = given.get("deepstack_visual_indexes"), tower.get("merged", 1) * hidden
    projections = 1 + len(taps) if isinstance(taps, list) else 1
    layer = hidden * (4 * hidden + (3 if tower.get("gated") else 2) * ffn)
    return layers * layer + projections * merged * (merged + text_hidden)
