"""Measuring one token of a language model: the one after that which its prompt gives."""

import copy
import re
from collections import deque
from collections.abc import Sequence

import numpy as np

from ....compiler.executable import Role
from ....compiler.graph.float_nodes import ScaledMatMul
from ....compiler.graph.nodes import Node, Update
from ....frontends.lm.decoder import Batch, LayerCosts
from ....frontends.lm.model import LanguageModel, bound_cycles, parts_of
from ....frontends.lm.text import TextStream
from . import figures
from .figures import Data

#: A traced step is named for its NumPy function and its place. Any other name is the checkpoint's.
_TRACED = re.compile(r"([a-z_0-9]+)_\d+")


def measure(model: LanguageModel, prompt: str) -> Data:
    """The same token runs three times: twice whole, and then by layer."""
    # This refuses a prompt that is empty or too long. It runs nothing until it is iterated.
    model.generate(prompt, 2)
    (decoder, tokenizer), ids = parts_of(model), model.encode(prompt)
    batch, tokens = Batch(decoder, [ids], 2), []
    with model.device.profile() as first:
        given = np.asarray(deque(batch.prefill(), maxlen=1).pop().tokens)

    def decode(costs: LayerCosts | None = None) -> None:
        # A copy leaves the position where it was, so each run writes the same row of the cache.
        tokens.append(np.asarray(copy.copy(batch).advance(given, costs=costs).tokens).item())

    decode()
    again = figures.profile_of(model.device, decode)
    costs: LayerCosts = []
    decode(costs)
    assert len(set(tokens)) == 1, f"the same pass gave the tokens {tokens}"

    graph, stream = decoder.latest, TextStream(tokenizer, ids)
    assert graph.weights is not None
    memory = {
        "weights": graph.nbytes - graph.streamed_bytes + graph.weights.pool.nbytes,
        "streamed": graph.streamed_bytes,
        "arena": figures.slot_bytes(graph.slots, Role.ARENA),
        "scores": figures.slot_bytes(graph.slots, Role.OUTPUT),
        "cache": figures.slot_bytes(graph.slots, Role.STATE),
    }
    token = {"prompt": prompt, "context": len(ids), "bound": round(bound_cycles(model))}
    token |= {"given": stream.add(given.item()), "made": stream.add(tokens[0]) + stream.rest()}
    return figures.describe(first, again, _layers(costs), memory) | {"token": token}


def _layers(costs: LayerCosts) -> list[Data]:
    """A layer with no name of its own is named for the one that it leads to."""
    layers: list[Data] = []
    following = None
    for nodes, profile in reversed(costs):
        if profile.submissions:
            own = _name(nodes)
            name = own or (f"before {following}" if following else "choosing the token")
            result = "device" if layers else "host"
            layers.append(
                figures.layer(name, dict.fromkeys(map(_op, nodes)), profile, "device", result)
            )
            following = own or following
    return layers[::-1]


def _name(nodes: Sequence[Node]) -> str | None:
    for node in nodes:
        if isinstance(node, ScaledMatMul | Update):
            return "attention's product" if _TRACED.fullmatch(node.name) else node.name
    return None


def _op(node: Node) -> str:
    if isinstance(node, ScaledMatMul | Update):
        return "matmul" if isinstance(node, ScaledMatMul) else "append to the cache"
    return traced[1] if (traced := _TRACED.fullmatch(node.name)) else "scale"
