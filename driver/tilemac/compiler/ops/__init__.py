"""Each operation on whole tensors as a kernel in the tile IR, with its tiler."""
