"""The compiler: from a product, a graph or a kernel, through the tile IR, to an Executable.

To follow one product, read `ops/matmul`, then `tile/ir` and `tile/builder`, then `passes/lower`.
"""

from .executable import Executable
from .ops.matmul import compile_matmul
from .ops.problem import A_SLOT, B_SLOT, BIAS_SLOT, C_SLOT, MatmulProblem

__all__ = [
    "A_SLOT",
    "BIAS_SLOT",
    "B_SLOT",
    "C_SLOT",
    "Executable",
    "MatmulProblem",
    "compile_matmul",
]
