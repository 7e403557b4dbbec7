"""From one call of an operator, as the profiler records its inputs, to GEMMs.

The positions of the inputs are those of the operators' schemas in PyTorch and flash-attn.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from majestic.core.dtypes import is_wide
from majestic.workload._conv import conv_sizes, positions
from majestic.workload.gemm import Gemm
from majestic.workload.importers import _trace_engines
from majestic.workload.importers._operations import FusedAttention, batched_b_holds, routed
from majestic.workload.importers._trace_inputs import OperatorInputs

MAX_RANK = 32
"""Also bounds a list of tensors, of which PyTorch records 30 at most."""
MAX_INPUTS = 128

_NVFP4_RECIPE = [2]
_ABSENT = MAX_INPUTS
"""The position of an input that an operator does not have."""


@dataclass(eq=False, slots=True)
class Operator:
    name: str
    gemms: list[Gemm] | None = None
    """The GEMMs of one call; None if they cannot be counted."""
    has_shapes: bool = False
    has_wide_type: bool = False
    table_elements: int = 0
    """Of an embedding: the size of the table that it looks up."""
    is_convolution: bool = False
    reads_image: bool = False
    is_batched: bool = False
    """Whether it is a `bmm` or its like, whose B may hold anything."""
    is_engines: bool = False
    """Whether it is an engine's own, whose GEMMs are inferred from its shapes."""

    @property
    def is_missed(self) -> bool:
        """Whether it may multiply, but cannot be counted."""
        return self.gemms is None and not self.table_elements

    @property
    def is_fused_attention(self) -> bool:
        gemms = self.gemms or []
        return len(gemms) > 1 and gemms[0].op_kind == "scores"

    @property
    def is_experts(self) -> bool:
        return any(gemm.op_kind == "expert" for gemm in self.gemms or ())

    @property
    def macs(self) -> int:
        return sum(gemm.macs for gemm in self.gemms or ())

    def fill(self, *inputs: Any) -> None:
        """From the shapes, the types and the values of its inputs."""
        dims, types, values = (each[:MAX_INPUTS] if type(each) is list else [] for each in inputs)
        call = OperatorInputs(self.name.rpartition("::")[2], dims, types, values)
        self.has_shapes = bool(dims)
        self.has_wide_type = is_wide(call.type_text(1))
        rule = _RULES.get(self.name.removeprefix("aten::"))
        if not rule and (rule := _trace_engines.rule_for(self.name)):
            self.is_engines = True
            self.has_wide_type = is_wide(call.type_text(0))
        try:
            if not all(map(_is_shape, dims)):
                return
            if self.name == "aten::embedding":
                self.table_elements = math.prod(dims[0])
            elif rule:
                self.gemms = list(map(named_by_sizes, rule(call)))
                self.is_batched = "bmm" in self.name and not self.is_engines
                self.is_convolution = rule in (_convolution, _convolution_backward)
                self.reads_image = rule is _convolution and dims[0][1] <= 4
        except (ArithmeticError, LookupError, RecursionError, StopIteration, TypeError, ValueError):
            self.gemms = None


def named_by_sizes(gemm: Gemm) -> Gemm:
    return replace(gemm, name=f"{gemm.name} {gemm.m}×{gemm.k}×{gemm.n}")


def _is_shape(dims: Any) -> bool:
    """Whether it is a shape, or a list of shapes, within the limits."""
    return (
        type(dims) is list
        and len(dims) <= MAX_RANK
        and all(abs(size) < 2**63 if type(size) is int else _is_shape(size) for size in dims)
    )


def _even(total: int, parts: int) -> list[tuple[int, int]]:
    """The sizes of nearly equal parts, and how many have each."""
    size, larger = divmod(total, parts)
    return [pair for pair in ((size + 1, larger), (size, parts - larger)) if all(pair)]


def _product(call: OperatorInputs, a: int = 0) -> list[Gemm]:
    *count, m, k = call.dims[a]
    n = call.dims[a + 1][-1]
    b_holds = batched_b_holds(k, n) if count else "weights"
    return _unpacked(call, call.gemm((m, k, n, math.prod(count)), a=a, b=a + 1, b_holds=b_holds))


def _unpacked(call: OperatorInputs, gemms: list[Gemm]) -> list[Gemm]:
    """FP4 is packed two to an element, so K doubles. The scales tell NVFP4 from MXFP4."""
    if "Float4" not in call.type_text(1):
        return gemms
    is_nvfp4 = call.value(3) == _NVFP4_RECIPE if "_v2" in call.name else "e4m3" in call.type_text(2)
    dtype = "NVFP4" if is_nvfp4 else "MXFP4"
    return [replace(gemm, k=2 * gemm.k, type_a=dtype, type_b=dtype) for gemm in gemms]


def _matrix_by_vector(call: OperatorInputs, matrix: int = 0) -> list[Gemm]:
    n, k = call.dims[matrix]
    return call.gemm((1, k, n, 1), a=matrix + 1, b=matrix)


def _dot(call: OperatorInputs) -> list[Gemm]:
    return call.gemm((1, call.dims[0][0], 1, 1), a=0, b=1, b_holds="activations")


def _quantised(call: OperatorInputs, dtype: str, n: Callable[[OperatorInputs], int]) -> list[Gemm]:
    m, k = call.dims[0]
    return call.gemm((m, k, n(call), 1), a=0, b=1, type_b=dtype)


def _grouped(call: OperatorInputs, offsets: int) -> list[Gemm]:
    """An operand of two axes is cut into groups, at offsets that a trace does not record."""
    a, b = call.dims[:2]
    m, k, n = a[-2], a[-1], b[-1]
    if len(a) == len(b) == 3:
        gemms = call.gemm((m, k, n, a[0]), a=0, b=1)
    elif len(b) == 3:
        gemms = [routed(gemm, b[0], per_token=1) for gemm in call.gemm((m, k, n, 1), a=0, b=1)]
    elif len(a) == 3:  # The experts are on the left.
        gemms = [routed(gemm, a[0], per_token=1) for gemm in call.gemm((n, k, m, 1), a=1, b=0)]
    else:
        gemms = []
        for depth, count in _even(k, call.dims[offsets][0]):
            gemms += call.gemm((m, depth, n, count), a=0, b=1, b_holds="activations")
    return _unpacked(call, gemms)


def _convolution(call: OperatorInputs) -> list[Gemm]:
    (batch, _, *sides), weight = call.dims[:2]
    if not (transposed := call.value(6)):
        # One value stands for every axis.
        stride, padding, dilation = (call.value(place) * len(sides) for place in (3, 4, 5))
        sides = list(map(positions, sides, weight[2:], stride, padding, dilation))
    sizes = conv_sizes(batch * math.prod(sides), weight, call.value(8), transposed=transposed)
    return call.gemm(sizes, a=0, b=1, name="convolution")


def _convolution_backward(call: OperatorInputs) -> Iterator[Gemm]:
    transposed = call.value(7)
    batch, _, *sides = call.dims[1 if transposed else 0]
    sizes = conv_sizes(batch * math.prod(sides), call.dims[2], call.value(9), transposed=transposed)
    for forward in call.gemm(sizes, a=0, b=2, name="convolution"):
        of_input, of_weights, _ = call.value(10)
        yield from _gradients(forward, of_input=of_input, of_weights=of_weights)


def _gradients(forward: Gemm, *, of_input: bool, of_weights: bool) -> Iterator[Gemm]:
    if of_input:
        yield replace(forward, name=f"{forward.name} data gradient", k=forward.n, n=forward.k)
    if of_weights:
        yield Gemm(
            f"{forward.name} weight gradient",
            m=forward.k,
            k=forward.m * forward.repeat,
            n=forward.n,
            count=forward.count,
            type_a=forward.type_a,
            type_b=forward.type_a,
            b_holds="activations",
        )


def _recurrent(call: OperatorInputs) -> Iterator[Gemm]:
    if len(call.dims[0]) == 2:  # Sequences of several lengths, packed.
        return _layers(call, call.dims[3], rows=call.dims[0][0], steps=call.dims[1][0])
    return _padded_layers(call, call.dims[2], batch_first=call.value(8))


def _padded_layers(
    call: OperatorInputs, weights: list[list[int]], *, batch_first: bool
) -> Iterator[Gemm]:
    first, second, _ = call.dims[0]
    return _layers(call, weights, rows=first * second, steps=second if batch_first else first)


def _layers(
    call: OperatorInputs, weights: list[list[int]], *, rows: int, steps: int
) -> Iterator[Gemm]:
    """Each layer and direction lists its input's matrix, then its state's, then any projection."""
    matrices, dtype = [shape for shape in weights if len(shape) == 2], call.type(0)
    gates = matrices[0][0]
    per_layer = 2 if all(n == gates for n, _ in matrices) else 3
    for place, (n, k) in enumerate(matrices):
        if place % per_layer == 0:
            yield Gemm("RNN input", m=rows, k=k, n=n, type_a=dtype, type_b=dtype)
        else:
            for m, repeat in _even(rows, steps):
                yield Gemm(
                    "RNN recurrence",
                    m=m,
                    k=k,
                    n=n,
                    repeat=repeat,
                    type_a=dtype,
                    type_b=dtype,
                    b_matrices=repeat / steps,
                )


def _onednn_layer(call: OperatorInputs) -> Iterator[Gemm]:
    return _padded_layers(call, call.dims[1:3], batch_first=False)


def _onednn_layer_backward(call: OperatorInputs) -> Iterator[Gemm]:
    for forward in _onednn_layer(call):
        yield from _gradients(forward, of_input=True, of_weights=True)


def _gpu_layers_backward(call: OperatorInputs, batch_first: int, mask: int) -> Iterator[Gemm]:
    for forward in _padded_layers(call, call.dims[1], batch_first=call.value(batch_first)):
        yield from _gradients(forward, of_input=True, of_weights=call.value(mask)[3])


@dataclass(frozen=True)
class _Fused:
    """The rule for one fused attention operator. Integers are positions among its inputs."""

    causal: int
    backward: bool = False
    """In a backward operator, the output's gradient comes before Q, K and V."""
    heads_first: bool = True
    queries_last: bool = False
    """Whether a causal mask ends at the last key, rather than starting at the first."""
    window: int = _ABSENT
    """The input for the window before a query. The next input is the window after it."""

    def __call__(self, call: OperatorInputs) -> list[Gemm]:
        first = 1 if self.backward else 0
        axes = (0, 1, 2, 3) if self.heads_first else (0, 2, 1, 3)
        q, k, v = ([shape[axis] for axis in axes] for shape in call.dims[first : first + 3])
        # A flag, or xFormers' 1 for a mask from the first key and 2 for one up to the last.
        causal = call.value(self.causal, False)
        before, after = (call.value(self.window + side, -1) for side in (0, 1))
        is_cache = (causal or k[2] > q[2]) and not self.backward
        gemms = FusedAttention(
            batch=q[0],
            heads=q[1],
            kv_heads=k[1],
            queries=q[2],
            keys=k[2],
            key_dim=q[3],
            value_dim=v[3],
            before=before,
            after=0 if causal else after,
            offset=None if self.queries_last or causal == 2 else 0,
            new_keys=q[2] if is_cache else None,
        ).gemms("attention", call.type(first), call.type(first + 1))
        return _attention_gradients(*gemms) if self.backward and gemms else gemms


def _attention_gradients(scores: Gemm, values: Gemm) -> list[Gemm]:
    m, key_dim, keys, value_dim = scores.m, scores.k, scores.n, values.n
    return [
        replace(scores, name="attention scores again"),
        replace(scores, name="attention scores' gradient", k=value_dim),
        replace(values, name="attention V gradient", m=keys, k=m),
        replace(values, name="attention Q gradient", n=key_dim),
        replace(values, name="attention K gradient", m=keys, k=m, n=key_dim),
    ]


_flash = partial(_Fused, heads_first=False, queries_last=True)
_RULES_BY_NAMES: dict[str, Callable[[OperatorInputs], Any]] = {
    "mm bmm _scaled_mm _scaled_mm_v2 _int_mm": _product,
    "addmm addmm_ addbmm addbmm_ baddbmm baddbmm_ _addmm_activation": partial(_product, a=1),
    "mv": _matrix_by_vector,
    "addmv addmv_": partial(_matrix_by_vector, matrix=1),
    "dot vdot": _dot,
    "_weight_int8pack_mm": partial(_quantised, dtype="INT8", n=lambda c: c.dims[1][0]),
    # The packing differs by device, but the scales are always by group and column.
    "_weight_int4pack_mm _weight_int4pack_mm_for_cpu _weight_int4pack_mm_with_scales_and_zeros": (
        partial(_quantised, dtype="INT4", n=lambda c: c.dims[3][1])
    ),
    "_dyn_quant_matmul_4bit": partial(_quantised, dtype="INT4", n=lambda c: c.value(4)),
    "_grouped_mm": partial(_grouped, offsets=2),
    "_scaled_grouped_mm": partial(_grouped, offsets=4),
    "_scaled_grouped_mm_v2": partial(_grouped, offsets=8),
    "convolution _convolution": _convolution,
    "convolution_backward": _convolution_backward,
    "lstm gru rnn_tanh rnn_relu": _recurrent,
    "mkldnn_rnn_layer": _onednn_layer,
    "mkldnn_rnn_layer_backward": _onednn_layer_backward,
    "_cudnn_rnn_backward": partial(_gpu_layers_backward, batch_first=14, mask=21),
    "miopen_rnn_backward": partial(_gpu_layers_backward, batch_first=13, mask=20),
    "_scaled_dot_product_flash_attention": _Fused(causal=4, queries_last=True),
    "_scaled_dot_product_flash_attention_backward": _Fused(
        causal=11, backward=True, queries_last=True
    ),
    "_scaled_dot_product_flash_attention_for_cpu": _Fused(causal=4),
    "_scaled_dot_product_flash_attention_for_cpu_backward": _Fused(causal=7, backward=True),
    "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention": _Fused(causal=6),
    "_scaled_dot_product_efficient_attention_backward": _Fused(causal=11, backward=True),
    "_scaled_dot_product_cudnn_attention_backward _cudnn_attention_backward": _Fused(
        causal=14, backward=True
    ),
    "_cudnn_attention_forward": _Fused(causal=10),
    "_scaled_dot_product_fused_attention_overrideable "
    "_scaled_dot_product_attention_math_for_mps": _Fused(causal=5),
    "_scaled_dot_product_fused_attention_overrideable_backward": _Fused(causal=13, backward=True),
    "_efficient_attention_forward": _Fused(causal=9, heads_first=False),
    "_efficient_attention_backward": _Fused(causal=14, backward=True, heads_first=False),
    "_flash_attention_forward": _flash(causal=8, window=11),
    "_flash_attention_backward": _flash(causal=11, backward=True, window=15),
    "flash_attn::_flash_attn_forward": _flash(causal=5, window=6),
    "flash_attn::_flash_attn_backward": _flash(causal=11, backward=True, window=12),
    # An autograd function's other inputs differ by version, so no mask is read.
    "FlashAttnFunc": _flash(causal=_ABSENT),
}
_RULES = {name: rule for names, rule in _RULES_BY_NAMES.items() for name in names.split()}
