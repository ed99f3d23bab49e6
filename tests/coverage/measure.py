"""Runs the tests of the whole `tiny` gateware on a simulator that counts: `make coverage`."""

import gc
import os
import sys
import tempfile
from pathlib import Path

import pytest

from tests.coverage import report, simulator
from tilemac_hw.export import Top
from tilemac_sim.rtl import build
from tilemac_spec.config import PRESETS

TINY = Top(PRESETS["tiny"])
TESTS = [
    "tests/fuzz/test_campaign.py::test_the_rtl_agrees_with_the_model[tiny]",
    "tests/driver",
    "tests/firmware/test_on_rtl.py",
    # These repeat one job for each line of Python, and on the model the gateware does not run.
    *("-k", "not ctrl_c and (rtl or not model)"),
]
UNCOVERED = Path("build/uncovered.txt")


class Collector:
    """A pytest plugin that takes in each device's counts after the test that opened it."""

    def __init__(self, folder):
        self.folder, self.coverage, self.devices = folder, report.Coverage(), 0

    def pytest_runtest_logfinish(self):
        for file in self.folder.iterdir():
            self.coverage.add(file)
            self.devices += 1
            file.unlink()

    def pytest_sessionfinish(self):
        gc.collect()  # A device that no test closed writes its counts as it is collected.
        self.pytest_runtest_logfinish()


def main():
    counting, usual = simulator.library(TINY), build.library

    def library(name, top, **options):
        return counting if (name, top) == ("verilator", TINY) else usual(name, top, **options)

    build.library = library
    with tempfile.TemporaryDirectory() as folder:
        os.environ["COVERAGE_FOLDER"] = folder
        collector = Collector(Path(folder))
        if status := pytest.main(["-q", "--tb=short", *(sys.argv[1:] or TESTS)], [collector]):
            return status
    if not collector.devices:
        sys.exit("no test opened the tiny preset in Verilator")

    verilog = counting.with_name(simulator.VERILOG)
    modules = collector.coverage.by_module(verilog.read_text())
    UNCOVERED.parent.mkdir(exist_ok=True)
    UNCOVERED.write_text(f"The lines are those of {verilog}\n{report.uncovered(modules)}\n")
    print(report.table(modules))
    print(f"Counted on {collector.devices} devices. {UNCOVERED} lists what is left.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
