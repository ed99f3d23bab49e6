"""Opening a device under the debugger, and giving it a product or a recording to run."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from tilemac_build import progress
from tilemac_sim.debug.machine import Machine
from tilemac_sim.debug.model import ModelMachine
from tilemac_sim.debug.rtl import RtlMachine
from tilemac_sim.model.transport import ModelTransport
from tilemac_sim.probe.timeline import Timeline
from tilemac_sim.probe.transport import ProbeTransport
from tilemac_spec.config import Config

from ...errors import DeviceFault, DeviceTimeout
from ...runtime.device import Device, launcher_of
from ...runtime.opening import open_through
from ...transport import Transport, Uri
from ...transport.tracing import probing
from .. import replay
from ..recording import Recording
from .session import Session
from .shell import Line, Quit, Shell

#: It runs something on a device, and returns whether that came out right and how in words.
Work = Callable[[Device], tuple[bool, str]]


def product(a: np.ndarray, b: np.ndarray) -> Work:
    """One matmul. A product of 8-bit integers is checked against NumPy's."""

    def work(device: Device) -> tuple[bool, str]:
        result = np.asarray(device.matmul(a, b))
        if not all(each.dtype in (np.int8, np.uint8) for each in (a, b)):
            return True, f"its result is {result.dtype} of shape {result.shape}"
        # These sums stay far below 2**53, so float64 is exact.
        if wrong := np.count_nonzero(result != a.astype(np.float64) @ b.astype(np.float64)):
            return False, f"{wrong:,} of the result's {result.size:,} elements differ from NumPy's"
        return True, "its result equals NumPy's"

    return work


def recorded(recording: Recording) -> Work:
    """The steps of a recording."""

    def work(device: Device) -> tuple[bool, str]:
        outcome = replay.play(recording, device)
        same = outcome.reads - len(outcome.differences)
        right = same == outcome.reads and not any(each["fault"] for each in outcome.submissions)
        return right, f"{same} of {outcome.reads} reads gave the recorded bytes"

    return work


def debug(
    work: Work, uri: str, config: Config | None, lines: Iterator[Line], *, lockstep: bool
) -> bool:
    """Run `work`, taking commands from `lines`. Return whether nothing went wrong."""
    target = Uri.parse(probing(uri))
    if target.scheme not in ("sim", "model") or "board" in target.options:
        raise ValueError(
            f"the debugger cannot see inside {uri}; use --device sim or --device model"
        )
    if lockstep and target.scheme != "sim":
        raise ValueError("--lockstep runs the model beside the RTL, so it needs --device sim")
    timelines: list[Timeline] = []

    def from_reset(transport: Transport) -> Transport:
        if isinstance(transport, ProbeTransport):
            timelines.append(Timeline(transport, ports=False))
        return transport

    # A progress display would write over the prompt.
    with open_through(from_reset, str(target), config) as device, progress.hidden():
        session, core = (
            Session(_machine(device), lockstep=lockstep),
            launcher_of(device).driver.core,
        )
        # The debugger follows one job at a time, so the next one's loads must wait.
        image, core.overlaps = core.image, False
        shell = Shell(session, lines, (timelines[0], image) if image else None)
        session.pause = shell.pause
        print(f"{device.uri}, {device.config.rows} x {device.config.cols} MACs")
        with contextlib.suppress(Quit):
            _run(work, device, session)
            shell.linger()
        return not session.failed


def _run(work: Work, device: Device, session: Session) -> None:
    session.machine.attach(session)
    try:
        right, outcome = work(device)
    except (DeviceFault, DeviceTimeout) as error:
        right, outcome = False, str(error).removesuffix(".")
    finally:
        session.machine.detach()
    session.failed |= not right
    if session.comparing:
        print(f"The RTL and the model agree on all {session.agreed:,} commands.")
    print(f"The run has ended: {outcome}.")


def _machine(device: Device) -> Machine:
    transport = launcher_of(device).driver.transport
    if isinstance(transport, ProbeTransport):
        return RtlMachine(transport, device.config)
    assert isinstance(transport, ModelTransport)
    return ModelMachine(transport)
