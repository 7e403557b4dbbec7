"""GEMMs that engines add to PyTorch, such as vLLM's, SGLang's and AITER's.

There are hundreds, and their inputs move between releases. So none is listed: where a name says
that a call multiplies, its operands are found by their shapes. A call whose shapes do not prove
its sizes raises, and goes uncounted.
"""

import math
import re
from collections.abc import Callable
from dataclasses import replace

from majestic.workload.gemm import Gemm
from majestic.workload.importers._operations import routed
from majestic.workload.importers._trace_inputs import OperatorInputs

_PRODUCT = re.compile(r"gemm(?!a)|matmul|(?<![a-z])(?:b?mm|q?linear)(?![a-z])")
_EXPERTS = re.compile("fused_experts|fused_moe|asm_moe")
_MARLIN_EXPERTS = re.compile(r"moe\w*marlin_gemm")
# The shapes of these do not give their work, or they hold more than one product.
_NOT_ONE_PRODUCT = re.compile(
    r"moe|expert|group(?!wise)|lora|sparse|_24_|att(?:n|ention)|dual|mlp|ffn|backward|bwd|gather"
    r"|embed|encoder"  # In these, `mm` is for multimodal.
)
_FP4 = re.compile("fp4|a4w4|f4f4")
_OTHER_FOUR_BITS = re.compile("w4|i4|int4|q4|4bit|fp6")
_TYPE_ID_FROM = 2**48
"""vLLM passes the weights' type as one integer, whose lowest byte is its bits of exponent."""


def rule_for(name: str) -> Callable[[OperatorInputs], list[Gemm]] | None:
    namespace, _, own_name = name.lower().rpartition("::")
    if namespace in ("", "aten") or "lora" in own_name:
        return None
    if _MARLIN_EXPERTS.search(own_name):
        return _marlin_experts
    if _EXPERTS.search(own_name):
        return _fused_experts
    if _PRODUCT.search(own_name) and not _NOT_ONE_PRODUCT.search(own_name):
        return _product
    return None


def _matrices(call: OperatorInputs) -> list[int]:
    """The positions of the inputs that have two axes or more."""
    return [place for place, shape in enumerate(call.dims) if len(shape) >= 2]


def _product(call: OperatorInputs) -> list[Gemm]:
    a, *others = _matrices(call)
    if packed := [place for place in others if call.type_text(place) == "int"]:
        *rows, k = call.dims[a]
        n, type_b = _packed_weights(call, packed[0], k)
        return call.gemm((math.prod(rows), k, n, 1), a=a, b=packed[0], type_b=type_b)
    operands = [a, *(place for place in others if not _is_scale(call, place, a))]
    if _output_is_first(call, operands):
        operands = operands[1:]
    return _plain(call, a=operands[0], b=operands[1])


def _packed_weights(call: OperatorInputs, b: int, k: int) -> tuple[int, str]:
    """N and the type of weights in 32-bit words: Marlin's, Machete's, AWQ's and GPTQ's.

    Each packs them in its own way, but the scales that follow have a column for each of N.
    """
    scales = next(
        place for place in _matrices(call) if place > b and call.type_text(place) != "int"
    )
    n = call.dims[scales][-1]
    bits = 32 * math.prod(call.dims[b][-2:]) / (k * n)
    type_ids = (int(text) for text in call.values if str(text).isdecimal())
    has_exponent = any(number >= _TYPE_ID_FROM and number % 256 for number in type_ids)
    is_float = has_exponent or bool(re.search("fp[48]", call.name))
    if bits == 8:
        return n, "FP8" if is_float else "INT8"
    if bits == 4:
        return n, _fp4_type(call) if is_float else "INT4"
    raise ValueError(bits)


def _fp4_type(call: OperatorInputs) -> str:
    """NVFP4's scales are E4M3. A that is in FP8 is not a scale."""
    has_e4m3 = any("e4m3" in str(text) for text in call.types[1:])
    return "NVFP4" if has_e4m3 or "nvfp4" in call.name else "MXFP4"


def _is_scale(call: OperatorInputs, place: int, a: int) -> bool:
    text = call.type_text(place)
    return "e8m0" in text or (text == "float" and call.type_text(a) != "float")


def _output_is_first(call: OperatorInputs, operands: list[int]) -> bool:
    """Whether they are C, A and B. Where shapes leave a doubt, A and B are of one type."""
    if len(operands) < 3:
        return False
    c, a, b = (call.dims[place] for place in operands[:3])
    type_c, type_a, type_b = (call.type_text(place) for place in operands[:3])
    if type_c == type_a != type_b:
        return False
    return bool(c[:-1] == a[:-1] and sorted(b[-2:]) == sorted([c[-1], a[-1]]))


def _plain(call: OperatorInputs, *, a: int, b: int) -> list[Gemm]:
    """B is n × k, as a linear layer's weights are, or k × n. FP4 has two numbers to a byte."""
    *rows, k = call.dims[a]
    *batch, first, second = call.dims[b]
    # Two like stacks may as well be the operands of something pointwise.
    if batch and (batch != rows[:-1] or call.dims[a] == call.dims[b]):
        raise ValueError(batch)
    type_a, type_b, stored_k = call.type(a), call.type(b), k
    if "Float4" in call.type_text(b) or (_FP4.search(call.name) and not type_b):
        type_b = _fp4_type(call)
        is_a_packed_too = k in (first, second) and not type_a and second * 2 != k
        if is_a_packed_too:
            type_a, k = type_b, 2 * k
        else:
            stored_k = k // 2
    elif not (type_b or call.type_text(b) == "float") or _OTHER_FOUR_BITS.search(call.name):
        raise ValueError(call.type_text(b))
    if stored_k not in (first, second):
        raise ValueError(k)
    n, count = first * second // stored_k, math.prod(batch)
    sizes = math.prod(rows) // count, k, n, count
    return call.gemm(sizes, a=a, b=b, type_a=type_a, type_b=type_b)


def _fused_experts(call: OperatorInputs) -> list[Gemm]:
    """Tokens, the experts' two stacks of weights, and each token's choices and their weights."""
    tokens, hidden = call.dims[0]
    experts, up, stored_hidden = call.dims[1]
    _, down_columns, stored_down = call.dims[2]
    _, per_token = call.dims[4]
    packing, remainder = divmod(hidden, stored_hidden)
    if remainder or down_columns != hidden or call.dims[3] != call.dims[4]:
        raise ValueError(hidden)
    type_b = call.type(1)
    if packing > 1:
        type_b = "MXFP4" if "Float4" in call.type_text(1) else "INT4"
    up_gemm = Gemm("experts up", m=tokens, k=hidden, n=up, type_a=call.type(0), type_b=type_b)
    down_gemm = replace(up_gemm, name="experts down", k=stored_down * packing, n=hidden)
    return [routed(up_gemm, experts, per_token), routed(down_gemm, experts, per_token)]


def _marlin_experts(call: OperatorInputs) -> list[Gemm]:
    """One of the experts' two products. Its last matrix weighs each token's choices."""
    matrices = _matrices(call)
    b = next(place for place in matrices if call.type_text(place) == "int")
    rows, k = call.dims[0]
    experts, _, _ = call.dims[b]
    tokens, per_token = call.dims[matrices[-1]]
    if rows not in (tokens, tokens * per_token):
        raise ValueError(rows)
    n, type_b = _packed_weights(call, b, k)
    gemms = call.gemm((tokens, k, n, 1), a=0, b=b, name="experts", type_b=type_b)
    return [routed(gemm, experts, per_token) for gemm in gemms]
