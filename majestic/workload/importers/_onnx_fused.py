"""The sizes of fused attention nodes: ONNX's own, and ONNX Runtime's."""

from collections.abc import Iterator, Mapping

import onnx

from majestic.workload.importers._onnx_model import Shape, attribute, given, is_standard
from majestic.workload.importers._operations import FusedAttention

FUSED = {"Attention": 4, "QAttention": 8, "MultiHeadAttention": 6, "GroupQueryAttention": 3}
"""Each operator, and the position of its cache input."""
_NONPAD_KV_SEQLEN = 6
"""The position of that input of ONNX's own Attention."""


def projects(node: onnx.NodeProto) -> bool:
    """Whether the node also projects Q, K and V."""
    return node.op_type in ("Attention", "QAttention") and not is_standard(node)


def attention(
    node: onnx.NodeProto, shapes: Mapping[str, Shape], total_keys: int | None = None
) -> FusedAttention:
    """`total_keys` is the length in use, if the node is given it: its cache may be longer."""
    kind = node.op_type
    q, k, v = _operands(node, shapes)
    batch, heads, queries, key_dim = q
    _, kv_heads, keys, _ = k
    _, _, _, value_dim = v
    # The operators name their masks differently. A local window includes the query's own place.
    is_causal = attribute(node, "is_causal") or attribute(node, "unidirectional")
    is_causal = is_causal or attribute(node, "causal", kind == "GroupQueryAttention")
    before = attribute(node, "left_window_size", attribute(node, "local_window_size", 0) - 1)
    after = 0 if is_causal else attribute(node, "right_window_size", -1)
    offset = None
    if kind == "Attention" and is_standard(node) and not given(node, _NONPAD_KV_SEQLEN):
        offset = 0
    new_keys = None
    if cache := given(node, FUSED[kind]):
        new_keys = keys
        keys = total_keys or new_keys + shapes[cache][-2]
        offset = None
    elif after == 0:
        new_keys = keys
    elif kind == "MultiHeadAttention" and len(shapes.get(given(node, 1), ())) == 4:
        new_keys = 0  # Its keys are a cache that was made earlier.
    return FusedAttention(
        batch=batch,
        heads=heads,
        kv_heads=kv_heads,
        queries=queries,
        keys=keys,
        key_dim=key_dim,
        value_dim=value_dim,
        before=before,
        after=after,
        offset=offset,
        new_keys=new_keys,
    )


def _operands(node: onnx.NodeProto, shapes: Mapping[str, Shape]) -> Iterator[Shape]:
    """Q, K and V. An input that is left out is packed into the one before it."""
    is_ungrouped = node.op_type == "MultiHeadAttention" or projects(node)
    kv_heads = attribute(node, "num_heads" if is_ungrouped else "kv_num_heads")
    q_heads = attribute(node, "q_num_heads") or attribute(node, "num_heads")
    heads = (q_heads, kv_heads, kv_heads)
    q = shapes[node.input[0]]
    if projects(node):
        widths = attribute(node, "qkv_hidden_sizes") or [shapes[node.input[1]][1] // 3] * 3
        return map(_by_head, [(*q[:-1], width) for width in widths], heads)
    if node.op_type == "GroupQueryAttention" and not given(node, 1):
        batch, tokens, packed_width = q[0], q[1], q[2]
        return ((batch, each, tokens, packed_width // sum(heads)) for each in heads)
    k = shapes[node.input[1]] if given(node, 1) else q
    v = shapes[node.input[2]] if given(node, 2) else k
    return map(_by_head, (q, k, v), heads)


def _by_head(shape: Shape, heads: int) -> Shape:
    """Batch, heads, tokens and a head's width, from any of the layouts that these nodes take."""
    if len(shape) == 3:
        batch, tokens, all_widths = shape
        return batch, heads, tokens, all_widths // heads
    if len(shape) == 5:  # Several operands are packed along the fourth axis.
        batch, tokens, heads, _, width = shape
        return batch, heads, tokens, width
    return shape


def output_shapes(node: onnx.NodeProto, shapes: Mapping[str, Shape]) -> list[Shape]:
    """The outputs of one of ONNX Runtime's attention nodes: the result, then the cache."""
    each = attention(node, shapes)
    cache = [(each.batch, each.kv_heads, each.keys, d) for d in (each.key_dim, each.value_dim)]
    result = each.batch, each.queries, each.heads * each.value_dim
    return [result, (2, *cache[0])] if projects(node) else [result, *cache]
