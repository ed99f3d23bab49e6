"""Dataflow regions. Each stage is a design of its own, which stalls alone, and FIFOs join them."""

from .design import compile_any

__all__ = ["compile_any"]
