"""The names that a checkpoint gives a model's matrices, and the patterns that pick among them."""

import re
import time
from collections.abc import Iterator
from itertools import combinations

from pydantic_core import SchemaValidator, core_schema

from majestic.core.checks import InputError
from majestic.workload.importers._blocks import Blocks

MAX_NAMES = 200_000
MAX_PATTERNS = 2000
MAX_PATTERN_CHARACTERS = 100_000
MAX_MATCHING_S = 1.0

_ROOTS = ("model", "language_model.model", "model.language_model", "backbone")

# For each part of a layer: its modules' parents, and the modules behind each of its GEMMs. Routers
# and the like are absent, since every format leaves them in 16 bits.
_MODULES = {
    "attention": (
        "self_attn mixer",
        {
            "qkv": "q_proj qkv_proj",
            "q": "q_proj",
            "k": "k_proj",
            "kv": "k_proj wkv",
            "q down": "q_a_proj wq_a",
            "q up": "q_b_proj wq_b",
            "kv down": "kv_a_proj_with_mqa",
            "kv up": "kv_b_proj",
            "heads down": "wo_a",
            "attention gate": "g_proj",
            "linear attention": "linear_attn",
            "attention out": "o_proj wo_b",
        },
    ),
    "indexed": ("self_attn.indexer", {"index q": "wq_b", "index k": "wk"}),
    "recurrent": (
        "linear_attn mixer",
        {
            "recurrent in": "in_proj in_proj_qkv in_proj_qkvz",
            "recurrent gates": "in_proj_a in_proj_ba",
            "output gate": "g_proj",
            "recurrent out": "out_proj",
        },
    ),
    "dense": (
        "{mlp}",
        {
            "mlp up": "up_proj gate_up_proj c_fc",
            "mlp down": "down_proj c_proj",
            "linear mlp": "linear_mlp",
        },
    ),
    "sparse": (
        "{mlp}",
        {
            "expert up": "experts.0.up_proj experts.0.w3 experts.gate_up_proj",
            "expert down": "experts.0.down_proj experts.0.w2 experts.down_proj",
            "experts in": "fc1_latent_proj",
            "experts out": "fc2_latent_proj",
            "shared expert up": "shared_expert.up_proj shared_experts.up_proj",
            "shared expert down": "shared_expert.down_proj shared_experts.down_proj",
        },
    ),
}

# The model types whose layers name their modules otherwise.
_OTHER_NAMES = re.compile("opt|gpt2|gpt_neox|falcon|RefinedWeb.*|phi|.*berta?|vit|t5|whisper")
_OUTSIDE_LAYERS = re.compile("^Linear$|lm_head|[Ee]mbed|proj_out|classifier|pooler")
_CLASS = re.compile(r"[A-Z]\w+")


def unknown_names(built: Blocks, patterns: list[str]) -> list[str]:
    """The patterns that may pick matrices by a name which `modules` does not give: a class, say."""
    knows_layers = not _OTHER_NAMES.fullmatch(built.config.kind)
    doubtful = filter(_CLASS.fullmatch, patterns) if knows_layers else patterns
    return [pattern for pattern in doubtful if not _OUTSIDE_LAYERS.search(pattern)]


def modules(built: Blocks, matrices: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each matrix of each layer, with the names that a checkpoint may give it."""
    family = built.config.family
    for part, (usual, leaves) in _MODULES.items():
        parents = family.modules.get(part, usual.format(mlp=family.mlp)).split()
        for matrix in matrices:
            kind, _, label = matrix.replace("gate+up", "up").removesuffix(")").partition(" (")
            if kind not in leaves:
                continue
            paths = [f"{parent}.{leaf}" for parent in parents for leaf in leaves[kind].split()]
            for layer in built.labelled.get(label, getattr(built.layout, part)):
                yield matrix, [f"{root}.layers.{layer}.{path}" for root in _ROOTS for path in paths]


def check_limits(patterns: list[str]) -> None:
    wild = [pattern for pattern in patterns if _is_wild(pattern)]
    for found, most, things in (
        (len(patterns), MAX_NAMES, "names of modules"),
        (len(wild), MAX_PATTERNS, "patterns"),
        (sum(map(len, wild)), MAX_PATTERN_CHARACTERS, "characters of patterns"),
    ):
        if found > most:
            raise InputError(f"The quantisation lists {found:,} {things}; the limit is {most:,}")


def _is_wild(pattern: str) -> bool:
    return "*" in pattern or pattern.startswith("re:")


class MatchingTime:
    """Limits the CPU time that one file's patterns take, since their length does not bound it."""

    spent_s = 0.0

    def spend(self, since_s: float) -> None:
        self.spent_s += time.thread_time() - since_s
        if self.spent_s > MAX_MATCHING_S:
            raise InputError(
                f"The quantisation's patterns take over the limit of {MAX_MATCHING_S:g} s to match"
            )


class Matcher:
    """A pattern is `Linear` for all, a `re:` expression, or whole parts of a name with `*`."""

    def __init__(self, patterns: list[str], budget: MatchingTime) -> None:
        self._plain = {p.removesuffix(".weight") for p in patterns if not _is_wild(p)}
        wild = dict.fromkeys(filter(_is_wild, patterns))
        expressions = [_expression(pattern) for pattern in wild]
        self._budget, start_s = budget, time.thread_time()
        # Pydantic's engine never backtracks, so no single name can take long.
        self._engine = SchemaValidator(
            core_schema.str_schema(pattern="|".join(expressions) or "^$")
        )
        budget.spend(start_s)

    def matches(self, names: list[str]) -> bool:
        if "Linear" in self._plain:
            return True
        start_s = time.thread_time()
        is_found = any(map(self._engine.isinstance_python, names))
        self._budget.spend(start_s)
        return is_found or (bool(self._plain) and not self._plain.isdisjoint(_sub_paths(names)))


def _expression(pattern: str) -> str:
    """The pattern as a regex to search with. Outer wildcards are dropped, as they are very slow."""
    if pattern.startswith("re:"):
        floating = re.fullmatch(r"re:\.\*([^|?+*{][^|]*)", pattern)
        return f"(?:{floating[1]})" if floating else f"^(?:{pattern[3:]})"
    start = "" if pattern.startswith("*") else r"(?:^|\.)"
    end = "" if pattern.endswith("*") else r"(?:$|\.)"
    return start + re.escape(pattern.strip("*")).replace(r"\*", ".*") + end


def _sub_paths(names: list[str]) -> Iterator[str]:
    for name in names:
        parts = name.split(".")
        yield from (".".join(parts[i:j]) for i, j in combinations(range(len(parts) + 1), 2))
