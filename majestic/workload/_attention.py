"""The operations of each kind of attention."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Values
from majestic.workload._product import Product, output
from majestic.workload.architecture import Architecture, Attention, Latent
from majestic.workload.operations import Step


def attention(model: Architecture, step: Step) -> Iterator[Product]:
    if model.attention:
        for kind in model.attention:  # Their weights are among the model's projections.
            yield from attend(kind, step, is_masked=model.is_masked)
    elif model.layers_with_attention and model.latent:
        yield from _latent_attention(model, model.latent, step)
    elif model.layers_with_attention:
        yield from _plain_attention(model, step)
    if model.index_attention:
        yield from _indexer(model, model.index_attention, step)


def _plain_attention(model: Architecture, step: Step) -> Iterator[Product]:
    layers = model.layers_with_attention
    query_heads = 2 * model.heads if model.output_gate else model.heads
    width = (query_heads + 2 * model.kv_heads) * model.head_dim
    yield Product("qkv", m=step.tokens, k=model.hidden, n=width, repeat=layers)
    for kind in _told_apart(model.layer_attention, step):
        yield from attend(kind, step, is_masked=model.is_masked)
    inner = model.heads * model.head_dim
    yield output("attention out", m=step.tokens, k=inner, n=model.hidden, repeat=layers)


def _latent_attention(model: Architecture, latent: Latent, step: Step) -> Iterator[Product]:
    rows, hidden, layers = step.tokens, model.hidden, model.layers_with_attention
    query_width = model.heads * (model.head_dim + latent.rope_dim)
    if latent.q_rank:
        yield Product("q down", m=rows, k=hidden, n=latent.q_rank, repeat=layers, division="whole")
        yield Product("q up", m=rows, k=latent.q_rank, n=query_width, repeat=layers)
    else:
        yield Product("q", m=rows, k=hidden, n=query_width, repeat=layers)
    cached_dim = latent.kv_rank + latent.rope_dim
    yield Product("kv down", m=rows, k=hidden, n=cached_dim, repeat=layers, division="whole")

    absorbs = _absorbs(model, latent, step)
    if absorbs.any():
        yield from (product.only_where(absorbs) for product in _absorbed(model, latent, step))
    if not absorbs.all():
        yield from (product.only_where(~absorbs) for product in _expanded(model, latent, step))
    inner = model.heads * latent.value_dim
    yield output("attention out", m=rows, k=inner, n=hidden, repeat=layers)


def _absorbs(model: Architecture, latent: Latent, step: Step) -> NDArray[np.bool_]:
    """Whether the absorbed form takes fewer MACs than the expanded one, which a whole prompt takes.

    Absorbing spares "kv up" for each cached token, and widens each pair of a query and a key.
    """
    head_width = float(model.head_dim + latent.value_dim)
    keys = step.cached_tokens + step.new_tokens
    if model.indexer:
        keys = np.minimum(keys, model.indexer.top_k)
    spared_macs = step.cached_tokens * head_width * latent.kv_rank
    added_macs = step.new_tokens * (2 * latent.kv_rank - head_width) * keys
    is_cheaper = np.greater(step.cached_tokens, 0) & (added_macs < spared_macs)
    return np.asarray(np.equal(step.new_tokens, 1) | is_cheaper)


def _absorbed(model: Architecture, latent: Latent, step: Step) -> Iterator[Product]:
    """With "kv up" folded into the query and the output, all heads attend to the cache itself."""
    absorb_k = Product(
        "absorb k",
        m=step.tokens,
        k=model.head_dim,
        n=latent.kv_rank,
        repeat=model.layers_with_attention,
        count=model.heads,
        division="heads",
        heads=model.heads,
        stored_as="kv up",
    )
    yield absorb_k
    for kind in _told_apart(model.layer_attention, step):
        yield from attend(kind, step, is_masked=model.is_masked)
    yield absorb_k._replace(name="absorb v", k=latent.kv_rank, n=latent.value_dim)


def _expanded(model: Architecture, latent: Latent, step: Step) -> Iterator[Product]:
    """Each head's keys and values are rebuilt from the cache, for the whole context."""
    yield Product(
        "kv up",
        m=step.sequences * (step.cached_tokens + step.new_tokens),
        k=latent.kv_rank,
        n=model.heads * (model.head_dim + latent.value_dim),
        repeat=model.layers_with_attention,
    )
    rebuilt = {
        "kv_heads": model.heads,
        "key_dim": model.head_dim + latent.rope_dim,
        "value_dim": latent.value_dim,
        "value_is_key": False,
    }
    for kind in _told_apart(model.layer_attention, step):
        for product in attend(kind.model_copy(update=rebuilt), step, is_masked=model.is_masked):
            yield product._replace(b_new_share=1.0)


def _told_apart(kinds: Sequence[Attention], step: Step) -> Iterator[Attention]:
    """For kinds that differ only in reach: a limit gets its own rows once the context passes it."""
    longest = np.max(step.cached_tokens + step.new_tokens, initial=0)
    layers_by_reach: dict[tuple[int | None, int | None], int] = {}
    for kind in kinds:
        window = kind.window if kind.window and longest > kind.window else None
        top_k = kind.top_k if kind.top_k and longest > kind.top_k else None
        layers_by_reach[window, top_k] = layers_by_reach.get((window, top_k), 0) + kind.layers
    for (window, top_k), layers in layers_by_reach.items():
        label = "window" if window else ""
        if top_k and top_k < (window or np.inf):
            label = "top-k"
        changes = {"label": label, "layers": layers, "window": window, "top_k": top_k}
        yield kinds[0].model_copy(update=changes)


def attend(kind: Attention, step: Step, *, is_masked: bool) -> Iterator[Product]:
    """The query heads of a group stack into m, so that K and V are read once per KV head."""
    window = kind.window or np.inf
    picked_tokens = (kind.top_k or np.inf) * kind.stride
    kept_tokens = np.minimum(step.cached_tokens, window - 1) + step.new_tokens
    # Each query reads only the keys that its indexer picked, which may all differ.
    read_tokens = np.minimum(kept_tokens, step.new_tokens * picked_tokens)
    has_keys = read_tokens >= kind.stride
    if not np.any(has_keys):
        return
    keys = np.maximum(read_tokens // kind.stride, 1)
    count = step.sequences * kind.kv_heads
    unmasked_share: Values = 1.0
    if is_masked:
        unmasked_share = _unmasked_share(step, read_tokens, reach=min(window, picked_tokens))
    owning_share = kind.layers_with_cache / kind.layers
    suffix = f" ({kind.label})" if kind.label else ""
    scores = Product(
        f"attention scores{suffix}",
        m=kind.heads // kind.kv_heads * step.new_tokens,
        k=kind.key_dim,
        n=keys,
        repeat=kind.layers * has_keys,
        count=count,
        division="whole" if kind.is_indexer else "heads",
        heads=kind.kv_heads,
        b_holds="kv",
        op_kind="scores",
        unmasked_share=unmasked_share,
        b_new_share=np.where(step.new_tokens == 1, 0.0, step.new_tokens / kept_tokens),
        held=np.ceil(count * kept_tokens / read_tokens * owning_share),
    )
    yield scores
    if not kind.is_indexer:
        yield scores._replace(
            name=f"attention values{suffix}",
            k=keys,
            n=kind.value_dim,
            op_kind="values",
            held=0 if kind.value_is_key else scores.held,
        )


def _unmasked_share(step: Step, keys: Values, reach: float) -> Values:
    """Of so many keys, of which each new token sees at most `reach`."""
    new, before = step.new_tokens, keys - step.new_tokens
    # The first `growing` new tokens see one key more each, and the rest see `reach` keys.
    reach = np.minimum(reach, keys)
    growing = np.clip(reach - before, 0, new)
    seen = growing * (before + (growing + 1) / 2) + (new - growing) * reach
    return seen / (new * keys)


def _indexer(model: Architecture, kind: Attention, step: Step) -> Iterator[Product]:
    query_source = (model.latent and model.latent.q_rank) or model.hidden
    for name, k, n in (
        ("index q", query_source, kind.heads * kind.key_dim),
        ("index k", model.hidden, kind.key_dim),
        ("index weights", model.hidden, kind.heads),
    ):
        yield Product(name, m=step.tokens, k=k, n=n, repeat=kind.layers, division="whole")
    for scores in attend(kind, step, is_masked=model.is_masked):
        yield scores._replace(name="index scores")
        yield scores._replace(
            name="index sum",
            m=1,
            k=kind.heads,
            count=step.tokens,
            b_holds="activations",
            op_kind="values",
            held=0,
            b_new_share=0.0,
        )
