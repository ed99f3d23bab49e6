"""Getting the results of jobs of any size: together, one by one, or streamed in pieces."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tilemac_build import progress
from tilemac_spec.formats import Format

from ...compiler.ops.problem import MatmulProblem
from ...errors import OutOfDeviceMemory
from ..launch import Launcher
from ..residency import Matrix
from .jobs import INT32, Job, launch, try_start

#: Jobs share one read while their results stay under this, which bounds the host's memory.
_SHARED_READ_BYTES = 32 << 20
#: What a piece's round trips cost, in the bytes that a link could have carried meanwhile.
_PIECE_OVERHEAD_BYTES = 4096
_LEAST_WORKSPACE_BYTES = 256


def results(launcher: Launcher, jobs: Sequence[Job]) -> Iterator[np.ndarray]:
    """Each job's exact result, as [products, m, n]."""
    if len(jobs) > 1 and sum(4 * job.result_rows * job.n for job in jobs) > _SHARED_READ_BYTES:
        together = None
    else:
        together = try_start(launcher, jobs) if jobs else None
    if together is not None:
        rows, together.buffer = together.read(), None
        for job in jobs:
            parts = rows[: job.result_rows].reshape(-1, len(job.a_rows), job.m, job.n)
            yield parts[0] if len(parts) == 1 else parts.sum(axis=0, dtype=np.int64)
            rows = rows[job.result_rows :]
    elif len(jobs) == 1:
        yield stream(launcher, jobs[0])
    else:
        for job in jobs:
            yield from results(launcher, [job])


def stream(launcher: Launcher, job: Job) -> np.ndarray:
    """Run a job through whatever device memory can be freed, one piece after another."""
    launcher.memory.evict_all()
    free = launcher.context.largest_free
    # Commands need room too. How much is known only once a piece is compiled.
    workspace = free * 7 // 8
    while workspace >= _LEAST_WORKSPACE_BYTES:
        try:
            return _Stream(launcher, job, workspace).run()
        except OutOfDeviceMemory:
            workspace //= 2
    piece = "a row and a column of bfloat16" if job.format is Format.BF16 else "one piece"
    raise OutOfDeviceMemory(
        f"only {free} bytes of device memory are free, too few for even {piece} of a product; "
        "delete some device arrays, or open the device with more memory"
    )


class _Stream:
    """One buffer for each operand and one for the result, which every piece uses in turn."""

    def __init__(self, launcher: Launcher, job: Job, workspace: int) -> None:
        self._launcher, self._job = launcher, job
        self._size = m, n, k = self._choose_size(workspace)
        # An operand that is pinned on the device is read where it lies.
        self._a = job.a if job.a.buffer else Matrix((m, k), job.a.dtype)
        self._b = job.b if job.b.buffer else Matrix((job.format.stored_rows(k), n), job.b.dtype)
        self._c = Matrix((m, n), INT32)
        self._holds: dict[Matrix, tuple[range, range]] = {}

    def run(self) -> np.ndarray:
        job = self._job
        self._launcher.memory.place([self._a, self._b, self._c])
        wide = job.k > job.safe_depth
        total = np.zeros((len(job.a_rows), job.m, job.n), np.int64 if wide else np.int32)
        all_rows, all_columns, all_depths = map(_cut, (job.m, job.n, job.k), self._size)
        count = len(total) * len(all_rows) * len(all_columns) * len(all_depths)
        title = f"Multiplying {job.m} x {job.k} by {job.k} x {job.n} in {count} pieces"
        with progress.task(title, total=count) as task:
            # Rows vary fastest, so each block of the right operand crosses the link once.
            for item, columns, depth, rows in itertools.product(
                range(len(total)), all_columns, all_depths, all_rows
            ):
                block = total[item, rows.start : rows.stop, columns.start : columns.stop]
                block += self._multiply(item, rows, columns, depth)
                task.advance()
        if job.bias is not None:
            total += job.bias.read()
        return total

    def _multiply(self, item: int, rows: range, columns: range, depth: range) -> np.ndarray:
        job, a, b, c = self._job, self._a, self._b, self._c
        a_rows = _moved(rows, job.a_rows[item])
        a_columns = _moved(depth, np.broadcast_to(job.a_columns, job.a_rows.shape)[item])
        stored = range(job.format.stored_rows(depth.start), job.format.stored_rows(depth.stop))
        b_rows = _moved(stored, job.b_rows[item])
        b_pitch = job.b_pitch if b is job.b else b.pitch
        a_offset = self._bring(job.a, a, a.pitch, a_rows, a_columns)
        b_offset = self._bring(job.b, b, b_pitch, b_rows, columns)
        problem = MatmulProblem(
            m=len(rows),
            n=len(columns),
            k=len(depth),
            a_pitch=a.pitch,
            b_pitch=b_pitch,
            c_pitch=c.pitch,
            a_unsigned=a.dtype == np.uint8,
            b_unsigned=b.dtype == np.uint8,
            batch=((a_offset, b_offset, 0),),
            format=job.format,
        )
        launch(self._launcher, problem, [a, b, c])
        return c.read(len(rows))[:, : len(columns)]

    def _bring(self, whole: Matrix, into: Matrix, pitch: int, rows: range, columns: range) -> int:
        """See that a block of `whole` is in the buffer of `into`, and return its offset there."""
        if into is whole:
            return rows.start * pitch + columns.start * whole.dtype.itemsize
        if self._holds.get(into) != (rows, columns):
            block = whole.read()[rows.start : rows.stop, columns.start : columns.stop]
            into.upload(block)
            self._holds[into] = rows, columns
        return 0

    def _choose_size(self, workspace: int) -> tuple[int, int, int]:
        """The (m, n, k) of the piece that fits the workspace and moves the fewest bytes."""
        job, config, pitch = self._job, self._launcher.config, self._launcher.memory.pitch
        format, deepest, choices = job.format, min(job.k, job.safe_depth), []
        depths = _sizes(deepest, format.step(config.rows), format.block_depth)
        if format is Format.BF16:
            # Sums that the host added up would round differently, so the depth stays whole.
            depths = [job.k]
        for n, k in itertools.product(_sizes(job.n, config.cols), depths):
            b_bytes = 0 if job.b.buffer else format.stored_rows(k) * pitch(n * format.nbytes)
            a_row_bytes = 0 if job.a.buffer else pitch(k * format.nbytes)
            m = min(job.m, (workspace - b_bytes) // (a_row_bytes + pitch(4 * n)))
            if m > 0:
                blocks = -(-job.n // n) * -(-job.k // k)
                link_bytes = blocks * job.m * (a_row_bytes + pitch(4 * n))
                # Each piece also loads its weights again, over a bus that is faster than the link.
                overhead = blocks * -(-job.m // m) * (_PIECE_OVERHEAD_BYTES + k * n // 4)
                choices.append((link_bytes + overhead, (m, n, k)))
        if not choices:
            raise OutOfDeviceMemory(f"no piece fits {workspace} bytes")
        return min(choices)[1]


def _sizes(whole: int, tile: int, least: int = 1) -> list[int]:
    """Ways to cut `whole` into nearly equal parts of whole tiles, and as a last resort `least`."""
    sizes, parts = {min(least, whole), whole}, 1
    while parts * tile < whole:
        parts += 1 + parts // 4
        sizes.add(min(whole, -(-whole // (parts * tile)) * tile))
    return sorted(sizes)


def _cut(whole: int, size: int) -> list[range]:
    return [range(start, min(start + size, whole)) for start in range(0, whole, size)]


def _moved(span: range, by: int) -> range:
    return range(span.start + by, span.stop + by)
