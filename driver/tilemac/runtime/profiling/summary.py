"""Reading the counters: where the cycles went, the place on the roofline, and what limits a run."""

from collections.abc import Mapping
from typing import Any

from tilemac_spec.config import Config
from tilemac_spec.counters import ENGINE_COUNTERS
from tilemac_spec.link import BITS_PER_BYTE

from ...transport import Transport

#: A unit that is busy for this share of the cycles leaves little to gain elsewhere.
_SATURATED = 0.8
#: A channel gets there sooner, since it also waits out the memory's latency.
_BUS_SATURATED = 2 / 3
#: The vector unit's commands hold up the other units' behind them, so it limits sooner still.
_VECTOR_SATURATED = 0.5
#: A device that works in less of its time than this is waiting for the host or the link.
_DEVICE_BOUND = 0.5
_UNITS = ("load", "matrix", "store")
_TRAFFIC = ("submissions", "bytes_to_device", "bytes_from_device")
_STATES = {
    "busy": "busy",
    "stall_memory": "waiting for memory",
    "stall_token": "waiting for a token",
    "stall_weights": "waiting for weights",
    "stall_load": "waiting for loads",
    "stall_store": "waiting for stores",
    "stall_fetch": "waiting for commands",
    "idle": "filling, draining or out of work",
    "firmware": "waiting for the firmware",
}
#: For each way in which the array can lose a cycle: a short name, and the cause in words.
_LOSSES = {
    "stall_weights": ("weights", "the array waits for weights, since each tile serves so few rows"),
    "stall_load": ("reads", "the array waits while its operands are read"),
    "stall_store": ("writes", "the array waits for stores to free its accumulators"),
    "stall_fetch": ("fetch", "the array waits for its commands to be fetched"),
    "idle": ("drain", "the array fills, drains or waits for the last results to be written"),
    "firmware": ("firmware", "the firmware starts and ends submissions"),
}


def summarize(config: Config, counters: Mapping[str, int], transport: Transport) -> dict[str, Any]:
    """The summary, ready for JSON. What needs a clock is None without one, or without any work."""
    peak, cycles = config.rows * config.cols, counters.get("cycles")
    macs, host = counters["macs"], _host(counters, transport)
    # Reads and writes have a channel each, so only the fuller one counts, unless they share a DRAM.
    nbytes, rate = max(counters["bytes_read"], counters["bytes_written"]), float(config.bus_bytes)
    if config.memory_bits:
        nbytes = counters["bytes_read"] + counters["bytes_written"]
        rate = min(rate, config.memory_bits / 8)
    intensity = macs / nbytes if nbytes else 0.0
    roofline = {
        "macs_per_byte": intensity,
        "ridge_macs_per_byte": peak / rate,
        "roof_macs_per_cycle": min(peak, intensity * rate),
        "macs_per_cycle": macs / cycles if cycles else None,
    }
    used = (*_UNITS, "vector") if counters.get("vector_busy") else _UNITS
    units = {unit: _states(unit, counters) for unit in used} if cycles else None
    if units and cycles:
        limit, sentence = _limit(units, cycles, macs / peak)
    else:
        limit = None
        sentence = "The device did no work." if cycles == 0 else "This device counts no cycles."
    if cycles and host["device_share"] is not None and host["device_share"] < _DEVICE_BOUND:
        limit, sentence = _limit_outside(host, sentence)
    return {
        "cycles": cycles,
        "macs": macs,
        "utilization": macs / (cycles * peak) if cycles else None,
        "units": units,
        "roofline": roofline,
        "host": host,
        "limit": limit,
        "sentence": sentence,
    }


def as_text(summary: Mapping[str, Any]) -> str:
    """The same for a terminal."""
    cycles, roofline = summary["cycles"], summary["roofline"]
    lines = [f"{summary['macs']:,} MACs"]
    if cycles:
        lines[0] += f" in {cycles:,} cycles: {summary['utilization']:.1%} utilization"
        lines.append("")
        width = len(f"{cycles:,}")
        for unit, states in summary["units"].items():
            spent = [(state, count) for state, count in states.items() if count or state == "busy"]
            for place, (state, count) in enumerate(spent):
                label, share = "" if place else unit, count / cycles
                row = f"{label:8}{_STATES[state]:34}{count:{width},}  {share:6.1%}  "
                lines.append((row + "#" * round(20 * share)).rstrip())
    if summary["macs"]:
        intensity, ridge = roofline["macs_per_byte"], roofline["ridge_macs_per_byte"]
        roof = f"{'array' if intensity >= ridge else 'bus'} allows"
        roof += f" {roofline['roof_macs_per_cycle']:,.1f} MACs a cycle"
        if cycles:
            roof += f", and this run did {roofline['macs_per_cycle']:,.1f}"
        lines += ["", f"Roofline: {intensity:,.1f} MACs a byte, with the ridge at {ridge:,.1f}."]
        lines.append(f"There the {roof}.")
    if (host := summary["host"])["submissions"]:
        lines += ["", *_host_lines(host, cycles)]
    return "\n".join([*lines, "", summary["sentence"]])


def _host(figures: Mapping[str, int], transport: Transport) -> dict[str, Any]:
    """What happened outside the device. A simulator has no link, and no clock of its own."""
    host: dict[str, Any] = {name: figures[name] for name in _TRAFFIC}
    own = figures["elapsed_ns"] - figures["waiting_ns"] - figures["copying_ns"]
    host |= {"host_seconds": max(own, 0) / 1e9, "link_seconds": None, "device_share": None}
    if transport.baud:
        nbytes = host["bytes_to_device"] + host["bytes_from_device"]
        host["link_seconds"] = nbytes * BITS_PER_BYTE / transport.baud
    elif transport.tick == "seconds":
        host["link_seconds"] = figures["copying_ns"] / 1e9
    if host["link_seconds"] is not None:
        host["device_share"] = figures["cycles"] / max(figures["clock"], 1)
    return host


def _host_lines(host: Mapping[str, Any], cycles: int | None) -> list[str]:
    count, sent, received = (host[name] for name in _TRAFFIC)
    lines = [
        f"Link: {count:,} submission{'s' * (count > 1)}, {sent:,} bytes to the device and "
        f"{received:,} back. The host worked for {1000 * host['host_seconds']:,.1f} ms."
    ]
    if cycles and host["link_seconds"] is None and host["host_seconds"]:
        lines.append(
            f"On hardware, the link would be the limit under {(sent + received) / cycles:,.3g} "
            f"bytes a cycle, and this host above {cycles / host['host_seconds'] / 1e6:,.3g} MHz."
        )
    return lines


def _limit_outside(host: Mapping[str, Any], inside: str) -> tuple[str, str]:
    """Whichever of the link and the host takes longer."""
    name = "link" if host["link_seconds"] >= host["host_seconds"] else "host"
    return name, (
        f"The {name} limits this run: it takes {1000 * host[f'{name}_seconds']:,.1f} ms, and the "
        f"device works in {host['device_share']:.1%} of its time.\nWithin that time: {inside}"
    )


def _states(unit: str, counters: Mapping[str, int]) -> dict[str, int]:
    """One unit's cycles by state. They add up to `cycles`."""
    names = [name for name in ENGINE_COUNTERS if name.startswith(f"{unit}_")]
    states = {name.removeprefix(f"{unit}_"): counters[name] for name in names}
    # The engine's events trail its running by a cycle, so a few stalls can fall outside that.
    held = max(counters["engine_cycles"], sum(states.values()))
    return states | {"idle": held - sum(states.values()), "firmware": counters["cycles"] - held}


def _limit(units: Mapping[str, Mapping[str, int]], cycles: int, useful: float) -> tuple[str, str]:
    """What limits the run, as a name and a sentence. `useful` is the cycles that its MACs need."""
    busiest = max(("matrix", "load", "store"), key=lambda unit: units[unit]["busy"])
    share, array = units[busiest]["busy"] / cycles, units["matrix"]
    vector = units["vector"]["busy"] if "vector" in units else 0
    if vector / cycles >= max(share, _VECTOR_SATURATED):
        return (
            "vector",
            f"The vector unit limits this run: it is busy in {vector / cycles:.0%} of the cycles.",
        )
    if share >= _BUS_SATURATED and busiest != "matrix":
        name, channel = ("reads", "read") if busiest == "load" else ("writes", "write")
        return (
            name,
            f"The bus limits this run: its {channel} channel is busy in {share:.0%} of the cycles.",
        )
    if share >= _SATURATED:
        if (filled := useful / array["busy"]) < _SATURATED:
            return "padding", (
                f"Padding limits this run: the array is busy in {share:.0%} of the cycles, but N "
                f"and K fill only {filled:.0%} of its multipliers."
            )
        return "array", f"The array limits this run: it is busy in {share:.0%} of the cycles."
    state = max(_LOSSES, key=lambda state: array[state])
    name, cause = _LOSSES[state]
    # Fetching stops at a full queue, so a wait for commands may be a wait for the unit in front.
    occupied = {u: s["busy"] + s.get("stall_memory", 0) for u, s in units.items() if u != "matrix"}
    ahead = max(occupied, key=occupied.__getitem__)
    if state == "stall_fetch" and occupied[ahead] + array[state] / 2 > cycles:
        name = {"load": "reads", "store": "writes"}.get(ahead, ahead)
        cause = f"the array waits for its commands, which queue behind the {ahead} unit's"
    feeder = units["load" if state == "stall_load" else "store"]
    if state in ("stall_store", "idle") and vector > max(feeder["stall_memory"], feeder["busy"]):
        name, cause = "vector", f"{cause}, mostly for the vector unit"
    elif state in ("stall_load", "stall_store", "idle") and feeder["stall_memory"] > feeder["busy"]:
        name, cause = "latency", f"{cause}, mostly for the memory to answer"
    return name, f"No unit is saturated: in {array[state] / cycles:.0%} of the cycles {cause}."
