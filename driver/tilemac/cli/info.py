"""`tilemac info`."""

import tilemac

from . import report
from .options import ConfigOption, DeviceOption, JsonOption, parse_config


def info(
    device: DeviceOption = None, config: ConfigOption = None, as_json: JsonOption = False
) -> None:
    """Show a device's Config, versions and memory, and its firmware's log."""
    with tilemac.open(device, config=parse_config(config)) as opened:
        facts = opened.info()

    rows = []
    for name, value in facts.items():
        if name == "config":
            rows += [item for item in value.items() if item[0] != "units"]
        elif name == "units":
            line = "{name}: {signature}, opcode {opcode:#x}, hash {hash}"
            rows += [("custom unit", line.format(**unit)) for unit in value]
        elif name.endswith("_bytes"):
            rows.append((name.removesuffix("_bytes"), report.binary_size(value)))
        elif name != "log" and value is not None:
            rows.append((name, value))
    log = facts["log"].splitlines() if isinstance(facts["log"], str) else facts["log"]
    rows += [("" if index else "log", line) for index, line in enumerate(log or ["(empty)"])]
    report.show(facts, report.table(rows), as_json)
