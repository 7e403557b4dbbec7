"""From one call of an operator, as the profiler records its inputs, to GEMMs.

The positions of the inputs are those of the operators' schemas in PyTorch, flash-attn and vLLM.
"""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from majestic.core.dtypes import is_wide, named
from majestic.workload._conv import conv_sizes, positions
from majestic.workload.gemm import OPERAND_TYPES, Gemm
from majestic.workload.importers._operations import FusedAttention, batched_b_holds, routed

MAX_RANK = 32
"""Also bounds a list of tensors, of which PyTorch records 30 at most."""
MAX_INPUTS = 128

_NVFP4_RECIPE = [2]
_ABSENT = MAX_INPUTS
"""The position of an input that an operator does not have."""


class _Inputs(NamedTuple):
    name: str
    dims: list[Any]
    types: list[Any]
    values: list[Any]

    def type(self, position: int) -> str | None:
        return named(self.type_text(position))

    def type_text(self, position: int) -> str:
        return "".join(map(str, self.types[position : position + 1]))

    def value(self, position: int, default: Any = None) -> Any:
        """A scalar or a list of them. Older profilers record none."""
        text = "".join(self.values[position : position + 1])
        return json.loads(text.lower()) if text else default

    def gemm(self, sizes: tuple[int, ...], a: int, b: int, **fields: Any) -> list[Gemm]:
        """`sizes` are m, k, n and count; `a` and `b` the operands' positions."""
        m, k, n, count = sizes
        fields = {"name": self.name, "type_a": self.type(a), "type_b": self.type(b)} | fields
        if "Float4" in self.type_text(1):
            # FP4 is packed two to an element, so K doubles. The scales tell NVFP4 from MXFP4.
            is_v2 = "_v2" in self.name
            is_nv = self.value(3) == _NVFP4_RECIPE if is_v2 else "e4m3" in self.type_text(2)
            fields |= dict.fromkeys(OPERAND_TYPES, "NVFP4" if is_nv else "MXFP4")
            k *= 2
        return [] if 0 in sizes else [Gemm(m=m, k=k, n=n, count=count, **fields)]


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

    @property
    def macs(self) -> int:
        return sum(gemm.macs for gemm in self.gemms or ())

    def fill(self, *inputs: Any) -> None:
        """From the shapes, the types and the values of its inputs."""
        dims, types, values = (each[:MAX_INPUTS] if type(each) is list else [] for each in inputs)
        call = _Inputs(self.name.rpartition("::")[2], dims, types, values)
        self.has_shapes, self.has_wide_type = bool(dims), is_wide(call.type_text(1))
        rule = _RULES.get(self.name.removeprefix("aten::"))
        try:
            if not all(map(_is_shape, dims)):
                return
            if self.name == "aten::embedding":
                self.table_elements = math.prod(dims[0])
            elif rule:
                self.gemms = list(map(named_by_sizes, rule(call)))
                self.is_batched = "bmm" in self.name
                self.is_convolution = rule in (_convolution, _convolution_backward)
                self.reads_image = rule is _convolution and dims[0][1] <= 4
        except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError):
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


def _product(call: _Inputs, a: int = 0) -> list[Gemm]:
    (*count, m, k), n = call.dims[a], call.dims[a + 1][-1]
    b_holds = batched_b_holds(k, n) if count else "weights"
    return call.gemm((m, k, n, math.prod(count)), a, a + 1, b_holds=b_holds)


def _matrix_by_vector(call: _Inputs, matrix: int = 0) -> list[Gemm]:
    n, k = call.dims[matrix]
    return call.gemm((1, k, n, 1), matrix + 1, matrix)


def _dot(call: _Inputs) -> list[Gemm]:
    return call.gemm((1, call.dims[0][0], 1, 1), 0, 1, b_holds="activations")


def _quantised(call: _Inputs, dtype: str, n: Callable[[_Inputs], int]) -> list[Gemm]:
    return call.gemm((*call.dims[0], n(call), 1), 0, 1, type_b=dtype)


def _cutlass_fp4(call: _Inputs) -> list[Gemm]:
    (m, n), (_, packed) = call.dims[:2]
    return [Gemm(call.name, m, 2 * packed, n, 1, 1, "NVFP4", "NVFP4")]


def _grouped(call: _Inputs, offsets: int) -> list[Gemm]:
    """An operand of two axes is cut into groups, at offsets that a trace does not record."""
    a, b = call.dims[:2]
    if len(a) == len(b) == 3:
        return call.gemm((*a[1:], b[2], a[0]), 0, 1)
    if len(b) == 3:
        return [routed(gemm, b[0], 1) for gemm in call.gemm((*a, b[2], 1), 0, 1)]
    if len(a) == 3:
        return [routed(gemm, a[0], 1) for gemm in call.gemm((b[1], a[2], a[1], 1), 1, 0)]
    parts = ((a[0], k, b[1], count) for k, count in _even(a[1], call.dims[offsets][0]))
    return [gemm for sizes in parts for gemm in call.gemm(sizes, 0, 1, b_holds="activations")]


def _fused_experts(call: _Inputs) -> Iterator[Gemm]:
    (tokens, hidden), (experts, up, stored), (_, _, down), _, (_, per_token) = call.dims[:5]
    packing = hidden // stored
    dtype = "INT4" if packing > 1 else call.type(1)
    for name, k, n in (("experts up", hidden, up), ("experts down", down * packing, hidden)):
        yield routed(Gemm(name, tokens, k, n, 1, 1, call.type(0), dtype), experts, per_token)


def _convolution(call: _Inputs) -> list[Gemm]:
    (batch, _, *sides), weight = call.dims[:2]
    if not (transposed := call.value(6)):
        # One value stands for every axis.
        stride, padding, dilation = (call.value(place) * len(sides) for place in (3, 4, 5))
        sides = list(map(positions, sides, weight[2:], stride, padding, dilation))
    sizes = conv_sizes(batch * math.prod(sides), weight, call.value(8), transposed=transposed)
    return call.gemm(sizes, 0, 1, name="convolution")


def _convolution_backward(call: _Inputs) -> Iterator[Gemm]:
    transposed = call.value(7)
    batch, _, *sides = call.dims[1 if transposed else 0]
    sizes = conv_sizes(batch * math.prod(sides), call.dims[2], call.value(9), transposed=transposed)
    for forward in call.gemm(sizes, 0, 2, name="convolution"):
        yield from _gradients(forward, *call.value(10)[:2])


def _gradients(forward: Gemm, of_input: bool, of_weights: bool) -> Iterator[Gemm]:
    if of_input:
        yield replace(forward, name=f"{forward.name} data gradient", k=forward.n, n=forward.k)
    if of_weights:
        yield Gemm(
            f"{forward.name} weight gradient",
            *(forward.k, forward.m * forward.repeat, forward.n, forward.count, 1),
            *(forward.type_a, forward.type_a, "activations"),
        )


def _recurrent(call: _Inputs) -> Iterator[Gemm]:
    if len(call.dims[0]) == 2:  # Sequences of several lengths, packed.
        return _layers(call, call.dims[3], call.dims[0][0], call.dims[1][0])
    return _layers(call, call.dims[2], *_rows_and_steps(call, call.value(8)))


def _rows_and_steps(call: _Inputs, batch_first: bool) -> tuple[int, int]:
    first, second, _ = call.dims[0]
    return first * second, (first, second)[batch_first]


def _layers(call: _Inputs, weights: list[list[int]], rows: int, steps: int) -> Iterator[Gemm]:
    """Each layer and direction lists its input's matrix, then its state's, then any projection."""
    matrices, dtype = [shape for shape in weights if len(shape) == 2], call.type(0)
    gates = matrices[0][0]
    per_layer = 2 if all(n == gates for n, _ in matrices) else 3
    for place, (n, k) in enumerate(matrices):
        if place % per_layer == 0:
            yield Gemm("RNN input", rows, k, n, 1, 1, dtype, dtype)
        else:
            for m, repeat in _even(rows, steps):
                share = repeat / steps
                yield Gemm("RNN recurrence", m, k, n, 1, repeat, dtype, dtype, b_matrices=share)


def _onednn_layer(call: _Inputs) -> Iterator[Gemm]:
    return _layers(call, call.dims[1:3], *_rows_and_steps(call, False))


def _onednn_layer_backward(call: _Inputs) -> list[Gemm]:
    return [gemm for forward in _onednn_layer(call) for gemm in _gradients(forward, True, True)]


def _gpu_layers_backward(call: _Inputs, batch_first: int, mask: int) -> Iterator[Gemm]:
    for forward in _layers(call, call.dims[1], *_rows_and_steps(call, call.value(batch_first))):
        yield from _gradients(forward, True, call.value(mask)[3])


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

    def __call__(self, call: _Inputs) -> list[Gemm]:
        first, axes = int(self.backward), (0, 1, 2, 3) if self.heads_first else (0, 2, 1, 3)
        q, k, v = ([shape[axis] for axis in axes] for shape in call.dims[first : first + 3])
        # A flag, or xFormers' 1 for a mask from the first key and 2 for one up to the last.
        causal = call.value(self.causal, False)
        before, after = (call.value(self.window + side, -1) for side in (0, 1))
        is_cache = (causal or k[2] > q[2]) and not self.backward
        gemms = FusedAttention(
            *(q[0], q[1], k[1], q[2], k[2], q[3], v[3]),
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
_RULES_BY_NAMES: dict[str, Callable[[_Inputs], Any]] = {
    "mm bmm _scaled_mm _scaled_mm_v2 _int_mm": _product,
    "addmm addmm_ addbmm addbmm_ baddbmm baddbmm_ _addmm_activation _C::cutlass_scaled_mm "
    "_C::cutlass_scaled_mm_azp": partial(_product, a=1),
    "mv": _matrix_by_vector,
    "addmv addmv_": partial(_matrix_by_vector, matrix=1),
    "dot vdot": _dot,
    "_weight_int8pack_mm": partial(_quantised, dtype="INT8", n=lambda c: c.dims[1][0]),
    # The packing differs by device, but the scales are always by group and column.
    "_weight_int4pack_mm _weight_int4pack_mm_for_cpu _weight_int4pack_mm_with_scales_and_zeros": (
        partial(_quantised, dtype="INT4", n=lambda c: c.dims[3][1])
    ),
    "_dyn_quant_matmul_4bit": partial(_quantised, dtype="INT4", n=lambda c: c.value(4)),
    "_C::cutlass_scaled_fp4_mm": _cutlass_fp4,
    "_grouped_mm": partial(_grouped, offsets=2),
    "_scaled_grouped_mm": partial(_grouped, offsets=4),
    "_scaled_grouped_mm_v2": partial(_grouped, offsets=8),
    "vllm::fused_experts vllm::inplace_fused_experts vllm::outplace_fused_experts": _fused_experts,
    "convolution _convolution": _convolution,
    "convolution_backward": _convolution_backward,
    "lstm gru rnn_tanh rnn_relu": _recurrent,
    "mkldnn_rnn_layer": _onednn_layer,
    "mkldnn_rnn_layer_backward": _onednn_layer_backward,
    "_cudnn_rnn_backward": partial(_gpu_layers_backward, batch_first=14, mask=21),
    "miopen_rnn_backward": partial(_gpu_layers_backward, batch_first=13, mask=20),
    "_scaled_dot_product_flash_attention": _Fused(4, queries_last=True),
    "_scaled_dot_product_flash_attention_backward": _Fused(11, True, queries_last=True),
    "_scaled_dot_product_flash_attention_for_cpu": _Fused(4),
    "_scaled_dot_product_flash_attention_for_cpu_backward": _Fused(7, True),
    "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention": _Fused(6),
    "_scaled_dot_product_efficient_attention_backward": _Fused(11, True),
    "_scaled_dot_product_cudnn_attention_backward _cudnn_attention_backward": _Fused(14, True),
    "_cudnn_attention_forward": _Fused(10),
    "_scaled_dot_product_fused_attention_overrideable "
    "_scaled_dot_product_attention_math_for_mps": _Fused(5),
    "_scaled_dot_product_fused_attention_overrideable_backward": _Fused(13, True),
    "_efficient_attention_forward": _Fused(9, heads_first=False),
    "_efficient_attention_backward": _Fused(14, True, heads_first=False),
    "_flash_attention_forward": _flash(8, window=11),
    "_flash_attention_backward": _flash(11, True, window=15),
    "flash_attn::_flash_attn_forward": _flash(5, window=6),
    "flash_attn::_flash_attn_backward": _flash(11, True, window=12),
    # An autograd function's other inputs differ by version, so no mask is read.
    "FlashAttnFunc": _flash(_ABSENT),
}
_RULES = {name: rule for names, rule in _RULES_BY_NAMES.items() for name in names.split()}
