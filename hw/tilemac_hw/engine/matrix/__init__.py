"""The matrix unit: a feeder and a MAC array, joined by the signatures in `interface`.

Read `unit` and `array`, then `feeder` and its parts: `tiles`, `weights` and `activations`.
`winograd` is another array, and `formats` has the parts for bfloat16, 4-bit and sparse weights.
"""
