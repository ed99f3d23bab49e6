"""The functions of examples/hls, by name."""

import runpy
from pathlib import Path

from tilemac_hw.hls.language.function import Function

FOLDER = Path(__file__).parents[2] / "examples" / "hls"


def functions(names):
    return {name: value for name, value in names.items() if isinstance(value, Function)}


EXAMPLES = {}
for path in sorted(FOLDER.glob("*.py")):
    if path.stem != "codesign":
        EXAMPLES |= functions(runpy.run_path(str(path)))
#: The stages of a region, and what only serves to make others.
PARTS = {name: EXAMPLES.pop(name) for name in ("dot", "blur", "gradient", "threshold")}
