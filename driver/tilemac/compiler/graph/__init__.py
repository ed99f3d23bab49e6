"""The graph compiler: from layers on whole tensors to kernels in the tile IR.

Read `nodes`, then `plan`, which lists the steps.
"""
