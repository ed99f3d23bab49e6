"""No files import each other in a ring, and one matmul's path stays short enough to read."""

import graphlib
import subprocess
import sys
from pathlib import Path

import grimp

import tilemac as tm

PACKAGES = ["tilemac_spec", "tilemac_build", "tilemac_hw", "tilemac_fw", "tilemac", "tilemac_sim"]
ONE_MATMUL = """
import sys, numpy as np, tilemac as tm
entered, a, device = set(), np.ones((64, 64), np.int8), tm.open("model")
sys.setprofile(lambda frame, event, _: entered.add(frame.f_code.co_filename))
device.matmul(a, a)
sys.setprofile(None)
print(*entered, sep="\\n")
"""


def test_no_files_import_each_other_at_run_time():
    graph = grimp.build_graph(*PACKAGES, exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "tilemac.runtime.launch" in imports["tilemac.runtime.device"]
    graphlib.TopologicalSorter(imports).prepare()


def test_one_int8_matmul_is_an_afternoons_read():
    # This process checks every compiled buffer by disassembling it, which would count too.
    entered = subprocess.check_output([sys.executable, "-c", ONE_MATMUL], text=True, timeout=300)
    root = Path(tm.__file__).parent
    files = [path for path in map(Path, entered.splitlines()) if path.is_relative_to(root)]
    assert root / "compiler" / "passes" / "lower.py" in files
    assert len(files) <= 26
    assert sum(len(path.read_text(encoding="utf-8").splitlines()) for path in files) <= 3200
    others = {"numerics", "group", "vector", "weights.py"}
    assert not [path for path in files if others.intersection(path.relative_to(root).parts)]
