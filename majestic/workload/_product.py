"""One row of a transformer's operations. Every size may be an array: a step's counts broadcast."""

from typing import NamedTuple

from majestic.core.checks import Values


class Product(NamedTuple):
    """A row of `Operations` before its limits are checked, so that any model can be counted."""

    name: str
    m: Values
    k: Values
    n: Values
    repeat: Values = 1
    count: Values = 1
    division: str = "columns"
    ends_block: bool = False
    heads: int = 1
    b_holds: str = "weights"
    op_kind: str = "gemm"
    unmasked_share: Values = 1.0
    b_new_share: Values = 0.0
    routed_rows: Values = 0
    held: Values | None = None
    """How many B matrices memory holds for each repeat, if that is not `count`."""
    stored_as: str = ""
    """The name of its weights in `Architecture.checkpoint`, where that is not its own."""

    @property
    def matrix(self) -> str:
        return self.stored_as or self.name

    @property
    def matrices_held(self) -> Values:
        return self.count if self.held is None else self.held

    def only_where(self, applies: Values) -> "Product":
        """The row, which runs only in the steps to which it `applies`."""
        return self._replace(repeat=self.repeat * applies)


def output(name: str, *, m: Values, k: int, n: int, repeat: int) -> Product:
    """The last GEMM of a block. Its B is split among devices by rows, so an all-reduce follows."""
    return Product(name, m=m, k=k, n=n, repeat=repeat, division="rows", ends_block=True)
