"""Classify raw inputs with an int8 TFLite model, such as MLPerf Tiny's ResNet for CIFAR-10.

It needs `pip install ".[tflite]"`. Each input file holds the bytes of one input tensor.
"""

import argparse
import collections

import numpy as np

import tilemac as tm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a .tflite file with one input and one output")
parser.add_argument("inputs", nargs="+")
options = parser.parse_args()

with tm.open() as device:
    net = tm.load_model(options.model, device=device)  # Compiles it, once.
    [source], [result] = net.inputs, net.outputs
    for where in "device", "host":
        ops = collections.Counter(step.op for step in net.placement if step.where == where)
        listed = ", ".join(f"{count} {op}" for op, count in ops.items())
        print(f"on the {where}:", listed or "nothing")

    for path in options.inputs:
        x = np.fromfile(path, source.dtype).reshape(source.shape)
        with device.profile() as profile:
            scores = net.run({source.name: x})[result.name]
        print(f"{path}: class {scores.argmax()}  {profile}")
