"""The size of a trace's weights and caches, inferred from shapes, since it names no tensor.

Within one pass of a model, each call has matrices of its own. Later passes use them again.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby, pairwise

from majestic.workload.gemm import Gemm
from majestic.workload.importers._operations import held_elements, lm_head, with_b_share
from majestic.workload.importers._trace_events import Call
from majestic.workload.importers._trace_operators import Operator

_Held = Counter[Hashable]


def pool(gemm: Gemm) -> Hashable:
    """A key shared by GEMMs that may have one B: weights transposed or not, or a growing cache."""
    if gemm.op_kind in ("scores", "values"):
        head_width = gemm.k if gemm.op_kind == "scores" else gemm.n
        return gemm.op_kind, head_width, gemm.type_b
    return gemm.b_holds, min(gemm.k, gemm.n), max(gemm.k, gemm.n), gemm.type_b


def elements(
    forward: list[Call], step_starts_us: list[float], replayed: list[Operator]
) -> tuple[_Held, int]:
    """The elements of each pool, and the number of passes, from forward calls in time order.

    `replayed` are the calls of one round of CUDA graphs, if the trace replays any.
    """
    tables = [call.operator.table_elements for call in forward]
    largest_table = max(tables, default=0)
    graph = _weights(replayed)
    most, passes = _Held(), 0
    for _, calls in groupby(forward, lambda call: bisect_right(step_starts_us, call.start_us)):
        # Passes with other shapes of weights, as an encoder's and a decoder's, are other models.
        models: defaultdict[frozenset[Hashable], _Held] = defaultdict(Counter)
        for operators, times in _passes([call.operator for call in calls], largest_table, graph):
            used = _used(operators, times)
            model = frozenset(map(pool, _weights(operators)))
            _keep_larger(models[model], used)
            if used:
                passes += times
        step = _Held()
        for used in models.values():
            step.update(used)
        _keep_larger(most, step)
    return most, passes


def held_once(rows: list[Gemm], pools: _Held) -> list[Gemm]:
    """Share each pool's matrices among the rows that use them, so that they count once."""
    keys = [None if gemm.b_holds == "activations" else pool(gemm) for gemm in rows]
    used: dict[Hashable, float] = defaultdict(float)
    for key, gemm in zip(keys, rows, strict=True):
        used[key] += held_elements(gemm)
    return [
        with_b_share(gemm, pools[key] / used[key]) if key in pools else gemm
        for key, gemm in zip(keys, rows, strict=True)
    ]


def _keep_larger(most: _Held, other: _Held) -> None:
    """Counter's `|=` would cost the size of `most` each time."""
    for key, count in other.items():
        most[key] = max(most[key], count)


def _used(operators: list[Operator], times: int) -> _Held:
    used = _Held()
    for operator, calls in Counter(operators).items():
        for gemm in operator.gemms or ():
            used[pool(gemm)] += round(held_elements(gemm) * calls)
    return Counter({key: -(-count // times) for key, count in used.items()})


def _weights(operators: Sequence[Operator]) -> list[Gemm]:
    """Those that tell passes apart. A batched B may be an activation, whose shape varies."""
    plain = (operator for operator in operators if not operator.is_batched)
    return [g for operator in plain for g in operator.gemms or () if g.b_holds == "weights"]


def _passes(
    operators: list[Operator], largest_table: int, graph: list[Gemm]
) -> Iterator[tuple[list[Operator], int]]:
    """Runs of calls, and how many passes each is. The surest sign comes first."""
    edges = (
        _at_inputs(operators, largest_table)
        or _after_lm_heads(operators)
        or _at_replays(operators, graph)
    )
    if not edges:
        yield operators, _repeats(operators)
    for start, end in pairwise([0, *edges]):
        yield operators[start:end], 1


def _at_inputs(operators: list[Operator], largest_table: int) -> list[int]:
    """A pass starts from tokens or from an image."""
    first = operators[0]
    starts = []
    if largest_table:
        starts = [i for i, each in enumerate(operators) if each.table_elements == largest_table]
    elif first.reads_image and first.gemms:
        stem = pool(first.gemms[0])
        images = ((i, each.gemms) for i, each in enumerate(operators) if each.reads_image)
        starts = [i for i, gemms in images if gemms and pool(gemms[0]) == stem]
    return [*starts, len(operators)] if starts else []


def _after_lm_heads(operators: list[Operator]) -> list[int]:
    uses = Counter((gemm.k, gemm.n) for gemm in _weights(operators))
    head = lm_head(uses)
    if not head or uses[head] == 1:
        return []
    shapes = ({(gemm.k, gemm.n) for gemm in each.gemms or ()} for each in operators)
    return [end for end, each in enumerate(shapes, start=1) if head in each]


def _at_replays(operators: list[Operator], graph: list[Gemm]) -> list[int]:
    """A graph's weights recur once a pass, whether it is replayed or its calls run eagerly."""
    if not graph:
        return []
    placed = [(i, gemm) for i, each in enumerate(operators) for gemm in _weights([each])]
    if len(graph) > len(placed):
        return []
    spelled = _spelled([*graph, *(gemm for _, gemm in placed)])
    word, text = spelled[: len(graph)], spelled[len(graph) :]
    found = []
    place = text.find(word)
    while place >= 0:
        found.append(place)
        place = text.find(word, place + len(word))
    if not found:
        return []
    # Whatever came before the graph in the first pass does so in each.
    lead_in, *later = found
    callers = [caller for caller, _ in placed]
    return [*(callers[place - lead_in] for place in later), len(operators)]


def _spelled(weights: list[Gemm]) -> str:
    """A letter for each shape, so that a sequence of them can be searched as text."""
    letters: dict[Hashable, str] = {}
    return "".join(letters.setdefault((g.k, g.n), chr(len(letters))) for g in weights)


def _repeats(operators: list[Operator]) -> int:
    """How often one sequence of shapes recurs, unless it may be a stack of like layers."""
    weights = _weights(operators)
    text = _spelled(weights)
    period = (text + text).find(text, 1)  # The least rotation that gives the same text.
    if period < 2:
        return 1
    first, last = weights[0], weights[period - 1]
    if next(each for each in operators if _weights([each])).is_convolution:
        # Layers can stack if the output has the input's channels, of which k is a multiple.
        may_stack = first.k * first.count % last.n == 0
    else:
        may_stack = _may_be_a_layer(weights[:period])
    return 1 if may_stack else len(text) // period


def _may_be_a_layer(weights: list[Gemm]) -> bool:
    """A layer gives back the width that it takes, though not always with its last counted GEMM.

    That may be a router's, or the trace may start in the middle of the layer.
    """
    first, last = weights[0], weights[-1]
    is_chain = all(before.n == after.k for before, after in pairwise(weights))
    if is_chain and not any(gemm.k != gemm.n == first.k for gemm in weights):
        return last.n == first.k  # A plain MLP, which hides nothing.
    if last.n in (first.k, 2 * first.k):  # A gated MLP widens to twice what it then narrows.
        return True
    return any(gemm.n == first.k for gemm in weights) and not _ends_in_a_head(weights)


def _ends_in_a_head(weights: list[Gemm]) -> bool:
    """Whether the last is used once, and follows whole layers: attention and an MLP each."""
    *body, last = weights
    uses = Counter((gemm.k, gemm.n) for gemm in body)
    if (last.k, last.n) in uses or len(uses) < 3:
        return False
    follows_a_stack = min(uses.values()) > 1
    follows_an_mlp = body[-1].k > body[-1].n == last.k
    return follows_a_stack or (follows_an_mlp and last.n > max(gemm.n for gemm in body))
