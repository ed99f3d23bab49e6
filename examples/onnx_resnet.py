"""Quantise one of timm's ResNets with onnxruntime, and classify a photograph on the device.

It needs `pip install ".[onnx,examples]"`, and downloads the weights (47 MB for ResNet-18) from the
Hugging Face Hub. To use a copy that you have, name a folder that holds model.safetensors.
"""

import argparse
import itertools
import logging
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import skimage.data
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import tilemac as tm

SIZE, CROP = 224, 0.95
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
#: Samples of scikit-image. The photograph to classify is not among them.
CALIBRATION = "astronaut", "coffee", "rocket", "immunohistochemistry"


def photograph(path=None):
    """The network's input for an image file.

    The default is scikit-image's Chelsea the cat, by Stefan van der Walt (CC0). ImageNet's classes
    281 to 285 are its domestic cats.
    """
    return _as_input(Image.open(path) if path else Image.fromarray(skimage.data.chelsea()))


def _as_input(image):
    side = round(SIZE / CROP)
    image = ImageOps.fit(ImageOps.exif_transpose(image).convert("RGB"), (side, side))
    margin = (side - SIZE) // 2
    pixels = np.asarray(image, np.float32)[margin : margin + SIZE, margin : margin + SIZE]
    return np.ascontiguousarray(((pixels / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None])


def export(weights):
    """The float model. The hub has no ONNX graph, so this writes what PyTorch's exporter would.

    That is NCHW, with a symbolic batch, and each batch norm folded into the convolution before it.
    The depth and the kind of block are read from the weights' names.
    """
    nodes, constants = [], {}

    def add(op, name, *inputs, **attributes):
        nodes.append(helper.make_node(op, inputs, [f"{name}_output"], name, **attributes))
        return f"{name}_output"

    def conv(x, name, norm, stride=1):
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        w = constants[f"{name}.weight"] = weights[f"{name}.weight"] * gain[:, None, None, None]
        constants[f"{name}.bias"] = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        geometry = {"strides": [stride] * 2, "pads": [w.shape[2] // 2] * 4}
        return add("Conv", name, x, f"{name}.weight", f"{name}.bias", **geometry)

    def block(x, name, stride):
        depth = 3 if f"{name}.conv3.weight" in weights else 2
        y = x
        for n in range(1, depth + 1):
            # The first 3x3 convolution takes the stride.
            y = conv(y, f"{name}.conv{n}", f"{name}.bn{n}", stride if n == depth - 1 else 1)
            y = add("Relu", f"{name}.relu{n}", y) if n < depth else y
        if f"{name}.downsample.0.weight" in weights:
            x = conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return add("Relu", f"{name}.relu{depth}", add("Add", f"{name}.add", y, x))

    x = add("Relu", "relu", conv("image", "conv1", "bn1", stride=2))
    x = add("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for layer, n in itertools.product(range(1, 5), range(64)):
        if f"layer{layer}.{n}.conv1.weight" in weights:
            x = block(x, f"layer{layer}.{n}", stride=2 if layer > 1 and n == 0 else 1)
    x = add("Flatten", "flatten", add("GlobalAveragePool", "avgpool", x))
    constants |= {name: weights[name] for name in ("fc.weight", "fc.bias")}
    nodes.append(helper.make_node("Gemm", [x, "fc.weight", "fc.bias"], ["logits"], "fc", transB=1))

    classes = len(weights["fc.bias"])
    graph = helper.make_graph(
        nodes,
        "resnet",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, SIZE, SIZE])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", classes])],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


class Calibration(CalibrationDataReader):
    def __init__(self):
        self.images = (Image.fromarray(getattr(skimage.data, name)()) for name in CALIBRATION)

    def get_next(self):
        image = next(self.images, None)
        return image and {"image": _as_input(image)}


def quantised(model, folder):
    """Fetch a model by its name on the hub, or from a folder, and quantise it into `folder`."""
    local = Path(model, "model.safetensors")
    weights = load_file(local if local.is_file() else hf_hub_download(model, local.name))
    result = Path(folder, f"{Path(model).resolve().name}.onnx")
    # The quantiser advises a pass that folds batch norms, and they are folded already.
    logging.disable(logging.WARNING)
    try:
        quantize_static(export(weights), result, Calibration())
    finally:
        logging.disable(logging.NOTSET)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="timm/resnet18.a1_in1k", help="name or folder")
    parser.add_argument("--image", type=Path, help="a photograph; by default, one of a cat")
    parser.add_argument("--save", type=Path, help="a folder to keep the model and its input in")
    options = parser.parse_args()
    inputs = {"image": photograph(options.image)}

    with tempfile.TemporaryDirectory() as scratch, tm.open() as device:
        if options.save:
            options.save.mkdir(parents=True, exist_ok=True)
            np.save(options.save / "image.npy", inputs["image"])
        path = quantised(options.model, options.save or scratch)
        network = tm.load_model(path, device=device)
        with device.profile() as profile:
            ours = network.run(inputs)["logits"][0]
        theirs = onnxruntime.InferenceSession(path).run(None, inputs)[0][0]

        print("On the host:", *(node.op for node in network.placement if node.where == "host"))
        print(f"On {device.uri}: {profile}")
    print("ImageNet class  tilemac  onnxruntime")
    for number in np.argsort(-ours)[:5]:
        print(f"{number:14}  {ours[number]:7.2f}  {theirs[number]:11.2f}")
    assert theirs[ours.argmax()] == theirs.max()


if __name__ == "__main__":
    main()
