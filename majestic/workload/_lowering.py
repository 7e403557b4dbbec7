"""From a transformer to its operations. Matrices that share an input are one, as servers run them.

Every size may be an array, since a step's counts broadcast.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from majestic._checks import MAX_DIMENSION, InputError, Values, whole
from majestic._dtypes import TYPES
from majestic.workload.architecture import Architecture
from majestic.workload.gemm import B_HOLDS, OP_KINDS, SIZES, blamed
from majestic.workload.operations import CHECKPOINT, DIVISIONS, Operations, Step, Types
from majestic.workload.routing import experts_reached

EXPERTS_ONLY_TYPES = ("INT4", "MXFP4")
"""Checkpoints of sparse models in these types leave all but the routed experts in BF16."""

_HEADS = {"lm": "lm head", "sequence": "classifier", "token": "classifier"}


class Product(NamedTuple):
    """A row of `Operations` before its limits are checked, so that any model can be counted."""

    name: str
    m: Values
    k: Values
    n: Values
    repeat: Values = 1
    count: Values = 1
    division: str = "columns"
    ends_block: bool = False
    heads: int = 1
    b_holds: str = "weights"
    op_kind: str = "gemm"
    unmasked_share: Values = 1.0
    b_new_share: Values = 0.0
    routed_rows: Values = 0
    held: Values | None = None
    """The matrices that memory holds for each repeat, where that is not `count`."""
    stored_as: str = ""
    """The name of its weights in `Architecture.checkpoint`, where that is not its own."""

    @property
    def matrix(self) -> str:
        return self.stored_as or self.name


def operations(model: Architecture, step: Step, types: Types) -> Operations:
    sequences, new_tokens, cached_tokens = (np.asarray(x, dtype=float) for x in step[:3])
    step = Step(sequences, new_tokens, cached_tokens, step.all_logits)
    products, types_b = zip(*typed(model, step, types), strict=True)
    shape = (*np.broadcast(sequences, new_tokens, cached_tokens).shape, len(products))

    def by_step(values: Iterator[Values]) -> Any:
        column = np.empty(shape)
        for row, value in enumerate(values):
            column[..., row] = value
        return column

    def positions(field: str, options: tuple[str, ...]) -> Any:
        return np.array([options.index(getattr(p, field)) for p in products])

    varying = (*SIZES, "unmasked_share", "b_new_share", "routed_rows")
    found = Operations(
        name=np.array([p.name for p in products], dtype=object),
        **{name: by_step(getattr(p, name) for p in products) for name in varying},
        type_a=np.full(len(products), TYPES.index(types.activations)),
        type_b=np.array([TYPES.index(dtype) for dtype in types_b]),
        a_is_open=np.ones(len(products), bool),
        b_holds=positions("b_holds", B_HOLDS),
        op_kind=positions("op_kind", OP_KINDS),
        b_matrices=by_step((p.count if p.held is None else p.held) * p.repeat for p in products),
        division=positions("division", DIVISIONS),
        heads=np.array([p.heads for p in products], dtype=float),
        ends_block=np.array([p.ends_block for p in products]),
        tokens=np.broadcast_to(step.tokens, shape[:-1]),
    )
    if max(getattr(found, size).max(initial=0) for size in SIZES) > MAX_DIMENSION:
        _refuse_oversized(products)
    return found


def _refuse_oversized(products: tuple[Product, ...]) -> None:
    for product in products:
        try:
            for size in ("m", "k", "n", "count"):
                whole(size, getattr(product, size))
        except InputError as error:
            raise blamed(product.name, error) from None


def matrices(model: Architecture) -> set[str]:
    """The names by which a checkpoint may give a type."""
    return {product.matrix for product in _products(model, Step(1, 1, 0))}


def typed(model: Architecture, step: Step, types: Types) -> Iterator[tuple[Product, str]]:
    """Each with the type of its B. Layers that store one matrix differently get a row each."""
    experts_only = model.experts and types.weights in EXPERTS_ONLY_TYPES
    types = types._replace(kv=model.kv_type(types.kv))
    for product in _products(model, step):
        if product.op_kind == "state":
            yield product, "BF16"
        elif product.b_holds != "weights":
            yield product, types.of(product.b_holds)
        elif types.weights == CHECKPOINT:
            yield from _as_stored(model, product)
        else:
            yield product, "BF16" if experts_only and product.op_kind != "expert" else types.weights


def _as_stored(model: Architecture, product: Product) -> Iterator[tuple[Product, str]]:
    layers, most = Counter[str](), int(np.max(product.repeat, initial=1))
    for entry in model.checkpoint:
        if entry.matrix == product.matrix:
            layers[entry.type] += min(entry.layers, most - layers.total())
    layers[model.unquantised] += most - layers.total()
    for dtype, repeat in (+layers).items():
        name = product.name if repeat == most else f"{product.name} ({dtype})"
        yield product._replace(name=name, repeat=product.repeat // most * repeat), dtype


def _products(model: Architecture, step: Step) -> Iterator[Product]:
    rows, hidden = step.tokens, model.hidden
    if model.embed_dim:
        yield Product("embedding in", rows, model.embed_dim, hidden, division="whole")
    if model.layers_with_attention:
        yield from (_latent_attention if model.latent else _attention)(model, step)
    yield from _indexer(model, step)
    yield from _recurrent(model, step)
    if model.ffn and (layers := model.layers_with_dense_mlp):
        yield from _mlp(model, "mlp", rows, hidden, model.ffn, layers)
    yield from _experts(model, rows)
    if model.embed_dim:
        yield Product("embedding out", rows, hidden, model.embed_dim, division="whole")
    pooled = model.head_transform and model.head != "lm"
    scored = rows if model.head == "token" or (step.all_logits and not pooled) else step.sequences
    if model.head_transform:
        yield Product("pooler" if pooled else "head transform", scored, hidden, hidden)
    if model.head in _HEADS:
        yield Product(_HEADS[model.head], scored, model.embed_dim or hidden, model.vocab)


def _output(name: str, rows: Values, width: int, hidden: int, layers: int) -> Product:
    """The last GEMM of a block, of which each device holds some rows."""
    return Product(name, rows, width, hidden, layers, division="rows", ends_block=True)


def _attention(model: Architecture, step: Step) -> Iterator[Product]:
    rows, width, layers = step.tokens, model.head_dim, model.layers_with_attention
    queries = 2 * model.heads if model.output_gate else model.heads
    yield Product("qkv", rows, model.hidden, (queries + 2 * model.kv_heads) * width, layers)
    yield from _scores_and_values(model, step, model.kv_heads, width, width)
    yield _output("attention out", rows, model.heads * width, model.hidden, layers)


def _latent_attention(model: Architecture, step: Step) -> Iterator[Product]:
    assert model.latent
    rows, hidden, heads, layers = (
        step.tokens,
        model.hidden,
        model.heads,
        model.layers_with_attention,
    )
    q_rank, kv_rank, value_dim = model.latent.q_rank, model.latent.kv_rank, model.latent.value_dim
    key_dim, cached_dim = (width + model.latent.rope_dim for width in (model.head_dim, kv_rank))
    if q_rank:
        yield Product("q down", rows, hidden, q_rank, layers, division="whole")
    yield Product("q up" if q_rank else "q", rows, q_rank or hidden, heads * key_dim, layers)
    yield Product("kv down", rows, hidden, cached_dim, layers, division="whole")

    def absorbed() -> Iterator[Product]:
        """The halves of "kv up" move to the query and the output, so all heads share the cache."""
        half = Product("", rows, 0, 0, layers, heads, "heads", heads=heads, stored_as="kv up")
        yield half._replace(name="absorb k", k=model.head_dim, n=kv_rank)
        for product in _scores_and_values(model, step, 1, cached_dim, kv_rank):
            yield product._replace(held=0) if product.op_kind == "values" else product
        yield half._replace(name="absorb v", k=kv_rank, n=value_dim)

    def expanded() -> Iterator[Product]:
        """Keys and values are made afresh from the latent cache, for the whole context."""
        context = step.sequences * (step.cached_tokens + step.new_tokens)
        yield Product("kv up", context, kv_rank, heads * (model.head_dim + value_dim), layers)
        for product in _scores_and_values(model, step, heads, key_dim, value_dim):
            yield product._replace(b_new_share=1.0)

    decodes = np.equal(step.new_tokens, 1)
    for applies, products in ((decodes, absorbed), (~decodes, expanded)):
        if applies.any():
            yield from (p._replace(repeat=p.repeat * applies) for p in products())
    yield _output("attention out", rows, heads * value_dim, hidden, layers)


def _scores_and_values(
    model: Architecture, step: Step, kv_heads: int, key_dim: int, value_dim: int
) -> Iterator[Product]:
    """The query heads of a group stack into m, so that K and V are read once per KV head."""
    queries, count = model.heads // kv_heads * step.new_tokens, step.sequences * kv_heads
    context, top_k = step.cached_tokens + step.new_tokens, np.inf
    if model.indexer and np.any(context > model.indexer.top_k):
        top_k = model.indexer.top_k
    windowed = model.window_layers if np.any(context > (model.window or np.inf)) else 0
    reaches = (np.inf, model.layers_with_attention - windowed), (model.window, windowed)
    for window, layers in reaches:
        if not (window and layers):
            continue
        suffix = " (top-k)" if top_k < window else " (window)" if window < np.inf else ""
        kept = np.minimum(step.cached_tokens, window - 1) + step.new_tokens
        # A single query reads only the keys that its indexer picked.
        span = np.where(step.new_tokens == 1, np.minimum(kept, top_k), kept)
        half = _attending(model, step, span, min(window, top_k))._replace(
            m=queries, repeat=layers, count=count, division="heads", heads=kv_heads
        )
        half = half._replace(held=np.ceil(count * kept / span))
        yield half._replace(name=f"attention scores{suffix}", k=key_dim, n=span, op_kind="scores")
        yield half._replace(name=f"attention values{suffix}", k=span, n=value_dim, op_kind="values")


def _attending(model: Architecture, step: Step, span: Values, reach: float) -> Product:
    """A row whose new tokens attend to `span` keys, each looking back over at most `reach`."""
    new, before = step.new_tokens, span - step.new_tokens
    # The first `growing` new tokens see one key more each, and the rest see `reach` keys.
    reach = np.minimum(reach, span)
    growing = np.clip(reach - before, 0, new)
    seen = growing * (before + (growing + 1) / 2) + (new - growing) * reach
    unmasked_share = seen / (new * span) if model.causal_encoder or not model.encoder else 1.0
    new_share = np.where(new == 1, 0.0, new / span)
    return Product("", 0, 0, 0, b_holds="kv", unmasked_share=unmasked_share, b_new_share=new_share)


def _indexer(model: Architecture, step: Step) -> Iterator[Product]:
    if not (index := model.indexer):
        return
    rows, heads, width, layers = step.tokens, index.heads, index.head_dim, index.layers
    source = (model.latent and model.latent.q_rank) or model.hidden
    yield Product("index q", rows, source, heads * width, layers, division="whole")
    yield Product("index k", rows, model.hidden, width, layers, division="whole")
    yield Product("index weights", rows, model.hidden, heads, layers, division="whole")
    context = step.cached_tokens + step.new_tokens
    half = _attending(model, step, context, np.inf)._replace(
        n=context, repeat=layers, division="whole"
    )
    scores = half._replace(name="index scores", m=heads * step.new_tokens, k=width)
    yield scores._replace(count=step.sequences, op_kind="scores")
    total = half._replace(name="index sum", m=1, k=heads, count=rows, b_holds="activations")
    yield total._replace(op_kind="values", held=0, b_new_share=0.0)


def _recurrent(model: Architecture, step: Step) -> Iterator[Product]:
    if not (r := model.recurrent):
        return
    rows, inner = step.tokens, r.heads * r.head_dim
    steps = r.heads if r.kind == "mamba" else 0
    yield Product("recurrent in", rows, model.hidden, r.channels + inner + steps, r.layers)
    if r.kind == "delta":
        yield Product("recurrent gates", rows, model.hidden, 2 * r.heads, r.layers)
    if np.any(resumes := np.greater(step.cached_tokens, 0)):
        # The server has no FP32, so the state counts as twice as many 16-bit numbers.
        depth, count = -(-r.layer_state_bytes // (2 * inner)), step.sequences * r.heads
        state = Product("recurrent state", 1, depth, r.head_dim, r.layers * resumes, count, "heads")
        yield state._replace(heads=r.heads, b_holds="kv", op_kind="state")
    yield _output("recurrent out", rows, inner, model.hidden, r.layers)


def _mlp(
    model: Architecture, name: str, rows: Values, hidden: int, ffn: int, layers: int
) -> Iterator[Product]:
    up, width = ("gate+up", 2 * ffn) if model.gated else ("up", ffn)
    yield Product(f"{name} {up}", rows, hidden, width, layers, stored_as=f"{name} up")
    yield _output(f"{name} down", rows, ffn, hidden, layers)


def _experts(model: Architecture, rows: Values) -> Iterator[Product]:
    if not (experts := model.experts):
        return
    layers, hidden = experts.layers, experts.hidden or model.hidden
    yield Product("router", rows, model.hidden, experts.count, layers, division="whole")
    if experts.hidden:
        yield Product("experts in", rows, model.hidden, hidden, layers, division="whole")
        yield Product("experts out", rows, hidden, model.hidden, layers, division="whole")
    # They share passes, so all are timed as if they had as many rows as the fullest.
    reached = experts_reached(experts.count, experts.per_token, rows)
    routed_rows = rows * experts.per_token
    for half in _mlp(model, "expert", np.ceil(routed_rows / reached), hidden, experts.ffn, layers):
        yield half._replace(
            count=reached, op_kind="expert", routed_rows=routed_rows, held=experts.count
        )
    if experts.shared_ffn:
        # Its output is added to the routed experts' before the devices add theirs.
        shared = _mlp(model, "shared expert", rows, model.hidden, experts.shared_ffn, layers)
        yield from (half._replace(ends_block=False) for half in shared)
    if experts.shared_gate:
        yield Product("shared expert weight", rows, model.hidden, 1, layers, division="whole")
