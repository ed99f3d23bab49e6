"""`tilemac serve`."""

import contextlib
import functools
import json
import signal
import sys
import threading

from .options import (
    BoardOption,
    ConfigOption,
    JsonOption,
    Link,
    LinkOption,
    UnitOption,
    parse_config,
    with_units,
)


def serve(
    board: BoardOption,
    config: ConfigOption = None,
    link: LinkOption = Link.SERIAL,
    unit: UnitOption = None,
    as_json: JsonOption = False,
) -> None:
    """Simulate a board until Ctrl-C. The first line names its pseudo-terminal or UDP port."""
    from tilemac_hw.boards.board import find_board
    from tilemac_sim.board.loopback import Loopback
    from tilemac_sim.board.network import Network
    from tilemac_sim.board.simulation import Simulation, library
    from tilemac_sim.board.terminal import Terminal

    found, ethernet = find_board(board), link == Link.ETHERNET
    chosen = with_units(parse_config(config) or found.config, unit)
    end = Loopback() if ethernet else Terminal()
    with end:
        simulation = Simulation(library(board, config=chosen, ethernet=ethernet))
        if isinstance(end, Loopback):
            run = functools.partial(end.serve, Network(simulation, found.clock_mhz))
        else:
            run = functools.partial(end.serve, simulation)
        stop = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        uri = f"{'udp' if ethernet else 'serial'}:{end.port}"
        with contextlib.suppress(KeyboardInterrupt):
            # One line, flushed, so that a script can read it from a pipe while this runs on.
            print(json.dumps({"port": end.port, "uri": uri}) if as_json else end.port, flush=True)
            if sys.stderr.isatty():
                print(f"Use it with TILEMAC_DEVICE={uri}. Ctrl-C stops it.", file=sys.stderr)
            run(stop)
