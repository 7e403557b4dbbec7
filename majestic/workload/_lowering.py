"""From a transformer to its GEMMs. Matrices that share an input are fused, as servers run them."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from majestic.workload.gemm import ONE_MORE_ROW, Gemm

if TYPE_CHECKING:
    from majestic.workload.model import Model

CHECKPOINT = "checkpoint"

_HEADS = {"lm": "lm head", "sequence": "classifier", "token": "classifier"}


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
    b_holds: str = "weights"
    suffix: str = ""

    @property
    def matrix(self) -> str:
        """The name of its weights in `Model.checkpoint`."""
        return "kv up" if self.name.startswith("absorb") else self.name.replace("gate+up", "up")


def gemms(model: "Model", step: Step) -> tuple[Gemm, ...]:
    return tuple(
        Gemm(
            p.name + p.suffix, p.m, p.k, p.n, p.copies, p.repeat, step.activations, dtype, p.b_holds
        )
        for p, dtype in _typed(model, step)
    )


def params_by_type(model: "Model", rows: int, weights: str = "BF16") -> Counter[str]:
    """The weights that `rows` tokens read between them."""
    found: Counter[str] = Counter()
    for p, dtype in _typed(model, Step(batch=rows, weights=weights)):
        if p.b_holds == "weights":
            found[dtype] += p.k * p.n * p.copies * p.repeat
    return found


def matrices(model: "Model") -> set[str]:
    return {product.matrix for product in _products(model, Step())}


def attention_layers(model: "Model") -> int:
    if model.attention_layers is not None:
        return model.attention_layers
    return model.layers - (model.recurrent.layers if model.recurrent else 0)


def dense_layers(model: "Model") -> int:
    if model.dense_layers is not None:
        return model.dense_layers
    return model.layers - (model.experts.layers if model.experts else 0)


def spans(model: "Model", tokens: int) -> list[tuple[int, int]]:
    """(Tokens in the cache, layers with that many), for a context of `tokens`."""
    windowed = model.window_layers if tokens > (model.window or tokens) else 0
    both = (tokens, attention_layers(model) - windowed), (model.window or 0, windowed)
    return [(span, layers) for span, layers in both if layers]


def _typed(model: "Model", step: Step) -> Iterator[tuple[_Product, str]]:
    """Each with the type of its B. Layers that store one matrix differently get a row each."""
    for product in _products(model, step):
        dtype: str = getattr(step, product.b_holds)
        if dtype != CHECKPOINT:
            yield product, dtype
            continue
        layers: Counter[str] = Counter()
        for entry in model.checkpoint:
            if entry.matrix == product.matrix:
                layers[entry.type] += min(entry.layers, product.repeat - layers.total())
        layers[model.unquantised] += product.repeat - layers.total()
        for dtype, repeat in (+layers).items():
            name = product.name if repeat == product.repeat else f"{product.name} ({dtype})"
            yield product._replace(name=name, repeat=repeat), dtype


def _products(model: "Model", step: Step) -> Iterator[_Product]:
    rows, hidden = step.rows, model.hidden
    if model.embed_dim:
        yield _Product("embedding in", rows, model.embed_dim, hidden)
    if attention_layers(model):
        yield from (_latent_attention if model.latent else _attention)(model, step)
    yield from _indexer(model, step)
    yield from _recurrent(model, rows)
    if model.ffn and (layers := dense_layers(model)):
        yield from _mlp(model, "mlp", rows, hidden, model.ffn, layers)
    yield from _experts(model, rows)
    if model.embed_dim:
        yield _Product("embedding out", rows, hidden, model.embed_dim)
    pooled = model.head_transform and model.head != "lm"
    scored = rows if model.head == "token" or (step.all_logits and not pooled) else step.batch
    if model.head_transform:
        yield _Product("pooler" if pooled else "head transform", scored, hidden, hidden)
    if model.head in _HEADS:
        yield _Product(_HEADS[model.head], scored, model.embed_dim or hidden, model.vocab)


def _attention(model: "Model", step: Step) -> Iterator[_Product]:
    rows, width, layers = step.rows, model.head_dim, attention_layers(model)
    queries = 2 * model.heads if model.output_gate else model.heads
    yield _Product("qkv", rows, model.hidden, (queries + 2 * model.kv_heads) * width, layers)
    yield from _scores_and_values(model, step, model.kv_heads, width, width)
    yield _Product("attention out", rows, model.heads * width, model.hidden, layers)


def _latent_attention(model: "Model", step: Step) -> Iterator[_Product]:
    assert model.latent
    rows, hidden, heads, layers = step.rows, model.hidden, model.heads, attention_layers(model)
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
    seen = spans(model, step.tokens) if step.decode else [(step.tokens, attention_layers(model))]
    for span, layers in seen:
        suffix = " (window)" if span < step.tokens else ""
        if step.decode and model.indexer and model.indexer.top_k < span:
            span, suffix = model.indexer.top_k, " (top-k)"
        yield _Product("attention scores", queries, key_dim, span, layers, count, "kv", suffix)
        yield _Product("attention values", queries, span, value_dim, layers, count, "kv", suffix)


def _indexer(model: "Model", step: Step) -> Iterator[_Product]:
    if not (index := model.indexer):
        return
    rows, heads, width, layers = step.rows, index.heads, index.head_dim, index.layers
    source = (model.latent and model.latent.q_rank) or model.hidden
    yield _Product("index q", rows, source, heads * width, layers)
    yield _Product("index k", rows, model.hidden, width, layers)
    yield _Product("index weights", rows, model.hidden, heads, layers)
    queries = heads * rows // step.batch
    yield _Product("index scores", queries, width, step.tokens, layers, step.batch, "kv")
    yield _Product("index sum", 1, heads, step.tokens, layers, rows, "activations")


def _recurrent(model: "Model", rows: int) -> Iterator[_Product]:
    if not (r := model.recurrent):
        return
    inner = r.heads * r.head_dim
    steps = r.heads if r.kind == "mamba" else 0
    yield _Product("recurrent in", rows, model.hidden, r.channels + inner + steps, r.layers)
    if r.kind == "delta":
        yield _Product("recurrent gates", rows, model.hidden, 2 * r.heads, r.layers)
    yield _Product("recurrent out", rows, inner, model.hidden, r.layers)


def _mlp(
    model: "Model", name: str, rows: int, hidden: int, ffn: int, layers: int, count: int = 1
) -> Iterator[_Product]:
    up, width = ("gate+up", 2 * ffn) if model.gated else ("up", ffn)
    yield _Product(f"{name} {up}", rows, hidden, width, layers, count)
    yield _Product(f"{name} down", rows, ffn, hidden, layers, count)


def _experts(model: "Model", rows: int) -> Iterator[_Product]:
    if not (experts := model.experts):
        return
    layers, hidden = experts.layers, experts.hidden or model.hidden
    yield _Product("router", rows, model.hidden, experts.count, layers)
    if experts.hidden:
        yield _Product("experts in", rows, model.hidden, hidden, layers)
        yield _Product("experts out", rows, hidden, model.hidden, layers)
    assignments = rows * experts.per_token
    reached = min(assignments, experts.count)
    each, fuller = divmod(assignments, reached)
    yield from _mlp(model, "expert", each, hidden, experts.ffn, layers, reached - fuller)
    if fuller:
        more = _mlp(model, "expert", each + 1, hidden, experts.ffn, layers, fuller)
        yield from (product._replace(suffix=ONE_MORE_ROW) for product in more)
    if experts.shared_ffn:
        yield from _mlp(model, "shared expert", rows, model.hidden, experts.shared_ffn, layers)
    if experts.shared_gate:
        yield _Product("shared expert weight", rows, model.hidden, 1, layers)
