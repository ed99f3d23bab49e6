"""Running sequences through a model, pass by pass, with their keys and values on the device.

A batch's prompts are padded on the left so that they end together, and one position in the cache
then serves all. A mask hides the padding. No bit of a result depends on it, on the batch, or on
how the tokens are cut into passes: every token has its own scales, and sums are exact.
"""

import functools
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tilemac_build import progress
from tilemac_spec.memory import round_up

from ...compiler.graph.nodes import Node
from ...errors import OutOfDeviceMemory
from ...runtime.array import DeviceArray
from ...runtime.device import Device, launcher_of
from ...runtime.graph.buffers import SharedWeights, State
from ...runtime.graph.loaded import LoadedGraph
from ...runtime.operand import Operand
from ...runtime.profiling.profile import Profile
from .families import Transformer
from .graphs import Pass, graph_of

#: The tokens of a batch's prompts in one pass, and what a prompt's are rounded up to.
_PASS_TOKENS, _PROMPT_STEP = 128, 16
#: The shortest stretch of a cache that attention reads, and the smallest cache.
_LEAST_LENGTH, _LEAST_CAPACITY = 64, 512
_KEPT_GRAPHS = 16
#: It is finite, since a row of padding hides every key.
_HIDDEN = np.float32(-1e30)

#: The nodes of each layer, and what it cost.
LayerCosts = list[tuple[tuple[Node, ...], Profile]]


class Outputs(NamedTuple):
    """What a pass leaves on the device: [batch, tokens, vocabulary], and its arg-max."""

    logits: DeviceArray
    tokens: DeviceArray


def bucket(rows: int) -> int:
    """The rows that attention reads to see so many. There are four sizes to each doubling."""
    return max(_LEAST_LENGTH, round_up(rows, max(32, 1 << max((rows - 1).bit_length() - 3, 0))))


class Decoder:
    """A model's graphs on one device, which share its weights. Threads may share it."""

    def __init__(self, model: Transformer, weight_bytes: int, device: Device) -> None:
        self.model, self.weight_bytes, self.device = model, weight_bytes, device
        self._launcher = launcher_of(device)
        # Its holder gives up on a device that makes no progress, so it needs no timeout of its own.
        self._lock = threading.Lock()
        #: The least recently used first.
        self._loaded: dict[Pass, LoadedGraph] = {}
        # Each new length has a program of its own, whose constants must cross the link.
        self._weights = SharedWeights(with_scales=self._launcher.driver.transport.remote)
        with self._launcher.using():
            free = self._launcher.context.heap.usage()[0] + self._launcher.memory.evictable_bytes()
        #: What is left for caches and activations.
        self._room = free - weight_bytes
        if self._room <= 0:
            raise OutOfDeviceMemory(
                f"the model's weights take {weight_bytes:,} bytes, and {device.uri} has "
                f"{free:,} free; use a smaller model or a device with more memory"
            )

    def capacity(self, batch: int, rows: int) -> int:
        """The size of a cache with these rows. It is a round one, so that graphs serve again."""
        fitting = self._room // (batch * self._row_bytes)
        if rows > fitting:
            raise OutOfDeviceMemory(
                f"a context of {rows:,} tokens{f' for each of {batch} prompts' * (batch > 1)} "
                f"needs {rows * batch * self._row_bytes:,} bytes of keys and values, and beside "
                f"the weights {self.device.uri} has {self._room:,}; use a shorter prompt, a lower "
                "max_tokens, or a device with more memory"
            )
        ample = max(_LEAST_CAPACITY, 1 << (rows - 1).bit_length())
        return ample if 2 * ample <= fitting else rows

    def run(
        self,
        shape: Pass,
        inputs: dict[str, np.ndarray],
        position: int,
        state: State | None,
        costs: LayerCosts | None = None,
    ) -> tuple[Outputs, State]:
        """One submission, not waited for. With no state, the cache is a new one.

        With `costs`, each layer is a submission of its own, and is measured into that list.
        """
        with self._lock:
            loaded = self._loaded.pop(shape, None) or self._load(shape, state)
            self._loaded = dict([*self._loaded.items(), (shape, loaded)][-_KEPT_GRAPHS:])
            loaded.state = state = state or State(loaded.slots)
            operands = {name: Operand(array.shape, array) for name, array in inputs.items()}
            try:
                if costs is None:
                    found = loaded.run(operands, position=position)
                else:
                    found, costs[:] = loaded.run_by_layer(operands, position)
            finally:
                # The cache is its batch's, and must not outlive that.
                loaded.state = State(())
        return Outputs(*(DeviceArray(self._launcher, found[it]) for it in Outputs._fields)), state

    @property
    def latest(self) -> LoadedGraph:
        """The graph of the latest pass."""
        return next(reversed(self._loaded.values()))

    def _load(self, shape: Pass, state: State | None) -> LoadedGraph:
        with progress.task("Compiling"):
            graph = graph_of(self.model, shape)
            return LoadedGraph(self._launcher, graph, state=state, weights=self._weights)

    @functools.cached_property
    def _row_bytes(self) -> int:
        graph = graph_of(self.model, Pass(1, 1, 1, 1, False))
        return sum(state.nbytes for state in graph.states)


class Batch:
    """Sequences that are decoded together, with a cache of their own."""

    def __init__(self, decoder: Decoder, prompts: Sequence[Sequence[int]], more: int) -> None:
        """There is room for `more` tokens after each prompt."""
        self._decoder = decoder
        self._pass_tokens = max(1, _PASS_TOKENS // len(prompts))
        step = min(_PROMPT_STEP, self._pass_tokens)
        self._pass_tokens -= self._pass_tokens % step
        width = round_up(max(map(len, prompts)), step)
        self._capacity = decoder.capacity(len(prompts), width + more)
        self._padding = np.array([[width - len(prompt)] for prompt in prompts])
        self._prompts = np.array([[0] * (width - len(prompt)) + [*prompt] for prompt in prompts])
        self._position = 0
        self._state: State | None = None

    def prefill(self, *, all_logits: bool = False) -> Iterator[Outputs]:
        """Read the prompts, in as many passes as they take."""
        width = self._prompts.shape[1]
        with progress.task("Reading the prompt", width) as task:
            for start in range(0, width, self._pass_tokens):
                tokens = self._prompts[:, start : start + self._pass_tokens]
                outputs = self.advance(tokens, all_logits=all_logits)
                self._decoder.device.synchronize()
                task.advance(tokens.shape[1])
                yield outputs

    def advance(
        self, tokens: np.ndarray, *, all_logits: bool = False, costs: LayerCosts | None = None
    ) -> Outputs:
        """One pass over the next [batch, tokens]. `costs` is as for `Decoder.run`."""
        rows = self._position + np.arange(tokens.shape[1])
        length = min(bucket(int(rows[-1]) + 1), self._capacity)
        inputs = self._decoder.model.embed(tokens, np.maximum(rows - self._padding, 0))
        if (spoilt := tokens[~np.isfinite(inputs["x"]).all(-1)]).size:
            raise ValueError(f"the model's embedding of token {spoilt[0]} has an infinity or a NaN")
        keys = np.arange(length)
        seen = (keys <= rows[:, None]) & (keys >= self._padding[..., None])
        inputs["mask"] = np.where(seen, np.float32(0), _HIDDEN)[:, None]
        shape = Pass(len(tokens), len(rows), length, self._capacity, all_logits)
        outputs, self._state = self._decoder.run(shape, inputs, self._position, self._state, costs)
        self._position += len(rows)
        return outputs
