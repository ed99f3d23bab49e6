"""Float graphs on a device, bit for bit against the oracle."""

import dataclasses
import itertools
import math

import numpy as np
import pytest

import tilemac as tm
from tests.compiler.graph.float_networks import RandomGraph, Transformer
from tests.compiler.graph.loaded import LoadedGraph
from tests.compiler.graph.oracle import evaluate
from tests.fuzz.campaign import CONFIGS
from tilemac.compiler import compose
from tilemac.compiler.compose import GraphBuilder, Policy, Weights, functions
from tilemac.compiler.graph import repeats, schedule
from tilemac.compiler.graph.float_nodes import FloatStep, Step
from tilemac.compiler.graph.nodes import Graph, Tensor
from tilemac.compiler.ops.nests.tiling import choose_block
from tilemac.compiler.tile.ir import Type
from tilemac.frontends.plan import DeviceStep, Plan
from tilemac.runtime.graph.buffers import SharedWeights
from tilemac.saved import codec
from tilemac.saved.checks import check_executable
from tilemac.saved.contents import ModelBuild, SavedModel
from tilemac_spec.commands import COMMAND_BYTES, Matmul
from tilemac_spec.config import PRESETS
from tilemac_spec.encoding import decode_all
from tilemac_spec.formats import Format
from tilemac_spec.mailbox import MAX_COMMANDS

SMALL = dataclasses.replace(PRESETS["tiny"], float_lanes=True, int4=True)
ONE_LANE = dataclasses.replace(
    CONFIGS["floats"], rows=6, cols=3, accumulator_rows=8, lanes=1, transpose=False
)


@pytest.fixture(scope="module")
def device():
    with tm.open("model", config="transformer") as device:
        yield device


@pytest.fixture(scope="module")
def small():
    with tm.open("model", config=SMALL) as device:
        yield device


def random_inputs(graph, rng):
    return {x.name: rng.normal(size=x.shape).astype(np.float32) for x in graph.inputs}


def check(device, graph, inputs, **shared):
    loaded = LoadedGraph(device, graph, **shared)
    outputs, expected = loaded.run(inputs), evaluate(graph, inputs)
    assert outputs.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_array_equal(outputs[name], values, strict=True, err_msg=name)
    return loaded


def check_runs(loaded, case):
    """A graph with states runs again, at another position."""
    state = {}
    for position in (2, 0) if case.graph.states else (0,):
        expected = evaluate(case.graph, case.inputs, state, position)
        outputs = loaded.run(case.inputs, position)
        assert outputs.keys() == expected.keys()
        for name, values in expected.items():
            np.testing.assert_array_equal(outputs[name], values, strict=True, err_msg=name)


@pytest.mark.parametrize(
    ("uri", "config", "seeds"),
    [
        ("model", "transformer", range(60)),
        ("model", SMALL, range(100, 120)),
        ("model", ONE_LANE, range(200, 205)),
        ("sim?stall=0.3&seed=1", "transformer", range(300, 304)),
    ],
    ids=["transformer", "small", "one-lane", "rtl"],
)
def test_random_float_graphs_equal_the_oracle(uri, config, seeds):
    with tm.open(uri, config=config) as device:
        for seed in seeds:
            print("seed", seed)
            case = RandomGraph(seed)
            check_runs(LoadedGraph(device, case.graph), case)


def test_random_blocks_that_repeat_equal_the_oracle(device, monkeypatch):
    monkeypatch.setattr(repeats, "_LEAST_FILLS", 1e-9)
    relocated, relocate = [], repeats._relocate
    monkeypatch.setattr(repeats, "_relocate", lambda *a: relocated.append(a[1]) or relocate(*a))
    for seed in range(400, 408):
        print("seed", seed)
        case = RandomGraph(seed, layers=4, blocks=5)
        weights = SharedWeights() if seed % 2 else None
        check_runs(LoadedGraph(device, case.graph, weights=weights), case)
    assert any(old != new for moves in relocated for old, new in moves.items())


def test_random_float_graphs_are_saved_and_loaded(device):
    for seed in range(500, 510):
        print("seed", seed)
        case = RandomGraph(seed)
        step = DeviceStep(name="all", op="all", nodes=case.graph.nodes)
        parts = tuple(schedule.Schedule(case.graph, device.config).compile())
        saved = SavedModel((), (), Plan((step,)), (ModelBuild(device.config, (parts,)),))
        again = codec.from_json(*codec.to_json(saved))
        graph = dataclasses.replace(case.graph, nodes=again.plan.steps[0].nodes)
        tensors = {x.name: x for node in graph.nodes for x in (*node.inputs, node.output)}
        for field in "inputs", "outputs", "states":
            same = tuple(tensors.get(x.name, x) for x in getattr(graph, field))
            graph = dataclasses.replace(graph, **{field: same})
        for part in (ready := again.builds[0].graphs[0]):
            check_executable(part, device.config)
        check_runs(loaded := LoadedGraph(device, graph, ready=ready), case)
        assert loaded.precompiled
        check_runs(LoadedGraph(device, graph), case)


def test_a_run_by_layer_names_only_the_graphs_own_nodes(small, rng):
    g = GraphBuilder()
    x = g.input("x", (2, 40))
    halves = [g.slice(x, [slice(None), it]) for it in (slice(20, None), slice(20))]
    y = g.reduce("max", g.concatenate([g.concatenate(halves, -1)] * 30, -1))
    graph = g.finish({"y": y, "again": y})
    inputs = random_inputs(graph, rng)
    outputs, costs = LoadedGraph(small, graph).run_by_layer(inputs)
    np.testing.assert_equal(outputs, evaluate(graph, inputs))
    assert all(nodes and set(nodes) <= set(graph.nodes) for nodes, _ in costs)


def test_a_rotary_embedding_does_not_go_through_memory(device, rng):
    g = GraphBuilder()
    x, rows = g.apply("abs", g.input("x", (70, 3, 64))), [slice(None)] * 2
    low, high = g.slice(x, [*rows, slice(32)]), g.slice(x, [*rows, slice(32, None)])
    turned = g.concatenate([functions.negative(g, high), low], -1)
    graph = g.finish({"y": g.apply("add", g.apply("multiply", turned, rng.random(64)), x)})
    loaded = check(device, graph, random_inputs(graph, rng))
    assert {slot.name for slot in loaded.slots} == {"x", "y", "constants"}


def test_the_rtl_decodes_with_the_models_bits(device, rng):
    model = Transformer(64, 4, 96, shared=2, layers=2)
    x = rng.normal(size=(2, 6, 64)).astype(np.float32)

    def decoded(device):
        talk = Conversation(device, model, [0, 2], Policy(32))
        return talk.feed(x[:, :5], 8), talk.feed(x[:, 5:], 8)

    with tm.open("sim", config="transformer") as rtl:
        np.testing.assert_equal(decoded(rtl), decoded(device))


class Conversation:
    """Prompts in left-padded rows of one cache, which graphs of any shape go on filling."""

    def __init__(self, device, model, padding, policy=None):
        self.device, self.model, self.policy = device, model, policy
        self.padding, self.position = np.array(padding), 0
        self.shared = {"weights": SharedWeights()}

    def feed(self, x, length):
        batch, tokens, _ = x.shape
        graph = self.model.decoder(batch, tokens, length, 48, self.policy)
        loaded = LoadedGraph(self.device, graph, **self.shared)
        self.shared["state"] = loaded.state
        rows, first = self.position + np.arange(tokens)[:, None], self.padding[:, None, None, None]
        seen = (first <= np.arange(length)) & (np.arange(length) <= rows)
        angles = (rows - first) * np.linspace(0.1, 1, self.model.head)
        inputs = {"x": x, "mask": ~seen * -1e30, "cos": np.cos(angles), "sin": np.sin(angles)}
        outputs = loaded.run({n: it.astype("f4") for n, it in inputs.items()}, self.position)
        self.position += tokens
        return outputs["y"]


@pytest.mark.parametrize("policy", [Policy(16), Policy(None, 2, 2, 2)], ids=["8 bits", "16 bits"])
def test_a_token_has_the_same_bits_however_it_is_decoded(device, small, policy, rng):
    model = Transformer(32, 4, 48, shared=2, layers=2)
    x = rng.normal(size=(1, 9, 32)).astype(np.float32)
    whole = Conversation(device, model, [0], policy).feed(x, 16)
    assert np.isfinite(whole).all()

    alone = Conversation(small, model, [0], policy)
    steps = [alone.feed(x[:, :7], 8), alone.feed(x[:, 7:8], 8), alone.feed(x[:, 8:], 40)]
    np.testing.assert_array_equal(np.concatenate(steps, 1), whole)

    batch = rng.normal(size=(2, 12, 32)).astype(np.float32)
    batch[1, 3:] = x
    together = Conversation(device, model, [0, 3], policy)
    steps = [together.feed(batch[:, :11], 12), together.feed(batch[:, 11:], 32)]
    np.testing.assert_array_equal(np.concatenate(steps, 1)[1:, 3:], whole)


def test_a_row_written_at_any_position_is_read_in_the_same_run(small, rng):
    g = GraphBuilder()
    cache = compose.append_to_cache(g, "cache", g.input("x", (2, 3, 8)), 300, 300)
    graph, state = g.finish({"y": g.slice(cache, [slice(None), slice(200, None)])}), {}
    loaded = LoadedGraph(small, graph)
    for position in 297, 0, 199:
        inputs = random_inputs(graph, rng)
        expected = evaluate(graph, inputs, state, position)["y"]
        np.testing.assert_array_equal(loaded.run(inputs, position)["y"], expected)
    assert expected.any()
    for position in -1, 298:
        with pytest.raises(ValueError, match=f"position must be from 0 to 297, not {position}"):
            loaded.run(inputs, position)


def test_a_view_of_a_state_keeps_the_values_from_before_its_update(small, rng):
    g = GraphBuilder()
    x, state = g.input("x", (4, 4)), g.state("state", (4, 4))
    old, twice = g.slice(state, [slice(1, 3)]), g.apply("multiply", state, 2)
    new = g.update(state, g.apply("add", twice, x))
    outputs = {"old": g.apply("abs", old), "mixed": g.apply("add", twice, g.swap_last_axes(new))}
    graph, values = g.finish(outputs), {}
    loaded = LoadedGraph(small, graph)
    for _ in range(3):
        inputs = random_inputs(graph, rng)
        np.testing.assert_equal(loaded.run(inputs), evaluate(graph, inputs, values))


def test_graphs_share_one_copy_of_their_weights(device, rng):
    model, weights = Transformer(128, 2, 512, shared=1), SharedWeights()
    sent = []
    for tokens in 1, 2:
        graph = model.decoder(1, tokens, 4, 8)
        with device.profile() as profile:
            check(device, graph, random_inputs(graph, rng), weights=weights)
        sent.append(profile.bytes_to_device)
    assert weights.pool.nbytes == sum(it.values.size for it in model.layers[0].values())
    assert sent[1] < weights.pool.nbytes / 8 < weights.pool.nbytes < sent[0]


def test_a_state_of_another_shape_cannot_be_shared(device):
    model = Transformer(32, 4, 48, shared=2)
    state = LoadedGraph(device, model.decoder(1, 1, 8, 8)).state
    with pytest.raises(ValueError, match=r"the shared state has no k0\.0 of i8"):
        LoadedGraph(device, model.decoder(1, 1, 8, 16), state=state)


@pytest.mark.parametrize(("pooled", "most"), [(False, MAX_COMMANDS), (True, 1000)])
def test_layers_that_repeat_are_lowered_once(pooled, most, device, monkeypatch, rng):
    monkeypatch.setattr(repeats, "_LEAST_FILLS", 0.1)
    monkeypatch.setattr(repeats, "MAX_COMMANDS", most)
    kernels, lower = [], schedule.lower
    monkeypatch.setattr(schedule, "lower", lambda *a, **k: kernels.append(a) or lower(*a, **k))
    graph, state = Transformer(48, 2, 96, shared=1, layers=9).decoder(1, 6, 12, 16), {}
    loaded = LoadedGraph(device, graph, weights=SharedWeights() if pooled else None)
    for position in 0, 6:
        inputs = random_inputs(graph, rng)
        expected = evaluate(graph, inputs, state, position)
        np.testing.assert_equal(loaded.run(inputs, position), expected)
    lengths = [len(part.commands) // COMMAND_BYTES for part in loaded.parts]
    assert max(lengths) <= most < min(map(sum, itertools.pairwise(lengths)), default=math.inf)
    assert (len(lengths) > 1) == (most < MAX_COMMANDS)
    assert sum(it.macs for it in loaded.parts) == sum(getattr(it, "macs", 0) for it in graph.nodes)
    assert 1 < len(kernels) < 9


def test_a_block_that_no_submission_holds_is_cut_between_its_layers(device, monkeypatch, rng):
    monkeypatch.setattr(repeats, "_LEAST_FILLS", 0.1)
    monkeypatch.setattr(schedule, "MAX_COMMANDS", 100)
    graph = Transformer(48, 2, 96, layers=4).encoder(6)
    assert len(check(device, graph, random_inputs(graph, rng)).parts) > 4


@pytest.mark.parametrize("length", [508, 509, 1024, 70_001])
def test_a_row_may_be_longer_than_the_chip(small, length, rng):
    g = GraphBuilder()
    x = g.input("x", (2, length))
    graph = g.finish({how: g.reduce(how, x) for how in ("sum", "min", "abs_max", "arg_max")})
    values = rng.integers(-50, 50, (2, length)).astype(np.float32)
    values[0, -1], values[1, [length // 2, -2]] = 60, 70
    check(small, graph, {"x": values})


def test_four_bit_weights_go_to_the_hardware_where_there_is_some(device, small, rng):
    values, scales = rng.integers(16, size=(71, 10), dtype=np.uint8), rng.random((3, 10))
    weights = Weights.from_integers(values, scales, 8, group=32, bits=4)
    g = GraphBuilder()
    graph = g.finish({"y": compose.linear(g, g.input("x", (3, 71)), weights)})
    for each, format in (device, Format.INT8), (small, Format.INT4):
        (part,) = check(each, graph, random_inputs(graph, rng)).parts
        assert {it.format for it in decode_all(part.commands) if isinstance(it, Matmul)} == {format}


def test_a_softmax_and_its_quantising_are_one_pass_with_no_arena(device, rng):
    g = GraphBuilder()
    x = g.transpose(g.slice(g.input("x", (6, 40, 50)), [slice(1, 5)]), (1, 0, 2))
    graph = g.finish({"y": compose.quantize(g, functions.softmax(g, x), 1 / 127, 0)})
    loaded = check(device, graph, random_inputs(graph, rng))
    assert {slot.name for slot in loaded.slots} == {"x", "y"}


@pytest.mark.parametrize(
    ("graph", "share"),
    [
        (lambda: Transformer(576, 9, 1536, 3).decoder(1, 128, 128, 128), 0.9),
        (lambda: Transformer(384, 12, 1536).encoder(128), 0.83),
    ],
    ids=["a prompt", "an encoder"],
)
def test_the_estimate_keeps_the_array_busy(graph, share):
    (part,) = schedule.Schedule(graph(), PRESETS["transformer"]).compile()
    assert part.macs / 256 > share * part.estimated_cycles


def test_a_block_of_scores_fills_the_arrays_columns():
    g = GraphBuilder()
    queries, keys = g.input("q", (3, 128, 64), Type.INT8), g.input("k", (512, 64), Type.INT8)
    queries, keys = (compose.dequantize(g, it, 0.5) for it in (queries, keys))
    scores = compose.matmul(g, queries, g.swap_last_axes(keys))
    graph = g.finish({"y": g.apply("add", scores, g.input("mask", (128, 512)))})
    (nest,) = (
        it for it in schedule.Schedule(graph, PRESETS["transformer"]).layers if hasattr(it, "form")
    )
    kept = frozenset(map(nest.tensors.index, nest.outputs))
    assert choose_block(nest.form, kept, PRESETS["transformer"])[-1] % 16 == 0


def test_the_estimate_of_decoding_is_near_the_time_to_read_the_weights():
    model, cycles = Transformer(576, 9, 1536, 3, layers=2), []
    for batch in 1, 8:
        (part,) = schedule.Schedule(
            model.decoder(batch, 1, 128, 256), PRESETS["transformer"]
        ).compile()
        cycles.append(part.estimated_cycles)
    assert 2 * sum(it.values.size for it in model.layers[0].values()) / 16 > 0.93 * cycles[0]
    assert cycles[1] < 1.25 * cycles[0]


def test_floats_need_float_lanes():
    g = GraphBuilder()
    graph = g.finish({"y": g.apply("abs", g.input("x", (3,)))})
    with pytest.raises(tm.CompileError, match="float_lanes=True"):
        schedule.Schedule(graph, PRESETS["default"])


def test_ill_formed_float_nodes_are_refused():
    g = GraphBuilder()
    graph = g.finish({"y": compose.linear(g, g.input("x", (2, 9)), Weights.from_float(np.eye(9)))})
    (at,) = (at for at, node in enumerate(graph.nodes) if hasattr(node, "group"))
    a, a_scales, b, _ = graph.nodes[at].inputs
    for fields, message in [
        ({"group": 0}, "is no product"),
        ({"a_zero": 128}, "no int8"),
        ({"b_bits": 4}, "no constant of 4 bits"),
        ({"inputs": (a, a_scales, b, a_scales)}, "do not broadcast"),
        ({"inputs": (a, a, b, a_scales)}, "types must be i8, f32, i8, f32, f32"),
    ]:
        nodes = list(graph.nodes)
        nodes[at] = dataclasses.replace(nodes[at], **fields)
        with pytest.raises(tm.CompileError, match=message):
            schedule.Schedule(dataclasses.replace(graph, nodes=tuple(nodes)), SMALL)
    x, y = Tensor("x", (2,), Type.UINT8), Tensor("y", (2,), Type.FLOAT32)
    node = FloatStep(name="widen", inputs=(x,), output=y, step=Step.CONVERT)
    with pytest.raises(tm.CompileError, match="widen is ill-formed"):
        schedule.Schedule(Graph((x,), (y,), (node,)), SMALL)


def test_a_cache_cannot_be_read_before_its_moving_update():
    g = GraphBuilder()
    state = g.state("state", (4, 2))
    before = g.apply("abs", state)
    g.update(state, g.input("x", (1, 2)), moving_axis=0)
    with pytest.raises(tm.CompileError, match="its state is read before it"):
        schedule.Schedule(g.finish({"y": before}), SMALL)


@pytest.mark.parametrize("axes", [(2, 1, 0), (0, 2, 1), (1, 2, 0)])
def test_a_broadcast_can_be_transposed(small, axes, rng):
    g = GraphBuilder()
    graph = g.finish({"y": g.transpose(g.broadcast_to(g.input("x", (6, 2)), (3, 6, 2)), axes)})
    check(small, graph, random_inputs(graph, rng))
