"""ONNX models.

`files` reads one, `model` tidies its nodes and `layers` groups them. For each set of input shapes,
`planner` then gives each layer to the first of these that can run it:

- `lowering` and `composed`: nodes of the graph IR, for 8-bit layers with constant scales;
- `float_ops`: nodes on float32, for those that `float_lanes` picks, if the device has such lanes;
- `products`: a matmul or a convolution of the runtime, with host steps from `glue` around it;
- `host`: onnxruntime, but for the few nodes that `fallbacks` names.

`fusions` first spells out an operator such as Attention, whose parts then go the same way. So does
`unrolling`, for a float LSTM or ConvTranspose.
"""

from .importer import read

__all__ = ["read"]
