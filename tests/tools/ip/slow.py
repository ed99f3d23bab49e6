"""`make test-ip`: the block as a chip would be, and the SoC with another bus and a real model."""

import re
import runpy

import pytest

from . import toolchain
from .test_on_rtl import *  # noqa: F403, so that they all run again on the fixtures below
from .test_soc import RUN, run_a_small_classifier

WAKE_WORD = RUN.parents[3] / "shared" / "models" / "streaming_wake_word.tflite"


def with_noisy_collisions(ram):
    """A macro of the worst kind that the name allows."""
    read = r"(r\d)_data <= words\[r\d_addr\];"
    text, count = re.subn(
        read, r"\g<0> if (w0_en && w0_addr == \1_addr) \1_data <= ~w0_data;", ram[0]
    )
    assert count
    return text


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """No flip-flop or RAM has a first value, so Verilator gives each a random one."""
    folder = toolchain.export(tmp_path_factory.mktemp("chip"))
    text = (folder / "tilemac.v").read_text()
    text, flip_flops = re.subn(r"^(  reg .*) = [^;]*;$", r"\1;", text, flags=re.M)
    text, words = re.subn(r"^    words\[\d+\] = .*\n", "", text, flags=re.M)
    text, rams = re.subn(
        r"(?s)module tilemac_ram_\w+_any .*?endmodule", with_noisy_collisions, text
    )
    assert flip_flops > 500 and words and rams
    (folder / "tilemac.v").write_text(text)
    return folder


@pytest.fixture(scope="module")
def simulator(exported):
    return toolchain.Simulator(exported)


def test_it_boots_from_any_noise(simulator, tmp_path, monkeypatch):
    example = simulator.program(tmp_path, simulator.exported / "examples" / "tilemac_matmul.c")
    for seed in range(2, 40):
        monkeypatch.setenv("TM_BENCH_SEED", str(seed))
        assert example().endswith("PASSED\n")


def test_the_soc_narrows_a_wide_memory_port(rng, tmp_path, capsys):
    run_a_small_classifier(rng, tmp_path, capsys, "--config=tiny,bus_bits=64")


@pytest.mark.skipif(not WAKE_WORD.exists(), reason="the model is not in ../shared/models")
def test_the_soc_streams_a_wake_word(tmp_path):
    assert runpy.run_path(str(RUN))["main"]([str(WAKE_WORD), "--output", str(tmp_path)]) == 0
