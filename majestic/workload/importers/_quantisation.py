"""The type of each matrix in a checkpoint, and of its cache, from how it says it is quantised."""

from collections import Counter
from typing import Any

from pydantic_core import SchemaError

from majestic.workload.architecture import LM_HEAD, Stored
from majestic.workload.importers._blocks import Blocks
from majestic.workload.importers._module_names import (
    Matcher,
    MatchingTime,
    check_limits,
    modules,
    unknown_names,
)
from majestic.workload.importers._quant_formats import (
    EVERY_LINEAR,
    Scheme,
    Unreadable,
    cache_type,
    scheme,
)

MAX_LAYERS = 1000

_LM_HEAD_MODULES = ["lm_head", "language_model.lm_head"]
_SCALE_FIELDS = {"INT4": "int4_scale_bits", "INT8": "int8_scale_bits"}


def quantised(
    own: Any, beside: Any, *, config: dict[str, Any], built: Blocks, matrices: list[str]
) -> tuple[dict[str, Any], list[str]]:
    """The model's fields, and the patterns whose matrices are not known.

    As in vLLM, the config's `own` settings outrank the file `beside` it.
    """
    if max(map(len, [range(built.layout.layers), *built.labelled.values()])) > MAX_LAYERS:
        raise Unreadable(f"the model has over {MAX_LAYERS:,} layers")
    from_config = {key: config.get(key) for key in ("expert_dtype", "transformers_version")}
    try:
        given = [{**each, **each.get("quantization", {})} for each in (own, beside) if each]
        cache = next(filter(None, map(cache_type, given)), "BF16")
        found = scheme(from_config | given[0])
        checkpoint, unknown = _stored(found, built, matrices)
    except (AttributeError, KeyError, TypeError):
        raise Unreadable("its settings are not laid out as that format's are") from None
    except SchemaError:
        raise Unreadable("a pattern is malformed, too large, or looks ahead or behind") from None
    fields: dict[str, Any] = {"checkpoint": checkpoint, "checkpoint_kv": cache}
    # A model has one such figure for each type. The last rule is the most general, so it wins.
    for _, numbers in found.rules:
        if numbers.scale_bits is not None:
            fields[_SCALE_FIELDS[numbers.dtype]] = numbers.scale_bits
        if numbers.block:
            fields["fp8_block"] = numbers.block
    return fields, unknown


def _stored(
    found: Scheme, built: Blocks, matrices: list[str]
) -> tuple[tuple[Stored, ...], list[str]]:
    all_patterns = [*found.skips, *(pattern for rule in found.rules for pattern in rule.patterns)]
    check_limits(all_patterns)
    # One matcher for each type, however many rules there are. Named modules outrank the rest.
    named: dict[str, list[str]] = {}
    usual_type = None
    for patterns, numbers in found.rules:
        named.setdefault(numbers.dtype, []).extend(p for p in patterns if p != EVERY_LINEAR)
        if EVERY_LINEAR in patterns and usual_type is None:
            usual_type = numbers.dtype
    budget = MatchingTime()
    matchers = {dtype: Matcher(patterns, budget) for dtype, patterns in named.items() if patterns}
    skipped = Matcher(list(found.skips), budget)
    types_seen = set[str | None]()

    def type_of(names: list[str], otherwise: str | None) -> str | None:
        matching = (dtype for dtype, matcher in matchers.items() if matcher.matches(names))
        dtype = next(matching, otherwise)
        types_seen.add(dtype)
        return None if dtype is None or skipped.matches(names) else dtype

    layers = Counter[tuple[str, str | None]]()
    for matrix, names in modules(built, matrices):
        layers[matrix, type_of(names, usual_type)] += 1
    if LM_HEAD in matrices:
        head_type = type_of(_LM_HEAD_MODULES, usual_type if found.covers_lm_head else None)
        layers[LM_HEAD, head_type] = 1
    stored = tuple(
        Stored(matrix=matrix, type=dtype, layers=count)
        for (matrix, dtype), count in layers.items()
        if dtype
    )
    unknown = unknown_names(built, all_patterns)
    for dtype in matchers:
        if dtype not in types_seen:
            unknown += named[dtype]
    return stored, list(dict.fromkeys(unknown))
