"""What the control block sees of the engine."""

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.commands import INDEX_BITS
from tilemac_spec.counters import ENGINE_COUNTERS
from tilemac_spec.memory import ADDRESS_BITS, PAGE_BITS, WINDOWS

#: One submission. Both addresses are taken as aligned to a command's 64 bytes. One that `follows`
#: has the windows of the job before it, and may be fetched while that runs. If it also `overlaps`,
#: its loads may start then too.
JOB = data.StructLayout(
    {"commands": ADDRESS_BITS, "count": INDEX_BITS, "bindings": ADDRESS_BITS}
    | {"follows": 1, "overlaps": 1}
)

_PAGE = ADDRESS_BITS - PAGE_BITS
WINDOW = data.StructLayout({"first_page": _PAGE, "last_page": _PAGE, "readable": 1, "writable": 1})
WINDOW_SET = data.ArrayLayout(WINDOW, WINDOWS)

#: A fault, or none while `cause` is 0.
FAULT = data.StructLayout({"cause": 4, "command": INDEX_BITS, "address": ADDRESS_BITS})

#: What to add to each counter in this cycle.
EVENTS = data.StructLayout(
    {name: 11 if name.startswith("bytes") else 1 for name in ENGINE_COUNTERS}
)

#: The engine's controls, as the control block drives them.
#:
#: job       Taken when the engine is neither running nor stopped by a fault. It may be read sooner.
#: windows   The running job's windows, steady from the cycle after the job is taken.
#: running   From the cycle after a job is taken until it is done or faults.
#: done      One cycle, when a job has finished without a fault and memory holds its results.
#: abort     Stops a running job, with the cause WATCHDOG.
#: fault     The first fault. It stays, and no job is taken, until `clear`.
#: clear     Forgets the fault. The next job waits until the memory port is quiet.
#: quiet     No burst is outstanding. After a fault, writes can still land until this is set.
#: progress  Some data moved in this cycle.
CONTROL = wiring.Signature(
    {
        "job": Out(stream.Signature(JOB)),
        "windows": Out(WINDOW_SET),
        "running": In(1),
        "done": In(1),
        "abort": Out(1),
        "fault": In(FAULT),
        "clear": Out(1),
        "quiet": In(1),
        "progress": In(1),
        "events": In(EVENTS),
    }
)
