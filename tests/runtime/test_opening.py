import os
import subprocess
import sys

import numpy as np
import pytest

import tilemac as tm
from tilemac.runtime import opening
from tilemac.transport import connect
from tilemac_spec.registers import HOST


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_importing_loads_no_tools():
    code = "import sys; {}; print(sorted({} & sys.modules.keys()))"
    tools = {"amaranth", "ziglang", "tilemac_hw", "tilemac_sim", "rich", "ml_dtypes"}
    assert python(code.format("from tilemac import *", tools)) == "[]"
    assert python(code.format("import tilemac.tools.pytest_plugin", tools | {"numpy"})) == "[]"


def test_a_default_device_stays_open_until_the_process_ends():
    code = """
import atexit
atexit.register(lambda: print(opened))
import tilemac as tm
from tilemac.runtime.opening import _defaults
print(tm.matmul([1, 2], [3, 4]))
opened = list(_defaults.values())
print(tm.matmul([1, 2], [5, 6]), opened == list(_defaults.values()))
"""
    lines = python(code, TILEMAC_DEVICE=" model ").splitlines()
    assert lines == ["11", "17 True", "[<Device model, 16x16, closed>]"]


def test_a_default_device_that_was_lost_is_opened_again():
    uri = "model?memory=64KiB"
    assert tm.matmul([2], [3], device=uri) == 6
    # A reset clears the register by which the driver knows its device.
    opening._defaults[uri]._driver.transport.write(HOST["session"].address, [0])
    with pytest.raises(tm.DeviceNotFound, match="was reset"):
        tm.matmul([2], [3], device=uri)
    assert tm.matmul([2], [3], device=uri) == 6


@pytest.mark.parametrize(("variable", "uri"), [("", "sim"), ("model", "model")])
def test_the_default_uri(monkeypatch, variable, uri):
    monkeypatch.setenv("TILEMAC_DEVICE", variable)
    assert opening.default_uri() == uri


def test_a_config_is_a_preset_or_an_object():
    for config, rows in ("tiny", 4), (tm.Config(rows=8, cols=3), 8), (None, 16):
        with tm.open("model", config=config) as device:
            assert device.config.rows == device.info()["config"]["rows"] == rows


def test_hardware_of_another_config_is_refused(monkeypatch):
    monkeypatch.setattr(opening, "connect", lambda uri, config: connect(uri, None))
    with pytest.raises(ValueError, match=r"is a Config\(rows=16.*not the Config\(rows=4"):
        tm.open("model", config="tiny")


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda: tm.open("gpu"), ValueError, "unknown device 'gpu'"),
        (lambda: tm.open("sim:spice"), ValueError, "unknown simulator 'spice'"),
        (lambda: tm.open("model", config="huge"), ValueError, "unknown preset 'huge'"),
        (lambda: tm.open(3), TypeError, "not 3"),
        (lambda: tm.matmul([1], [1], device=0), TypeError, "a Device or a URI.*not 0"),
        (lambda: tm.mathmul, AttributeError, "mathmul"),
    ],
)
def test_misuse(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse()


def test_numpys_error_settings_do_not_reach_the_slicing(device):
    with np.errstate(all="raise"):
        assert device.matmul([1e300, 1e-300], [1e-300, 1e300]) == pytest.approx(2)
