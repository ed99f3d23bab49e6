"""tilemac as an ONNX backend, for `onnx.backend.test` and for tools that take one.

    outputs = tilemac.onnx_backend.prepare(model, "sim").run([x])

The module has the functions of `Backend`, so either can be passed as the backend.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .errors import CompileError
from .frontends.importer import missing_extra
from .frontends.network import Network
from .runtime.device import Device
from .runtime.opening import resolve_device

try:
    import onnx
    from onnx import helper, numpy_helper
    from onnx.backend import base
except ModuleNotFoundError as error:
    raise missing_extra("tilemac.onnx_backend", "onnx", error) from None

from .frontends.onnx.files import external_tensors
from .frontends.onnx.importer import OnnxImporter

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class BackendRep(base.BackendRep):
    """A model that is loaded on a device. `network` is as from `tilemac.load_model`."""

    def __init__(self, network: Network) -> None:
        self.network = network

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs, by position or by name. Inputs are a list, a dict or a single array."""
        named = _by_name([port.name for port in self.network.inputs], inputs)
        results = self.network.run(named)
        names = [port.name for port in self.network.outputs]
        return base.namedtupledict("Outputs", names)(*(results[name] for name in names))


class Backend(base.Backend):
    """`device` is a Device or a URI. ONNX's default, "CPU", stands for tilemac's default."""

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: Any = "CPU", **kwargs: Any) -> bool:
        """Whether the device or the host can run each of the model's nodes."""
        try:
            _importer(model)
        except (CompileError, ValueError):
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: Any = "CPU", **kwargs: Any) -> BackendRep:
        """Load a model. `precision=` is as for `tilemac.load_model`."""
        if not cls.supports_device(device):
            raise ValueError(f"device must be 'CPU', a tilemac Device or its URI, not {device!r}")
        importer = _importer(model)
        opened = resolve_device(None if _onnx_kind(device) == "CPU" else device)
        return BackendRep(Network(importer, opened, kwargs.get("precision")))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: Any = "CPU",
        outputs_info: Sequence[tuple[np.dtype, tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, in the latest opset or in `opset_version=`."""
        names = [name for name in node.input if name]
        arrays = {name: np.asarray(x) for name, x in _by_name(names, inputs).items()}
        values = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        if missing := [name for name in names if name not in arrays]:
            raise ValueError(f"the node was given no input named {missing[0]!r}")
        # A port needs a dtype, but nothing holds an output to it.
        outputs = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
            for name in node.output
            if name
        ]
        versions = {node.domain: 1, "": kwargs.get("opset_version", onnx.defs.onnx_opset_version())}
        model = helper.make_model(
            helper.make_graph([node], node.op_type, values, outputs),
            opset_imports=[helper.make_opsetid(*opset) for opset in versions.items()],
        )
        return cls.prepare(model, device, **kwargs).run(arrays)

    @classmethod
    def supports_device(cls, device: Any) -> bool:
        """True for "CPU", a Device, and what may be a URI. Opening that may still fail."""
        return isinstance(device, Device | str) and _onnx_kind(device) != "CUDA"


def _onnx_kind(device: object) -> str | None:
    return device.partition(":")[0] if isinstance(device, str) else None


def _importer(model: onnx.ModelProto) -> OnnxImporter:
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(
            f"the model must be an onnx.ModelProto, not {type(model).__name__}; "
            "tilemac.load_model takes a path"
        )
    if external := external_tensors(model):
        raise ValueError(
            f"the model's tensor {external[0].name!r} is in an external file that was not loaded; "
            "give the model's path to tilemac.load_model"
        )
    return OnnxImporter(model, f"the model {model.graph.name!r}")


def _by_name(names: Sequence[str], inputs: Any) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        listed = inputs if isinstance(inputs, list | tuple) else [inputs]
        if len(listed) != len(names):
            raise ValueError(f"the model takes the inputs {names}, and was given {len(listed)}")
        inputs = dict(zip(names, listed, strict=True))
    return {
        name: numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x
        for name, x in inputs.items()
    }


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
