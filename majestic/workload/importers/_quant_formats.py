"""Each quantisation format's settings, put into one form: which modules hold which numbers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from majestic.core.checks import InputError, one_whole, shown, typed_number

MAX_GROUPS = 500
EVERY_LINEAR = "Linear"
"""The pattern for every matrix within the layers."""

Settings = dict[str, Any]

_SKIP_KEYS = ("modules_to_not_convert", "ignored_layers", "ignore", "exclude_modules")
_MODELOPT_TYPES = {
    "NVFP4": "NVFP4",
    "MXFP4": "MXFP4",
    "INT4": "INT4",
    "W4A8_AWQ": "INT4",
    "FP8": "FP8",
    "INT8": "INT8",
}
_MODELOPT_BLOCK = 128
_CACHE_ONLY_METHODS = ("compressed-tensors", "compressed_tensors", "modelopt", "none")
_REGEX_SIGNS = re.compile(r"[*+?^$()\[\]{}|\\]")


class Unreadable(Exception):
    """Says why the types cannot be read. The model's sizes are still usable."""


class Numbers(NamedTuple):
    """How a matrix is stored."""

    dtype: str
    scale_bits: float | None = None
    """For each weight of an integer type, its share of scales and zeros; None is the usual."""
    block: int | None = None
    """For FP8 with a scale for each block, a block's extent along k."""


class Rule(NamedTuple):
    patterns: Sequence[str]
    numbers: Numbers


@dataclass(frozen=True)
class Scheme:
    rules: Sequence[Rule]
    """In order of precedence."""
    skips: Sequence[str] = ()
    """Patterns of the modules that stay in 16 bits."""
    covers_lm_head: bool = False
    """Whether the rule for every linear layer takes in the LM head."""


def scheme(settings: Settings) -> Scheme:
    method = _method(settings)
    if layers := settings.get("quantized_layers"):
        return _by_layer(settings, layers)
    if settings.get("config_groups"):
        return _config_groups(settings)
    if method in _READERS:
        return _READERS[method](settings)
    if algorithm := settings.get("quant_algo"):
        return _with_usual_keys(settings, [Rule([EVERY_LINEAR], _modelopt(algorithm))])
    if method in ("fp8", "fbgemm_fp8", "mxfp4"):
        return _plain_floats(settings)
    if settings.get("load_in_4bit") or settings.get("load_in_8bit"):
        return _bitsandbytes(settings)  # Its early files name no method.
    if method in _CACHE_ONLY_METHODS and cache_type(settings):
        return Scheme(rules=())
    raise Unreadable(f"quant_method {shown(settings.get('quant_method'))} is not known")


def cache_type(settings: Settings) -> str | None:
    if _method(settings) == "quark":
        return _quark_cache_type(settings)
    given = settings.get("kv_cache_scheme") or settings.get("kv_cache_quant_algo")
    given = given or settings.get("static_kv_dtype")
    if not given or str(given).lower() == "none":
        return None
    numbers = _modelopt(given) if isinstance(given, str) else _compressed_tensors(given)
    return numbers.dtype


def _method(settings: Settings) -> str:
    return str(settings.get("quant_method")).lower()


def _listed(patterns: Any) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns or ())


def _with_usual_keys(settings: Settings, rules: list[Rule], skips: Sequence[str] = ()) -> Scheme:
    listed = [pattern for key in _SKIP_KEYS for pattern in _listed(settings.get(key))]
    return Scheme(rules, skips=[*listed, *skips], covers_lm_head=settings.get("lm_head") is True)


def _numbers(bits: Any, *, is_float: bool, group_size: Any, has_zeros: bool) -> Numbers:
    """A `group_size` of two sides is a block. With none, a whole column shares one scale."""
    width = typed_number(bits)
    if width not in (4, 8):
        raise Unreadable(f"no type here has {shown(bits)} bits")
    if is_float and width == 8:
        return Numbers("FP8", block=_block(group_size) if isinstance(group_size, list) else None)
    size = typed_number(group_size)
    if is_float:
        return Numbers("MXFP4" if size == 32 else "NVFP4")
    group_bits = 16 + width if has_zeros else 16
    scale_bits = group_bits / size if size and size >= 1 else 0.0
    return Numbers("INT8" if width == 8 else "INT4", scale_bits=scale_bits)


def _block(shape: Any) -> int | None:
    """A block's extent along k. Every format gives its outputs and then its inputs."""
    if not shape:
        return None
    sides = shape.split("x") if isinstance(shape, str) else shape
    if len(sides) != 2:
        raise Unreadable(f"a block of {shown(shape)} does not have two sides")
    return one_whole("The size of a block of weights", sides[1])


def _plain_floats(settings: Settings) -> Scheme:
    rules = []
    if _method(settings) == "mxfp4" or settings["expert_dtype"] == "fp4":
        rules.append(Rule(["experts"], Numbers("MXFP4")))
    if _method(settings) != "mxfp4":
        rules.append(_every_linear_in_fp8(settings))
    return _with_usual_keys(settings, rules)


def _every_linear_in_fp8(settings: Settings) -> Rule:
    return Rule([EVERY_LINEAR], Numbers("FP8", block=_block(settings.get("weight_block_size"))))


def _modelopt(algorithm: str) -> Numbers:
    name = algorithm.upper()
    for word, dtype in _MODELOPT_TYPES.items():
        if word in name:
            return Numbers(dtype, block=_MODELOPT_BLOCK if "FP8_PB" in name else None)
    raise Unreadable(f"quant_algo {shown(algorithm)} is not known")


def _by_layer(settings: Settings, layers: Settings) -> Scheme:
    rules = [Rule([name], _modelopt(entry["quant_algo"])) for name, entry in layers.items()]
    if _method(settings) == "fp8":
        # It was FP8 before some layers were narrowed further, and what it now ignores still is.
        return Scheme([*rules, _every_linear_in_fp8(settings)])
    return _with_usual_keys(settings, rules)


def _config_groups(settings: Settings) -> Scheme:
    groups = settings["config_groups"].values()
    if len(groups) > MAX_GROUPS:
        raise InputError(f"config_groups has {len(groups):,} groups; the limit is {MAX_GROUPS:,}")
    rules = [
        Rule(_listed(group.get("targets")) or [EVERY_LINEAR], _compressed_tensors(group["weights"]))
        for group in groups
        if group.get("weights")
    ]
    return _with_usual_keys(settings, rules)


def _compressed_tensors(weights: Settings) -> Numbers:
    numbers = _numbers(
        weights["num_bits"],
        is_float=weights.get("type") == "float",
        group_size=weights.get("group_size"),
        has_zeros=weights.get("symmetric") is False,
    )
    if numbers.dtype == "FP8":
        return numbers._replace(block=_block(weights.get("block_structure")))
    return numbers


def _gptq(settings: Settings) -> Scheme:
    """And AWQ. Both store zeros, even when they are symmetric."""
    usual_size = settings.get("group_size", settings.get("q_group_size", 128))

    def integers(bits: Any, group_size: Any) -> Numbers:
        return _numbers(bits, is_float=False, group_size=group_size, has_zeros=True)

    rules, skips = [], []
    # GPTQModel's `dynamic` gives some modules other bits, or with `-:` leaves them out.
    for key, own in (settings.get("dynamic") or {}).items():
        if key.startswith("-:"):
            skips.append(f"re:{key.removeprefix('-:')}")
        elif "bits" in own:
            numbers = integers(own["bits"], own.get("group_size", usual_size))
            rules.append(Rule([f"re:{key.removeprefix('+:')}"], numbers))
    usual = integers(settings.get("bits", settings.get("w_bit", 4)), usual_size)
    rules.append(Rule(_modules_in_block(settings), usual))
    return _with_usual_keys(settings, rules, skips)


def _modules_in_block(settings: Settings) -> list[str]:
    groups = settings.get("modules_in_block_to_quantize") or ()
    return [name for group in groups for name in _listed(group)] or [EVERY_LINEAR]


def _auto_round(settings: Settings) -> Scheme:
    """`extra_config` gives a module, by name or by a regex, settings of its own."""

    def numbers(own: Settings) -> Numbers:
        given = {**settings, **own}
        data_type = given.get("data_type") or "int"
        if not data_type.startswith(("int", "fp", "mx_fp", "nv_fp")) or "dq" in data_type:
            raise Unreadable(f"data_type {shown(data_type)} is not known")
        is_float = "fp" in data_type
        group_size = given.get("group_size", 128)
        return _numbers(given["bits"], is_float=is_float, group_size=group_size, has_zeros=True)

    rules, skips = [], []
    for name, own in (settings.get("extra_config") or {}).items():
        pattern = f"re:.*(?:{name})" if _REGEX_SIGNS.search(name) else name
        if typed_number(own.get("bits")) in (16, 32):
            skips.append(pattern)
        else:
            rules.append(Rule([pattern], numbers(own)))
    rules.append(Rule(_auto_round_blocks(settings) or _modules_in_block(settings), numbers({})))
    return _with_usual_keys(settings, rules, skips)


def _auto_round_blocks(settings: Settings) -> list[str]:
    """The layers that are quantised, if it names single ones and not a whole stack."""
    given = settings.get("block_name_to_quantize") or settings.get("to_quant_block_names") or ()
    groups = given.split(",") if isinstance(given, str) else given
    names = [name.strip() for group in groups for name in _listed(group)]
    return names if all(name[-1:].isdigit() for name in names) else []


def _bitsandbytes(settings: Settings) -> Scheme:
    """Its NF4 and FP4 are looked up and computed in 16 bits, as INT4 is."""
    if settings.get("load_in_4bit") or settings.get("_load_in_4bit"):
        # 64 weights share an FP32 scale, or one of 8 bits, of which 256 share an FP32 scale.
        group_bits = 8 + 32 / 256 if settings.get("bnb_4bit_use_double_quant") else 32
        numbers = Numbers("INT4", scale_bits=group_bits / 64)
    elif settings.get("load_in_8bit") or settings.get("_load_in_8bit"):
        numbers = Numbers("INT8", scale_bits=0.0)
    else:
        raise Unreadable("neither load_in_4bit nor load_in_8bit is set")
    given = settings.get("llm_int8_skip_modules")
    skips = [f"re:{name}" if _REGEX_SIGNS.search(name) else name for name in _listed(given)]
    # It replaces only linear layers, and from transformers 5 on a layer's experts are one tensor.
    major_version = typed_number(str(settings["transformers_version"]).partition(".")[0])
    if major_version and major_version >= 5:
        skips.append("experts")
    # A list of modules to skip replaces the usual one, which is the LM head.
    return Scheme([Rule([EVERY_LINEAR], numbers)], skips, covers_lm_head=given is not None)


def _quark(settings: Settings) -> Scheme:
    """A module's name outranks its class, which outranks the global settings."""
    by_class = settings.get("layer_type_quant_config") or {}
    entries = {
        **(settings.get("layer_quant_config") or {}),
        **by_class,
        EVERY_LINEAR: by_class.get(EVERY_LINEAR) or settings["global_quant_config"] or {},
    }
    rules, skips = [], [_glob(name) for name in _listed(settings.get("exclude"))]
    for name, entry in entries.items():
        if numbers := _quark_numbers(entry.get("weight")):
            rules.append(Rule([_glob(name)], numbers))
        elif name != EVERY_LINEAR:
            skips.append(_glob(name))
    return Scheme(rules, skips, covers_lm_head=True)


def _glob(pattern: str) -> str:
    """An fnmatch pattern. Those with only `*` are already ours."""
    if pattern.startswith("re:") or not re.search(r"[?\[]", pattern):
        return pattern
    for sign, expression in ((".", r"\."), ("*", ".*"), ("?", "."), ("[!", "[^")):
        pattern = pattern.replace(sign, expression)
    return f"re:{pattern}$"


def _quark_numbers(given: Any) -> Numbers | None:
    """None for 16 bits. Of several stages, the last that is not about the scales is stored."""
    stages = given if isinstance(given, list) else [given]
    stages = [stage for stage in stages if stage and not stage.get("is_scale_quant")]
    if not stages:
        return None
    stage = stages[-1]
    dtype = stage["mx_element_dtype"] if stage["dtype"] == "mx" else stage["dtype"]
    if dtype in ("bfloat16", "float16"):
        return None
    parts = re.fullmatch(r"(u?int|fp)(\d+)(?:_e\dm\d)?", dtype)
    if not parts:
        raise Unreadable(f"dtype {shown(dtype)} is not known")
    group_size = stage.get("block_size") or stage.get("group_size")
    return _numbers(int(parts[2]), is_float=parts[1] == "fp", group_size=group_size, has_zeros=True)


def _quark_cache_type(settings: Settings) -> str | None:
    """The cache has the type of the outputs of the keys' and the values' projections."""
    cached = (settings.get("export") or {}).get("kv_cache_group") or ()
    ends = tuple(pattern.rpartition("*")[2] for pattern in cached)
    layers = settings.get("layer_quant_config") or {}
    entries = [entry for name, entry in layers.items() if name.endswith(ends)]
    for entry in (*entries, *(settings.get("kv_cache_quant_config") or {}).values()):
        if numbers := _quark_numbers(entry.get("output_tensors")):
            return numbers.dtype
    return None


_READERS: dict[str, Callable[[Settings], Scheme]] = {
    "awq": _gptq,
    "gptq": _gptq,
    "auto-round": _auto_round,
    "auto_round": _auto_round,
    "intel/auto-round": _auto_round,
    "bitsandbytes": _bitsandbytes,
    "quark": _quark,
}
