"""`tilemac hls` on the user's own vectors, with a waveform; and what its report says."""

import json

import numpy as np
import pytest

from tests.hls import corners
from tests.hls.examples import EXAMPLES, FOLDER
from tilemac.tools.hls.cosim import Mismatch, cosimulate
from tilemac.tools.hls.vectors import load_vectors, vectors_of

FIR = EXAMPLES["fir_stream"]


def test_a_file_of_images_and_a_waveform(cli, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (3, 6, 10))
    expected = [EXAMPLES["sobel_small"](image).tolist() for image in images]
    np.savez(tmp_path / "mine.npz", image=images, result=expected)
    options = "--vectors", tmp_path / "mine.npz", "--vcd", tmp_path / "a b" / "waves.vcd"
    run = cli("hls", f"{FOLDER / 'sobel.py'}:sobel_small", "-o", tmp_path, "--cosim", *options)
    assert run.status == 0, run
    assert "6 calls equal the Python" in run.out
    assert "`for r` (line 21) is unrolled into 3 copies, for the II of 1 of `for x`" in run.out
    waves = (tmp_path / "a b" / "waves.vcd").read_text()
    assert "image_payload" in waves and f"b{images[1, 2, 3]:b} " in waves


def test_a_function_that_yields_frames_for_a_region(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def frames():\n    for n in (3, 50): yield [n * i % 256 for i in range(128)]"
    )
    target = f"{FOLDER / 'image_pipeline.py'}:image_pipeline"
    run = cli("hls", target, "-o", tmp_path, "--vectors", f"{tmp_path / 'mine.py'}:frames")
    assert run.status == 0, run
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["cosim"]["calls"], report["cosim"]["ii"]) == (4, 129)
    assert [fifo["name"] for fifo in report["fifos"]] == ["smooth", "slopes"]


def test_the_report_says_why_there_is_a_ram(cli, tmp_path):
    run = cli("hls", f"{FOLDER / 'histogram.py'}:histogram", "-o", tmp_path)
    assert "'counts' needs a RAM, since it is read back, at line 13. What would avoid it" in run.out


def test_an_expected_value_that_python_does_not_give():
    design = FIR.compile()
    vectors = vectors_of("mine", {"x": [0, 0.5], "y": [0, 0.25]}, design)
    with pytest.raises(
        Mismatch, match=r"as item 1 of y, mine expects 0\.25, and Python gives 0\.005"
    ):
        cosimulate(design, "", vectors=vectors)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": [1, 2, 3, 4]}, "lacks 'by': twice takes a, by, and gives result"),
        ({"a": [1, 2, 3, 4], "by": 1, "c": 1}, "has 'c', which is no port"),
        ({"a": [1, 2, 3], "by": 1}, r"has shape \(3,\), and .* needs \(calls, 4\)"),
        ({"a": [1, 2, 3, 4], "by": [1, 2]}, "different numbers of calls"),
        ({"a": [1, 2, 3, 400], "by": 1}, r"has 400, which a Int\(8\) cannot hold"),
        ({"a": [0.1, 0.2, 0.3, 0.9], "by": 1}, r"has 0\.1, which a Int\(8\) cannot hold"),
        ({"a": [1, 2, 3, np.nan], "by": 1}, "cannot hold nan"),
        ({"a": np.zeros((0, 4)), "by": []}, "nothing to call"),
        ({"a": np.array([None] * 4), "by": 1}, "cannot be read as vectors"),
        ({"a": np.zeros((1 << 21, 4), np.int8), "by": 1}, "the most is 4,194,304"),
    ],
)
def test_bad_vectors(tmp_path, arrays, message):
    np.savez_compressed(path := tmp_path / "mine.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        load_vectors(str(path), corners.twice.compile())


def test_a_stream_that_ends_within_a_call():
    design = corners.packet.compile()
    with pytest.raises(ValueError, match="'source' of mine ends in call 2"):
        cosimulate(design, "", vectors=vectors_of("mine", {"source": [1, 5, 3, 5]}, design))


def test_a_value_that_rounding_would_wrap(define):
    design = define("@hls.function\ndef f(x: hls.Fixed(8, 1)) -> I8: return x.raw").compile()
    assert vectors_of("mine", {"x": [-1, 0.999]}, design).values["x"] == [-1, 127 / 128]
    with pytest.raises(ValueError, match=r"has -1\.001, which a Fixed\(8, 1\) cannot hold"):
        vectors_of("mine", {"x": [-1.001]}, design)


def test_a_damaged_file(tmp_path):
    np.savez_compressed(path := tmp_path / "mine.npz", x=np.arange(1000))
    data = path.read_bytes()
    start = 30 + data[26] + data[28]  # After the zip header, its name and its extra field.
    path.write_bytes(data[:start] + b"\xff" + data[start + 1 :])
    with pytest.raises(ValueError, match="cannot be read as vectors"):
        load_vectors(str(path), corners.same.compile())


def test_a_decoder_goes_on_after_its_last_read():
    design = corners.run_lengths.compile()
    vectors = vectors_of("mine", {"source": [5, 2], "sink": [5, 5, 2, 2, 2]}, design)
    assert cosimulate(design, design.verilog(), vectors=vectors)["calls"] == 8


def test_an_output_that_the_data_never_write_is_named(cli, tmp_path):
    (tmp_path / "sync.py").write_text(
        "from tilemac_hw import hls\nS = hls.Stream(hls.UInt(32))\n@hls.function(ii=1)\n"
        "def f(words: S, marks: S):\n if words.read() == 0x1ACFFC1D: marks.write(1)"
    )
    run = cli("hls", f"{tmp_path / 'sync.py'}:f", "-o", tmp_path, "--cosim", "--calls", "4")
    assert "marks: these data never write it" in run.out, run
    assert json.loads((tmp_path / "report.json").read_text())["cosim"]["latency"] is None
