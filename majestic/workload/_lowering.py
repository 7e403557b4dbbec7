"""From a transformer to its GEMMs. Matrices that share an input are fused, as servers run them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from majestic.workload._gemm import Gemm

if TYPE_CHECKING:
    from majestic.workload._model import Model


class Step(NamedTuple):
    """One forward pass."""

    decode: bool = False
    batch: int = 1
    tokens: int = 1
    all_logits: bool = False
    weights: str = "BF16"
    activations: str = "BF16"
    kv: str = "BF16"

    @property
    def rows(self) -> int:
        """The tokens that pass through the layers."""
        return self.batch if self.decode else self.batch * self.tokens


class _Product(NamedTuple):
    """A GEMM before its limits are checked, so that any model's weights can be counted."""

    name: str
    m: int
    k: int
    n: int
    repeat: int = 1
    copies: int = 1
    b_is_kv: bool = False


def gemms(model: "Model", step: Step) -> tuple[Gemm, ...]:
    return tuple(
        Gemm(name, m, k, n, count, repeat, step.activations, step.kv if b_is_kv else step.weights)
        for name, m, k, n, repeat, count, b_is_kv in _products(model, step)
    )


def params_touched(model: "Model", rows: int) -> int:
    """The weights that `rows` tokens read between them."""
    products = _products(model, Step(batch=rows))
    return sum(p.k * p.n * p.copies * p.repeat for p in products if not p.b_is_kv)


def dense_layers(model: "Model") -> int:
    return model.layers - (model.experts.layers if model.experts else 0)


def spans(model: "Model", tokens: int) -> list[tuple[int, int]]:
    """(Tokens in view, layers with that view), for a context of `tokens`."""
    if model.window is None or tokens <= model.window:
        return [(tokens, model.layers)]
    both = (tokens, model.layers - model.window_layers), (model.window, model.window_layers)
    return [(span, layers) for span, layers in both if layers]


def _products(model: "Model", step: Step) -> Iterator[_Product]:
    rows, hidden = step.rows, model.hidden
    if model.embed_dim:
        yield _Product("embedding in", rows, model.embed_dim, hidden)
    yield from (_latent_attention if model.latent else _attention)(model, step)
    if model.ffn and (layers := dense_layers(model)):
        yield from _mlp(model, "mlp", rows, model.ffn, layers)
    yield from _experts(model, rows)
    if model.embed_dim:
        yield _Product("embedding out", rows, hidden, model.embed_dim)
    scored = rows if step.all_logits else step.batch
    if model.head_transform:
        yield _Product("head transform", scored, hidden, hidden)
    yield _Product("lm head", scored, model.embed_dim or hidden, model.vocab)


def _attention(model: "Model", step: Step) -> Iterator[_Product]:
    rows, width, layers = step.rows, model.head_dim, model.layers
    yield _Product("qkv", rows, model.hidden, (model.heads + 2 * model.kv_heads) * width, layers)
    yield from _scores_and_values(model, step, model.kv_heads, width, width)
    yield _Product("attention out", rows, model.heads * width, model.hidden, layers)


def _latent_attention(model: "Model", step: Step) -> Iterator[_Product]:
    assert model.latent
    rows, hidden, heads, layers = step.rows, model.hidden, model.heads, model.layers
    q_rank, kv_rank, value_dim = model.latent.q_rank, model.latent.kv_rank, model.latent.value_dim
    key_dim, cached_dim = (width + model.latent.rope_dim for width in (model.head_dim, kv_rank))
    if q_rank:
        yield _Product("q down", rows, hidden, q_rank, layers)
    yield _Product("q up" if q_rank else "q", rows, q_rank or hidden, heads * key_dim, layers)
    yield _Product("kv down", rows, hidden, cached_dim, layers)
    if step.decode:
        # The two halves of "kv up" move to the query and the output, so all heads share the cache.
        yield _Product("absorb k", rows, model.head_dim, kv_rank, layers, heads)
        yield from _scores_and_values(model, step, 1, cached_dim, kv_rank)
        yield _Product("absorb v", rows, kv_rank, value_dim, layers, heads)
    else:
        yield _Product("kv up", rows, kv_rank, heads * (model.head_dim + value_dim), layers)
        yield from _scores_and_values(model, step, heads, key_dim, value_dim)
    yield _Product("attention out", rows, heads * value_dim, hidden, layers)


def _scores_and_values(
    model: "Model", step: Step, kv_heads: int, key_dim: int, value_dim: int
) -> Iterator[_Product]:
    """The query heads of a group stack into m, so that K and V are read once per KV head."""
    queries = model.heads // kv_heads * (1 if step.decode else step.tokens)
    count = step.batch * kv_heads
    # Prefill forms the whole score matrix and masks it, so a window saves nothing there.
    for span, layers in spans(model, step.tokens) if step.decode else [(step.tokens, model.layers)]:
        suffix = " (window)" if span < step.tokens else ""
        yield _Product(f"attention scores{suffix}", queries, key_dim, span, layers, count, True)
        yield _Product(f"attention values{suffix}", queries, span, value_dim, layers, count, True)


def _mlp(
    model: "Model", name: str, rows: int, ffn: int, layers: int, count: int = 1, suffix: str = ""
) -> Iterator[_Product]:
    up, width = ("gate+up", 2 * ffn) if model.gated else ("up", ffn)
    yield _Product(f"{name} {up}{suffix}", rows, model.hidden, width, layers, count)
    yield _Product(f"{name} down{suffix}", rows, ffn, model.hidden, layers, count)


def _experts(model: "Model", rows: int) -> Iterator[_Product]:
    if not (experts := model.experts):
        return
    yield _Product("router", rows, model.hidden, experts.count, experts.layers)
    assignments = rows * experts.per_token
    reached = min(assignments, experts.count)
    each, fuller = divmod(assignments, reached)
    yield from _mlp(model, "expert", each, experts.ffn, experts.layers, reached - fuller)
    if fuller:
        yield from _mlp(model, "expert", each + 1, experts.ffn, experts.layers, fuller, " (+1 row)")
    if experts.shared_ffn:
        yield from _mlp(model, "shared expert", rows, experts.shared_ffn, experts.layers)
