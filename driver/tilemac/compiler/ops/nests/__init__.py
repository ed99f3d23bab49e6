"""From a nest of float nodes to kernels: its passes, the size of its blocks, and each block."""
