"""Sending weights over a slow link, less the pages that an earlier process left in their place.

Nothing is taken on trust, since anything may have happened to a board's memory. The device
multiplies each page by a Toeplitz matrix of fresh random bytes, and so does the host with its own
copy. That is a universal hash: a page that differs passes with a chance of at most 2**-64.
"""

import contextlib
import itertools
import math
import secrets
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...compiler import MatmulProblem, compile_matmul
from ...driver import Buffer
from ...errors import CompileError, OutOfDeviceMemory
from ..launch import Launcher
from ..residency import Matrix

#: Fewer bytes are sent as quickly as they are checked.
LEAST_BYTES = 32 << 10
#: The int32 sums of each page. Each lets a wrong page through with a chance of at most 1 in 256.
_SUMS = 8
_SAMPLES, _SAMPLE_BYTES = 4, 32
#: The pages that the host hashes at once, as float64.
_BAND = 64


def upload(launcher: Launcher, matrix: Matrix) -> None:
    """Put one row of the host's bytes on the device, unless it is there or is short."""
    if matrix.buffer or matrix.columns < LEAST_BYTES:
        return
    values = matrix.read().view(np.int8).reshape(-1)
    buffer = launcher.memory.with_room(lambda: launcher.context.allocate(len(values)))
    # The random bytes and the sums then take about as long as each other to cross.
    page = 1 << math.isqrt(4 * _SUMS * len(values)).bit_length() - 1
    intact: list[bool] = []
    if _looks_familiar(buffer, values):
        # A check that is too large for the memory, or for one submission, is left out.
        with contextlib.suppress(OutOfDeviceMemory, CompileError):
            intact = _intact_pages(launcher, buffer, values, page)
    start = 0
    for is_intact, run in itertools.groupby(intact):
        stop = start + page * len(list(run))
        if not is_intact:
            buffer.write(values[start:stop], start)
        start = stop
    buffer.write(values[start:], start)
    # Only now is it the matrix's, so an upload that is cut short leaves nothing to be trusted.
    matrix.buffer, matrix.stale = buffer, False
    launcher.memory.place([matrix])


def _looks_familiar(buffer: Buffer, values: np.ndarray) -> bool:
    """Whether any of a few samples is right. It only decides whether a check is worth its time."""
    sample = np.empty(_SAMPLE_BYTES, np.int8)
    for start in np.linspace(0, len(values) - _SAMPLE_BYTES, _SAMPLES, dtype=int).tolist():
        buffer.read(sample, start)
        if sample.any() and np.array_equal(sample, values[start : start + _SAMPLE_BYTES]):
            return True
    return False


def _intact_pages(launcher: Launcher, buffer: Buffer, values: np.ndarray, page: int) -> list[bool]:
    """For each whole page of the buffer, whether it holds these values, if that is worth asking."""
    pages = values[: len(values) // page * page].reshape(-1, page)
    challenge = np.frombuffer(secrets.token_bytes(page + _SUMS - 1), np.int8)
    problem = MatmulProblem(
        m=len(pages), n=_SUMS, k=page, a_pitch=page, b_pitch=1, c_pitch=4 * _SUMS
    )
    # These products are none of the model's.
    check = replace(compile_matmul(problem, launcher.config), macs=0)
    # Through small scratchpads its commands can be longer than the weights themselves.
    if len(check.commands) > len(values) // 2:
        return []
    as_found = Matrix((1, len(values)), values.dtype, dense=True)
    as_found.buffer, as_found.pinned = buffer, True
    sums = Matrix((len(pages), _SUMS), np.dtype(np.int32), dense=True)
    launcher.launch(check, {"a": as_found, "b": Matrix.of(challenge[None], dense=True), "c": sums})
    found = sums.read()
    # What is placed next then lies where it did in a process that made no check.
    launcher.context.forget_commands(check.commands)
    toeplitz = sliding_window_view(challenge, _SUMS).astype(np.float64)
    bands = (pages[start : start + _BAND] @ toeplitz for start in range(0, len(pages), _BAND))
    expected = np.concatenate(list(bands)).astype(np.int64).astype(np.int32)
    return list((found == expected).all(1))
