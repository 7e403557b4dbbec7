"""`estimate` and `best_tiling`. Their keyword arguments are the declared inputs."""

from collections.abc import Callable, Collection, Mapping
from inspect import Parameter, signature
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from majestic.server.design import checked_design
from majestic.server.hardware import Hardware
from majestic.server.inputs import INPUT_SETTINGS, INPUTS, Inputs, holding_split
from majestic.server.result import Estimate
from majestic.server.search import require_room, search

Function = TypeVar("Function", bound=Callable[..., Any])

_FOUND = ("tile_m", "tile_n", "tile_k")
_SEARCH_INPUTS = tuple(name for name in (*INPUTS, "allow_split") if name not in _FOUND)


def _with_keywords(names: Collection[str]) -> Callable[[Function], Function]:
    """List `**inputs` one by one in the signature and the docstring, for `help` and editors."""

    def spelled_out(function: Function) -> Function:
        declared = signature(function)
        m, k, n, hardware, _ = declared.parameters.values()
        keywords = [name for name in names if name not in declared.parameters]
        inputs = [
            Parameter(x, Parameter.KEYWORD_ONLY, default=getattr(Inputs, x)) for x in keywords
        ]
        vars(function)["__signature__"] = declared.replace(parameters=[m, k, n, *inputs, hardware])
        lines = [f"        {name}: {INPUT_SETTINGS[name].help}.\n" for name in keywords]
        function.__doc__ = f"{function.__doc__}\n    Args:\n{''.join(lines)}"
        return function

    return spelled_out


def _refuse_unknown(inputs: Mapping[str, Any], names: Collection[str]) -> None:
    for name in inputs.keys() - names:
        raise TypeError(f"Got an unexpected keyword argument {name!r}")


@_with_keywords(INPUTS)
def estimate(
    m: ArrayLike, k: ArrayLike, n: ArrayLike, *, hardware: Hardware | None = None, **inputs: Any
) -> Estimate:
    """Time A[m×k] × B[k×n] on the Majestic server. Every input broadcasts as numpy does.

    The defaults are those of the vendor's calculator. A tiling that overflows SRAM still gets its
    time, with `fits` false. `hardware` holds what-ifs on the server's figures, and the rate table.

    Raises:
        InputError: naming the field and value that cannot be used.
    """
    _refuse_unknown(inputs, INPUTS)
    return Estimate(checked_design(hardware, m=m, k=k, n=n, **inputs))


@_with_keywords(_SEARCH_INPUTS)
def best_tiling(
    m: ArrayLike, k: ArrayLike, n: ArrayLike, *, hardware: Hardware | None = None, **inputs: Any
) -> Estimate:
    """The fastest tiling that fits in SRAM; among equals, the one that needs the least of it.

    Tile sides run over multiples of 128, and `tile_k` over all of K and the multiples of 64 below
    it. The search chooses `split_k` too, unless you give one, or ask for the vendor's schedule with
    `allow_split=False`. The arguments broadcast as those of `estimate` do.

    Raises:
        InputError: on bad input, or where nothing fits, saying how much SRAM would do.
    """
    _refuse_unknown(inputs, _SEARCH_INPUTS)
    step = getattr(hardware, "tile_step", Hardware.tile_step)
    inputs = holding_split(inputs)
    design = checked_design(hardware, m=m, k=k, n=n, tile_m=step, tile_n=step, **inputs)
    require_room(design)
    return search(design)
