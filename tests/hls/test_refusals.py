"""What cannot be given Python's meaning is refused, with its line and the reason."""

import textwrap
from pathlib import Path

import pytest

from tilemac_hw.hls import HlsError

SURROUNDINGS = """
GLOBAL, BYTES, Q = [1, 2, 3, 4], np.arange(4, dtype=np.int8), hls.Fixed(8, 4)
@hls.function
def typed(a: hls.Array(I8, 4)) -> I8:
    a[0] = 1  # in typed
    return a[0]
def forever(n):
    return 0 if n == 0 else forever(n - 1)  # in forever
def sometimes(n):
    if n:
        return 1
@hls.function({directives})
def f(x: I8, a: hls.Array(I8, 4)) -> I8:
{body}
    return x
"""


def refusal(define, body, directives=""):
    body = textwrap.indent(body.replace("|", "\n"), "    ")
    with pytest.raises(HlsError) as caught:
        define(SURROUNDINGS.format(body=body, directives=directives)).compile()
    error = caught.value
    line = Path(error.file).read_text().splitlines()[error.line - 1].strip()
    assert f"line {error.line}: {error.reason}\n    {line}" in str(error)
    return error.reason, line


@pytest.mark.parametrize(
    ("body", "line", "reason"),
    [
        ("while x:|  x -= 1", "while", "no bound"),
        ("x = x * 0.5", "0.5", "no floats"),
        ("x = x / 2", "/", "makes a float"),
        ("x = 1 // x", "//", "ZeroDivisionError"),
        ("x = 1 << x", "<<", "ValueError"),
        ("x = 1 << abs(x) * 99", "<<", "limit the count"),
        ("x = 2 ** x", "**", "exponent"),
        ("x = 10 ** 10 ** 10", "**", "bits"),
        ("x = a[x]", "a[x]", "from -128 to 127"),
        ("for i in range(5):|  x = a[i]", "a[i]", "IndexError"),
        ("p = 0|for i in range(99):|  x = a[p]|  p = 0 if p == 3 else p + 2", "a[p]", "IndexError"),
        ("if x < 4:|  x = a[x]", "a[x]", "from -128 to 3"),
        ("x = a[Q(x)]", "a[Q", "must be an integer"),
        ("x = BYTES[0] * x", "BYTES", "NumPy"),
        ("x = GLOBAL[0, 1]", "GLOBAL", "does not take 2 indices"),
        ("GLOBAL[0] = x", "GLOBAL", "keeps nothing"),
        ("global GLOBAL", "global", "not supported"),
        ("y: I8 = x + 200", "y: I8", "converts nothing"),
        ("if x:|  y = 1|x = y", "x = y", "may have no value"),
        ("x = GLOBAL[0]|GLOBAL = 1", "GLOBAL[0]", "before it is given a value"),
        ("for i in range(4):|  x = y|  y = 1", "x = y", "before it is given a value"),
        ("y = [1]|y += [x]", "+=", "fixed length"),
        ("y = [1]|y.append(x)", "append", "attribute"),
        ("y = a if x else [1, 2, 3, 4]", "y = a", "chosen at run time"),
        ("p, q = [x], [0]|for i in range(4):|  p, q = q, p", "p, q = q", "changes in the loop"),
        ("y = zip(a, a)", "zip", "cannot be called"),
        ("y = (v for v in a)", "for v", "generator"),
        ("y = [v for v in a if v]", "if v", "compile time"),
        ("for i in range(1000):|  x = 3 * x", "for i", "'x' needs more bits"),
        ("y = Q(x)|for i in range(4):|  y = y * y|x = y", "for i", "'y' needs more bits"),
        ("y = Q(x) if x else 1|x = y >> 1", ">>", "depends on the path"),
        ("for i in range(4):|  pass|else:|  x = 1", "for i", "`else`"),
        ("for i in range(1 << 40):|  pass", "for i", "can run"),
        ("assert x > 0", "assert", "cannot prove"),
        ("print(x)", "print", "cannot be called"),
        ("x = math.sin(x)", "sin", "on constants"),
        ("x = (lambda: 1)()", "lambda", "lambda"),
        ("x = x in a", " in ", "`in`"),
        ("x = missing", "missing", "not defined"),
        ("try:|  pass|finally:|  pass", "try", "no exceptions"),
        ("x = typed(a)", "in typed", "a copy"),
        ("x = forever(x)", "in forever", "recursion"),
        ("x = sometimes(x)", "sometimes", "without a `return`"),
        ("return a", "def f", "a number is needed"),
        ("y = [0] * 10**9", "10**9", "use hls.zeros"),
    ],
)
def test_outside_the_subset(define, body, line, reason):
    found = refusal(define, body)
    assert reason in found[0] and line in found[1], found


@pytest.mark.parametrize(
    ("body", "directives", "reason"),
    [
        ("for i in range(10**9):|  x += 1", "unroll={'i': 'full'}", "1,000,000,000 copies"),
        ("for i in range(10**9):|  x += 1", "unroll={'i': 10**8}", "100,000,000 copies"),
        (
            "for i in range(999):|  for j in range(999):|    x += 1",
            "unroll={'i': 'full', 'j': 'full'}",
            "998,001 copies (999 in each of 999)",
        ),
        (
            "for i in range(4000):|  x = hls.Int(32)(x + i) // (a[0] or 1) + i",
            "unroll={'i': 4000}",
            "operations",
        ),
        ("x = sum(x for i in range(10**9))", "", "1,000,000,000 copies"),
        ("y = hls.zeros(I8, 10**6)", "partition={'y': hls.complete()}", "1,000,000 parts"),
        ("for i in a:|  x += i", "unroll={'j': 2}", "names 'j', and the function's loops are: 'i'"),
        ("pass", "partition={'a': hls.cyclic(3)}", "does not divide"),
        ("pass", "partition={'a': hls.block(2, dim=1)}", "no dimension 1"),
        ("x = x * x", "multipliers=0", "needs a multiplier"),
    ],
)
def test_directives_that_cannot_be_followed(define, body, directives, reason):
    assert reason in refusal(define, body, directives)[0]


def test_a_parameter_needs_a_width(define):
    with pytest.raises(HlsError, match=r"parameter 'x' of f needs a type with a width"):
        define("@hls.function\ndef f(x: int) -> I8: return x")


def test_a_file_that_changed_since_it_was_imported(define):
    function = define("@hls.function\ndef f(x: I8) -> I8: return x + 1")
    path = Path(function.place.file)
    path.write_text(path.read_text().replace("x + 1", "x - 1"))
    with pytest.raises(HlsError, match="is not what Python is running"):
        function.compile()
