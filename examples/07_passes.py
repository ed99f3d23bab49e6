"""How many passes a float product takes depends on its data. The fast model can count them."""

import numpy as np

import tilemac as tm

rng = np.random.default_rng(0)
shape = (256, 256)
normal = rng.normal(size=shape)
cases = {
    "whole numbers up to 127": rng.integers(-127, 128, (2, *shape)),
    "identity by normal": (np.eye(256), normal),
    "uniform from 0 to 1": rng.random((2, *shape)),
    "normal": rng.normal(size=(2, *shape)),
    "normal after ReLU, by normal": (np.maximum(rng.normal(size=shape), 0), normal),
    "heavy tails (Student's t, 3)": rng.standard_t(3, (2, *shape)),
}

print("| Data | float16 | float32 | float64 |\n|---|---|---|---|")
with tm.open("model") as device:
    for name, (a, b) in cases.items():
        passes = []
        for dtype in np.float16, np.float32, np.float64:
            with device.profile() as profile:
                device.matmul(a.astype(dtype), b.astype(dtype))
            passes.append(str(profile.passes))
        print(f"| {name} | {' | '.join(passes)} |")
