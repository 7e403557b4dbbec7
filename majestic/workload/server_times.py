"""Some work's times on the server, with the totals that only the server's model can give."""

import numpy as np

from majestic.core.checks import Values, spread
from majestic.core.lazy import cached_property
from majestic.server import Estimate
from majestic.server.design import Design
from majestic.server.equations import TERMS
from majestic.server.parts import PARTS
from majestic.server.result import design_of
from majestic.workload.evaluation import Progress, Times, evaluate
from majestic.workload.on_server import ServerMachine
from majestic.workload.operations import Operations


class ServerTimes(Times[Estimate]):
    """Each total is a scalar, or an array shaped as the what-ifs."""

    @classmethod
    def of(
        cls, operations: Operations, machine: ServerMachine, progress: Progress | None = None
    ) -> "ServerTimes":
        times = evaluate(operations, machine, progress)
        return cls(operations, machine, times.rows, times.between)

    @cached_property
    def term_ns(self) -> dict[str, Values]:
        return {name: self._total(term.attribute) for name, term in TERMS.items()}

    @cached_property
    def part_ns(self) -> dict[str, Values]:
        """As `term_ns`, with the transfer split into link and memory wait."""
        return {name: self._total(part.attribute) for name, part in PARTS.items()}

    @cached_property
    def bottleneck(self) -> Values:
        """The longest term. It is memory if most of the transfer is in rows that wait for that."""
        held_up_ns = self.summed(self.rows.transfer_ns * (self.rows.memory_wait_ns > 0))
        totals = {TERMS[name].attribute: ns for name, ns in self.term_ns.items()}
        totals["memory_ns"] = held_up_ns
        totals["link_ns"] = self.term_ns["transfer"] - held_up_ns
        return self._shaped(design_of(self.rows).given(**totals).bottleneck)

    @cached_property
    def row_floors(self) -> Design:
        """Has each row's `floor_ns` and `floor`. Rows that only pad an expert's are no work."""
        design = design_of(self.rows)
        return design.given(peak_ns=design.peak_ns * self.operations.filled_share)

    @cached_property
    def floor_ns(self) -> Values:
        """The time that no tiling, overlap or multicast can beat."""
        return self._shaped(self.summed(self.row_floors.floor_ns))

    @cached_property
    def floor(self) -> Values:
        """What sets most of `floor_ns`: compute or memory."""
        floors = self.row_floors
        of_memory_ns = self.summed(floors.floor_ns * (floors.floor == "memory"))
        return self._shaped(np.where(of_memory_ns > self.floor_ns / 2, "memory", "compute"))

    @property
    def busy_minds(self) -> Values:
        """The MINDs at work in a row's first pass, as a mean over the time."""
        return self._shaped(self.summed(self.rows.busy_minds * self.rows.total_ns) / self.total_ns)

    def _total(self, attribute: str) -> Values:
        return self._shaped(self.summed(getattr(self.rows, attribute)))

    def _shaped(self, values: Values) -> Values:
        return spread(values, self.rows.shape[:-1])
