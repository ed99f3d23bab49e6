"""From a float ONNX model to an int8 one, by onnxruntime's quantiser.

`preparing` folds what can be folded, `choosing` picks the nodes that the device can run, `static`
quantises those, and `errors` measures each against the float model.
"""
