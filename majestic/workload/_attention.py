"""The operations of each kind of attention."""

from collections.abc import Iterator

import numpy as np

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
    yield from _scores_and_values(model, step, model.kv_heads, width, width)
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
        for product in _scores_and_values(model, step, 1, cached_dim, kv_rank):
            yield product._replace(held=0) if product.op_kind == "values" else product
        yield half._replace(name="absorb v", k=kv_rank, n=value_dim)

    def expanded() -> Iterator[Product]:
        """Prefill: keys and values are rebuilt from the latent cache, for the whole context."""
        context = step.sequences * (step.cached_tokens + step.new_tokens)
        yield Product("kv up", context, kv_rank, heads * (model.head_dim + value_dim), layers)
        for product in _scores_and_values(model, step, heads, key_dim, value_dim):
            yield product._replace(b_new_share=1.0)

    decodes = np.equal(step.new_tokens, 1)
    for applies, products in ((decodes, absorbed), (~decodes, expanded)):
        if applies.any():
            yield from (p._replace(repeat=p.repeat * applies) for p in products())
    yield output("attention out", rows, heads * value_dim, hidden, layers)


def _scores_and_values(
    model: Architecture, step: Step, kv_heads: int, key_dim: int, value_dim: int
) -> Iterator[Product]:
    """Layers with a window get rows of their own only if the context is longer than the window."""
    context, top_k = step.cached_tokens + step.new_tokens, None
    if model.indexer and np.any(context > model.indexer.top_k):
        top_k = model.indexer.top_k
    windowed = model.window_layers if np.any(context > (model.window or np.inf)) else 0
    for window, layers in (None, model.layers_with_attention - windowed), (model.window, windowed):
        if layers:
            label = "top-k" if top_k and top_k < (window or np.inf) else "window" if window else ""
            # Not validated: a size past the limit is refused later, by the name of its GEMM.
            kind = Attention.model_construct(
                label=label,
                layers=layers,
                heads=model.heads,
                kv_heads=kv_heads,
                key_dim=key_dim,
                value_dim=value_dim,
                window=window,
                top_k=top_k,
            )
            yield from attend(kind, step, model.is_masked)


def attend(kind: Attention, step: Step, is_masked: bool) -> Iterator[Product]:
    """The query heads of a group stack into m, so that K and V are read once per KV head."""
    window, picked = kind.window or np.inf, (kind.top_k or np.inf) * kind.stride
    kept = np.minimum(step.cached_tokens, window - 1) + step.new_tokens
    # A single query reads only the keys that its indexer picked.
    span = np.where(step.new_tokens == 1, np.minimum(kept, picked), kept)
    if not np.any(has_keys := span >= kind.stride):
        return
    keys, count = np.maximum(span // kind.stride, 1), step.sequences * kind.kv_heads
    half = _attention_row(step, span, min(window, picked), is_masked)._replace(
        m=kind.heads // kind.kv_heads * step.new_tokens,
        repeat=kind.layers * has_keys,
        count=count,
        division="heads" if kind.value_dim else "whole",
        heads=kind.kv_heads,
        held=np.ceil(count * kept / span * (kind.layers_with_cache / kind.layers)),
    )
    suffix = f" ({kind.label})" if kind.label else ""
    yield half._replace(name=f"attention scores{suffix}", k=kind.key_dim, n=keys, op_kind="scores")
    if kind.value_dim:
        half = half._replace(held=0) if kind.value_is_key else half
        yield half._replace(
            name=f"attention values{suffix}", k=keys, n=kind.value_dim, op_kind="values"
        )


def _attention_row(step: Step, span: Values, reach: float, is_masked: bool) -> Product:
    """A row, still without sizes, for `span` keys of which each new token sees at most `reach`."""
    new, before = step.new_tokens, span - step.new_tokens
    # The first `growing` new tokens see one key more each, and the rest see `reach` keys.
    reach = np.minimum(reach, span)
    growing = np.clip(reach - before, 0, new)
    seen = growing * (before + (growing + 1) / 2) + (new - growing) * reach
    unmasked_share = seen / (new * span) if is_masked else 1.0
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
    half = _attention_row(step, context, np.inf, model.is_masked)._replace(
        n=context, repeat=layers, division="whole"
    )
    scores = half._replace(name="index scores", m=heads * step.new_tokens, k=width)
    yield scores._replace(count=step.sequences, op_kind="scores")
    total = half._replace(name="index sum", m=1, k=heads, count=rows, b_holds="activations")
    yield total._replace(op_kind="values", held=0, b_new_share=0.0)
