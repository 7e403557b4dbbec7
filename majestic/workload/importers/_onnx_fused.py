"""The sizes of fused attention nodes: ONNX's own, and ONNX Runtime's."""

from collections.abc import Mapping
from dataclasses import replace

import onnx

from majestic.workload.importers._onnx_model import Shape, attribute, given, is_standard
from majestic.workload.importers._operations import FusedAttention

_PROJECTING = {"Attention": 4, "QAttention": 8}
"""The operators that also project Q, K and V, each with the position of its cache input."""
FUSED = (*_PROJECTING, "MultiHeadAttention", "GroupQueryAttention")


def projects(node: onnx.NodeProto) -> bool:
    return node.op_type in _PROJECTING and not is_standard(node)


def attention(
    node: onnx.NodeProto, shapes: Mapping[str, Shape], total_keys: int | None = None
) -> FusedAttention:
    """`total_keys` is the length in use, if the node is given it: its cache may be longer."""
    if projects(node):
        found, past = _projected(node, shapes), _PROJECTING[node.op_type]
    elif node.op_type == "MultiHeadAttention":
        found, past = _multi_head(node, shapes), 6
    elif node.op_type == "GroupQueryAttention":
        found, past = _grouped(node, shapes), 3
    else:
        found, past = _standard(node, shapes), 4
    if attribute(node, "unidirectional"):
        found = replace(found, after=0)
    if given(node, past):
        keys = total_keys or found.keys + shapes[given(node, past)][-2]
        return replace(found, keys=keys, new_keys=found.keys, offset=None)
    return replace(found, new_keys=found.keys) if found.after == 0 else found


def _projected(node: onnx.NodeProto, shapes: Mapping[str, Shape]) -> FusedAttention:
    (batch, tokens, _), heads = shapes[node.input[0]], attribute(node, "num_heads")
    q, _, v = attribute(node, "qkv_hidden_sizes") or [shapes[node.input[1]][1] // 3] * 3
    return FusedAttention(batch, heads, heads, tokens, tokens, q // heads, v // heads)


def _by_head(shape: Shape, heads: int) -> Shape:
    """Batch, heads, tokens and a head's width, from any of the layouts that these nodes take."""
    if len(shape) == 3:
        return shape[0], heads, shape[1], shape[2] // heads
    return (shape[0], shape[2], shape[1], shape[4]) if len(shape) == 5 else shape


def _of(q: Shape, k: Shape, v: Shape) -> FusedAttention:
    return FusedAttention(q[0], q[1], k[1], q[2], k[2], q[3], v[3])


def _multi_head(node: onnx.NodeProto, shapes: Mapping[str, Shape]) -> FusedAttention:
    """An input that is left out is packed into the one before it."""
    q = node.input[0]
    k = given(node, 1) or q
    v = given(node, 2) or k
    found = _of(*(_by_head(shapes[name], attribute(node, "num_heads")) for name in (q, k, v)))
    return replace(found, new_keys=0) if len(shapes[k]) == 4 else found


def _grouped(node: onnx.NodeProto, shapes: Mapping[str, Shape]) -> FusedAttention:
    heads, kv_heads = attribute(node, "num_heads"), attribute(node, "kv_num_heads")
    batch, queries, width = shapes[node.input[0]]
    keys = shapes[node.input[1]][1] if given(node, 1) else queries
    width //= heads if given(node, 1) else heads + 2 * kv_heads
    # The window includes the query's own place.
    before = max(attribute(node, "local_window_size", -1) - 1, -1)
    after = 0 if attribute(node, "causal", 1) else -1
    return FusedAttention(batch, heads, kv_heads, queries, keys, width, width, before, after)


def _standard(node: onnx.NodeProto, shapes: Mapping[str, Shape]) -> FusedAttention:
    heads = (attribute(node, f"{whose}_num_heads") for whose in ("q", "kv", "kv"))
    return replace(
        _of(*map(_by_head, (shapes[name] for name in node.input[:3]), heads)),
        before=attribute(node, "left_window_size", -1),
        after=0 if attribute(node, "is_causal") else attribute(node, "right_window_size", -1),
        offset=None if given(node, 6) else 0,
    )


def output_shapes(node: onnx.NodeProto, shapes: Mapping[str, Shape]) -> list[Shape]:
    """The outputs of one of ONNX Runtime's attention nodes: the result, then the cache."""
    each = attention(node, shapes)
    cache = [(each.batch, each.kv_heads, each.keys, d) for d in (each.key_dim, each.value_dim)]
    result = each.batch, each.queries, each.heads * each.value_dim
    return [result, (2, *cache[0])] if projects(node) else [result, *cache]
