import dataclasses
import json

import numpy as np
import pytest

import tilemac as tm
from tilemac_spec.config import PRESETS, Config, resolve_config
from tilemac_spec.custom import UnitSpec

NUMBERS = [parameter for parameter in dataclasses.fields(Config) if parameter.type is int]
UNIT = UnitSpec(
    name="größe",
    inputs=64,
    input_bits=12,
    input_signed=True,
    outputs=1,
    output_bits=32,
    output_signed=False,
    hash=0xFEDCBA98,
)


@pytest.mark.parametrize("parameter", NUMBERS, ids=lambda field: field.name)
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


@pytest.mark.parametrize("value", [2, "yes", 1.0, None])
def test_an_option_is_on_or_off(value):
    assert Config(int4=1).int4 is True
    with pytest.raises(TypeError, match=f"int4 must be True or False, not {value!r}"):
        Config(int4=value)


@pytest.mark.parametrize(
    ("parameters", "lanes"),
    [({}, 16), ({"cols": 12}, 4), ({"cols": 7}, 1), ({"bus_bits": 64}, 8), ({"lanes": 0}, 0)],
)
def test_the_vector_unit_has_the_lanes_that_fit(parameters, lanes):
    assert Config(**parameters).vector_lanes == lanes


def test_units_survive_json_and_registers():
    config = Config(units=[UNIT])
    assert Config(**json.loads(json.dumps(dataclasses.asdict(config)))) == config
    assert UnitSpec.from_words(UNIT.words()) == UNIT


def test_units_that_cannot_be_built_are_refused():
    with pytest.raises(ValueError, match="named apart"):
        Config(units=[UNIT, UNIT])
    with pytest.raises(ValueError, match="lanes=0"):
        Config(units=[UNIT], lanes=0)
    with pytest.raises(TypeError, match=r"tm\.open"):
        Config(units=[abs])
    with pytest.raises(ValueError, match="1 to 32 input_bits, not 33"):
        dataclasses.replace(UNIT, input_bits=33)


def test_a_device_tells_the_driver_of_its_memory():
    config = Config(depthwise=False, memory_bits=255, memory_latency=26)
    with tm.open("model", config=config) as device:
        assert device.config == config
    assert config.matches(Config())
