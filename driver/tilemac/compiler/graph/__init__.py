"""The graph compiler: from layers on whole tensors to kernels in the tile IR.

Read `nodes`, then `schedule`, which lists the steps.
"""
