"""docs/api.md lists the whole public interface, and nothing that was released has changed."""

import inspect
import json
import re
from pathlib import Path

import pytest

import tilemac as tm
from tests.released import interface
from tilemac.frontends.lm.model import LanguageModel
from tilemac.runtime.profiling.profile import Profile
from tilemac.runtime.streams import Event, Stream
from tilemac.tools.explain import Explanation

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
RELEASED = json.loads(Path(interface.__file__).with_suffix(".json").read_text())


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

    for kind in tm.Network, LanguageModel:
        public = [name for name in dir(kind) if not name.startswith("_")]
        actual |= {describe(kind.__name__, name, getattr(kind, name)) for name in public}

    first_cells = re.findall(r"^\| (`.*?`) \|", PAGE.read_text(), re.MULTILINE)
    listed = re.findall(r"`(\w+\.[^`]+)`", " ".join(first_cells))
    assert sorted(listed) == sorted(actual)


def test_every_error_is_a_tilemac_error():
    errors = [getattr(tm, name) for name in tm.__all__]
    errors = [kind for kind in errors if inspect.isclass(kind) and issubclass(kind, Exception)]
    assert len(errors) == 8
    assert all(issubclass(kind, tm.TilemacError) for kind in errors)


def breaks(old, new):
    """How a list of parameters refuses or changes a call that the old one took."""
    named = {name: (place, kind, default) for place, (name, kind, default) in enumerate(new)}
    for place, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR_") or kind == "POSITIONAL_ONLY":
            # No call can use these names.
            kinds = [it[1] for it in (new if kind.startswith("VAR_") else new[place : place + 1])]
            if not any(it.startswith(kind.removesuffix("_ONLY")) for it in kinds):
                yield f"{name} has gone"
            name = new[place][0] if kind == "POSITIONAL_ONLY" and kinds else None
            if name is None:
                continue
        elif name not in named:
            yield f"{name} has gone"
            continue
        new_place, new_kind, new_default = named.pop(name)
        if new_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
            yield f"{name} is now {new_kind}"
        if kind != "KEYWORD_ONLY" and new_place != place:
            yield f"{name} has moved"
        if default not in (None, new_default):
            yield f"{name} has the default {new_default}, not {default}"
    for name, (_, kind, default) in named.items():
        if default is None and not kind.startswith("VAR_"):
            yield f"{name} is new, and required"


@pytest.mark.parametrize(
    ("new", "problem"),
    [
        (lambda a, /, b=1, e=0, *rest, c=2, f=0: 0, None),
        (lambda other, b=1, c=2, *more: 0, None),
        (lambda a, /, *rest, c=2: 0, "b has gone"),
        (lambda a, /, b=1, *, c=2: 0, "rest has gone"),
        (lambda a, /, e=0, b=1, *rest, c=2: 0, "b has moved"),
        (lambda a, b=1, /, *rest, c=2: 0, "b is now POSITIONAL_ONLY"),
        (lambda a, /, b=1, *rest, c=3: 0, "c has the default 3, not 2"),
        (lambda a, /, b=1, *rest, c=2, d: 0, "d is new, and required"),
    ],
)
def test_what_counts_as_a_break(new, problem):
    old = interface.describe(lambda a, /, b=1, *rest, c=2: 0)["parameters"]
    assert list(breaks(old, interface.describe(new)["parameters"])) == [problem] * bool(problem)


@pytest.mark.parametrize("part", ["imports", "members"])
def test_every_released_name_takes_the_same_calls(part):
    now = getattr(interface, part)()
    assert RELEASED[part].keys() <= now.keys()
    for name, old in RELEASED[part].items():
        assert old.keys() <= now[name].keys(), name
        assert set(old.get("bases", ())) <= set(now[name].get("bases", ())), name
        if "parameters" in old:
            assert not list(breaks(old["parameters"], now[name]["parameters"])), name


def test_released_options_and_presets_mean_the_same():
    now = json.loads(json.dumps(interface.values()))
    for name, old in RELEASED["values"].items():
        assert old == (
            {k: now[name].get(k) for k in old} if isinstance(old, dict) else now[name]
        ), name


def test_every_released_command_takes_the_same_arguments():
    now = interface.commands()
    for command, parameters in RELEASED["commands"].items():
        for name, new in now[command].items():
            assert name in parameters or not new["required"], f"{command} now requires {name}"
        for name, old in parameters.items():
            new = now[command][name]
            assert new["flag"] == old["flag"], (command, name)
            assert new["repeats"] >= old["repeats"], (command, name)
            assert old["required"] or new | {"repeats": old["repeats"]} == old, (command, name)


def test_every_released_report_has_the_same_keys():
    now = interface.reports()
    lost = {name: set(old) - set(now[name]) for name, old in RELEASED["reports"].items()}
    assert not {name: keys for name, keys in lost.items() if keys}
