"""Products of two activations, state, calls, and the fusing of element-wise nodes."""

import dataclasses

import numpy as np
import pytest

import tilemac as tm
import tilemac.language as tl
from tests.compiler.graph.loaded import LoadedGraph
from tests.compiler.graph.networks import Net
from tests.compiler.graph.oracle import FUNCTIONS, evaluate
from tests.compiler.graph.test_graphs import CRAMPED, check, scheduled
from tests.compiler.graph.test_slots import INTEGERS
from tests.language.random_kernels import PAIRS, SQUARE
from tilemac.compiler.executable import Role, Slot
from tilemac.compiler.graph import nodes
from tilemac.compiler.graph.nodes import DTYPES
from tilemac.compiler.tile.ir import Type
from tilemac.compiler.tile.printer import kernel_text
from tilemac.compiler.vector.arithmetic import Arithmetic
from tilemac.language.arguments import ArraySpec
from tilemac_spec.encoding import decode_all
from tilemac_spec.vector import Combine, Rounding, Vector

BYTES = Type.INT8, Type.UINT8
WITH_UNITS = tm.Config(units=(SQUARE, PAIRS))
FUNCTIONS[SQUARE] = lambda x: (x * x + 3) % 256
FUNCTIONS[PAIRS] = lambda x: (x[..., :2] * x[..., 1:] - 5 + 2048) % 4096 - 2048
ON_DEVICES = pytest.mark.parametrize(
    ("uri", "config", "seeds"),
    [("model", "default", range(40)), ("model", CRAMPED, range(40, 55)), ("sim", "tiny", range(6))],
    ids=["default", "cramped", "sim"],
)


def maps(graph, config=WITH_UNITS):
    [executable] = scheduled(graph, config).compile()
    return sum(isinstance(command, Vector) for command in decode_all(executable.commands))


def any_step(net, x):
    """An element-wise node with most of its stages idle, so that it often folds into the last."""
    settings = {
        "first_offset": net.pick(net.number(-9, 9), 2**31 - 5),
        "multiplier": net.pick(-1, 3, net.number(-(2**31), 2**31 - 1)),
        "shift": net.pick(1, 2, 31, 33),
        "second_offset": net.number(-9, 9),
        "second_multiplier": net.number(-5, 5),
        "second_shift": net.number(1, 3),
        "rounding": net.pick(*Rounding),
        "early": net.pick(1, 31),
        "output_multiplier": net.pick(-3, 5, 2**30 + 12345),
        "output_shift": net.pick(1, 2, 31),
        "output_rounding": net.pick(*Rounding),
        "output_early": net.pick(1, 31),
        "output_offset": net.number(-100, 100),
        "low": net.number(-100, 20),
        "high": net.number(0, 200),
    }
    how = {name: value for name, value in settings.items() if net.number(0, 3) == 0}
    inputs, type = [x], net.pick(*INTEGERS, Type.INT32)
    if net.number(0, 2) == 0:
        other = net.input(*net.pick(x.shape, x.shape, x.shape[-1:]), type=net.pick(*INTEGERS))
        inputs, how["combine"] = net.pick([x, other], [x, other], [other, x]), net.pick(*Combine)
    table = net.random(256, type) if type in BYTES and net.number(0, 2) == 0 else None
    fields = {"arithmetic": Arithmetic(**how), "table": table}
    return net.node(nodes.Elementwise, inputs, x.shape, type, **fields)


@ON_DEVICES
def test_products_of_two_activations_equal_the_oracle(uri, config, seeds):
    with tm.open(uri, config=config) as device:
        for seed in seeds:
            print("seed", seed)
            net = Net(seed)
            m, k, n = (net.pick(1, 3, 17, 40) for _ in "mkn")
            batches = [net.pick((), (1,), (3,), (2, 1), (2, 3)) for _ in "ab"]
            a = net.input(*batches[0], m, k, type=net.pick(*BYTES))
            b = net.input(*batches[1], k, n, type=net.pick(*BYTES))
            x = net.matmul(net.pick(a, net.constant(a.shape)), b, net.pick(*BYTES, Type.INT32))
            macs = np.prod(x.shape) * k
            for _ in range(net.number(0, 3)):
                x = any_step(net, x)
            with device.profile() as profile:
                check(device, net.graph(x), net.values)
            assert profile.macs == macs


def test_attention_is_one_submission_that_keeps_the_array_busy():
    net = Net(1)
    q, k, v = net.input(4, 128, 64), net.input(4, 64, 128), net.input(4, 128, 64)
    scores = net.combine(net.matmul(q, k), net.constant((128,)), table=True, type=Type.UINT8)
    graph = net.graph(net.matmul(scores, v))
    schedule = scheduled(graph)
    [executable] = schedule.compile()
    assert [len(layer.nodes) for layer in schedule.layers] == [2, 1]
    assert executable.macs / executable.estimated_cycles > 0.8 * 16 * 16
    with tm.open("model") as device:
        check(device, graph, net.values)


def test_fused_steps_give_the_bytes_of_separate_ones():
    folded = 0
    with tm.open("model") as device:
        for seed in range(400):
            print("seed", seed)
            net = Net(seed)
            x = net.input(6, 20, type=net.pick(*INTEGERS))
            if x.type in BYTES and seed % 2:
                x = net.conv(x, 20, type=net.pick(*BYTES, Type.INT32))
            for _ in range(3):
                x = any_step(net, x)
            check(device, net.graph(x), net.values)
            folded += maps(net.graph(x)) < 3
    assert folded > 100


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (Arithmetic(shift=1, rounding=Rounding.FLOOR), Arithmetic(second_shift=1)),
        (Arithmetic(shift=2, early=1), Arithmetic(second_shift=2)),
        (Arithmetic(first_offset=2**31 - 50), Arithmetic(output_offset=100)),
    ],
    ids=["rounding", "early", "saturation"],
)
def test_steps_that_one_map_would_get_wrong_take_two(earlier, later):
    net = Net(5)
    x = net.node(nodes.Elementwise, [net.input(200)], (200,), Type.INT32, arithmetic=earlier)
    inputs = [x, net.input(200)] if later.second_shift else [x]
    graph = net.graph(net.node(nodes.Elementwise, inputs, x.shape, x.type, arithmetic=later))
    assert maps(graph) == 2
    with tm.open("model") as device:
        check(device, graph, net.values)


def test_a_table_and_a_unit_cost_a_product_no_further_map():
    net = Net(2)
    x = net.conv(net.input(8, 16), 16)
    x = net.node(nodes.Elementwise, [x], x.shape, Type.INT8, table=net.random(256, Type.INT8))
    graph = net.graph(net.node(nodes.UnitCall, [x], x.shape, Type.INT32, unit=SQUARE))
    assert maps(graph) == 1
    with tm.open("model", config=WITH_UNITS) as device:
        check(device, graph, net.values)


@ON_DEVICES
def test_state_lasts_between_runs(uri, config, seeds):
    with tm.open(uri, config=config) as device:
        for seed in seeds[:12]:
            print("seed", seed)
            net = Net(seed)
            type, (rows, columns) = net.pick(*BYTES), (net.number(2, 9), net.number(2, 30))
            window, total = net.state(rows, columns, type=type), net.state(4, 5, type=Type.INT32)
            # This could be fused with the last node, and so run after the update.
            before = net.conv(window, 3)
            kept = net.slice(window, np.s_[1:], np.s_[:])
            parts = kept, net.input(1, columns, type=type)
            shifted = net.node(nodes.Concat, parts, window.shape, type, axis=0)
            window = net.update(window, shifted, 0, 0)
            part = net.slice(total, np.s_[1:3], np.s_[2:])
            added = net.combine(part, net.input(2, 3), type=Type.INT32)
            total = net.update(total, added, net.number(0, 2), net.number(0, 2))
            graph = net.graph(total, net.combine(before), net.conv(window, 3))
            loaded, state = LoadedGraph(device, graph), {}
            for _ in range(3):
                inputs = {t.name: net.random(t.shape, t.type) for t in graph.inputs}
                np.testing.assert_equal(loaded.run(inputs), evaluate(graph, inputs, state))


def test_states_share_one_slot():
    net = Net(3)
    first, second = net.state(100), net.state(3, type=Type.INT32)
    slots = scheduled(net.graph(net.combine(first), net.combine(second))).memory.slots
    assert [(s.index, s.offset) for s in slots if s.role is Role.STATE] == [(2, 0), (2, 128)]


@tm.jit
def centred(x, row, out, ROWS: tl.constexpr):
    at = tl.program_id(0) * ROWS, 0
    block = tl.load(x, at, (ROWS, x.shape[1]))
    tl.store(out, at, tl.maximum(block - tl.load(row, (0,), row.shape), -50).to(tl.int8))


def call_centred(net, x, row, programs=None):
    arrays = [ArraySpec(t.shape, DTYPES[t.type]) for t in (x, row)] + [ArraySpec(x.shape, "i1")]
    traced = centred.trace(programs or tm.cdiv(x.shape[0], 4), *arrays, ROWS=4)
    slots = [
        Slot(b.name, Role.INPUT, index, b.shape, nodes.TYPES[b.dtype])
        for index, b in enumerate(traced.buffers)
    ]
    text = kernel_text(traced.kernel().ops, slots)
    FUNCTIONS[text] = lambda x, row: np.clip(x - row, -50, 127)
    return net.node(nodes.KernelCall, [x, row], x.shape, Type.INT8, kernel=text)


def test_kernels_and_units_are_called_among_other_nodes():
    with tm.open("model", config=WITH_UNITS) as device:
        for seed in range(40):
            print("seed", seed)
            net = Net(seed)
            x = net.input(net.pick(1, 7, 300), 3)
            for _ in range(4):
                kind = net.number(0, 3)
                if kind == 0:
                    x = call_centred(net, x, net.constant(x.shape[1:], net.pick(*BYTES)))
                elif kind == 1:
                    x = net.matmul(x, net.input(x.shape[1], 3))
                else:
                    unit = PAIRS if kind == 2 and x.shape[1] == 3 else SQUARE
                    shape = (x.shape[0], 2) if unit is PAIRS else x.shape
                    x = net.node(nodes.UnitCall, [x], shape, Type.INT32, unit=unit)
                    how = Arithmetic(shift=2)
                    x = net.node(nodes.Elementwise, [x], shape, Type.INT8, arithmetic=how)
            check(device, net.graph(x), net.values)


def changed(net, **fields):
    net.nodes[-1] = dataclasses.replace(net.nodes[-1], **fields)
    return net.nodes[-1].output


def read_after_update(net):
    state = net.state(4)
    flat = net.node(nodes.Reshape, [state], (2, 2), Type.INT8)
    net.update(state, net.input(2), 1)
    return net.combine(flat)


def edited_kernel(net, old, new):
    call_centred(net, net.input(4, 3), net.input(3))
    return changed(net, kernel=net.nodes[-1].kernel.replace(old, new))


def unit_call(net, unit, x, type=Type.INT32):
    return net.node(nodes.UnitCall, [x], x.shape, type, unit=unit)


ILL_FORMED = {
    "is no product": lambda net: net.matmul(net.input(2, 3), net.input(4, 2)),
    "not i16": lambda net: net.matmul(net.input(2, 3), net.input(3, 2, type=Type.INT16)),
    "no zero point": lambda net: net.matmul(*[net.input(2, 2)] * 2) and changed(net, b_zero=128),
    "after its update": read_after_update,
    "is no state": lambda net: net.update(net.input(4), net.input(2), 0),
    "outside an axis of 4": lambda net: net.update(net.state(4), net.input(2), 3),
    "onto itself": lambda net: net.update(*[net.state(4)] * 2, 0),
    "unstored": lambda net: call_centred(net, net.input(5, 3), net.input(3), programs=1),
    "stores to an input": lambda net: edited_kernel(net, "store out", "store x"),
    "loads output": lambda net: edited_kernel(net, "load x", "load out"),
    "other arrays": lambda net: edited_kernel(net, "x=0 4x3", "x=0 5x3"),
    "an operation": lambda net: edited_kernel(net, "= load", "= lode"),
    "square takes from": lambda net: unit_call(net, SQUARE, net.input(3, type=Type.INT32)),
    "square gives from": lambda net: unit_call(net, SQUARE, net.input(3), Type.INT8),
    "rows of 3": lambda net: unit_call(net, PAIRS, net.input(4)),
}


@pytest.mark.parametrize("message", ILL_FORMED)
def test_an_ill_formed_node_is_refused(message):
    net = Net(4)
    graph = net.graph(ILL_FORMED[message](net))
    with pytest.raises(tm.CompileError, match=f"is ill-formed: .*{message}"):
        scheduled(graph)
