"""Models that remember: resource variables, LSTMs, and `reset`."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import tilemac as tm

from .builder import Builder, litert


def handle(build, name):
    resource = build.tensor((), dtype="int32")
    build.graph.tensors[resource.index].type = schema.TensorType.RESOURCE
    return build.operator("VAR_HANDLE", [], resource, "VarHandle", container="", sharedName=name)


def streaming(build, layers, initialised=True):
    """Each layer is a dense one over its last three inputs."""
    main, x = build.graph, build.input((1, 1, 6), dtype=build.dtype)
    subgraph = build.subgraph()
    for layer in range(layers if initialised else 0):
        first = build.tensor((1, 2, 6), x.scale, x.zero, values=build.random((1, 2, 6)))
        build.operator("ASSIGN_VARIABLE", [handle(build, f"v{layer}"), first], [])
    build.graph = main
    build.operator("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=subgraph)
    for layer in range(layers):
        variable = handle(build, f"v{layer}")
        past = build.operator("READ_VARIABLE", [variable], build.like(x, (1, 2, 6)))
        window = build.like(x, (1, 3, 6))
        build.operator("CONCATENATION", [past, x], window, "Concatenation", axis=1)
        cut = [window, build.integers([0, 1, 0]), build.integers([1, 2, 6])]
        newer = build.operator("SLICE", cut, build.like(x, (1, 2, 6)))
        build.operator("ASSIGN_VARIABLE", [variable, newer], [])
        x = build.reshape(build.dense(window, 6, depth=18), (1, 1, 6))
    # The old value outlives the assignment, and a later read sees the new one.
    return x, past, build.operator("READ_VARIABLE", [variable], build.like(past, past.shape))


def test_variables_stay_on_the_device(build, same_as_litert, survives_saving, each_device):
    """There are more of them than a submission has slots."""
    network = same_as_litert(build, *streaming(build, 18), runs=5, device=each_device)
    with each_device.profile() as profile:
        network.run(build.samples)
    assert (profile.submissions, profile.bytes_from_device) == (1, 6 + 12 + 12)
    assert profile.bytes_to_device < 18 * 12
    survives_saving(network, build.samples)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_only_runs_and_reset_change_the_state(rng, same_as_litert, device, tmp_path, dtype):
    build = Builder(rng, dtype)
    floats = {"READ_VARIABLE", "ASSIGN_VARIABLE", "CONCATENATION", "SLICE", "RESHAPE"}
    host = floats if dtype == "float32" else ()
    network = same_as_litert(build, *streaming(build, 2), runs=4, host=host, within=1e-5)
    other = tm.load_model(tmp_path / "model.tflite", device=device)
    first, second = other.run(build.samples), other.run(build.samples)
    assert all((first[name] != second[name]).any() for name in first)

    network.reset()
    np.testing.assert_equal(network.run(build.samples), first)
    network._runner.run_by_layer(build.samples)
    assert [layer for layer in network._runner.check(build.samples) if layer.differing] == []
    with pytest.raises(ValueError, match="no input named"):
        network.run({})
    np.testing.assert_equal(network.run(build.samples), second)


def test_a_variable_with_no_first_value(build, refused):
    refused(
        build, streaming(build, 1, False)[0], "nothing before it gives the variable 'v0' a value"
    )


def lstm(build, shape, *, coupled=False, peepholes=False, width=None, cell_bits=11, **options):
    """Of 12 cells. `coupled` leaves out the input gate, and a `width` is that of a projection."""
    integers, cells, rng = build.dtype == "int8", 12, build.rng
    x = build.input(shape, 0.02 if integers else None, dtype=build.dtype)
    batch = shape[1] if options.get("timeMajor") else shape[0]

    def weights(*shape):
        scale, values = rng.uniform(0.002, 0.006), rng.integers(-127, 128, shape)
        if integers or build.dynamic_range:
            return build.tensor(shape, scale, 0, "int8", values)
        return build.tensor(shape, values=values * scale)

    def bias(size):
        values = rng.integers(-5000, 5000, size)
        return (
            build.tensor([size], 1e-4, 0, "int32", values)
            if integers
            else build.tensor([size], values=values / 1e4)
        )

    def of_gates(make, *sizes, count=4):
        return [None if coupled and not gate else make(*sizes) for gate in range(count)]

    output = build.tensor((batch, width or cells), 0.0073, 5)
    cell = build.tensor((batch, cells), 2.0**-cell_bits, 0, "int16" if integers else "float32")
    for state in output, cell:
        build.graph.tensors[state.index].isVariable = True
    inputs = [x, *of_gates(weights, cells, shape[-1]), *of_gates(weights, cells, width or cells)]
    inputs += of_gates(weights, cells, count=3) if peepholes else [None] * 3
    inputs += of_gates(bias, cells)
    inputs += [weights(width, cells), bias(width)] if width else [None] * 2
    inputs += [output, cell, *[None] * 4]
    op, table = ("LSTM", "LSTM") if len(shape) == 2 else SEQUENCE
    y = build.like(output, (*shape[:-1], width or cells))
    build.operator(op, inputs, y, table, activation="TANH", **options)
    if integers:
        build.graph.operators[-1].intermediates = [build.like(y, (0,)).index for _ in range(5)]
    return y


SEQUENCE = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
CELLS = {"RESHAPE", "LSTM_CELL", "LSTM_SEQUENCE"}


def test_integer_lstms(build, same_as_litert, survives_saving, device):
    outputs = [
        lstm(build, (2, 5, 9)),
        lstm(build, (4, 3, 7), timeMajor=True, coupled=True, cell_bits=15),
        lstm(build, (1, 6, 4), cellClip=0.7, cell_bits=9),
        lstm(build, (3, 8), cell_bits=12),
    ]
    network = same_as_litert(build, *outputs, host=CELLS, runs=3)
    with device.profile() as profile:
        network.run(build.samples)
    sizes = [(10, 9, 4), (12, 7, 3), (6, 4, 4), (3, 8, 4)]
    assert profile.macs == sum(rows * (depth + 12) * gates * 12 for rows, depth, gates in sizes)
    network.reset()
    np.testing.assert_equal(
        network.run(build.samples), litert(build.finish(*outputs), build.samples)
    )
    survives_saving(network, build.samples)


@pytest.mark.parametrize("dynamic_range", [False, True])
def test_float_lstms(rng, same_as_litert, dynamic_range):
    build = Builder(rng, "float32", dynamic_range)
    outputs = [
        lstm(build, (2, 3, 9), asymmetricQuantizeInputs=True),
        lstm(build, (3, 2, 7), timeMajor=True, coupled=True, peepholes=True, cellClip=0.7),
        lstm(build, (1, 3, 4), peepholes=True, width=5, projClip=0.4),
    ]
    host = CELLS | {"LSTM_OUTPUT", *["QUANTIZE_BATCH", "DEQUANTIZE_SUMS"] * dynamic_range}
    same_as_litert(build, *outputs, host=host, runs=2, within=1e-2 if dynamic_range else 1e-5)


def test_the_state_of_an_operator_that_litert_runs(rng, same_as_litert):
    build = Builder(rng, "float32")
    x, state = build.input((2, 5), dtype="float32"), build.tensor((2, 6))
    build.graph.tensors[state.index].isVariable = True
    weights = [build.tensor(it, values=build.random(it) / 9) for it in ((6, 5), (6, 6), (6,))]
    y = build.operator("RNN", [x, *weights, state], build.tensor((2, 6)), "RNN", activation="TANH")
    with pytest.warns(UserWarning, match="multiplies the matrices of RNN"):
        network = same_as_litert(build, y, host=["RNN"], runs=3)
    network.reset()
    np.testing.assert_equal(network.run(build.samples), litert(build.finish(y), build.samples))
