"""The type of each matrix in a checkpoint, from its config's `quantization_config`."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, core_schema

from majestic._checks import InputError, shown
from majestic.workload.architecture import Stored
from majestic.workload.importers._layout import Layout

_Matcher = Callable[[str], bool]

_MOST_LAYERS = 1000
_ROOTS = ("model", "language_model.model", "model.language_model", "backbone")
_SKIP_KEYS = ("modules_to_not_convert", "ignored_layers", "ignore", "exclude_modules")
_ALGORITHMS = {"NVFP4": "NVFP4", "MXFP4": "MXFP4", "INT4": "INT4", "W4A8_AWQ": "INT4"}
_ALGORITHMS |= {"FP8": "FP8", "INT8": "INT8"}

# For each part of a layer: its modules' parents, and the modules behind each of its GEMMs. Routers
# and the like are absent, since every format leaves them in 16 bits.
_MODULES = {
    "attention": (
        "self_attn mixer",
        {
            "qkv": "q_proj qkv_proj",
            "q": "q_proj",
            "q down": "q_a_proj",
            "q up": "q_b_proj",
            "kv down": "kv_a_proj_with_mqa",
            "kv up": "kv_b_proj",
            "attention out": "o_proj",
        },
    ),
    "indexed": ("self_attn.indexer", {"index q": "wq_b", "index k": "wk"}),
    "recurrent": (
        "linear_attn mixer",
        {
            "recurrent in": "in_proj in_proj_qkv in_proj_qkvz",
            "recurrent gates": "in_proj_a in_proj_ba",
            "recurrent out": "out_proj",
        },
    ),
    "dense": ("{mlp}", {"mlp up": "up_proj gate_up_proj c_fc", "mlp down": "down_proj c_proj"}),
    "sparse": (
        "{mlp}",
        {
            "expert up": "experts.0.up_proj experts.0.w3 experts.gate_up_proj",
            "expert down": "experts.0.down_proj experts.0.w2 experts.down_proj",
            "experts in": "fc1_latent_proj",
            "experts out": "fc2_latent_proj",
            "shared expert up": "shared_expert.up_proj shared_experts.up_proj",
            "shared expert down": "shared_expert.down_proj shared_experts.down_proj",
        },
    ),
}


def stored(settings: Any, layout: Layout, mlp: str, matrices: set[str]) -> tuple[Stored, ...]:
    """Those of `matrices` that are quantised. An InputError says why that cannot be told."""
    if layout.layers > _MOST_LAYERS:
        raise InputError(f"the model has over {_MOST_LAYERS:,} layers")
    try:
        rules = [(_matcher(targets), dtype) for targets, dtype in _rules(settings)]
        skips = [pattern for key in _SKIP_KEYS for pattern in settings.get(key) or ()]
        skips += [f"re:{key[2:]}" for key in settings.get("dynamic") or () if key[:2] == "-:"]
        skipped = _matcher(skips)
    except (AttributeError, KeyError, TypeError, SchemaError):
        raise InputError("its settings are not laid out as that format's are") from None
    found: Counter[tuple[str, str]] = Counter()
    for matrix, names in _modules(layout, mlp, matrices):
        dtype = next((dtype for matches, dtype in rules if any(map(matches, names))), None)
        if dtype and not any(map(skipped, names)):
            found[matrix, dtype] += 1
    if settings.get("lm_head") is True and rules and "lm head" in matrices:
        found["lm head", rules[0][1]] = 1
    return tuple(Stored(matrix=m, type=t, layers=layers) for (m, t), layers in found.items())


def scale_bits(settings: dict[str, Any]) -> dict[str, float]:
    """The fields for integer formats' scales and zeros, from settings that `stored` has read."""
    groups = [g["weights"] for g in (settings.get("config_groups") or {}).values() if g["weights"]]
    if str(settings.get("quant_method")).lower() in ("awq", "gptq"):
        size = settings.get("group_size", settings.get("q_group_size", 128))
        bits = settings.get("bits", settings.get("w_bit", 4))
        groups = [{"num_bits": bits, "group_size": size, "symmetric": False}]
    found = {}
    for group in groups:
        if (dtype := _numbers(group)).startswith("INT"):
            size, zero = group.get("group_size"), group.get("symmetric") is False
            # Without groups, a whole column shares one scale.
            each = (16 + zero * group["num_bits"]) / size if type(size) is int and size > 0 else 0.0
            found[f"{dtype.lower()}_scale_bits"] = each
    return found


def _modules(layout: Layout, mlp: str, matrices: set[str]) -> Iterator[tuple[str, list[str]]]:
    """Each matrix of each layer, with the names that a checkpoint may give it."""
    for part, (parents, modules) in _MODULES.items():
        for matrix in filter(matrices.__contains__, modules):
            leaves = modules[matrix].split()
            paths = [f"{p}.{leaf}" for p in parents.format(mlp=mlp).split() for leaf in leaves]
            for layer in sorted(getattr(layout, part)):
                yield matrix, [f"{root}.layers.{layer}.{p}" for root in _ROOTS for p in paths]


def _rules(settings: dict[str, Any]) -> list[tuple[list[str], str]]:
    """(Patterns of modules, their type), the strongest first."""
    method = str(settings.get("quant_method")).lower()
    settings = settings.get("quantization", settings)
    if listed := settings.get("quantized_layers"):
        by_type: dict[str, list[str]] = {}
        for name, entry in listed.items():
            by_type.setdefault(_algorithm(entry["quant_algo"]), []).append(name)
        return [(names, dtype) for dtype, names in by_type.items()]
    if groups := settings.get("config_groups"):
        rules = [(g["targets"], _numbers(g["weights"])) for g in groups.values() if g["weights"]]
        return sorted(rules, key=lambda rule: "Linear" in rule[0])
    if algorithm := settings.get("quant_algo"):
        return [(["Linear"], _algorithm(algorithm))]
    if method in ("awq", "gptq"):
        blocks = settings.get("modules_in_block_to_quantize") or [["Linear"]]
        bits = settings.get("bits", settings.get("w_bit", 4))
        return [([name for block in blocks for name in block], _numbers({"num_bits": bits}))]
    if method in ("fp8", "fbgemm_fp8", "mxfp4"):
        return [(["experts"], "MXFP4") if method == "mxfp4" else (["Linear"], "FP8")]
    raise InputError(f"quant_method {shown(settings.get('quant_method'))} is not known")


def _algorithm(name: str) -> str:
    if dtype := next((dtype for word, dtype in _ALGORITHMS.items() if word in name.upper()), None):
        return dtype
    raise InputError(f"quant_algo {shown(name)} is not known")


def _numbers(weights: dict[str, Any]) -> str:
    bits, floating = weights["num_bits"], weights.get("type") == "float"
    if bits == 8:
        return "FP8" if floating else "INT8"
    if bits != 4:
        raise InputError(f"no type here has {shown(bits)} bits")
    return ("MXFP4" if weights.get("group_size") == 32 else "NVFP4") if floating else "INT4"


def _matcher(patterns: list[str]) -> _Matcher:
    """A pattern is `Linear` for all, a `re:` expression, or whole parts of a name with `*`."""
    plain = {p.removesuffix(".weight") for p in patterns if "*" not in p and p[:3] != "re:"}
    globs = (re.escape(p).replace(r"\*", ".*") for p in patterns if "*" in p and p[:3] != "re:")
    expressions = [f"^(?:{p[3:]})" for p in patterns if p[:3] == "re:"]
    expressions += [rf"(?:^|\.){glob}(?:$|\.)" for glob in globs]
    # Pydantic's engine runs in linear time, so no expression in a file can stall the app.
    engine = SchemaValidator(core_schema.str_schema(pattern="|".join(expressions) or "^$"))

    def matches(name: str) -> bool:
        parts = name.split(".")
        runs = (".".join(parts[i:j]) for i, j in combinations(range(len(parts) + 1), 2))
        return "Linear" in plain or engine.isinstance_python(name) or not plain.isdisjoint(runs)

    return matches
