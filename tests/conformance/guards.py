"""Guard bytes: a submission may change its result's elements, and no byte near them."""

import contextlib
from unittest import mock

import numpy as np

from tilemac.runtime.matmul import jobs, pieces

GUARD = 128


@contextlib.contextmanager
def guard_results(device):
    """Give every buffer margins, and compare a result's margins and padding after each launch."""
    context, transport = device._context, device._driver.transport
    allocate, launch = context.allocate, jobs.launch
    noise = np.random.default_rng(0)

    def allocate_with_margins(nbytes):
        buffer = allocate(nbytes + 2 * GUARD)
        # Noise also keeps a stale result, or fresh zeros, from passing for a new one.
        buffer.write(noise.bytes(buffer.nbytes))
        buffer.address += GUARD
        buffer.nbytes = nbytes
        return buffer

    def snapshot(buffer):
        context.synchronize()
        around = np.empty(buffer.nbytes + 2 * GUARD, np.uint8)
        transport.read_memory(buffer.address - GUARD, around.data)
        return around

    def launch_and_check(launcher, problem, matrices):
        if launcher.context is not context:
            return launch(launcher, problem, matrices)
        result = matrices[2].buffer
        before = snapshot(result)
        launch(launcher, problem, matrices)
        changed = snapshot(result) != before
        for _, _, offset in problem.batch:
            rows = changed[GUARD + offset :][: problem.m * problem.c_pitch]
            rows.reshape(problem.m, -1)[:, : 4 * problem.n] = False
        assert not changed.any(), f"stray writes at offsets {np.flatnonzero(changed) - GUARD}"

    with (
        mock.patch.object(context, "allocate", allocate_with_margins),
        mock.patch.object(jobs, "launch", launch_and_check),
        mock.patch.object(pieces, "launch", launch_and_check),
    ):
        yield
