"""The matrix unit of a Config with `bf16`, `int4` or `sparse`. The others never build any of it.

Read `operands`, the two feeders and `array`; then, for bfloat16, `fused_dot` and `float32`.
"""
