"""From a transformer to its operations. Matrices with one input are fused, as engines do.

Every size may be an array, since a step's counts broadcast.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from majestic.core.checks import MAX_DIMENSION, InputError, Values, whole
from majestic.core.dtypes import TYPES
from majestic.workload._attention import attend, attention, own_attention
from majestic.workload._product import Product, output
from majestic.workload.architecture import LM_HEAD, Architecture
from majestic.workload.gemm import B_HOLDS, OP_KINDS, SIZES, gemm_error
from majestic.workload.operations import CHECKPOINT, DIVISIONS, Operations, Step, Types
from majestic.workload.routing import experts_reached

EXPERTS_ONLY_TYPES = ("INT4", "MXFP4")
"""Checkpoints of sparse models in these types leave all but the routed experts in BF16."""

_HEADS = {"lm": LM_HEAD, "sequence": "classifier", "token": "classifier"}


def operations(model: Architecture, step: Step, types: Types) -> Operations:
    sequences, new_tokens, cached_tokens = (np.asarray(x, dtype=float) for x in step[:3])
    if model.image:
        new_tokens = np.full_like(new_tokens, model.image.tokens)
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
            raise gemm_error(product.name, error) from None


def matrices(model: Architecture) -> list[str]:
    """The names of the model's matrices, as `Architecture.checkpoint` refers to them."""
    return list(dict.fromkeys(product.matrix for product in _products(model, Step(1, 1, 0))))


def typed(model: Architecture, step: Step, types: Types) -> Iterator[tuple[Product, str]]:
    """Each product with the type of its B. A matrix stored in two types gets two rows."""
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
    if model.source:
        yield from _source(model, step)
        step = _decoder_step(model, step)
    rows, hidden = step.tokens, model.hidden
    if image := model.image:
        patches = step.sequences * image.patches
        yield Product("patch embedding", patches, image.patch_values, hidden, division="whole")
    if model.embed_dim:
        yield Product("embedding in", rows, model.embed_dim, hidden, division="whole")
    for p in model.projections:
        sizes = rows, p.k, p.n, p.layers, p.count
        yield Product(p.name, *sizes, p.division, ends_block=p.division == "rows", heads=p.count)
    yield from attention(model, step)
    yield from _recurrent(model, step)
    if model.ffn and (layers := model.layers_with_dense_mlp):
        yield from _mlp(model, "mlp", rows, hidden, model.ffn, layers)
    yield from _experts(model, rows)
    if model.embed_dim:
        yield Product("embedding out", rows, hidden, model.embed_dim, division="whole")
    pooled = model.head_transform and model.head != "lm"
    scores_all = model.head == "token" or (step.all_logits and not (pooled or model.image))
    scored = rows if scores_all else step.sequences
    if model.head_transform:
        yield Product("pooler" if pooled else "head transform", scored, hidden, hidden)
    if model.head in _HEADS:
        yield Product(_HEADS[model.head], scored, model.embed_dim or hidden, model.vocab)


def _decoder_step(model: Architecture, step: Step) -> Step:
    """Where the prompt goes to the encoder, the decoder starts with a single token."""
    assert model.source
    keeps_tokens = model.source.positions or step.all_logits or model.encoder
    return step if keeps_tokens else step._replace(new_tokens=1)


def _source(model: Architecture, step: Step) -> Iterator[Product]:
    """The encoder, which runs only while nothing is cached, and the decoder's attention to it."""
    assert model.source
    source, hidden, layers = model.source, model.hidden, model.layers
    length = source.positions or step.cached_tokens + step.new_tokens
    rows, inner = step.sequences * length, model.heads * model.head_dim

    def encoder() -> Iterator[Product]:
        if source.mel_bins:
            yield Product("convolution 1", 2 * rows, 3 * source.mel_bins, hidden, division="whole")
            yield Product("convolution 2", rows, 3 * hidden, hidden, division="whole")
        kind = own_attention(model, source.layers, kv_heads=model.heads)
        for p in (
            Product("qkv", rows, hidden, 3 * inner, source.layers),
            *attend(kind, Step(step.sequences, length, 0), is_masked=False),
            output("attention out", rows, inner, hidden, source.layers),
            *_mlp(model, "mlp", rows, hidden, source.ffn, source.layers),
        ):
            yield p._replace(name=f"{p.name} (encoder)", stored_as="")
        yield Product("kv (cross)", rows, hidden, 2 * inner, layers)

    if np.any(starts := np.equal(step.cached_tokens, 0)):
        yield from (p._replace(repeat=p.repeat * starts) for p in encoder())
    step = _decoder_step(model, step)
    yield Product("q (cross)", step.tokens, hidden, inner, layers)
    kind = own_attention(model, layers, label="cross", kv_heads=model.heads)
    for p in attend(kind, Step(step.sequences, 1, length - 1), is_masked=False):
        yield p._replace(m=step.new_tokens, b_new_share=1.0 * starts)
    yield output("attention out (cross)", step.tokens, inner, hidden, layers)


def _recurrent(model: Architecture, step: Step) -> Iterator[Product]:
    if not (r := model.recurrent):
        return
    rows, inner = step.tokens, r.heads * r.head_dim
    gates = {"delta": inner, "mamba": inner + r.heads, "kimi": 0}[r.kind]
    yield Product("recurrent in", rows, model.hidden, r.channels + gates, r.layers)
    if r.kind == "delta":
        yield Product("recurrent gates", rows, model.hidden, 2 * r.heads, r.layers)
    if np.any(resumes := np.greater(step.cached_tokens, 0)):
        # The server has no FP32, so the state counts as twice as many 16-bit numbers.
        depth, count = -(-r.layer_state_bytes // (2 * inner)), step.sequences * r.heads
        state = Product("recurrent state", 1, depth, r.head_dim, r.layers * resumes, count, "heads")
        yield state._replace(heads=r.heads, b_holds="kv", op_kind="state")
    yield output("recurrent out", rows, inner, model.hidden, r.layers)


def _mlp(
    model: Architecture, name: str, rows: Values, hidden: int, ffn: int, layers: int
) -> Iterator[Product]:
    up, width = ("gate+up", 2 * ffn) if model.gated else ("up", ffn)
    yield Product(f"{name} {up}", rows, hidden, width, layers, stored_as=f"{name} up")
    yield output(f"{name} down", rows, ffn, hidden, layers)


def _experts(model: Architecture, rows: Values) -> Iterator[Product]:
    if not (experts := model.experts):
        return
    layers, hidden = experts.layers, experts.hidden or model.hidden
    yield Product("router", rows, model.hidden, experts.count, layers, division="whole")
    if experts.hidden:
        yield Product("experts in", rows, model.hidden, hidden, layers, division="whole")
        yield Product("experts out", rows, hidden, model.hidden, layers, division="whole")
    # The experts run together, so each is timed with as many rows as the fullest.
    reached = experts_reached(experts.count, experts.per_token, rows)
    routed_rows = rows * experts.per_token
    for half in _mlp(model, "expert", np.ceil(routed_rows / reached), hidden, experts.ffn, layers):
        yield half._replace(
            count=reached, op_kind="expert", routed_rows=routed_rows, held=experts.count
        )
    if experts.shared_ffn:
        # Its output joins the routed experts' first, so it needs no all-reduce of its own.
        shared = _mlp(model, "shared expert", rows, model.hidden, experts.shared_ffn, layers)
        yield from (half._replace(ends_block=False) for half in shared)
    if experts.shared_gate:
        yield Product("shared expert weight", rows, model.hidden, 1, layers, division="whole")
