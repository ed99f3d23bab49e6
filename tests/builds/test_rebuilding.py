"""Any edit takes effect. The edits are made to a copy of the sources, under an awkward name."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import tilemac as tm
from tilemac_build import cache
from tilemac_hw import export
from tilemac_sim.rtl import build, scheduled
from tilemac_spec.config import PRESETS

ROOT = Path(__file__).parents[2]
FOLDERS = ("hw", "firmware", "driver", "sim")

GATEWARE = {"program", "cxxrtl"}
#: A file, a line to add to it, and the kinds of entry that must then be built.
EDITS = [
    ("hw/tilemac_hw/boards/__init__.py", "EDITED = 1", set()),
    ("firmware/tilemac_fw/src/firmware.h", "#define EDITED 1", {"firmware"}),
    ("firmware/tilemac_fw/src/link.ld", "edited = 1;", {"firmware"}),
    ("sim/tilemac_sim/rtl/harness/storage.h", "#define EDITED 1", {"harness", "cxxrtl"}),
    ("hw/tilemac_hw/engine/matrix/array.py", "# A comment.", {"program"}),
    ("hw/tilemac_spec/registers.py", "WATCHDOG_BITS -= 1", GATEWARE),
]


def test_each_edit_rebuilds_what_it_affects(request, tmp_path):
    with tm.open("sim:cxxrtl", config="tiny") as device:
        info = device.info()
    top = export.Top(PRESETS["tiny"])
    built = [Path(info["firmware"]), scheduled.program(top), build.library("cxxrtl", top)]
    harnesses = list((cache.root() / "builds").glob("harness-*/manifest.json"))
    own_cache = request.getfixturevalue("empty_cache")
    for file in built + harnesses:
        shutil.copytree(file.parent, own_cache / "builds" / file.parent.name)
    copy = tmp_path / "my søurces"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, copy / folder)

    def open_copy():
        before = {entry.path for entry in cache.entries()}
        command = ["-m", "tilemac", "info", "--device=sim:cxxrtl", "--config=tiny", "--json"]
        path = os.pathsep.join(str(copy / folder) for folder in FOLDERS)
        env = os.environ | {"PYTHONPATH": path}
        printed = subprocess.check_output([sys.executable, *command], env=env, timeout=800)
        kinds = {entry.kind for entry in cache.entries() if entry.path not in before}
        return kinds, json.loads(printed)["source_hash"]

    source_hash = info["source_hash"]
    assert open_copy() == (set(), source_hash)
    for name, line, expected in EDITS:
        (copy / name).write_text(f"{(copy / name).read_text()}{line}\n")
        kinds, in_register = open_copy()
        # The firmware follows the spec only where the C header changes.
        assert (kinds - {"firmware"} if "spec" in name else kinds) == expected, name
        assert (in_register != source_hash) == ("program" in expected), name
        source_hash = in_register
