import pytest

import tilemac as tm


@pytest.fixture(autouse=True)
def compiling(monkeypatch):
    """A developer's own setting must not turn the compiler's tests into the interpreter's."""
    monkeypatch.delenv("TILEMAC_INTERPRET", raising=False)


@pytest.fixture(scope="module")
def device():
    with tm.open("model") as device:
        yield device


@pytest.fixture(params=["compiled", "interpreted"])
def both_ways(request, monkeypatch, compiling):
    """The test runs once on `model` and once in the interpreter."""
    monkeypatch.setenv("TILEMAC_DEVICE", "model")
    monkeypatch.setenv("TILEMAC_INTERPRET", str(int(request.param == "interpreted")))
