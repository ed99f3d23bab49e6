"""Convolution from NumPy."""
