"""The server's equations: one pure function each, whose arguments are inputs or other equations.

A `Design` finds each argument by its name, and computes only what is asked for. Every quantity
keeps the smallest shape that its inputs allow, so a grid pays per point only for what varies along
both axes. A GB/s is one byte per nanosecond; a GHz, one cycle.
"""

from majestic.server.equations import peak, schedule, time
from majestic.server.equations._registry import BOTTLENECKS, EQUATIONS, TERMS, Equation, Term

__all__ = ["BOTTLENECKS", "EQUATIONS", "TERMS", "Equation", "Term", "peak", "schedule", "time"]
