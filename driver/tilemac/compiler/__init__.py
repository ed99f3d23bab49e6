"""The compiler: from a problem, through the tile IR, to a command buffer for one Config.

Read `matmul` (a product as a kernel), `ir` and `kernel`, then `lower`, which lists the passes.
"""

from .matmul import compile_matmul
from .problem import A_SLOT, B_SLOT, BIAS_SLOT, C_SLOT, MatmulProblem, Program

__all__ = ["A_SLOT", "BIAS_SLOT", "B_SLOT", "C_SLOT", "MatmulProblem", "Program", "compile_matmul"]
