"""docs/api.md lists the public interface: all of it, and nothing else."""

import inspect
import re
from pathlib import Path

import tilemac as tm
from tilemac.runtime.profiling.profile import Profile
from tilemac.runtime.streams import Event, Stream
from tilemac.tools.explain import Explanation

PAGE = Path(__file__).parents[1] / "docs" / "api.md"


def describe(owner, name, member):
    """A name as the page writes it: with its parameters, if it is a function."""
    if not inspect.isfunction(member):
        return f"{owner}.{name}"
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(member).parameters.values()
        if parameter.name != "self"
    ]
    return f"{owner}.{name}{inspect.Signature(parameters)}"


def test_the_page_matches_the_code():
    actual = {describe("tm", name, getattr(tm, name)) for name in [*tm.__all__, "__version__"]}
    with tm.open("model") as device, device.profile() as profile:
        stream = device.stream()
        instances = [device, device.asarray([1]), stream, stream.record(), profile]
    instances += [Explanation("", ""), tm.DeviceGroup([device])]
    kinds = [tm.Device, tm.DeviceArray, Stream, Event, Profile, Explanation, tm.DeviceGroup]
    assert list(map(type, instances)) == kinds
    for instance in instances:
        kind = type(instance)
        public = [name for name in dir(instance) if not name.startswith("_")]
        actual |= {describe(kind.__name__, name, getattr(kind, name, None)) for name in public}

    public = [name for name in dir(tm.Network) if not name.startswith("_")]
    actual |= {describe("Network", name, getattr(tm.Network, name)) for name in public}

    first_cells = re.findall(r"^\| (`.*?`) \|", PAGE.read_text(), re.MULTILINE)
    listed = re.findall(r"`(\w+\.[^`]+)`", " ".join(first_cells))
    assert sorted(listed) == sorted(actual)


def test_every_error_is_a_tilemac_error():
    errors = [getattr(tm, name) for name in tm.__all__]
    errors = [kind for kind in errors if inspect.isclass(kind) and issubclass(kind, Exception)]
    assert len(errors) == 8
    assert all(issubclass(kind, tm.TilemacError) for kind in errors)
