"""The matrix unit's parts for `bf16`, `int4` and `sparse`. Other Configs build none of them.

Read `operands`, `weights` and `column`; then, for bfloat16, `fused_dot`.
"""
