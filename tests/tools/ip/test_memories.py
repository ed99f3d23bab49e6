"""A memory's module behaves as the memory did, for kinds that no preset has too."""

from amaranth import Cat, Module
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from tilemac.tools.ip import block, memories
from tilemac_build import process, tools
from tilemac_hw import convert

BENCH = """
module bench;
  reg clk = 0;
  reg [63:0] x = 0;
  wire [127:0] was, is;
  plain plain(.clk(clk), .rst(1'b0), .x(x), .y(was));
  changed changed(.clk(clk), .rst(1'b0), .x(x), .y(is));
  initial repeat (2000) begin
    #1 x = {$random, $random};
    #1 $display("%h %h", was, is);
    #1 clk = 1;
    #1 clk = 0;
  end
endmodule
"""


class Memories(wiring.Component):
    x: In(64)
    y: Out(128)

    def elaborate(self, platform):
        m, x, read = Module(), self.x, []

        def add(width, depth, init=(), writes=(), reads=()):
            m.submodules += (ram := memory.Memory(shape=width, depth=depth, init=init))
            ports = [ram.write_port(granularity=size) for size in writes]
            for n, port in enumerate(ports):
                # Two writes to one word have no defined order.
                address = Cat(n, x[n]) if ports[1:] else x[:2]
                m.d.comb += [
                    port.addr.eq(address),
                    port.data.eq(x[16 + n :]),
                    port.en.eq(x[40 + n :]),
                ]
            for n, sees in enumerate(reads):
                if sees is None:
                    port = ram.read_port(domain="comb")
                else:
                    port = ram.read_port(transparent_for=[ports[it] for it in sees])
                    m.d.comb += port.en.eq(x[50 + n])
                m.d.comb += port.addr.eq(x[8 + n :][:2])
                read.append(port.data)

        add(12, 4, writes=[4], reads=[[0], [], None])
        add(8, 4, [1, 2, 3], writes=[None, 2], reads=[[1], [0, 1]])
        add(5, 1, writes=[None], reads=[[]])
        add(5, 1, writes=[None], reads=[[]])
        add(9, 6, [511, 0, 77, 256, 5], reads=[[], None])
        add(3, 4, reads=[None])
        m.d.comb += self.y.eq(Cat(read))
        return m


def test_they_agree_in_every_cycle(tmp_path):
    netlist, found = memories.extract(convert.to_rtlil(Memories(), "changed"))
    assert sorted(map(len, found.values())) == [1, 1, 1, 1, 2]
    assert "tilemac_ram_1x5_1w1r_old" in [kind.name for kind in found]
    changed = block.to_verilog(netlist, list(found))
    (tmp_path / "all.v").write_text(convert.to_verilog(Memories(), "plain") + changed + BENCH)
    tools.icarus().run(["-g2005", "-o", "bench", "all.v"], what="Icarus", cwd=tmp_path)
    vvp = tools.icarus().path.with_name("vvp")
    lines = process.run([vvp, "bench"], what="Icarus", cwd=tmp_path).splitlines()
    before, after = zip(*map(str.split, lines), strict=True)
    assert before == after
    assert len({int(value, 16) for value in before}) > 1500
