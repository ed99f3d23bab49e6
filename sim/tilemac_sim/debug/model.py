"""The model under the debugger. It runs one command at a time, in program order."""

import numpy as np

from tilemac_spec.commands import Scratchpad
from tilemac_spec.faults import Cause, Fault

from ..model.engine import Engine, Submission
from ..model.transport import ModelTransport
from ..probe.timeline import job_in_memory
from .machine import Listener, Machine, Memories


class ModelMemories(Memories):
    """The memories of one model engine."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.config, engine.memory.size)
        self.engine = engine

    def scratchpad(self, which: Scratchpad) -> np.ndarray:
        return self.engine.scratchpads[which]

    def accumulators(self) -> np.ndarray:
        return self.engine.accumulators

    def read_memory(self, address: int, into: memoryview) -> None:
        self.engine.memory.read_into(address, into)


class ModelMachine(ModelMemories, Machine):
    """The device `model`."""

    def __init__(self, transport: ModelTransport) -> None:
        super().__init__(transport.engine)
        self.transport = transport

    def attach(self, listener: Listener) -> None:
        def follow(submission: Submission, commands: int, count: int, bindings: int) -> None:
            listener.started(job_in_memory(self.transport, commands, count, bindings))
            for step in submission:
                if step.outcome.faults:
                    break
                listener.finished(step.position)
            races = [Fault(Cause.RACE, r.later, r.address) for r in submission.outcome.races]
            listener.ended(next(iter(submission.outcome.faults + races), None))

        self.engine.follower = follow

    def detach(self) -> None:
        self.engine.follower = None
