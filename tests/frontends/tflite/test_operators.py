"""Each operator gives the bytes that LiteRT's reference kernel gives."""

import numpy as np
import pytest

import tilemac as tm
from tilemac.frontends.tflite.converters import CONVERTERS
from tilemac.frontends.tflite.folding import FOLDS

ACTIVATIONS = ["NONE", "RELU", "RELU6", "RELU_N1_TO_1"]
EVERY_BYTE = np.arange(256)

WINDOWS = {
    "same": {},
    "valid": {"padding": "VALID", "activation": "RELU"},
    "strided": {"stride": (2, 2), "activation": "RELU6"},
    "lopsided": {"taps": (4, 2), "stride": (1, 3), "activation": "RELU_N1_TO_1"},
    "dilated": {"dilation": (2, 3), "per_channel": False},
    "point": {"taps": (1, 1), "stride": (2, 2)},
    "wider than the image": {"taps": (3, 11)},
}


@pytest.mark.parametrize("options", WINDOWS.values(), ids=WINDOWS)
def test_conv_2d(either, same_as_litert, options):
    same_as_litert(either, either.conv(either.input((2, 9, 8, 5)), 19, **options))


@pytest.mark.parametrize("options", WINDOWS.values(), ids=WINDOWS)
def test_depthwise_conv_2d(either, same_as_litert, options):
    same_as_litert(either, either.conv(either.input((2, 9, 8, 19)), 19, depthwise=True, **options))


def test_groups_and_a_depth_multiplier(build, same_as_litert):
    x = build.input((1, 6, 7, 6))
    grouped, multiplied = build.conv(x, 9, groups=3), build.conv(x, 18, depthwise=True)
    same_as_litert(build, grouped, multiplied)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"per_channel": False, "activation": "RELU"},
        {"keep": True, "bias": False},
        {"depth": 4 * 21, "activation": "RELU6"},
    ],
    ids=str,
)
def test_fully_connected(either, same_as_litert, options):
    same_as_litert(either, either.dense(either.input((30, 4, 21)), 37, **options))


def dense_of_given_sums(build, sums, scale):
    """A dense layer of one scale, whose sums are these, and their neighbours."""
    x = build.input((3, 1), 1.0, 0, sample=[-1, 0, 1])
    weights = build.tensor((len(sums), 1), 1.0, 0, values=np.ones(len(sums)))
    bias = build.tensor([len(sums)], 1.0, 0, "int32", sums)
    output = build.tensor((3, len(sums)), 1 / scale, 0)
    return build.operator("FULLY_CONNECTED", [x, weights, bias], output, "FullyConnected")


@pytest.mark.parametrize(
    ("divisor", "host"),
    [(2, []), (6, []), (10, []), (1234.567, []), (98, ["RESCALE"]), (1e7, [])],
)
def test_fully_connected_at_the_end_of_every_step(build, same_as_litert, divisor, host):
    """As a double, 1 / 98 sends some ties down and others up, which no multiplier can do."""
    sums = np.rint((np.arange(-128, 127) + 0.5) * np.float32(divisor).item())
    same_as_litert(build, dense_of_given_sums(build, sums, 1 / divisor), host=host)


@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL"])
def test_every_pair_of_bytes(either, same_as_litert, op):
    a, b = (either.input((256, 256), sample=grid) for grid in np.indices((256, 256)))
    same_as_litert(either, *(either.binary(op, a, b, activation) for activation in ACTIVATIONS))


@pytest.mark.parametrize("op", ["MUL", "RELU", "LEAKY_RELU", "QUANTIZE", "MEAN", "CONV_2D"])
def test_a_ratio_of_scales_is_a_double(build, same_as_litert, rng, op):
    """Each ratio is 1.5 as a float32, or nearly, so the bits beyond decide every tie."""
    outputs = []
    for number in range(24):
        x = build.input((1, 1, 256, 1), sample=EVERY_BYTE)
        has_other = op in ("MUL", "LEAKY_RELU", "CONV_2D") and number % 2
        other = rng.uniform(0.1, 0.9) if has_other else 1
        one = build.tensor((1, 1, 1, 1), other, 0, values=1)
        inputs, table, options = {
            "MUL": ([x, one], "Mul", {}),
            "LEAKY_RELU": ([x], "LeakyRelu", {"alpha": other}),
            "MEAN": ([x, build.integers([3])], "Reducer", {"keepDims": True}),
            "CONV_2D": (
                [x, one, build.tensor([1], x.scale * other, 0, "int32", [0])],
                "Conv2D",
                {"strideH": 1, "strideW": 1},
            ),
        }.get(op, ([x], None, {}))
        output = build.tensor(x.shape, x.scale * other / 1.5)
        outputs.append(build.operator(op, inputs, output, table, **options))
    same_as_litert(build, *outputs)


def test_a_clamp_that_falls_between_two_steps(build, same_as_litert):
    outputs = []
    for steps in np.arange(40.5, 52):
        x = build.input((256,), 6 / steps, 0, sample=EVERY_BYTE)
        outputs.append(build.operator("RELU6", [x], build.like(x, x.shape)))
        outputs.append(build.binary("ADD", x, x, "RELU6", scale=x.scale))
    same_as_litert(build, *outputs)


@pytest.mark.parametrize("either", ["uint8"], indirect=True)
def test_concatenation_at_ratios_that_make_ties(either, same_as_litert):
    parts = [either.input((256,), 0.037 * n / 6, sample=EVERY_BYTE) for n in range(1, 16)]
    whole = either.tensor((256 * len(parts),), 0.037)
    same_as_litert(either, either.operator("CONCATENATION", parts, whole, "Concatenation"))


def test_sub_rounds_the_subtrahend_before_it_negates_it(build, same_as_litert):
    """The ratio of these scales makes a tie of each odd b, and the output is fine enough to see."""
    a = build.input((256,), 1.0, 0, sample=np.zeros(256))
    b = build.input((256,), 2**-20, 0, sample=EVERY_BYTE)
    same_as_litert(build, build.binary("SUB", a, b, scale=2**-18))


def test_sub_costs_what_add_does(build, device, save):
    a, b, cycles = build.input((64, 256), 0.05), build.input((64, 256), 0.03), []
    for op in "ADD", "SUB":
        network = tm.load_model(save(build.finish(build.binary(op, a, b))), device=device)
        with device.profile() as profile:
            network.run(build.samples)
        cycles.append(profile.estimated_cycles)
    assert cycles[0] == cycles[1]


@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("shape", [(), (7,), (2, 1, 1, 7), (3, 1, 1), (2, 3, 5, 1)], ids=str)
def test_broadcasting(build, same_as_litert, op, shape):
    x, y, constant = build.input((2, 3, 5, 7)), build.input(shape), build.constant(shape)
    pairs = (
        (x, y),
        (y, x),
        (x, constant),
        (constant, x),
        (x, build.input(x.shape) if op == "SUB" else x),
    )
    same_as_litert(build, *(build.binary(op, a, b) for a, b in pairs))


@pytest.mark.parametrize("op", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
@pytest.mark.parametrize(
    "window",
    [
        ((2, 2), (2, 2)),
        ((3, 3), (2, 2), "SAME"),
        ((2, 5), (1, 3), "SAME", "RELU"),
        ((9, 10), (1, 1)),
        ((12, 3), (4, 1), "SAME", "RELU6"),
    ],
    ids=str,
)
def test_pools(either, same_as_litert, op, window):
    same_as_litert(either, either.pool(op, either.input((2, 9, 10, 19)), *window))


@pytest.mark.parametrize("same_scale", [False, True])
@pytest.mark.parametrize(
    ("shape", "axes", "keep", "host"),
    [
        ((2, 7, 7, 40), [1, 2], False, []),
        ((2, 4, 6, 40), [2, 1], True, []),
        ((5, 6, 7), [-1], False, []),
        ((1, 300, 24), [1, 1], True, []),
        ((3, 20, 5), [0, 2], False, ["MEAN"]),
        ((1, 257, 24), [1], True, ["MEAN"]),
    ],
    ids=str,
)
def test_mean(either, same_as_litert, shape, axes, keep, host, same_scale):
    same_as_litert(either, either.mean(either.input(shape), axes, keep, same_scale), host=host)


@pytest.mark.parametrize(
    "widths",
    [[(0, 0), (0, 1), (0, 1), (0, 0)], [(1, 0), (2, 3), (0, 0), (4, 5)], [(0, 0)] * 4],
    ids=str,
)
def test_pad(either, same_as_litert, widths):
    x = either.input((2, 3, 4, 5))
    padded = either.pad(x, widths)
    fill = either.tensor((), x.scale, x.zero, values=77)
    filled = either.operator(
        "PADV2", [x, either.integers(widths), fill], either.like(x, padded.shape)
    )
    same_as_litert(either, padded, filled)


def test_changes_of_shape(build, same_as_litert):
    x = build.input((2, 1, 6, 5))
    same_as_litert(
        build,
        build.reshape(x, (3, -1, 2)),
        build.operator("RESHAPE", [x], build.like(x, (60,)), "Reshape", newShape=[-1]),
        build.operator("SQUEEZE", [x], build.like(x, (2, 6, 5)), "Squeeze", squeezeDims=[-3]),
        build.operator("EXPAND_DIMS", [x, build.integers(-1)], build.like(x, (2, 1, 6, 5, 1))),
        build.operator("TRANSPOSE", [x, build.integers([0, 3, 1, 2])], build.like(x, (2, 5, 1, 6))),
    )


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_concatenation(either, same_as_litert, axis):
    x = either.input((2, 3, 4, 5))
    shape = list(x.shape)
    shape[axis] = 7
    # LiteRT rescales only uint8.
    y = either.input(shape) if x.dtype == "uint8" else either.input(shape, x.scale, x.zero)
    constant = either.tensor(shape, x.scale, x.zero, values=either.random(shape))
    shape[axis] = 14 + 2 * x.shape[axis]
    parts, output = [x, y, constant, x], either.like(x, shape)
    same_as_litert(
        either, either.operator("CONCATENATION", parts, output, "Concatenation", axis=axis)
    )


@pytest.mark.parametrize(
    "op",
    [
        "LOGISTIC",
        "TANH",
        "HARD_SWISH",
        "LEAKY_RELU",
        "RELU",
        "RELU6",
        "RELU_N1_TO_1",
        "RELU_0_TO_1",
    ],
)
def test_functions_of_every_byte(either, same_as_litert, rng, op):
    outputs = []
    for scale in np.geomspace(0.004, 0.2, 12):
        x = either.input((256,), scale, sample=EVERY_BYTE)
        if op == "LOGISTIC":
            output = either.probabilities(x)
        else:
            output = either.tensor(
                x.shape, 1 / 128 if op == "TANH" else scale * rng.uniform(0.4, 1)
            )
        options = {"table": "LeakyRelu", "alpha": rng.uniform(0, 0.4)} if op == "LEAKY_RELU" else {}
        outputs.append(either.operator(op, [x], output, **options))
    same_as_litert(either, *outputs)


@pytest.mark.parametrize("length", [2, 10, 300])
def test_softmax(either, same_as_litert, length):
    cases = [(0.011, 1.0), (0.03, 0.7), (0.0625, 1.0), (0.17, 1.0), (0.4, 2.5)]
    outputs = [
        either.softmax(either.input((3000 // length, length), scale), beta) for scale, beta in cases
    ]
    same_as_litert(either, *outputs)


def test_softmax_of_a_scale_so_large_that_the_winners_share_all(build, same_as_litert, rng):
    x = build.input((200, 10), 40, sample=rng.integers(0, 4, (200, 10)))
    same_as_litert(build, build.softmax(x))


@pytest.mark.parametrize(("uri", "config"), [("model", "tiny"), ("sim", "default")])
def test_softmax_of_rows_that_are_few_or_longer_than_the_chip(build, same_as_litert, uri, config):
    shapes = [(1, 12), (1, 1001), (3, 100), (2, 3, 70), (1, 2500)]
    outputs = [build.softmax(build.input(it, 0.02 if it[-1] < 50 else 0.3)) for it in shapes]
    with tm.open(uri, config=config) as device:
        same_as_litert(build, *outputs, device=device)


def test_softmax_to_sixteen_bits(build, same_as_litert):
    x = build.input((500, 12))
    output = build.tensor(x.shape, 1 / 65536, -32768, "int16")
    same_as_litert(build, build.operator("SOFTMAX", [x], output, "Softmax", beta=1))


@pytest.mark.parametrize("scale", [0.125, 0.0371])
def test_quantize_and_dequantize_floats(either, same_as_litert, scale):
    ties = (np.arange(-150, 150, dtype=np.float32) + 0.5) * np.float32(scale)
    sample = [ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf)]
    x = either.input((3, 300), dtype="float32", sample=sample)
    steps = either.operator("QUANTIZE", [x], either.tensor(x.shape, scale))
    back = either.operator("DEQUANTIZE", [steps], either.tensor(x.shape, dtype="float32"))
    host = ["QUANTIZE", "DEQUANTIZE", "RESHAPE"]
    same_as_litert(either, steps, either.reshape(back, (-1,)), host=host)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_quantize_from_bytes(either, same_as_litert, dtype):
    x = either.input((256,), sample=EVERY_BYTE)
    outputs = [either.tensor(x.shape, x.scale * ratio, dtype=dtype) for ratio in (1, 0.3, 2, 3.7)]
    same_as_litert(either, *(either.operator("QUANTIZE", [x], output) for output in outputs))


def test_the_manual_lists_every_operator(request):
    page = (request.config.rootpath / "docs" / "models.md").read_text()
    assert [op for op in CONVERTERS | FOLDS if f"`{op}`" not in page] == []
