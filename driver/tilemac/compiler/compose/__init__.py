"""What a front end writes a float32 graph with, so that none knows how a product is quantised.

    g = GraphBuilder()
    x = g.input("x", (128, 384))
    y = functions.gelu(g, linear(g, x, Weights.from_float(w), bias))
    graph = g.finish({"y": y})

Misuse, such as shapes that do not broadcast, raises a ValueError.
"""

from ..graph.float_nodes import Step
from . import functions
from .builder import GraphBuilder, Policy
from .products import attention, linear, matmul
from .quantize import append_to_cache, dequantize, quantize
from .weights import Weights

__all__ = [
    "GraphBuilder",
    "Policy",
    "Step",
    "Weights",
    "append_to_cache",
    "attention",
    "dequantize",
    "functions",
    "linear",
    "matmul",
    "quantize",
]
