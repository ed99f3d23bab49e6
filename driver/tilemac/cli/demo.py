"""`tilemac demo`."""

import tilemac

from . import report
from .options import ConfigOption, DeviceOption, JsonOption, parse_config

_SIDE = 256


def demo(
    device: DeviceOption = None, config: ConfigOption = None, as_json: JsonOption = False
) -> None:
    """Multiply two random matrices on the device, and check the product against NumPy."""
    import numpy as np

    a, b = np.random.default_rng(0).integers(-128, 128, (2, _SIDE, _SIDE), dtype=np.int8)
    with tilemac.open(device, config=parse_config(config)) as opened, opened.profile() as profile:
        product = opened.matmul(a, b)
        uri, array = opened.uri, opened.config
    if wrong := np.count_nonzero(product != a.astype(np.int32) @ b.astype(np.int32)):
        raise tilemac.DeviceFault(f"{wrong:,} of {product.size:,} elements differ from NumPy's")

    rows = [
        ("device", f"{uri}, {array.rows} x {array.cols} MACs"),
        ("matmul", f"{_SIDE} x {_SIDE} x {_SIDE}, int8"),
        ("result", "equal to NumPy's"),
        *report.cost_rows(profile),
    ]
    result = {"uri": uri, "shape": [_SIDE] * 3, "exact": not wrong} | report.cost(profile)
    report.show(result, report.table(rows), as_json)
