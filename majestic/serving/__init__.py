"""Many users at once, on a node of GPUs or on the Majestic server: how fast, and how many."""

from majestic.serving._capacity import Capacity, capacity
from majestic.serving._estimate import Estimate, estimate
from majestic.serving.node import Node
from majestic.serving.server import Server
from majestic.serving.traffic import Traffic, read_traffic

__all__ = [
    "Capacity",
    "Estimate",
    "Node",
    "Server",
    "Traffic",
    "capacity",
    "estimate",
    "read_traffic",
]
