"""Running a script with a profile around the whole life of each device that it opens."""

import contextlib
import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from tilemac_spec.config import Config

from ..errors import TilemacError
from ..runtime import opening
from ..runtime.device import Device, launcher_of
from ..runtime.profiling.meter import Meter
from ..transport.tracing import probing


class Profiler:
    """Opens devices in the script's stead. `uri` and `config` apply where it names none."""

    def __init__(self, uri: str | None, config: Config | None) -> None:
        self._uri, self._config = uri, config
        #: Each device's measurements, in the order of their closing.
        self.meters: list[Meter] = []
        self._devices: list[Device] = []

    def run(self, script: Path, arguments: Sequence[str]) -> int:
        """Run the script as Python would, close its devices, and return its exit status."""
        script.open("rb").close()
        saved = sys.argv, sys.path
        sys.argv, sys.path = [str(script), *arguments], [str(script.resolve().parent), *sys.path]
        try:
            with opening.redirected(self._open, self._uri, self._config):
                return _exit_status(script)
        finally:
            sys.argv, sys.path = saved
            for device in self._devices:
                device.close()

    def _open(self, uri: str, config: Config | str | None) -> Device:
        device = opening.open_through(lambda same: same, probing(uri), config)
        self._devices.append(device)
        block = contextlib.ExitStack()
        meter = Meter(launcher := launcher_of(device))
        block.enter_context(meter.measuring())

        def finish() -> None:
            # A fault that the script never asked about should not cost it its profile.
            with contextlib.suppress(TilemacError):
                device.synchronize()
            try:
                block.close()
                self.meters.append(meter)
            except TilemacError as error:
                print(f"tilemac: {device.uri} has no profile: {error}", file=sys.stderr)

        launcher.before_closing.append(finish)
        return device


def _exit_status(script: Path) -> int:
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as ending:
        if ending.code is None or isinstance(ending.code, int):
            return ending.code or 0
        print(ending.code, file=sys.stderr)
        return 1
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != str(script):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0
