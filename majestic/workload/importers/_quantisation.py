"""The type of each matrix in a checkpoint, and of its cache, from how it says it is quantised."""

from collections import Counter
from typing import Any

from pydantic_core import SchemaError

from majestic.core.checks import InputError, one_whole, shown, typed_number
from majestic.workload.architecture import LM_HEAD, Stored
from majestic.workload.importers._blocks import Blocks
from majestic.workload.importers._module_names import (
    Matcher,
    MatchingTime,
    check_limits,
    modules,
    unknown_names,
)

MAX_LAYERS = 1000
MAX_GROUPS = 500

_Rule = tuple[list[str], str]
"""Patterns of modules, and their type."""

_EVERY = ["Linear"]
_SKIP_KEYS = ("modules_to_not_convert", "ignored_layers", "ignore", "exclude_modules")
_ALGORITHMS = {"NVFP4": "NVFP4", "MXFP4": "MXFP4", "INT4": "INT4", "W4A8_AWQ": "INT4"}
_ALGORITHMS |= {"FP8": "FP8", "INT8": "INT8"}
_SCHEME_METHODS = ("compressed-tensors", "compressed_tensors", "modelopt", "none")
_LM_HEAD_MODULES = ["lm_head", "language_model.lm_head"]


class Unreadable(Exception):
    """Says why the types cannot be read. The model's sizes are still usable."""


def quantised(
    own: Any, beside: Any, built: Blocks, matrices: list[str]
) -> tuple[dict[str, Any], list[str]]:
    """The model's fields, and the patterns whose matrices are not known.

    As in vLLM, the config's `own` settings outrank the file `beside` it.
    """
    if max(map(len, [range(built.layout.layers), *built.labelled.values()])) > MAX_LAYERS:
        raise Unreadable(f"the model has over {MAX_LAYERS:,} layers")
    try:
        given = [{**s, **s.get("quantization", {})} for s in (own, beside) if s]
        cache = next(filter(None, map(_cache_type, given)), "BF16")
        settings = {"expert_dtype": built.config.get("expert_dtype"), **given[0]}
        checkpoint, unknown = _stored(settings, built, matrices)
        fields = {
            "checkpoint": checkpoint,
            "checkpoint_kv": cache,
            "fp8_block": _fp8_block(settings),
        }
        return fields | _scale_bits(settings), unknown
    except (AttributeError, KeyError, TypeError):
        raise Unreadable("its settings are not laid out as that format's are") from None
    except SchemaError:
        raise Unreadable("a pattern is malformed, too large, or looks ahead or behind") from None


def _stored(
    settings: dict[str, Any], built: Blocks, matrices: list[str]
) -> tuple[tuple[Stored, ...], list[str]]:
    rules, skips = _rules(settings), _skips(settings)
    check_limits(given := [*skips, *(pattern for patterns, _ in rules for pattern in patterns)])
    # One matcher for each type, however many groups there are. Named modules outrank the rest.
    named: dict[str, list[str]] = {}
    for patterns, dtype in rules:
        named.setdefault(dtype, []).extend(p for p in patterns if p not in _EVERY)
    rest, budget = next((t for patterns, t in rules if "Linear" in patterns), None), MatchingTime()
    matchers = {dtype: Matcher(patterns, budget) for dtype, patterns in named.items() if patterns}
    skipped, idle = Matcher(skips, budget), dict.fromkeys(matchers)

    def type_of(names: list[str], otherwise: str | None) -> str | None:
        dtype = next((t for t, matcher in matchers.items() if matcher.matches(names)), otherwise)
        idle.pop(dtype or "", None)
        return None if dtype is None or skipped.matches(names) else dtype

    found = Counter((matrix, type_of(names, rest)) for matrix, names in modules(built, matrices))
    if LM_HEAD in matrices:
        usual = rest if settings.get("lm_head") is True else None
        found[LM_HEAD, type_of(_LM_HEAD_MODULES, usual)] = 1
    stored = (Stored(matrix=m, type=t, layers=layers) for (m, t), layers in found.items() if t)
    unknown = [*unknown_names(built, given), *(p for dtype in idle for p in named[dtype])]
    return tuple(stored), list(dict.fromkeys(unknown))


def _method(settings: dict[str, Any]) -> str:
    return str(settings.get("quant_method")).lower()


def _skips(settings: dict[str, Any]) -> list[str]:
    if _method(settings) == "fp8" and settings.get("quantized_layers"):
        return []  # It was FP8 before some layers were narrowed further, and the rest still is.
    skips = [pattern for key in _SKIP_KEYS for pattern in _listed(settings.get(key))]
    return skips + [f"re:{key[2:]}" for key in settings.get("dynamic") or () if key[:2] == "-:"]


def _listed(patterns: Any) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns or ())


def _rules(settings: dict[str, Any]) -> list[_Rule]:
    """In order of precedence."""
    method = _method(settings)
    if layers := settings.get("quantized_layers"):
        rules = [([name], _algorithm(entry["quant_algo"])) for name, entry in layers.items()]
        return [*rules, (_EVERY, "FP8")] if method == "fp8" else rules
    if groups := _groups(settings):
        return [(_listed(g.get("targets")) or _EVERY, _numbers(g["weights"])) for g in groups]
    if algorithm := settings.get("quant_algo"):
        return [(_EVERY, _algorithm(algorithm))]
    if method in ("fp8", "fbgemm_fp8", "mxfp4"):
        narrow = method == "mxfp4" or settings["expert_dtype"] == "fp4"
        return [(["experts"], "MXFP4")] * narrow + [(_EVERY, "FP8")] * (method != "mxfp4")
    if method in _SCHEME_METHODS and (_cache_type(settings) or settings.get("config_groups")):
        return []  # Only the cache, or the activations.
    raise Unreadable(f"quant_method {shown(settings.get('quant_method'))} is not known")


def _groups(settings: dict[str, Any]) -> list[dict[str, Any]]:
    """The groups of modules whose weights are quantised. AWQ's or GPTQ's settings are one group."""
    groups = (settings.get("config_groups") or {}).values()
    if len(groups) > MAX_GROUPS:
        raise InputError(f"config_groups has {len(groups):,} groups; the limit is {MAX_GROUPS:,}")
    if groups or _method(settings) not in ("awq", "gptq"):
        return [group for group in groups if group.get("weights")]
    blocks = settings.get("modules_in_block_to_quantize") or ()
    weights = {
        "num_bits": settings.get("bits", settings.get("w_bit", 4)),
        "group_size": settings.get("group_size", settings.get("q_group_size", 128)),
        "symmetric": False,  # They store zeros even when symmetric.
    }
    # GPTQModel's `dynamic` gives some modules other bits, or with `-:` leaves them out.
    others = [
        {
            "targets": f"re:{key.removeprefix('+:')}",
            "weights": weights | own | {"num_bits": own["bits"]},
        }
        for key, own in (settings.get("dynamic") or {}).items()
        if key[:2] != "-:" and "bits" in own
    ]
    return [*others, {"targets": [name for block in blocks for name in block], "weights": weights}]


def _scale_bits(settings: dict[str, Any]) -> dict[str, float]:
    """The fields for integer formats' scales and zeros."""
    found = {}
    for group in (group["weights"] for group in _groups(settings)):
        if (dtype := _numbers(group)).startswith("INT"):
            size, has_zero = typed_number(group.get("group_size")), group.get("symmetric") is False
            bits = 16 + has_zero * (4 if dtype == "INT4" else 8)
            # Without groups, a whole column shares one scale.
            found[f"{dtype.lower()}_scale_bits"] = bits / size if size and size >= 1 else 0.0
    return found


def _fp8_block(settings: dict[str, Any]) -> int | None:
    """A block's extent along k. Each format lists a block's outputs and then its inputs."""
    shapes = [settings.get("weight_block_size")]
    for group in _groups(settings):
        if _numbers(group["weights"]) == "FP8":
            shapes.append(group["weights"].get("block_structure"))
    shape = next(filter(None, shapes), None)
    if shape is None:
        return 128 if "FP8_PB" in str(settings.get("quant_algo")).upper() else None
    sides = shape.split("x") if isinstance(shape, str) else shape
    if len(sides) != 2:
        raise Unreadable(f"a block of {shown(shape)} does not have two sides")
    return one_whole("The size of a block of weights", sides[1])


def _cache_type(settings: dict[str, Any]) -> str | None:
    scheme = settings.get("kv_cache_scheme") or settings.get("kv_cache_quant_algo")
    if not scheme or str(scheme).lower() == "none":
        return None
    return _algorithm(scheme) if isinstance(scheme, str) else _numbers(scheme)


def _algorithm(name: str) -> str:
    if dtype := next((dtype for word, dtype in _ALGORITHMS.items() if word in name.upper()), None):
        return dtype
    raise Unreadable(f"quant_algo {shown(name)} is not known")


def _numbers(weights: dict[str, Any]) -> str:
    bits, floating = typed_number(weights["num_bits"]), weights.get("type") == "float"
    if bits == 8:
        return "FP8" if floating else "INT8"
    if bits != 4:
        raise Unreadable(f"no type here has {shown(weights['num_bits'])} bits")
    if not floating:
        return "INT4"
    return "MXFP4" if typed_number(weights.get("group_size")) == 32 else "NVFP4"
