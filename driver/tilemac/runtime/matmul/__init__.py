"""One matmul: its checks, and its 8-bit products on the device."""
