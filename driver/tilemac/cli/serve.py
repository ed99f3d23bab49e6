"""`tilemac serve`."""

import contextlib
import json
import signal
import sys
import threading

from .options import BoardOption, ConfigOption, JsonOption, UnitOption, parse_config, with_units


def serve(
    board: BoardOption,
    config: ConfigOption = None,
    unit: UnitOption = None,
    as_json: JsonOption = False,
) -> None:
    """Simulate a board behind a pseudo-terminal until Ctrl-C. The first line names the port."""
    from tilemac_hw.boards.board import find_board
    from tilemac_sim.board.simulation import Simulation, library
    from tilemac_sim.board.terminal import Terminal

    chosen = with_units(parse_config(config) or find_board(board).config, unit)
    with Terminal() as terminal:
        simulation = Simulation(library(board, config=chosen))
        stop = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        uri = f"serial:{terminal.port}"
        with contextlib.suppress(KeyboardInterrupt):
            # One line, flushed, so that a script can read it from a pipe while this runs on.
            line = json.dumps({"port": terminal.port, "uri": uri}) if as_json else terminal.port
            print(line, flush=True)
            if sys.stderr.isatty():
                print(f"Use it with TILEMAC_DEVICE={uri}. Ctrl-C stops it.", file=sys.stderr)
            terminal.serve(simulation, stop)
