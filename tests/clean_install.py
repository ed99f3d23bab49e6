"""Installs as a user would, outside the checkout. It downloads packages: `make test-install`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

FIRST_USE = """
import numpy as np, tilemac as tm

a, b = np.random.default_rng(0).integers(-128, 128, (2, 40, 40), dtype=np.int8)
assert (tm.matmul(a, b) == a.astype(int) @ b).all()
with tm.open() as device:
    print(device.uri, tm.__file__)
"""


def run(*command, **options):
    return subprocess.check_output(command, text=True, timeout=1500, **options)


def from_wheel(pip, folder):
    run(*pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("tilemac-*.whl"))


def from_git(pip, folder):
    """The last commit, so a file that was never added is missed here."""
    return f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}"


@pytest.mark.timeout(3000)
@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_a_matmul_runs_on_the_rtl_with_no_other_tools(source, tmp_path):
    home = tmp_path / "a üser"
    programs = home / "venv" / "bin"
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    run(sys.executable, "-m", "venv", home / "venv", env=env)
    pip = [programs / "python", "-m", "pip"]
    run(*pip, "install", "--quiet", "--no-compile", source(pip, tmp_path), env=env)

    bare = {"PATH": str(programs), "HOME": str(home), "LANG": "C.UTF-8"}
    assert not any(shutil.which(name, path=bare["PATH"]) for name in ("verilator", "cc", "make"))
    printed = run(programs / "python", "-c", FIRST_USE, env=bare, cwd=home)
    assert printed.startswith(f"sim:cxxrtl {home}")
    assert "equal to NumPy's" in run(programs / "tilemac", "demo", env=bare, cwd=home)
