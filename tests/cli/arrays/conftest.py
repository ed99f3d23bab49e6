import numpy as np
import onnx
import onnx.parser
import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILEMAC_DEVICE", "model")
    return tmp_path


@pytest.fixture
def fed(cli):
    """Runs a model that gives back its input, of a type such as "float[1, 4]".

    The result has the array that the model was fed, or None, and what the command said.
    """

    def run(type, *arguments, scale=None, zero=0):
        dtype, nodes, constants = type.partition("[")[0], "y = Identity(x)", ""
        outputs = f"{type} y"
        if scale is not None:
            nodes += " real = DequantizeLinear(x, s, z)"
            constants = f"<float s = {{{scale}}}, {dtype} z = {{{zero}}}>"
            outputs += f", float{type.removeprefix(dtype)} real"
        graph = f"g ({type} x) => ({outputs}) {constants} {{ {nodes} }}"
        header = '<ir_version: 8, opset_import: ["": 17]>'
        onnx.save(onnx.parser.parse_model(header + graph), "echo.onnx")
        ran = cli("run", "echo.onnx", *arguments, "--no-layers", "-o", "fed.npz")
        if ran.status:
            return None, ran.err
        with np.load("fed.npz") as saved:
            return saved["y"], ran.err

    return run
