"""Loop fusion: float nodes that share one nest of loops, and so pass their values on the chip.

Each tensor that a nest touches is an `Access`, with a stride for each loop. So a reshape only
splits a loop in two, and a transpose changes nothing but strides. A block of the loops is computed
at a time. It must hold the whole of each loop that is reduced, so those are the innermost.
"""

import enum
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from tilemac_spec.config import Config
from tilemac_spec.floats import Reduction
from tilemac_spec.memory import round_up

from ..tile.ir import Type
from .float_nodes import FloatStep, Reduce, ScaledMatMul, Step
from .nodes import Node, Tensor
from .region import Region
from .shuffles import Pieces, Shuffle
from .views import Alias, Aliases

#: The number of a product's constant right operand, which is laid out for the array.
WEIGHTS = -1
Numbers = tuple[int, ...]


class Access(NamedTuple):
    """Where the element at each index of the loops lies in the nest's tensor of this number."""

    number: int
    type: Type
    offset: int
    strides: Numbers


class Kind(enum.IntEnum):
    """What a loop runs over in a product, from the outermost in. Without one, all are columns."""

    BATCH = 0
    ROW = 1
    COLUMN = 2


class Contraction(NamedTuple):
    """A ScaledMatMul's own loop. `strides` lead its four operands along the depth or the groups."""

    depth: int
    group: int
    a_zero: int
    b_zero: int
    strides: Numbers


class Statement(NamedTuple):
    """One node, or with no `op` a copy. An operand of bytes is one float32 constant."""

    op: Step | Reduction | Contraction | Pieces | None
    result: Access
    operands: tuple[Access | bytes, ...]
    #: The loops that it runs over are those with a stride here.
    loops: Numbers

    @property
    def along_row(self) -> list[int]:
        """The loops that it reduces or shuffles, which a block must hold whole."""
        if isinstance(self.op, Pieces):
            return [at for at, own in enumerate(self.loops) if 0 < own < self.op.length]
        return [at for at, own in enumerate(self.result.strides) if self.loops[at] and not own]


class Form(NamedTuple):
    """A nest without its tensors' names, so that layers that repeat are tiled only once."""

    sizes: Numbers
    kinds: tuple[Kind, ...]
    statements: tuple[Statement, ...] = ()

    @property
    def product(self) -> Contraction | None:
        """That of the first statement, which alone may be one."""
        return op if isinstance(op := self.statements[0].op, Contraction) else None

    @property
    def free(self) -> int:
        """How many of the outer loops may be cut into blocks."""
        return min((at for it in self.statements for at in it.along_row), default=len(self.sizes))

    def loops_of(self, kind: Kind) -> list[int]:
        """The loops of one kind."""
        return [at for at, own in enumerate(self.kinds) if own is kind]

    def split(self, at: int, inner: int) -> "Form":
        """The same, with one loop as two."""

        def strides(old: Numbers) -> Numbers:
            return (*old[:at], old[at] * inner, *old[at:])

        def access(old: Access) -> Access:
            return old._replace(strides=strides(old.strides))

        statements = (
            Statement(
                op,
                access(result),
                tuple(access(it) if isinstance(it, Access) else it for it in operands),
                strides(loops),
            )
            for op, result, operands, loops in self.statements
        )
        sizes = (*self.sizes[:at], self.sizes[at] // inner, inner, *self.sizes[at + 1 :])
        return Form(sizes, (*self.kinds[: at + 1], *self.kinds[at:]), tuple(statements))


class Work(NamedTuple):
    """A node as a nest takes it: with its result and its operands all of one shape."""

    node: Node
    op: Step | Reduction | Contraction | Pieces | None
    result: Alias
    operands: tuple[Alias, ...]


@dataclass(frozen=True, eq=False)
class Nest:
    """A layer of float nodes. Of the tensors that they make, it stores only its `outputs`."""

    form: Form
    tensors: tuple[Tensor, ...] = ()
    nodes: tuple[Node, ...] = ()
    #: Shaped and typed as the array takes them, with the values as they were given.
    weights: Tensor | None = None
    outputs: tuple[Tensor, ...] = ()

    @property
    def inputs(self) -> list[Tensor]:
        """What it reads from memory."""
        made = {statement.result.number for statement in self.form.statements}
        return [tensor for number, tensor in enumerate(self.tensors) if number not in made]

    def with_statement(self, work: Work, indices: list[tuple[int, int]]) -> "Nest":
        """Append a node. `indices` give, for each loop, its axis and the step along that."""
        tensors = list(self.tensors)

        def strides(region: Region) -> Numbers:
            return tuple(step and region.strides[axis] * step for axis, step in indices)

        def access(base: Tensor, region: Region) -> Access:
            if base is self.weights:
                return Access(WEIGHTS, base.type, 0, strides(region))
            if base not in tensors:
                tensors.append(base)
            return Access(tensors.index(base), base.type, region.offset, strides(region))

        operands = tuple(
            base.values.astype("<f4").tobytes()
            if base.values is not None and base.values.size == 1 and base.type is Type.FLOAT32
            else access(base, region)
            for base, region in work.operands
        )
        loops = strides(Region.dense(0, 0, work.result.region.shape, Type.INT8))
        statements = (
            *self.form.statements,
            Statement(work.op, access(*work.result), operands, loops),
        )
        form = self.form._replace(statements=statements)
        return replace(self, form=form, tensors=tuple(tensors), nodes=(*self.nodes, work.node))


def work_of(node: FloatStep | Reduce | Shuffle, aliases: Aliases) -> Work:
    """A reduction's result is repeated along its rows."""
    shape = node.inputs[0].shape if isinstance(node, Reduce) else node.output.shape
    result, *operands = (_broadcast(aliases[it], shape) for it in (node.output, *node.inputs))
    if isinstance(node, Shuffle):
        return Work(node, node.pieces, result, tuple(operands))
    op = node.reduction if isinstance(node, Reduce) else node.step
    return Work(node, op, result, tuple(operands))


def start_nest(work: Work) -> Nest:
    """A nest of one node, with a loop for each axis."""
    axes = [axis for axis, size in enumerate(work.result.region.shape) if size > 1]
    form = Form(tuple(work.result.region.shape[it] for it in axes), (Kind.COLUMN,) * len(axes))
    return Nest(form).with_statement(work, [(axis, 1) for axis in axes])


def start_product(node: ScaledMatMul, aliases: Aliases, config: Config) -> Nest:
    """A nest of one product. Leading axes that share the right operand count as more rows."""
    (*batch, m, n), depth = node.output.shape, node.inputs[0].shape[-1]
    given, weights = [aliases[tensor] for tensor in node.inputs], None
    if (b := node.inputs[2]).values is not None and len(b.shape) == 2:
        packed = node.b_bits == 4 and config.int4 and (node.group % 2 == 0 or node.group >= depth)
        shape = depth, round_up(n, config.bus_bytes)
        weights = Tensor(b.name, shape, Type.INT4 if packed else Type.INT8, b.values)
        given[2] = Alias(weights, Region(0, 0, b.shape, (shape[1], 1), weights.type))
    groups = -(-depth // node.group)
    operands: list[Alias] = []
    along = []
    for alias, rest in zip(given, [(m, depth), (m, groups), (depth, n), (groups, n)], strict=True):
        *outer, down, across = (region := alias.region.broadcast((*batch, *rest))).strides
        left = len(operands) < 2
        along.append(across if left else down)
        strides = (*outer, down, 0) if left else (*outer, 0, across)
        operands.append(
            Alias(alias.base, region._replace(shape=node.output.shape, strides=strides))
        )
    kinds = [
        Kind.BATCH if any(it.region.strides[axis] for it in operands[2:]) else Kind.ROW
        for axis in range(len(batch))
    ] + [Kind.ROW, Kind.COLUMN]
    axes = [axis for axis, size in enumerate(node.output.shape) if size > 1]
    axes.sort(key=kinds.__getitem__)
    form = Form(tuple(node.output.shape[it] for it in axes), tuple(kinds[it] for it in axes))
    op = Contraction(depth, min(node.group, depth), node.a_zero, node.b_zero, tuple(along))
    work = Work(node, op, aliases[node.output], tuple(operands))
    return Nest(form, weights=weights).with_statement(work, [(axis, 1) for axis in axes])


def join(nest: Nest, work: Work) -> Nest | None:
    """The nest with one more node, if that runs over the same elements as one of its values."""
    for base, region in work.operands:
        for known in _anchors(nest, base, copies=work.op is None):
            if known.offset == region.offset and (match := _match(nest.form, known, region)):
                joined = replace(nest, form=match[0]).with_statement(work, match[1])
                if _is_sound(joined.form):
                    return joined
    return None


def _broadcast(alias: Alias, shape: Numbers) -> Alias:
    return Alias(alias.base, alias.region.broadcast(shape))


def _anchors(nest: Nest, base: Tensor, *, copies: bool) -> list[Access]:
    """The nest's value of a tensor, or else its loads of it that no loop repeats."""
    if base not in nest.tensors:
        return []
    number, statements = nest.tensors.index(base), nest.form.statements
    made = [it.result for it in statements if it.result.number == number]
    if made or copies:
        return made
    read = (x for it in statements[bool(nest.form.product) :] for x in it.operands)
    return [x for x in read if isinstance(x, Access) and x.number == number and all(x.strides)]


def _match(form: Form, known: Access, view: Region) -> tuple[Form, list[tuple[int, int]]] | None:
    """Split the loops until each axis of a view is a run of them, and say which they belong to."""
    strides = list(known.strides)
    spans = [(axis, it) for axis, it in enumerate(view.strides) if view.shape[axis] > 1]
    if any(stride <= 0 for _, stride in spans):
        return None
    for _, cut in spans:
        for at, stride in enumerate(strides):
            if 0 < stride < cut and cut % stride == 0 and stride * form.sizes[at] > cut:
                if form.sizes[at] % (cut // stride):
                    return None
                form = form.split(at, cut // stride)
                strides.insert(at, cut)
                break
    loops = {stride: at for at, stride in enumerate(strides) if stride}
    indices = [(0, 0)] * len(strides)
    for axis, stride in spans:
        step = 1
        while step < view.shape[axis] and stride * step in loops:
            indices[at := loops.pop(stride * step)] = axis, step
            step *= form.sizes[at]
        if step != view.shape[axis]:
            return None
    return None if loops else (form, indices)


def _is_sound(form: Form) -> bool:
    """Whether the last statement reads values as they were made, and works along the columns."""
    *earlier, last = form.statements
    made = {it.result.number: it.result for it in earlier}
    if any(isinstance(x, Access) and made.get(x.number, x) != x for x in last.operands):
        return False
    own = [at for at, stride in enumerate(last.loops) if stride]
    if last.op is None:
        # A copy that changes the innermost axis is quicker alone, with a transposing load.
        whole_rows = own and own[-1] == len(form.sizes) - 1
        return not whole_rows or last.result.strides[-1] == last.result.type.nbytes
    row = last.along_row
    in_order = [math.prod(form.sizes[it] for it in row if it > at) for at in row]
    return (
        own[len(own) - len(row) :] == row
        and [last.loops[at] for at in row] == in_order
        and all(form.kinds[at] is Kind.COLUMN for at in row)
    )
