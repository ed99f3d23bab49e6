"""Refusing a job that cannot fit the host, before any of it is built."""

import contextlib
import functools
import os
from pathlib import Path

from ..errors import OutOfHostMemory

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
#: Where the system will not say, assume the most that a process can address.
_ADDRESSABLE = 1 << 47


@functools.cache
def _machine_bytes() -> int:
    """The machine's memory, or the container's share of it."""
    limits = [_ADDRESSABLE]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


def check_fits_host(nbytes: int, what: str) -> None:
    """A broadcast view takes no memory, so a small operand can ask for any amount."""
    limit = _machine_bytes()
    with contextlib.suppress(ImportError):
        import resource  # Only POSIX has it.

        if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) > 0:
            limit = min(limit, cap)
    if nbytes > limit:
        raise OutOfHostMemory(
            f"{what} needs about {nbytes / 2**30:,.1f} GiB of host memory, and this host has "
            f"{limit / 2**30:,.1f} GiB; split it into smaller ones"
        )
