"""From a transformer to its operations. Matrices with one input are fused, as engines do.

Every size may be an array, since a step's counts broadcast.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from majestic.core.checks import MAX_DIMENSION, InputError, Values, whole
from majestic.core.dtypes import TYPES
from majestic.workload._attention import attend, attention
from majestic.workload._product import Product, output
from majestic.workload.architecture import (
    LM_HEAD,
    Architecture,
    Attention,
    Experts,
    Recurrent,
    Source,
)
from majestic.workload.gemm import B_HOLDS, OP_KINDS, SIZES, gemm_error
from majestic.workload.operations import CHECKPOINT, DIVISIONS, Operations, Step, Types
from majestic.workload.routing import experts_reached

EXPERTS_ONLY_TYPES = ("INT4", "MXFP4")
"""Checkpoints of sparse models in these types leave all but the routed experts in BF16."""

ONE_TOKEN = Step(sequences=1, new_tokens=1, cached_tokens=0)
"""Its rows tell which weights a model has."""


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

    found = Operations(
        name=np.array([p.name for p in products], dtype=object),
        m=by_step(p.m for p in products),
        k=by_step(p.k for p in products),
        n=by_step(p.n for p in products),
        count=by_step(p.count for p in products),
        repeat=by_step(p.repeat for p in products),
        unmasked_share=by_step(p.unmasked_share for p in products),
        b_new_share=by_step(p.b_new_share for p in products),
        routed_rows=by_step(p.routed_rows for p in products),
        type_a=np.full(len(products), TYPES.index(types.activations)),
        type_b=np.array([TYPES.index(dtype) for dtype in types_b]),
        a_is_open=np.ones(len(products), bool),
        b_holds=positions("b_holds", B_HOLDS),
        op_kind=positions("op_kind", OP_KINDS),
        b_matrices=by_step(p.matrices_held * p.repeat for p in products),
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
    return list(dict.fromkeys(product.matrix for product in _products(model, ONE_TOKEN)))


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
        elif experts_only and product.op_kind != "expert":
            yield product, "BF16"
        else:
            yield product, types.weights


def _as_stored(model: Architecture, product: Product) -> Iterator[tuple[Product, str]]:
    all_layers = int(np.max(product.repeat, initial=1))
    layers_by_type = Counter[str]()
    for entry in model.checkpoint:
        if entry.matrix == product.matrix:
            layers_by_type[entry.type] += min(entry.layers, all_layers - layers_by_type.total())
    layers_by_type[model.unquantised] += all_layers - layers_by_type.total()
    for dtype, layers in layers_by_type.items():
        if layers:
            name = product.name if layers == all_layers else f"{product.name} ({dtype})"
            yield product._replace(name=name, repeat=product.repeat // all_layers * layers), dtype


def _products(model: Architecture, step: Step) -> Iterator[Product]:
    if model.source:
        yield from _source(model, model.source, step)
        step = _decoder_step(model, model.source, step)
    rows, hidden = step.tokens, model.hidden
    if image := model.image:
        patches = step.sequences * image.patches
        yield Product(
            "patch embedding", m=patches, k=image.patch_values, n=hidden, division="whole"
        )
    if model.embed_dim:
        yield Product("embedding in", m=rows, k=model.embed_dim, n=hidden, division="whole")
    for projection in model.projections:
        yield Product(
            projection.name,
            m=rows,
            k=projection.k,
            n=projection.n,
            repeat=projection.layers,
            count=projection.count,
            division=projection.division,
            ends_block=projection.division == "rows",
            heads=projection.count,
        )
    yield from attention(model, step)
    if model.recurrent:
        yield from _recurrent(model.recurrent, hidden, step)
    if model.ffn and (layers := model.layers_with_dense_mlp):
        yield from _mlp(model, "mlp", rows=rows, hidden=hidden, ffn=model.ffn, layers=layers)
    if model.experts:
        yield from _experts(model, model.experts, rows)
    if model.embed_dim:
        yield Product("embedding out", m=rows, k=hidden, n=model.embed_dim, division="whole")
    yield from _head(model, step)


def _head(model: Architecture, step: Step) -> Iterator[Product]:
    is_pooled = model.head_transform and model.head != "lm"
    rows = step.sequences
    if model.head == "token" or (step.all_logits and not is_pooled and not model.image):
        rows = step.tokens
    if model.head_transform:
        name = "pooler" if is_pooled else "head transform"
        yield Product(name, m=rows, k=model.hidden, n=model.hidden)
    if model.head != "none":
        name = LM_HEAD if model.head == "lm" else "classifier"
        yield Product(name, m=rows, k=model.embed_dim or model.hidden, n=model.vocab)


def _decoder_step(model: Architecture, source: Source, step: Step) -> Step:
    """Where the prompt goes to the encoder, the decoder starts with a single token."""
    keeps_tokens = source.positions or step.all_logits or model.encoder
    return step if keeps_tokens else step._replace(new_tokens=1)


def _source(model: Architecture, source: Source, step: Step) -> Iterator[Product]:
    """The encoder, which runs only while nothing is cached, and the decoder's attention to it."""
    hidden, inner, layers = model.hidden, model.heads * model.head_dim, model.layers
    length = source.positions or (step.cached_tokens + step.new_tokens)
    starts = np.equal(step.cached_tokens, 0)
    if np.any(starts):
        encoding = Step(step.sequences, new_tokens=length, cached_tokens=0)
        yield from (product.only_where(starts) for product in _encoder(model, source, encoding))

    step = _decoder_step(model, source, step)
    yield Product("q (cross)", m=step.tokens, k=hidden, n=inner, repeat=layers)
    # Every query sees all the encoder's keys, as the last token of a decode would.
    last_token = Step(step.sequences, new_tokens=1, cached_tokens=length - 1)
    for product in attend(_ungrouped(model, layers, label="cross"), last_token, is_masked=False):
        yield product._replace(m=step.new_tokens, b_new_share=1.0 * starts)
    yield output("attention out (cross)", m=step.tokens, k=inner, n=hidden, repeat=layers)


def _encoder(model: Architecture, source: Source, step: Step) -> Iterator[Product]:
    rows, hidden, inner = step.tokens, model.hidden, model.heads * model.head_dim
    if source.mel_bins:
        yield Product(
            "convolution 1", m=2 * rows, k=3 * source.mel_bins, n=hidden, division="whole"
        )
        yield Product("convolution 2", m=rows, k=3 * hidden, n=hidden, division="whole")
    for product in (
        Product("qkv", m=rows, k=hidden, n=3 * inner, repeat=source.layers),
        *attend(_ungrouped(model, source.layers), step, is_masked=False),
        output("attention out", m=rows, k=inner, n=hidden, repeat=source.layers),
        *_mlp(model, "mlp", rows=rows, hidden=hidden, ffn=source.ffn, layers=source.layers),
    ):
        yield product._replace(name=f"{product.name} (encoder)", stored_as="")
    yield Product("kv (cross)", m=rows, k=hidden, n=2 * inner, repeat=model.layers)


def _ungrouped(model: Architecture, layers: int, label: str = "") -> Attention:
    """Attention in which each of the model's heads has keys of its own."""
    return Attention(
        label=label,
        layers=layers,
        heads=model.heads,
        kv_heads=model.heads,
        key_dim=model.head_dim,
        value_dim=model.head_dim,
    )


def _recurrent(recurrent: Recurrent, hidden: int, step: Step) -> Iterator[Product]:
    rows, heads, layers = step.tokens, recurrent.heads, recurrent.layers
    inner = heads * recurrent.head_dim
    gates = {"delta": inner, "mamba": inner + heads, "kimi": 0}[recurrent.kind]
    yield Product("recurrent in", m=rows, k=hidden, n=recurrent.channels + gates, repeat=layers)
    if recurrent.kind == "delta":
        yield Product("recurrent gates", m=rows, k=hidden, n=2 * heads, repeat=layers)
    resumes = np.greater(step.cached_tokens, 0)
    if np.any(resumes):
        yield Product(
            "recurrent state",
            m=1,
            # The server has no FP32, so the state counts as twice as many 16-bit numbers.
            k=math.ceil(recurrent.layer_state_bytes / (2 * inner)),
            n=recurrent.head_dim,
            repeat=layers * resumes,
            count=step.sequences * heads,
            division="heads",
            heads=heads,
            b_holds="kv",
            op_kind="state",
        )
    yield output("recurrent out", m=rows, k=inner, n=hidden, repeat=layers)


def _mlp(
    model: Architecture, name: str, *, rows: Values, hidden: int, ffn: int, layers: int
) -> Iterator[Product]:
    up = f"{name} up"
    if model.gated:
        yield Product(f"{name} gate+up", m=rows, k=hidden, n=2 * ffn, repeat=layers, stored_as=up)
    else:
        yield Product(up, m=rows, k=hidden, n=ffn, repeat=layers)
    yield output(f"{name} down", m=rows, k=ffn, n=hidden, repeat=layers)


def _experts(model: Architecture, experts: Experts, rows: Values) -> Iterator[Product]:
    layers, hidden = experts.layers, model.hidden

    def undivided(name: str, k: int, n: int) -> Product:
        return Product(name, m=rows, k=k, n=n, repeat=layers, division="whole")

    yield undivided("router", k=hidden, n=experts.count)
    if experts.hidden:
        yield undivided("experts in", k=hidden, n=experts.hidden)
        yield undivided("experts out", k=experts.hidden, n=hidden)
    # The experts run together, so each is timed with as many rows as the fullest.
    reached = experts_reached(experts.count, experts.per_token, rows)
    routed_rows = rows * experts.per_token
    for half in _mlp(
        model,
        "expert",
        rows=np.ceil(routed_rows / reached),
        hidden=experts.hidden or hidden,
        ffn=experts.ffn,
        layers=layers,
    ):
        yield half._replace(
            count=reached, op_kind="expert", routed_rows=routed_rows, held=experts.count
        )
    if ffn := experts.shared_ffn:
        # Its output joins the routed experts' first, so it needs no all-reduce of its own.
        for half in _mlp(model, "shared expert", rows=rows, hidden=hidden, ffn=ffn, layers=layers):
            yield half._replace(ends_block=False)
    if experts.shared_gate:
        yield undivided("shared expert weight", k=hidden, n=1)
