"""onnxruntime's static quantiser, with the settings that suit the device."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, NodeProto

from ...frontends.importer import Arrays
from .choosing import chosen_nodes
from .preparing import check_is_float, prepared, runs

# isort: split
# `preparing` has turned onnxruntime's telemetry off by now.
from onnxruntime import quantization
from onnxruntime.quantization.quant_utils import add_pre_process_metadata


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, samples: Iterator[Arrays]) -> None:
        self._samples = samples

    def get_next(self) -> Arrays | None:
        return next(self._samples, None)


@contextlib.contextmanager
def blaming(source: Path) -> Iterator[None]:
    """onnx and onnxruntime raise errors of many kinds, none of which names the file."""
    try:
        yield
    except (OSError, MemoryError):
        raise
    except Exception as error:
        raise ValueError(f"onnxruntime cannot quantise {source}: {error}") from None


def quantised(
    model: ModelProto, source: Path, samples: Sequence[Arrays]
) -> tuple[ModelProto, ModelProto]:
    """The float model as the quantiser saw it, and the result.

    That is in the QDQ form, in int8, with a scale for each channel of the weights. Each
    activation's range is the least and the largest value that the samples give it.
    """
    check_is_float(model, source)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with blaming(source):
            model = prepared(model, folder)
        if not (nodes := chosen_nodes(model.graph)):
            raise ValueError(f"{source} has no convolution or matrix product to quantise")
        _check_ranges(model, source, nodes, samples)
        add_pre_process_metadata(model)
        onnx.save(model, folder / "float.onnx")
        with blaming(source):
            quantization.quantize_static(
                folder / "float.onnx",
                folder / "int8.onnx",
                _Reader(iter(samples)),
                op_types_to_quantize=sorted({node.op_type for node in nodes}),
                nodes_to_quantize=[node.name for node in nodes],
                per_channel=True,
                extra_options={"ForceQuantizeNoInputCheck": True},
            )
        return model, onnx.load(folder / "int8.onnx")


def _check_ranges(
    model: ModelProto, source: Path, nodes: Sequence[NodeProto], samples: Sequence[Arrays]
) -> None:
    """The quantiser would skip doubles in silence, and give an infinite value an infinite scale."""
    makers = {name: node for node in nodes for name in node.output if name}
    results = runs(model, makers, samples)
    for number in range(1, len(samples) + 1):
        with blaming(source):
            values = next(results)
        for name, array in values.items():
            node = f"{makers[name].op_type} {makers[name].name!r} of {source}"
            if array.dtype == np.float64:
                raise ValueError(f"{node} is in float64; export the model in float32")
            if not np.isfinite(array).all():
                raise ValueError(
                    f"{node} gives NaN or an infinity for sample {number}, which no range covers"
                )
