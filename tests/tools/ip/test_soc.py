"""The example SoC, in which a RISC-V CPU runs a model. `make soc` gives it MLPerf Tiny's."""

import re
import runpy
from pathlib import Path

from tests.frontends.tflite.builder import Builder

RUN = Path(__file__).parents[3] / "examples" / "litex_soc" / "run.py"


def run_a_small_classifier(rng, folder, capsys, *options):
    build = Builder(rng)
    x = build.conv(build.input((1, 5, 5, 3)), 5, activation="RELU")
    x = build.pool("MAX_POOL_2D", build.conv(x, 5, depthwise=True), (2, 2), (2, 2))
    (folder / "model.tflite").write_bytes(build.finish(build.softmax(build.dense(x, 6, depth=20))))
    arguments = [folder / "model.tflite", "--output", folder / "the soc", *options]
    assert runpy.run_path(str(RUN))["main"](list(map(str, arguments))) == 0
    line = r"noise: [\d,]{5,} cycles, largest at \d, the same bytes as LiteRT\n"
    assert re.fullmatch(line * 2, capsys.readouterr().out)


def test_bare_metal_gives_litert_bytes(rng, tmp_path, capsys):
    run_a_small_classifier(rng, tmp_path, capsys)


def test_a_second_model_in_another_folder_is_built_afresh(rng, tmp_path):
    build = Builder(rng)
    (tmp_path / "model.tflite").write_bytes(build.finish(build.dense(build.input((1, 900)), 3)))
    arguments = [str(tmp_path / "model.tflite"), "--output", str(tmp_path)]
    assert runpy.run_path(str(RUN))["main"](arguments) == 0
