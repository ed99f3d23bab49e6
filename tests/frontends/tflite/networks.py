"""Networks of the families that people bring, at a size that tests can afford."""


def _classifier(build, x, classes):
    return build.softmax(build.reshape(build.conv(x, classes, (1, 1)), (1, classes)), beta=2.0)


def mobilenet_v1(build):
    x = build.conv(build.input((1, 32, 32, 3)), 8, stride=(2, 2), activation="RELU6")
    for columns, stride in (16, 1), (32, 2), (32, 1), (64, 2), (64, 1):
        x = build.conv(x, x.shape[3], depthwise=True, stride=(stride, stride), activation="RELU6")
        x = build.conv(x, columns, (1, 1), activation="RELU6")
    return _classifier(build, build.pool("AVERAGE_POOL_2D", x, (4, 4), (2, 2)), 12)


def mobilenet_v2(build):
    """As Keras exports it: floats at both ends, a PAD before each stride, and a MEAN."""
    image = build.input((1, 32, 32, 3), dtype="float32")
    x = build.operator("QUANTIZE", [image], build.tensor(image.shape, 0.05))
    x = build.conv(x, 8, stride=(2, 2), activation="RELU6")
    for columns, stride in (8, 1), (12, 2), (12, 1), (24, 2), (24, 1), (24, 1):
        y = build.conv(x, 6 * x.shape[3], (1, 1), activation="RELU6")
        window = {}
        if stride == 2:
            y = build.pad(y, [(0, 0), (0, 1), (0, 1), (0, 0)])
            window = {"stride": (2, 2), "padding": "VALID"}
        y = build.conv(y, y.shape[3], depthwise=True, activation="RELU6", **window)
        y = build.conv(y, columns, (1, 1))
        x = build.binary("ADD", x, y) if x.shape == y.shape else y
    x = build.mean(build.conv(x, 80, (1, 1), activation="RELU6"), [1, 2], same_scale=True)
    shares = build.softmax(build.dense(x, 12))
    return build.operator("DEQUANTIZE", [shares], build.tensor(shares.shape, dtype="float32"))


def squeeze_and_excite(build):
    """A block of MobileNet v3, then two branches that are joined."""
    x = build.conv(build.input((1, 12, 12, 3)), 24)
    x = build.operator("HARD_SWISH", [x], build.tensor(x.shape, x.scale * 0.6))
    gate = build.conv(build.mean(x, [1, 2], keep=True), 24, (1, 1))
    x = build.binary("MUL", x, build.operator("LOGISTIC", [gate], build.probabilities(gate)))
    parts = [build.pool(op, x, (3, 3), (2, 2), "SAME") for op in ("MAX_POOL_2D", "AVERAGE_POOL_2D")]
    joined = build.like(x, (1, 6, 6, 48))
    return build.dense(build.operator("CONCATENATION", parts, joined, "Concatenation", axis=3), 9)


def autoencoder(build):
    """The layers of MLPerf Tiny's anomaly detector."""
    x = build.input((1, 640))
    for columns in 128, 128, 128, 128, 8, 128, 128, 128, 128:
        x = build.dense(x, columns, activation="RELU", per_channel=False)
    return build.dense(x, 640, per_channel=False)


#: Each with its operators that the host runs.
NETWORKS = {
    mobilenet_v1: [],
    mobilenet_v2: ["QUANTIZE", "DEQUANTIZE"],
    squeeze_and_excite: [],
    autoencoder: [],
}
