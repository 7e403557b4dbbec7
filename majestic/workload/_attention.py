"""The operations of each kind of attention."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Values
from majestic.workload._product import Product, output
from majestic.workload.architecture import Architecture, Attention
from majestic.workload.operations import Step


def attention(model: Architecture, step: Step) -> Iterator[Product]:
    for kind in model.attention:
        yield from attend(kind, step, model.is_masked)
    if model.layers_with_attention and not model.attention:
        yield from (_latent_attention if model.latent else _plain_attention)(model, step)
    yield from _indexer(model, step)


def _plain_attention(model: Architecture, step: Step) -> Iterator[Product]:
    rows, width, layers = step.tokens, model.head_dim, model.layers_with_attention
    queries = 2 * model.heads if model.output_gate else model.heads
    yield Product("qkv", rows, model.hidden, (queries + 2 * model.kv_heads) * width, layers)
    yield from _scores_and_values(model, step)
    yield output("attention out", rows, model.heads * width, model.hidden, layers)


def _latent_attention(model: Architecture, step: Step) -> Iterator[Product]:
    assert model.latent
    rows, hidden, heads = step.tokens, model.hidden, model.heads
    layers = model.layers_with_attention
    q_rank, kv_rank, value_dim = model.latent.q_rank, model.latent.kv_rank, model.latent.value_dim
    key_dim, cached_dim = (width + model.latent.rope_dim for width in (model.head_dim, kv_rank))
    if q_rank:
        yield Product("q down", rows, hidden, q_rank, layers, division="whole")
    yield Product("q up" if q_rank else "q", rows, q_rank or hidden, heads * key_dim, layers)
    yield Product("kv down", rows, hidden, cached_dim, layers, division="whole")

    def absorbed() -> Iterator[Product]:
        """Decode: "kv up" is folded into the query and the output, so all heads share one cache."""
        half = Product("", rows, 0, 0, layers, heads, "heads", heads=heads, stored_as="kv up")
        yield half._replace(name="absorb k", k=model.head_dim, n=kv_rank)
        sizes = {"kv_heads": 1, "key_dim": cached_dim, "value_dim": kv_rank}
        yield from _scores_and_values(model, step, **sizes, value_is_key=True)
        yield half._replace(name="absorb v", k=kv_rank, n=value_dim)

    def expanded() -> Iterator[Product]:
        """Prefill: keys and values are rebuilt from the latent cache, for the whole context."""
        context = step.sequences * (step.cached_tokens + step.new_tokens)
        yield Product("kv up", context, kv_rank, heads * (model.head_dim + value_dim), layers)
        for product in _scores_and_values(model, step, key_dim=key_dim, value_dim=value_dim):
            yield product._replace(b_new_share=1.0)

    absorbs = _absorbs(model, step)
    for applies, products in ((absorbs, absorbed), (~absorbs, expanded)):
        if applies.any():
            yield from (p._replace(repeat=p.repeat * applies) for p in products())
    yield output("attention out", rows, heads * value_dim, hidden, layers)


def _absorbs(model: Architecture, step: Step) -> NDArray[np.bool_]:
    """Whether the absorbed form takes fewer MACs than the expanded one, which a whole prompt takes.

    Absorbing spares "kv up" for each cached token, and widens each pair of a query and a key.
    """
    assert model.latent
    kv_rank, head_width = model.latent.kv_rank, model.head_dim + model.latent.value_dim
    keys = step.cached_tokens + step.new_tokens
    if model.indexer:
        keys = np.minimum(keys, model.indexer.top_k)
    spared_macs = np.multiply(step.cached_tokens, float(kv_rank * head_width))
    added_macs = np.multiply(step.new_tokens, float(2 * kv_rank - head_width)) * keys
    is_cheaper = np.greater(step.cached_tokens, 0) & (added_macs < spared_macs)
    return np.asarray(np.equal(step.new_tokens, 1) | is_cheaper)


def own_attention(model: Architecture, layers: int, **changes: Any) -> Attention:
    """With the model's sizes. Not validated: an oversized GEMM is refused later, by its name."""
    sizes: dict[str, Any] = {"heads": model.heads, "kv_heads": model.kv_heads}
    sizes |= {"key_dim": model.head_dim, "value_dim": model.head_dim}
    return Attention.model_construct(layers=layers, **sizes | changes)


def _scores_and_values(model: Architecture, step: Step, **sizes: Any) -> Iterator[Product]:
    """Layers with a window get rows of their own only if the context is longer than the window."""
    context, top_k = step.cached_tokens + step.new_tokens, None
    if model.indexer and np.any(context > model.indexer.top_k):
        top_k = model.indexer.top_k
    windowed = model.window_layers if np.any(context > (model.window or np.inf)) else 0
    for window, layers in (None, model.layers_with_attention - windowed), (model.window, windowed):
        if layers:
            label = "top-k" if top_k and top_k < (window or np.inf) else "window" if window else ""
            kind = own_attention(model, layers, label=label, window=window, top_k=top_k, **sizes)
            yield from attend(kind, step, model.is_masked)


def attend(kind: Attention, step: Step, is_masked: bool) -> Iterator[Product]:
    """The query heads of a group stack into m, so that K and V are read once per KV head."""
    window, picked = kind.window or np.inf, (kind.top_k or np.inf) * kind.stride
    kept = np.minimum(step.cached_tokens, window - 1) + step.new_tokens
    # Each query reads only the keys that its indexer picked, which may all differ.
    span = np.minimum(kept, step.new_tokens * picked)
    if not np.any(has_keys := span >= kind.stride):
        return
    keys, count = np.maximum(span // kind.stride, 1), step.sequences * kind.kv_heads
    suffix = f" ({kind.label})" if kind.label else ""
    scores = Product(
        f"attention scores{suffix}",
        m=kind.heads // kind.kv_heads * step.new_tokens,
        k=kind.key_dim,
        n=keys,
        repeat=kind.layers * has_keys,
        count=count,
        division="heads" if kind.value_dim else "whole",
        heads=kind.kv_heads,
        b_holds="kv",
        op_kind="scores",
        unmasked_share=_unmasked_share(step, span, min(window, picked)) if is_masked else 1.0,
        b_new_share=np.where(step.new_tokens == 1, 0.0, step.new_tokens / kept),
        held=np.ceil(count * kept / span * (kind.layers_with_cache / kind.layers)),
    )
    yield scores
    if kind.value_dim:
        values = scores._replace(name=f"attention values{suffix}", k=keys, n=kind.value_dim)
        yield values._replace(op_kind="values", held=0 if kind.value_is_key else scores.held)


def _unmasked_share(step: Step, span: Values, reach: float) -> Values:
    """For `span` keys, of which each new token sees at most `reach`."""
    new, before = step.new_tokens, span - step.new_tokens
    # The first `growing` new tokens see one key more each, and the rest see `reach` keys.
    reach = np.minimum(reach, span)
    growing = np.clip(reach - before, 0, new)
    seen = growing * (before + (growing + 1) / 2) + (new - growing) * reach
    return seen / (new * span)


def _indexer(model: Architecture, step: Step) -> Iterator[Product]:
    if not (index := model.indexer):
        return
    rows, heads, width, layers = step.tokens, index.heads, index.head_dim, index.layers
    source = (model.latent and model.latent.q_rank) or model.hidden
    yield Product("index q", rows, source, heads * width, layers, division="whole")
    yield Product("index k", rows, model.hidden, width, layers, division="whole")
    yield Product("index weights", rows, model.hidden, heads, layers, division="whole")
    kind = own_attention(model, layers, heads=heads, kv_heads=1, key_dim=width, value_dim=0)
    for scores in attend(kind, step, model.is_masked):
        yield scores._replace(name="index scores")
        total = scores._replace(name="index sum", m=1, k=heads, count=rows, b_holds="activations")
        yield total._replace(op_kind="values", held=0, b_new_share=0.0)
