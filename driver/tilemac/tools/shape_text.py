"""A product's shape, as people type it."""

import re


def parse_shape(text: str) -> tuple[int, int, int]:
    """M, N and K from "M,N,K", "MxNxK" or "(M, N, K)"."""
    parts = re.split(r"\s*[,x\N{MULTIPLICATION SIGN}]\s*|\s+", text.strip("() \t").lower())
    if len(parts) != 3 or not all(part.isdecimal() and int(part) for part in parts):
        raise ValueError(f"a shape is three sizes of at least 1, as in 32,32,32, not {text!r}")
    m, n, k = map(int, parts)
    return m, n, k
