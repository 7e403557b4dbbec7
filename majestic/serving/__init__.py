"""Time per token for many users at once, on a node of GPUs or on the Majestic server."""

from majestic.serving._estimate import Estimate, estimate
from majestic.serving.node import Node
from majestic.serving.server import Server

__all__ = ["Estimate", "Node", "Server", "estimate"]
