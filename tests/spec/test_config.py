import dataclasses

import numpy as np
import pytest

from tilemac_spec.config import PRESETS, Config, resolve_config


@pytest.mark.parametrize("parameter", dataclasses.fields(Config), ids=lambda field: field.name)
def test_a_parameter_takes_its_limits_and_nothing_beyond(parameter):
    name, low, high = parameter.name, parameter.metadata["low"], parameter.metadata["high"]
    for value in (low, high):
        assert getattr(Config(**{name: value}), name) == value
    for value in (low - 1, high + 1, 10**30):
        with pytest.raises(ValueError, match=f"Config.{name} .* not {value}"):
            Config(**{name: value})


@pytest.mark.parametrize("value", [4.0, "4", True, None])
def test_only_integers_are_taken(value):
    with pytest.raises(TypeError, match=f"rows must be an integer, not {value!r}"):
        Config(rows=value)


def test_a_numpy_integer_gives_the_same_config():
    assert repr(Config(rows=np.int64(8))) == repr(Config(rows=8))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"bus_bits": 96}, "power of two, not 96"),
        ({"accumulator_rows": 9}, "must be even"),
        ({"rows": 32, "cols": 32, "weight_kib": 1}, "cannot hold two tiles"),
    ],
)
def test_an_unbuildable_config_names_the_reason(parameters, message):
    with pytest.raises(ValueError, match=message):
        Config(**parameters)


@pytest.mark.parametrize(("name", "side", "scale"), [("default", 16, 1), ("large", 32, 4)])
def test_presets_keep_the_budgets_that_published_figures_assume(name, side, scale):
    config = PRESETS[name]
    assert (config.rows, config.cols, config.bus_bytes) == (side, side, side)
    assert config.activation_kib + config.weight_kib + config.parameter_kib <= 256 * scale
    assert config.accumulator_rows * config.cols * 4 <= 64 * 1024 * scale


def test_resolve_config():
    own = Config(rows=3)
    assert resolve_config(own) is own
    assert resolve_config("default") == Config()
    with pytest.raises(ValueError, match="unknown preset 'huge'; the presets are tiny, "):
        resolve_config("huge")
    with pytest.raises(TypeError, match="not 16"):
        resolve_config(16)
