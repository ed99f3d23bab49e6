"""A design far past the limit is refused after a small part of it, and a large one is not."""

import pytest

from tilemac_hw.hls import HlsError
from tilemac_hw.hls.frontend import budget

TOP = "\n@hls.function\ndef f(x: I8) -> I8: return g({}, x)"
FIBONACCI = "def g(n, x): return x if n < 2 else g(n - 1, x) + g(n - 2, x)"
CHAIN = "def h0(x): return x + 1\ndef g(n, x): return h30(x)\n" + "\n".join(
    f"def h{n + 1}(x): return h{n}(x) + h{n}(x)" for n in range(30)
)
NEST = "def g(n, x):\n" + "".join(f"{' ' * n}for i{n} in range(3):\n" for n in range(1, 19))

HOPELESS = {
    "Fibonacci": FIBONACCI + TOP.format(40),
    "the smaller call first": FIBONACCI.replace("1, x) + g(n - 2", "2, x) + g(n - 1")
    + TOP.format(50),
    "no two calls alike": "def g(n, x): return g(n - 1, I8(x + n)) ^ g(n - 1, x * 2) if n else x"
    + TOP.format(30),
    "halves": "def g(n, x, at=0): return g(n // 2, x, at) + g(n // 2, x, at + n) if n else x + at"
    + TOP.format("2**32"),
    "on the data": "def g(n, x): return x if n < 1 else g(n - 1, x) if x & n else g(n - 1, x + n)"
    + TOP.format(40),
    "mutual": "def g(n, x): return h(n - 1, x) + g(n - 1, x) if n else x\n"
    "def h(n, x): return g(n - 1, x) - h(n - 1, x) if n else x" + TOP.format(40),
    "a chain of helpers": CHAIN + TOP.format(0),
    "nested loops": NEST + " " * 19 + "x = I8(x + 1)\n return x" + TOP.format(0),
    "unrolled work on constants": FIBONACCI
    + "\n@hls.function\ndef f(x: I8) -> I8: return x + sum(g(12, i) for i in range(4000))",
}
LARGE = {
    "Fibonacci": FIBONACCI + TOP.format(16),
    "polynomial": "def g(n, x, k=2): return g(n - 1, x, k) + g(n - 1, x, k - 1) if n and k else x"
    + TOP.format(60),
    "branches only near its leaves": "def g(n, x):\n if n > 11: return g(n - 1, x)\n"
    " return g(n - 1, x) + g(n - 1, x) if n else x" + TOP.format(60),
    "a guarded call": "def g(n, x): return g(n - 1, x) + (n < 12 and g(n - 1, x)) if n else x"
    + TOP.format(60),
    "branches now and then": "def g(n, x):\n y = g(n - 1, x) if n else x\n"
    " return y + g(n - 1, x) if n % 6 == 1 else y" + TOP.format(50),
}


@pytest.fixture
def steps(monkeypatch):
    """A list that gains an item for each step of a trace."""
    taken, step = [], budget.Budget.step
    monkeypatch.setattr(budget.Budget, "step", lambda self: taken.append(step(self)))
    return taken


@pytest.mark.parametrize("name", HOPELESS)
def test_a_hopeless_design_is_refused_early(define, steps, name):
    with pytest.raises(HlsError, match="too large to compile"):
        define(HOPELESS[name]).compile()
    assert len(steps) < budget.MOST_STEPS / 10


@pytest.mark.parametrize("name", LARGE)
def test_a_design_just_within_the_limit_compiles(define, steps, monkeypatch, name):
    function = define(LARGE[name])
    function.compile()
    assert len(steps) > 30_000
    monkeypatch.setattr(budget, "MOST_STEPS", len(steps))
    assert function.compile().latency > 0
    monkeypatch.setattr(budget, "MOST_STEPS", 1000)
    with pytest.raises(HlsError, match="too large to compile"):
        function.compile()
