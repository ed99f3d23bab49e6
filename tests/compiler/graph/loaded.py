"""A graph on a device, which takes and gives NumPy arrays."""

from tilemac.runtime.device import launcher_of
from tilemac.runtime.graph import loaded
from tilemac.runtime.operand import Operand


def operands(arrays):
    return {name: Operand.of(array, name) for name, array in arrays.items()}


def values(operands):
    return {name: operand.values() for name, operand in operands.items()}


class LoadedGraph(loaded.LoadedGraph):
    def __init__(self, device, graph, **shared):
        super().__init__(launcher_of(device), graph, **shared)

    def run(self, inputs, position=0):
        return values(super().run(operands(inputs), position))

    def run_by_layer(self, inputs):
        outputs, costs = super().run_by_layer(operands(inputs))
        return values(outputs), costs
