"""A model's measurements as plain data."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ....compiler.executable import Role, Slot
from ....runtime.device import Device
from ....runtime.profiling.profile import Profile

Data = dict[str, Any]


def profile_of(device: Device, run: Callable[[], object]) -> Profile:
    """What one call costs."""
    with device.profile() as profile:
        run()
    return profile


def cost(profile: Profile) -> Data:
    """Without a clock the cycles are the compiler's estimate, and no limit is named."""
    summary = profile._meter.summary()  # noqa: SLF001, since users get it only as text
    return {
        "cycles": profile.estimated_cycles if profile.cycles is None else profile.cycles,
        "read": profile.bytes_read,
        "written": profile.bytes_written,
        **{key: summary[key] for key in ("macs", "utilization", "units", "limit")},
    }


def layer(
    name: str, ops: Iterable[str], profile: Profile | None, where: str, result: str | None
) -> Data:
    """`where` it runs and where its `result` goes are "device" or "host", if that is known."""
    measured = cost(profile) if profile and profile.submissions else None
    return {"name": name, "ops": list(ops), "where": where, "result": result, "cost": measured}


def slot_bytes(slots: Sequence[Slot], role: Role) -> int:
    """The memory of one graph that has this role."""
    return sum(slot.nbytes for slot in slots if slot.role is role)


def describe(first: Profile, again: Profile, layers: list[Data], memory: dict[str, int]) -> Data:
    """`first` is a run that found nothing on the device, and `again` one that found it all."""
    start = 0
    for it in layers:
        it["start"], start = start, start + (it["cost"]["cycles"] if it["cost"] else 0)
    for _, group in itertools.groupby(layers, lambda it: it["name"]):
        namesakes = list(group)
        for number, it in enumerate(namesakes, 1):
            it["part"] = [number, len(namesakes)]
    names = ("submissions", "bytes_to_device", "bytes_from_device")
    return {
        "measured": again.cycles is not None,
        "whole": cost(again),
        "layers": layers,
        "length": start,
        "memory": memory,
        "traffic": [{name: getattr(run, name) for name in names} for run in (first, again)],
        "inputs": [],
        "token": None,
    }
