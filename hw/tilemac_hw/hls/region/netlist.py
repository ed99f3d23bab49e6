"""Finds a region's stages and connections, by running its Python with wires for values."""

import inspect
import traceback
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NoReturn

from .. import frontend
from ..design import Compiled
from ..errors import HlsError, Place, Refusal
from ..ir.graph import Port
from ..ir.layout import Layout
from ..language import scope
from ..language.arrays import Array, table
from ..language.streams import DEFAULT_DEPTH, Stream

if TYPE_CHECKING:
    from ..language.function import Function

MOST_STAGES = 256
#: The output that has a bit for each FIFO, which is set while that is full.
STATUS = "fifos_full"


@dataclass(eq=False)
class Stage:
    """One call in a region."""

    name: str
    design: Compiled
    place: Place


#: A port of a stage, or with None, of the region.
End = tuple[Stage | None, Port]


@dataclass(eq=False)
class Channel:
    """All that one port gives. Each of its readers gets every beat."""

    name: str | None
    type: Any
    writer: End | None = None
    readers: list[End] = field(default_factory=list)
    depth: int = DEFAULT_DEPTH
    is_parameter: bool = False


class Wire:
    """What a region has in place of a number or an array: it can only be passed on."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel

    def _refuse(self, *_: Any) -> NoReturn:
        raise Refusal("a dataflow region only joins its stages; work on this value in one of them")

    __bool__ = __eq__ = __ne__ = __index__ = __len__ = __getitem__ = __iter__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __lt__ = __gt__ = _refuse
    __hash__ = None  # type: ignore[assignment]


class Netlist:
    """A region's stages, in the order of their calls, and the channels between them."""

    def __init__(
        self,
        region: "Function",
        constants: Mapping[str, Any],
        endless: Collection[str],
        compile: Callable[..., Compiled],
    ) -> None:
        self._region, self._constants, self._compile = region, constants, compile
        self._endless = endless
        self.stages: list[Stage] = []
        self.channels: list[Channel] = []
        self._streams: dict[Stream, Channel] = {}
        self.inputs: list[Port] = []
        self.outputs: list[Port] = []
        try:
            self._run()
        except HlsError:
            raise
        except (Refusal, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as e:
            file, frames = region.place.file, traceback.extract_tb(e.__traceback__)
            lines = [frame.lineno or 0 for frame in frames if frame.filename == file]
            reason = str(e) if isinstance(e, Refusal) else f"this raises {type(e).__name__}: {e}"
            raise HlsError(reason, Place(file, lines[-1]) if lines else region.place) from None

    def _run(self) -> None:
        region = self._region
        names = frontend.result_names(region)
        if STATUS in region.parameters:
            raise Refusal(f"{STATUS!r} cannot be the name of a port; rename the parameter")
        bound = region.signature.bind_partial()
        for name, type in region.parameters.items():
            if name in self._constants:
                bound.arguments[name] = self._constants[name]
                continue
            self.channels.append(channel := Channel(name, type, is_parameter=True))
            bound.arguments[name] = given = type() if isinstance(type, Stream) else Wire(channel)
            if isinstance(given, Stream):
                self._streams[given] = channel
        token = scope.current.set(scope.Scope(region.python, {}, True, connect=self._connect))
        try:
            returned = region.python(*bound.args, **bound.kwargs)
        finally:
            scope.current.reset(token)
        for channel in self.channels:
            if channel.is_parameter:
                self._expose(channel)
        results = frontend.results_of(region, returned)
        for name, type, wire in zip(names, region.results, results, strict=True):
            if not isinstance(wire, Wire) or wire.channel.type != type:
                raise Refusal(f"{region.name} must return a {type} that a stage has given")
            assert wire.channel.writer
            self.outputs.append(replace(wire.channel.writer[1], name=name))
            wire.channel.readers.append((None, self.outputs[-1]))
        self._finish()

    def _expose(self, channel: Channel) -> None:
        """A parameter's port is like that of the stage which uses it."""
        assert channel.name
        if bool(channel.writer) == bool(channel.readers):
            problem = "is both written and read" if channel.writer else "is given to no stage"
            raise Refusal(f"the parameter {channel.name!r} {problem}")
        port = replace((channel.writer or channel.readers[0])[1], name=channel.name)
        if channel.writer:
            self.outputs.append(port)
            channel.readers.append((None, port))
        else:
            self.inputs.append(port)
            channel.writer = None, port

    def _finish(self) -> None:
        depths = self._region.directives.depth
        for channel in self.channels:
            assert channel.writer
            stage, port = channel.writer
            channel.name = channel.name or f"{stage and stage.name}.{port.name}"
            channel.depth = depths.get(channel.name, channel.depth)
            if stage and port.is_stream and not channel.readers:
                raise HlsError(f"no stage reads the stream {channel.name!r}", stage.place)
            for reader, other in channel.readers:
                if reader and _order(other.layout) != _order(port.layout):
                    raise HlsError(
                        f"{channel.name!r} comes in beats of {_beats(port)}, and {reader.name} "
                        f"takes it in beats of {_beats(other)}; give the two the same partition",
                        reader.place,
                    )
        known = [channel.name for channel in self.channels]
        for name in depths.keys() - known:
            raise Refusal(f"depth names {name!r}, and the region's FIFOs are: {known}")
        if not self.outputs:
            raise Refusal(
                "this region gives nothing: it needs a result, or a stream that it writes"
            )

    def _connect(self, function: "Function", arguments: dict[str, Any]) -> Any:
        """Add a stage, and give wires for its results."""
        if len(self.stages) >= MOST_STAGES:
            raise Refusal(f"a dataflow region has at most {MOST_STAGES} stages")
        caller = inspect.stack(0)[2]
        channels, constants = {}, {}
        for name, type in function.parameters.items():
            given, what = arguments[name], f"{name!r} of {function.name}"
            if isinstance(type, Stream):
                channels[name] = self._channel_of(type.accept(given, what))
            elif not isinstance(given, Wire):
                value = self._outside(type, given)
                constants[name] = table(type.element, value) if isinstance(type, Array) else value
            elif given.channel.type != type:
                raise Refusal(
                    f"{what} is a {type}, and a FIFO cannot convert a {given.channel.type}"
                )
            else:
                channels[name] = given.channel
            if name in channels and not channels[name].name:
                holders = (key for key, it in caller.frame.f_locals.items() if it is given)
                channels[name].name = next(holders, None)
        function = function.with_directives(clock_mhz=self._region.directives.clock_mhz)
        endless = [name for name, channel in channels.items() if self._is_endless(channel)]
        design = self._outside(self._compile, function, constants, endless)
        name, taken = function.name, {stage.name for stage in self.stages}
        name = f"{name}_{len(self.stages)}" if name in taken else name
        self.stages.append(stage := Stage(name, design, Place(caller.filename, caller.lineno)))
        return self._attach(stage, channels)

    def _is_endless(self, channel: Channel) -> bool:
        if channel.writer:
            return channel.writer[1].endless
        return channel.is_parameter and channel.name in self._endless

    def _attach(self, stage: Stage, channels: dict[str, Channel]) -> Any:
        results = []
        for port in stage.design.inputs:
            channel = channels[port.name]
            if port.is_stream and channel.readers:
                raise Refusal(f"a stream has one reader, and {stage.name} would be a second")
            if not channel.writer and not channel.is_parameter:
                raise Refusal(f"{stage.name} reads a stream that no stage before it has written")
            channel.readers.append((stage, port))
        for port in stage.design.outputs:
            if not port.is_stream:
                self.channels.append(Channel(None, port.type, (stage, port)))
                results.append(Wire(self.channels[-1]))
            elif channels[port.name].writer:
                raise Refusal(f"a stream has one writer, and {stage.name} would be a second")
            else:
                channels[port.name].writer = stage, port
        several = isinstance(stage.design.function.result, tuple)
        return tuple(results) if several else next(iter(results), None)

    def _channel_of(self, stream: Stream) -> Channel:
        if stream not in self._streams:
            around = scope.current.get()
            if not around or not any(stream is fifo for fifo in around.fifos):
                raise Refusal("a stream must be a parameter of the region, or be made inside it")
            self._streams[stream] = Channel(None, stream, depth=stream.depth)
            self.channels.append(self._streams[stream])
        return self._streams[stream]

    def _outside(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call it as no part of the region."""
        token = scope.current.set(None)
        try:
            return function(*args)
        finally:
            scope.current.reset(token)


def _order(layout: Layout) -> object:
    """Equal for layouts whose beats hold the same elements."""
    return layout if layout.banks > 1 else None


def _beats(port: Port) -> str:
    layout = port.layout
    where = "" if layout.dim is None or layout.banks == 1 else f" along dimension {layout.dim}"
    return f"{layout.banks}{where}{', in blocks' * layout.in_blocks}"
