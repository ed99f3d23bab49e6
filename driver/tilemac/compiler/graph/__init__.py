"""The graph compiler: from layers on whole tensors to kernels in the tile IR."""
