"""The rules of the Trace Event Format that Perfetto's importer relies on."""

import collections
import itertools
import json

FIELDS = {
    "M": {"name", "pid", "args"},
    "X": {"name", "pid", "tid", "ts", "dur"},
    "s": {"name", "cat", "id", "pid", "tid", "ts"},
    "f": {"name", "cat", "id", "pid", "tid", "ts", "bp"},
    "i": {"name", "pid", "ts", "s"},
}


def read_trace(path):
    """Each process's slices by track, the slices at each arrow's ends, and the file's own data."""
    file = json.loads(path.read_text(), parse_constant=lambda name: 1 / 0)
    by_phase = collections.defaultdict(list)
    for event in file["traceEvents"]:
        assert FIELDS[event["ph"]] <= event.keys(), event
        assert min(event.get("ts", 0), event.get("dur", 0)) >= 0, event
        by_phase[event["ph"]].append(event)
    names = {e["tid"]: e["args"]["name"] for e in by_phase["M"] if e["name"] == "thread_name"}
    processes = {e["pid"]: collections.defaultdict(list) for e in by_phase["M"]}
    for event in by_phase["X"]:
        processes[event["pid"]][names[event["tid"]]].append(event)
    for tracks in processes.values():
        for slices in tracks.values():
            # Perfetto drops a slice that overlaps another of its thread without nesting in it.
            assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(slices))

    def enclosing(end):
        track = processes[end["pid"]][names[end["tid"]]]
        [found] = [e for e in track if e["ts"] < end["ts"] < e["ts"] + e["dur"]]
        return found

    ends = {event["id"]: event for event in by_phase["f"]}
    assert sorted(ends) == sorted(event["id"] for event in by_phase["s"])
    assert all(start["ts"] < ends[start["id"]]["ts"] for start in by_phase["s"])
    arrows = [(enclosing(start), enclosing(ends[start["id"]])) for start in by_phase["s"]]
    return list(processes.values()), arrows, file["otherData"]


def totals(tracks):
    """The cycles under each name."""
    counted = collections.Counter()
    for event in itertools.chain(*tracks.values()):
        counted[event["name"]] += event["dur"]
    return counted
