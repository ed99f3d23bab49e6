"""What pip installs on 32-bit Arm, and that `uio:` and the command line need no more."""

import importlib.metadata
import os
import re
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

from tilemac_build import process

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
#: All but NumPy have a wheel for armv7l, or are pure Python with all that they need.
ON_ARM = {"numpy", "ziglang", "pyelftools", "platformdirs", "filelock", "pyserial"}
ON_ARM |= {"rich", "pygments", "typer"}

ZYNQ = """
import platform, sys

platform.machine = lambda: "armv7l"
sys.modules.update(dict.fromkeys(sys.argv[1:]))

import numpy as np
from tests.transport.uio_bench import served
from tilemac.cli import main

np.save("a.npy", a := np.arange(-8, 8, dtype=np.int8).reshape(4, 4))
with served() as uri:
    for line in "matmul a.npy a.npy -o c.npy", "info", "matmul a.png a.npy -o d.npy":
        try:
            main([*line.split(), "--device", uri])
        except SystemExit as ended:
            print(line, "gave", ended.code)
assert (np.load("c.npy") == a.astype(int) @ a).all()
"""


def installed_on(machine):
    wanted = map(Requirement, PROJECT["dependencies"])
    facts = {"platform_machine": machine}
    return {it.name for it in wanted if not it.marker or it.marker.evaluate(facts)}


def test_only_32_bit_arm_goes_without():
    everything = {Requirement(line).name for line in PROJECT["dependencies"]}
    assert installed_on("armv7l") == installed_on("armv6l") == ON_ARM
    assert all(installed_on(it) == everything for it in ("x86_64", "aarch64", "arm64", "AMD64"))
    left_out = [line.partition(";")[0] for line in PROJECT["dependencies"] if ";" in line]
    assert [*PROJECT["optional-dependencies"]["desktop"], "py-rattler>=0.30"] == left_out


def test_uio_runs_without_the_rest(tmp_path):
    absent = installed_on("x86_64") - ON_ARM
    modules = [
        module
        for module, sources in importlib.metadata.packages_distributions().items()
        if absent.intersection(map(canonicalize_name, sources))
    ]
    assert {"amaranth", "rattler", "PIL"} <= set(modules)
    Image.new("L", (4, 4)).save(tmp_path / "a.png")
    path = os.pathsep.join([str(ROOT), *sys.path])
    said = process.run(
        [sys.executable, "-c", ZYNQ, *modules],
        what="Python",
        cwd=tmp_path,
        env={"PYTHONPATH": path},
    )
    assert re.findall(r"gave (\d)", said) == ["0", "0", "1"]
    assert "is missing; add tilemac's [desktop] extra" in said
