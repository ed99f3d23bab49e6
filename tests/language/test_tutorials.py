"""Every tutorial runs on the RTL, and asserts its own results."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "script", sorted((ROOT / "examples" / "kernels").glob("*.py")), ids=lambda script: script.stem
)
def test_tutorial(script, capsys):
    names = runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed
    assert script.name in (ROOT / "docs" / "kernels.md").read_text(encoding="utf-8")
    if script.stem.endswith("fused_softmax"):
        assert names["x"].shape == (128, 128) and 4096 < names["profile"].cycles <= 8000
    if script.stem.endswith("fused_dense"):
        fused, unfused = names["fused"], names["unfused"]
        assert fused.cycles < unfused.cycles
        assert fused.bytes_read < unfused.bytes_read
        assert fused.bytes_written < unfused.bytes_written
        assert f"{fused.cycles:,} cycles" in printed and f"{unfused.cycles:,} cycles" in printed
