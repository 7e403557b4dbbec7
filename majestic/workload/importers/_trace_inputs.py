"""The inputs of one call, as the profiler records them."""

import json
from typing import Any, NamedTuple

from majestic.core.dtypes import named
from majestic.workload.gemm import Gemm


class OperatorInputs(NamedTuple):
    name: str
    """The operator's, without its namespace."""
    dims: list[Any]
    types: list[Any]
    values: list[Any]

    def type(self, position: int) -> str | None:
        return named(self.type_text(position))

    def type_text(self, position: int) -> str:
        return "".join(map(str, self.types[position : position + 1]))

    def value(self, position: int, default: Any = None) -> Any:
        """A scalar or a list of them. Older profilers record none."""
        text = "".join(self.values[position : position + 1])
        return json.loads(text.lower()) if text else default

    def gemm(self, sizes: tuple[int, ...], *, a: int, b: int, **fields: Any) -> list[Gemm]:
        """`sizes` are m, k, n and count; `a` and `b` the operands' positions."""
        if 0 in sizes:
            return []
        m, k, n, count = sizes
        fields = {"name": self.name, "type_a": self.type(a), "type_b": self.type(b)} | fields
        return [Gemm(m=m, k=k, n=n, count=count, **fields)]
