"""What a tracer does for each of NumPy's functions. Importing these registers them.

A few functions are steps of the trace, and the rest are written with those.
"""

from . import elementwise, indexing, products, reductions, shapes

__all__ = ["elementwise", "indexing", "products", "reductions", "shapes"]
