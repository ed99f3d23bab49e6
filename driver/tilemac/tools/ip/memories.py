"""Each memory of the netlist as an instance of a small module, which a macro can replace.

Memories of one shape and behaviour share a module. A ROM is a case statement, since the synthesis
tools of ASICs ignore `initial`.
"""

import dataclasses
import re
from collections.abc import Iterator
from typing import NamedTuple

from tilemac_build import BuildError, cache

_MODULE = re.compile(r"^module \\(\S+)\n.*?^end$", re.M | re.S)
_MEMORY = re.compile(r"^((?:  attribute .*\n)*)  memory width (\d+) size (\d+) \\(\S+)\n", re.M)
_CELL = re.compile(r"^(?:  attribute .*\n)*  cell \$mem(\w+)_v2 \S+\n((?:    .*\n)*)  end\n", re.M)
_FIELD = re.compile(r"^    (?:parameter|connect) \\(\w+) (.*)$", re.M)
_ATTRIBUTE = re.compile(r"attribute \\(\w+) (.*)")
_CHUNK = re.compile(r"\d+'([01]+)|([\\$]\S+) \[(\d+)(?::(\d+))?\]")

#: The parameters and the connections of one of a memory's cells, as RTLIL spells them.
Cell = dict[str, str]


class ReadPort(NamedTuple):
    """`sees` are the write ports whose data it gives, if they write its address in that cycle."""

    clocked: bool
    sees: tuple[int, ...] = ()


@dataclasses.dataclass(frozen=True)
class Memory:
    """A kind of RAM, or with no write port a ROM."""

    words: int
    width: int
    #: For each write port, its enables. Each covers an equal share of the word.
    writes: tuple[int, ...]
    reads: tuple[ReadPort, ...]
    #: Hints for an FPGA's synthesis, as names and values.
    attributes: tuple[tuple[str, str], ...] = ()
    #: Its first words, unless they are all zeros.
    contents: tuple[int, ...] = ()

    @property
    def address_bits(self) -> int:
        """The width of each port's address."""
        return max(1, (self.words - 1).bit_length())

    @property
    def collision(self) -> str:
        """What a clocked read must give of a word that is being written: old, new or any."""
        if "no_rw_check" in dict(self.attributes):
            return "any"
        return "new" if any(port.sees for port in self.reads) else "old"

    @property
    def name(self) -> str:
        """Such as tilemac_ram_1024x8_1w1r_any. Whatever that leaves unsaid goes into a digest."""
        clocked = sum(port.clocked for port in self.reads)
        counts = {"w": len(self.writes), "r": clocked, "a": len(self.reads) - clocked}
        parts = ["tilemac", "ram" if self.writes else "rom", f"{self.words}x{self.width}"]
        parts.append("".join(f"{count}{kind}" for kind, count in counts.items() if count))
        parts += [self.collision] * bool(clocked and self.writes)
        parts += [f"mask{self.width // n}" for n in self.writes[:1] if n > 1]
        hints = dict(self.attributes).keys() - {"no_rw_check"}
        alike = len(set(self.writes)) < 2 and len(set(self.reads)) < 2
        if self.contents or hints or not alike or self.writes[1:]:
            parts.append(cache.digest(repr(self))[:4])
        return "_".join(parts)

    def verilog(self) -> str:
        """Its module. Of two with the same guard, a tool takes the one that it reads first."""
        guard = self.name.upper()
        lines = [f"`ifndef {guard}", f"`define {guard}", f"module {self.name} ("]
        lines += [",\n".join(f"  {port}" for port in self._ports()), ");"]
        lines += self._ram() if self.writes else self._rom()
        for n, port in enumerate(self.reads):
            lines += self._read(n, port)
        return "\n".join([*lines, "endmodule", "`endif", ""])

    def _ports(self) -> Iterator[str]:
        address, data = f"[{self.address_bits - 1}:0]", f"[{self.width - 1}:0]"
        if self.writes or any(port.clocked for port in self.reads):
            yield "input wire clk"
        for n, enables in enumerate(self.writes):
            yield f"input wire [{enables - 1}:0] w{n}_en"
            yield f"input wire {address} w{n}_addr"
            yield f"input wire {data} w{n}_data"
        for n, port in enumerate(self.reads):
            yield from [f"input wire r{n}_en"] * port.clocked
            yield f"input wire {address} r{n}_addr"
            yield f"output {'reg' if port.clocked else 'wire'} {data} r{n}_data"

    def _lanes(self, port: int) -> Iterator[tuple[str, str]]:
        """Each enable of a write port, and the bits that it covers."""
        enables = self.writes[port]
        size = self.width // enables
        for n in range(enables):
            yield f"w{port}_en[{n}]", f"[{(n + 1) * size - 1}:{n * size}]" * (enables > 1)

    def _ram(self) -> Iterator[str]:
        yield from (f"  (* {name} = {value} *)" for name, value in self.attributes)
        yield f"  reg [{self.width - 1}:0] words [0:{self.words - 1}];"
        if self.contents:
            yield "  initial begin"
            yield from (
                f"    words[{n}] = {self.width}'h{x:x};" for n, x in enumerate(self.contents)
            )
            yield "  end"
        yield "`ifndef SYNTHESIS"
        yield "  integer row;"
        yield "  initial begin"
        if not self.contents:
            yield f"    for (row = 0; row < {self.words}; row = row + 1) words[row] = 0;"
        yield from (f"    r{n}_data = 0;" for n, port in enumerate(self.reads) if port.clocked)
        yield "  end"
        yield "`endif"
        yield "  always @(posedge clk) begin"
        for n in range(len(self.writes)):
            for enable, bits in self._lanes(n):
                yield f"    if ({enable}) words[w{n}_addr]{bits} <= w{n}_data{bits};"
        yield "  end"

    def _rom(self) -> Iterator[str]:
        yield f"  function [{self.width - 1}:0] word(input [{self.address_bits - 1}:0] address);"
        yield "    case (address)"
        for n, value in enumerate(self.contents):
            yield f"      {self.address_bits}'d{n}: word = {self.width}'h{value:x};"
        yield "      default: word = 0;"
        yield "    endcase"
        yield "  endfunction"
        if clocked := [f"r{n}_data = 0;" for n, port in enumerate(self.reads) if port.clocked]:
            yield from ("`ifndef SYNTHESIS", f"  initial begin {' '.join(clocked)} end", "`endif")

    def _read(self, n: int, port: ReadPort) -> Iterator[str]:
        word = f"words[r{n}_addr]" if self.writes else f"word(r{n}_addr)"
        if not port.clocked:
            yield f"  assign r{n}_data = {word};"
            return
        yield f"  always @(posedge clk) if (r{n}_en) begin"
        yield f"    r{n}_data <= {word};"
        for w in port.sees:
            for enable, bits in self._lanes(w):
                same = f"{enable} && w{w}_addr == r{n}_addr"
                yield f"    if ({same}) r{n}_data{bits} <= w{w}_data{bits};"
        yield "  end"


def extract(netlist: str) -> tuple[str, dict[Memory, list[str]]]:
    """The RTLIL with instances in place of memories, and the paths of each kind's instances."""
    found: dict[Memory, list[str]] = {}

    def in_module(module: re.Match[str]) -> str:
        cells: dict[tuple[str, str], list[Cell]] = {}
        for kind, body in _CELL.findall(module[0]):
            cell = dict(_FIELD.findall(body))
            cells.setdefault((cell["MEMID"].strip('"\\'), kind), []).append(cell)
        instances = ""
        for attributes, width, words, name in _MEMORY.findall(module[0]):
            writes, reads, inits = (cells.get((name, kind), []) for kind in ("wr", "rd", "init"))
            if int(width) and int(words) and reads:
                memory = _memory(int(words), int(width), attributes, writes, reads, inits)
                found.setdefault(memory, []).append(f"{module[1]}.{name}")
                instances += _instance(memory, name, writes, reads)
        rest = _MEMORY.sub("", _CELL.sub("", module[0]))
        return f"{rest.removesuffix('end')}{instances}end"

    netlist = _MODULE.sub(in_module, netlist)
    if "\n  memory " in netlist or "cell $mem" in netlist:
        raise BuildError("the netlist has a memory in a form that the export does not know")
    return netlist, dict(sorted(found.items(), key=lambda item: item[0].name))


def _memory(
    words: int,
    width: int,
    attributes: str,
    writes: list[Cell],
    reads: list[Cell],
    inits: list[Cell],
) -> Memory:
    ports = []
    for cell in reads:
        mask = cell["TRANSPARENCY_MASK"].partition("'")[2][::-1].ljust(len(writes), "0")
        sees = tuple(n for n, write in enumerate(writes) if mask[int(write["PORTID"])] == "1")
        ports.append(ReadPort(cell["CLK_ENABLE"] == "1", sees))
    contents = []
    for cell in inits:
        bits = cell["DATA"].partition("'")[2]
        contents += [int(bits[at - width : at], 2) for at in range(len(bits), 0, -width)]
    enables = tuple(len(_enables(cell)) for cell in writes)
    hints = tuple(_ATTRIBUTE.findall(attributes))
    return Memory(words, width, enables, tuple(ports), hints, tuple(contents))


def _enables(write: Cell) -> list[str]:
    """RTLIL gives an enable for each bit. These are the fewest that say the same, highest first."""
    bits: list[str] = []
    for constant, wire, high, low in _CHUNK.findall(write["EN"]):
        if constant:
            bits += [f"1'{bit}" for bit in constant]
        else:
            bits += [f"{wire} [{n}]" for n in range(int(high), int(low or high) - 1, -1)]
    if len(bits) != int(write["WIDTH"]):
        raise BuildError(f"the export cannot read a memory's write enable: {write['EN']}")
    sizes = (size for size in range(len(bits), 0, -1) if len(bits) % size == 0)
    size = next(s for s in sizes if all(bit == bits[n - n % s] for n, bit in enumerate(bits)))
    return bits[::size]


def _instance(memory: Memory, name: str, writes: list[Cell], reads: list[Cell]) -> str:
    clocks = [cell["CLK"] for cell in (*writes, *reads) if cell["CLK_ENABLE"] == "1"]
    # The block has one clock, under whichever name.
    connections = {"clk": clocks[0]} if clocks else {}
    for kind, cells in ("w", writes), ("r", reads):
        for n, cell in enumerate(cells):
            if cell["CLK_ENABLE"] == "1":
                enable = f"{{ {' '.join(_enables(cell))} }}" if kind == "w" else cell["EN"]
                connections[f"{kind}{n}_en"] = enable
            connections[f"{kind}{n}_addr"] = cell["ADDR"] if int(cell["ABITS"]) else "1'0"
            connections[f"{kind}{n}_data"] = cell["DATA"]
    lines = "".join(f"    connect \\{port} {signal}\n" for port, signal in connections.items())
    return f"  cell \\{memory.name} \\{name}\n{lines}  end\n"
