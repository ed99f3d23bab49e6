"""Whichever way a kernel reads a value, a change takes effect, and plain ways keep their cache."""

import builtins
import collections
import contextlib
import dataclasses
import datetime
import enum
import fractions
import functools
import math
import operator
import os
import random
import sys
import types
import typing
from pathlib import Path

import numpy as np
import pytest

import tilemac as tm
import tilemac.language as tl
from tilemac.language.fingerprint import fingerprint

NUMBER = 1
settings = types.ModuleType("settings")
lookalike = types.ModuleType("tilemac_settings")
lazy = types.ModuleType("lazy")
lazy.__getattr__ = lambda name: {"number": NUMBER}.get(name) or object.__getattribute__(lazy, name)
table = {}
masked = np.ma.array([1, 6])


def number(*_):
    return NUMBER


class Scaled:
    """A decorator with state of its own."""

    def __init__(self, function):
        functools.update_wrapper(self, function)

    def __call__(self):
        return self.factor * self.__wrapped__()


class Secretive:
    def __getstate__(self):
        return {}


class Meta(type):
    def read(cls):
        return NUMBER


class Holder(metaclass=Meta):
    pass


class Plain:
    @contextlib.contextmanager
    def managed(self):
        yield NUMBER


class Subscripted:
    __getitem__ = staticmethod(number)


def entered():
    with Plain().managed() as value:
        return value


scaled, secretive, lookup = Scaled(lambda: 1), Secretive(), table.get
vectorised, ufunc = np.vectorize(number), np.frompyfunc(number, 1, 1)
disguised = functools.wraps(np.abs)(lambda: NUMBER)
dispatched, partial = functools.singledispatch(number), functools.partial(number, 0)
method = types.MethodType(number, Secretive())

READS = {
    "getattr": lambda: getattr(settings, "num" + "ber"),
    "vars": lambda: vars(settings)["number"],
    "__dict__": lambda: settings.__dict__["number"],
    "attrgetter": lambda: operator.attrgetter("number")(settings),
    "format": lambda: "{.number}".format(settings),  # noqa: UP032
    "globals": lambda: globals()["NUMBER"],
    "__globals__": lambda: entered.__globals__["table"]["number"],
    "eval": lambda: eval("NUMBER"),
    "__import__": lambda: __import__("settings").number,
    "sys.modules": lambda: sys.modules["settings"].number,
    "a frame": lambda: sys._getframe().f_globals["NUMBER"],
    "builtins": lambda: PLANTED,  # noqa: F821
    "a module named like ours": lambda: lookalike.number,
    "a module's __getattr__": lambda: lazy.number,
    "np.vectorize": lambda: vectorised(0),
    "np.frompyfunc": lambda: ufunc(0),
    "functools.wraps": lambda: disguised(),
    "singledispatch": lambda: dispatched(0),
    "partial": lambda: partial(),
    "a bound function": lambda: method(),
    "a built-in method": lambda: lookup("number"),
    "a decorator's state": lambda: scaled(),
    "__getstate__": lambda: secretive.number,
    "a metaclass": lambda: Holder.read(),
    "a static dunder": lambda: Subscripted()[0],
    "a context manager": entered,
    "a mask": lambda: masked.sum(),
    "the environment": lambda: os.environ["NUMBER"],
    "open": lambda: open("number.txt").read(),  # noqa: PTH123, SIM115
    "a path": lambda: Path("number.txt").read_text(),
    "np.load": lambda: np.load("number.npy"),
}


@pytest.mark.parametrize("way", READS)
def test_a_change_takes_effect(way, device, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "settings", settings)
    read, out = READS[way], np.zeros(1, np.int32)
    kernel = tm.jit(lambda out: tl.store(out, 0, tl.full(1, int(read()))))
    for value in 1, 7:
        monkeypatch.setitem(globals(), "NUMBER", value)
        monkeypatch.setattr(builtins, "PLANTED", value, raising=False)
        monkeypatch.setenv("NUMBER", str(value))
        settings.number = lookalike.number = table["number"] = value
        scaled.factor = secretive.number = value
        masked.mask = [False, value == 1]
        Path("number.txt").write_text(str(value))
        np.save("number.npy", value)
        kernel[1](out, device=device)
        assert out[0] == value


def test_clocks_and_random_numbers_are_never_cached():
    generator = np.random.default_rng(0)
    for read in (
        lambda: datetime.datetime.now(),
        lambda: random.random(),
        lambda: np.random.rand(),
        lambda: generator.random(),
    ):
        assert fingerprint(read) is None


class Mode(enum.Enum):
    FAST = 1


class Shape(typing.NamedTuple):
    rows: int


@dataclasses.dataclass(frozen=True)
class Options:
    mode: Mode = Mode.FAST
    shape: Shape = Shape(4)  # noqa: RUF009
    taps: list = dataclasses.field(default_factory=list)


def test_ordinary_kernels_keep_their_cache():
    options, names = Options(), types.SimpleNamespace(rows=4)
    ordered, third = collections.OrderedDict(a=1), fractions.Fraction(1, 3)
    cached, load = functools.cache(number), tl.load
    settings.number = 1
    for read in (
        lambda x: tl.load(x, 0, 4).astype(np.int16) * np.arange(4).sum() + np.add(1, np.sum([2])),
        lambda x: load(x, 0, tm.cdiv(len(x), 4)) + math.ceil(np.linalg.norm([3, 4])),
        lambda: print(max(range(3)), [abs(n) for n in (1, 2)], isinstance(1, int)),
        lambda: options.shape.rows + getattr(names, "rows", 0) + ordered["a"] + third,
        lambda: settings.number + getattr(settings, "other", 0) + getattr(tl, "int8", 0).itemsize,
        lambda: cached() + partial() + Mode.FAST.value + functools.reduce(operator.add, [1]),
    ):
        assert fingerprint(read) is not None
        assert fingerprint(read) == fingerprint(read)
