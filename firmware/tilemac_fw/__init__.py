"""The control core's firmware: C in src/, `build` to compile it, and `image` to read the result."""
