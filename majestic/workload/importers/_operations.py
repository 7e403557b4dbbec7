"""What graphs, traces and logs share: attention, routed experts, and weights used again."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from majestic.core.checks import shown
from majestic.workload.gemm import WARNING, Gemm
from majestic.workload.importers._file import listed
from majestic.workload.routing import experts_reached

_WORTH_A_WARNING = 0.01
"""The share of all weights."""


@dataclass(frozen=True, kw_only=True)
class FusedAttention:
    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    key_dim: int
    value_dim: int
    before: int = -1
    """How many keys before its own place a query sees; a negative number is all."""
    after: int = -1
    """How many after it: 0 is a causal mask."""
    offset: int | None = None
    """The first query's place among the keys. None puts the queries last."""
    new_keys: int | None = None
    """How many of the keys this step adds to a cache. None where there is no cache."""

    @property
    def unmasked_share(self) -> float:
        offset = self.keys - self.queries if self.offset is None else self.offset
        seen = self._pairs(offset + self.after if self.after >= 0 else self.keys)
        if self.before >= 0:
            seen -= self._pairs(offset - self.before - 1)
        return max(seen, 1) / (self.queries * self.keys)

    def _pairs(self, lead: int) -> int:
        """The pairs of query i and key j with j ≤ i + `lead`: a triangle, cut at both edges."""
        sides = (lead + self.queries, lead, lead + self.queries - self.keys, lead - self.keys)
        a, b, c, d = (max(side, 0) * (side + 1) // 2 for side in sides)
        return a - b - c + d

    def gemms(self, name: str, type_a: str | None, type_b: str | None) -> list[Gemm]:
        """The query heads of a group stack into m, so that K and V are read once per KV head."""
        if 0 in (self.batch, self.queries, self.keys):
            return []
        m, count = self.heads // self.kv_heads * self.queries, self.batch * self.kv_heads
        halves = {"scores": (self.key_dim, self.keys), "values": (self.keys, self.value_dim)}
        return [
            Gemm(
                f"{name} {half}",
                m=m,
                k=k,
                n=n,
                count=count,
                type_a=type_a,
                type_b=type_b,
                b_holds="activations" if self.new_keys is None else "kv",
                op_kind=half,
                unmasked_share=self.unmasked_share,
                b_new_share=min((self.new_keys or 0) / self.keys, 1.0),
            )
            for half, (k, n) in halves.items()
        ]


def routed(one_expert: Gemm, experts: int, per_token: int) -> Gemm:
    """Turn the GEMM of all tokens by one expert into that of the tokens routed among them all."""
    rows = one_expert.m * per_token
    reached = min(int(experts_reached(experts, per_token, one_expert.m)), rows)
    return replace(
        one_expert,
        m=-(-rows // reached),
        count=reached,
        op_kind="expert",
        b_matrices=experts,
        routed_rows=rows,
    )


def matrices_held(gemm: Gemm) -> float:
    """How many B matrices memory holds for this row."""
    return gemm.b_matrices or gemm.count * gemm.repeat


def held_elements(gemm: Gemm) -> float:
    return matrices_held(gemm) * gemm.k * gemm.n


def batched_b_holds(k: int, n: int) -> str:
    """Outside attention. Weights are the slower guess, but no layer's weights are mere vectors."""
    return "activations" if 1 in (k, n) else "weights"


def with_batched_b_guessed(gemms: Sequence[Gemm], batched: Collection[str]) -> list[Gemm]:
    """For rows in no order. A self-attention's halves still show, by their square of scores."""
    shapes = {(gemm.m, gemm.k, gemm.n) for gemm in gemms if gemm.name in batched}

    def guessed(gemm: Gemm) -> Gemm:
        if gemm.m in (gemm.k, gemm.n) and (gemm.m, gemm.n, gemm.k) in shapes:
            return replace(gemm, b_holds="activations")
        return replace(gemm, b_holds=batched_b_holds(gemm.k, gemm.n))

    return [guessed(gemm) if gemm.name in batched else gemm for gemm in gemms]


def lm_head(uses: Mapping[tuple[int, int], int]) -> tuple[int, int] | None:
    """From the calls of each k × n: the widest weights, if they are by far the least used."""
    if len(uses) < 2:
        return None
    head = max(uses, key=lambda shape: (shape[1], shape[0]))
    fewest = min(calls for shape, calls in uses.items() if shape != head)
    return head if uses[head] <= fewest / 2 else None


def passes_note(kind_of_file: str, passes: int) -> str:
    return (
        f"The {kind_of_file} holds {passes:,} passes. The time is of them all, and weights count "
        "once"
    )


def guessed_weights(gemms: Iterable[Gemm], batched: Collection[str]) -> Iterator[str]:
    """A warning, where the rows named in `batched` are enough of the weights to matter."""
    weights = [gemm for gemm in gemms if gemm.b_holds == "weights"]
    guessed = [gemm for gemm in weights if gemm.name in batched]
    share = sum(map(held_elements, guessed)) / (sum(map(held_elements, weights)) or 1)
    if share > _WORTH_A_WARNING:
        yield (
            f"{WARNING}the file does not say what the B of a batched product holds, so "
            f"{share:.0%} of the weights are assumed: {listed([shown(g.name) for g in guessed])}. "
            "If those are activations, the time is too long: edit what those rows' B holds"
        )


def with_b_share(gemm: Gemm, share: float) -> Gemm:
    """The row holding only `share` of its matrices, because other rows use them too."""
    return gemm if share >= 1 else replace(gemm, b_matrices=matrices_held(gemm) * share)
