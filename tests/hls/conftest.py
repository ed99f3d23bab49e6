import itertools
import runpy
import textwrap

import pytest

HEADER = "import math; import numpy as np; from tilemac_hw import hls; I8 = hls.Int(8)\n"


@pytest.fixture
def define(tmp_path):
    """Runs source text as a file, and gives its `f`. The text's first line is line 2."""
    numbers = itertools.count()

    def run(source):
        path = tmp_path / f"source{next(numbers)}.py"
        path.write_text(HEADER + textwrap.dedent(source).lstrip("\n"))
        return runpy.run_path(str(path))["f"]

    return run
