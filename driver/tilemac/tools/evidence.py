"""What a failed test leaves behind: its seed, its recording and a waveform."""

import re
import shlex
import zlib
from collections.abc import Sequence
from pathlib import Path

from ..errors import TilemacError
from .recording import Recorder
from .replay import replay

#: A waveform grows by kilobytes a cycle, so a longer run gets one only on request.
MAX_TRACED_CYCLES = 100_000


def keep(
    recorder: Recorder, folder: Path, test: str, seed: int | None, units: Sequence[str] = ()
) -> str:
    """Save the evidence in the test's own subfolder, and return lines that say what is there."""
    # A test's name can hold anything. The checksum keeps apart names that look alike here.
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", test).strip("_-")[-100:]
    folder /= f"{name}-{zlib.crc32(test.encode(errors='replace')):08x}"
    path, vcd = folder / "recording.zip", folder / "waveform.vcd"
    recording = recorder.recording
    lines = [f"device: {recording.uri}"]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        vcd.unlink(missing_ok=True)
        if seed is not None:
            (folder / "seed.txt").write_text(f"{seed}\n")
            lines.append(f"seed: {seed} (--tilemac-seed={seed})")
        recording.save(path)
        options = [word for unit in units for word in ("--unit", unit)]
        lines.append(f"replay: {shlex.join(['tilemac', 'replay', str(path), *options])}")
        if not recording.uri.startswith("sim"):
            lines.append("waveform: add --device sim --vcd FILE to that command")
        elif sum(s["cycles"] for s in replay(recording).submissions) > MAX_TRACED_CYCLES:
            lines.append("waveform: the run is long, so add --vcd FILE to that command for one")
        else:
            replay(recording, vcd=vcd)
            lines.append(f"waveform: {vcd}")
    except (OSError, ValueError, TilemacError) as error:
        # The test's own failure is what matters, and must still be reported.
        lines.append(f"not all could be kept: {error}")
    return "\n".join(lines)
