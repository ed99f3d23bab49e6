// The ECP5's hard blocks, for which Yosys has no model, from Lattice's descriptions of them.
// Each covers only the modes that synthesis uses here, and stops the simulation in any other.

`define PINS9(p) p``0, p``1, p``2, p``3, p``4, p``5, p``6, p``7, p``8
`define PINS14(p) `PINS9(p), p``9, p``10, p``11, p``12, p``13
`define PINS18(p) `PINS14(p), p``14, p``15, p``16, p``17
`define BUS14(p) {p``13, p``12, p``11, p``10, p``9, p``8, p``7, p``6, p``5, p``4, p``3, p``2, p``1, p``0}
`define BUS18(p) {p``17, p``16, p``15, p``14, `BUS14(p)}

// An 18 x 18 multiplier with none of its registers in use.
module MULT18X18D (
    input `PINS18(A), `PINS18(B), `PINS18(C), SIGNEDA, SIGNEDB, SOURCEA, SOURCEB,
    output `PINS18(P), P18, P19, P20, P21, P22, P23, P24, P25, P26, P27, P28, P29, P30, P31, P32,
    P33, P34, P35
);
  wire [35:0] a = {{18{SIGNEDA & A17}}, `BUS18(A)};
  wire [35:0] b = {{18{SIGNEDB & B17}}, `BUS18(B)};
  assign {P35, P34, P33, P32, P31, P30, P29, P28, P27, P26, P25, P24, P23, P22, P21, P20, P19, P18,
          `BUS18(P)} = a * b;
endmodule

// 1024 rows of 18 bits behind two ports. A port of 4 bits or fewer leaves out each ninth bit.
// From 18 bits up the lowest address pins are byte enables. At 36, port A writes and port B reads,
// each with the data pins of both.
module DP16KD #(
    parameter DATA_WIDTH_A = 18, DATA_WIDTH_B = 18, REGMODE_A = "NOREG", REGMODE_B = "NOREG",
    WRITEMODE_A = "NORMAL", WRITEMODE_B = "NORMAL", RESETMODE = "SYNC", GSR = "ENABLED",
    ASYNC_RESET_RELEASE = "SYNC", CSDECODE_A = "0b000", CSDECODE_B = "0b000",
    CLKAMUX = "CLKA", CLKBMUX = "CLKB",
    // The test joins INITVAL_00 to INITVAL_3F. Each row takes 20 bits of it.
    parameter [20479:0] INITVAL = 0
) (
    input `PINS18(DIA), `PINS14(ADA), CEA, OCEA, CLKA, WEA, RSTA, CSA0, CSA1, CSA2,
    input `PINS18(DIB), `PINS14(ADB), CEB, OCEB, CLKB, WEB, RSTB, CSB0, CSB1, CSB2,
    output `PINS18(DOA), `PINS18(DOB)
);
  reg [17:0] rows[0:1023];
  reg [35:0] found_a = 0, found_b = 0;
  wire [13:0] address_a = `BUS14(ADA), address_b = `BUS14(ADB);
  assign `BUS18(DOA) = DATA_WIDTH_B == 36 ? found_b[17:0] : found_a[17:0];
  assign `BUS18(DOB) = DATA_WIDTH_B == 36 ? found_b[35:18] : found_b[17:0];

  reg [20479:0] contents = INITVAL;
  initial begin
    if (REGMODE_A != "NOREG" || REGMODE_B != "NOREG" || CLKAMUX != "CLKA" || CLKBMUX != "CLKB")
      $stop;
    for (int row = 0; row < 1024; row++) rows[row] = contents[20*row+:18];
  end

  // Where in its row a narrow word starts.
  function automatic int place(input int width, input [13:0] address);
    place = 9 * address[3] + (width == 9 ? 0 : address[2:0] / width * width);
  endfunction

  function automatic [35:0] word(input int width, input [13:0] address);
    if (width == 36) word = {rows[address[13:4]|1], rows[address[13:4]&~1]};
    else if (width == 18) word = rows[address[13:4]];
    else word = rows[address[13:4]] >> place(width, address) & (1 << width) - 1;
  endfunction

  function automatic [17:0] merged(input [17:0] old, input [17:0] value, input [17:0] mask);
    merged = old & ~mask | value & mask;
  endfunction

  function automatic [17:0] bytes(input [1:0] enables);
    bytes = {{9{enables[1]}}, {9{enables[0]}}};
  endfunction

  function automatic [17:0] written(input int width, input [13:0] address, input [17:0] value);
    int at = place(width, address);
    if (width == 18) written = merged(rows[address[13:4]], value, bytes(address[1:0]));
    else written = merged(rows[address[13:4]], value << at, (1 << width) - 1 << at);
  endfunction

  always @(posedge CLKA)
    if (CEA) begin
      if (!WEA || WRITEMODE_A == "READBEFOREWRITE") found_a <= word(DATA_WIDTH_A, address_a);
      else if (WRITEMODE_A == "WRITETHROUGH") found_a <= `BUS18(DIA);
      if (RSTA) found_a <= 0;
      if (WEA && DATA_WIDTH_A == 36) begin
        rows[address_a[13:4]&~1] <= merged(rows[address_a[13:4]&~1], `BUS18(DIA), bytes(address_a[1:0]));
        rows[address_a[13:4]|1] <= merged(rows[address_a[13:4]|1], `BUS18(DIB), bytes(address_a[3:2]));
      end else if (WEA) rows[address_a[13:4]] <= written(DATA_WIDTH_A, address_a, `BUS18(DIA));
    end

  always @(posedge CLKB)
    if (CEB) begin
      found_b <= RSTB ? 0 : word(DATA_WIDTH_B, address_b);
      if (WEB) $stop;
    end
endmodule

// The simulator's clock stands for the main output. The second output keeps its true ratio to it.
module EHXPLLL #(
    parameter CLKI_DIV = 1, CLKFB_DIV = 1, FEEDBK_PATH = "CLKOP",
    CLKOP_ENABLE = "ENABLED", CLKOP_DIV = 8, CLKOP_CPHASE = 0,
    CLKOS_ENABLE = "DISABLED", CLKOS_DIV = 8, CLKOS_CPHASE = 0,
    CLKOS2_ENABLE = "DISABLED", CLKOS2_DIV = 8, CLKOS2_CPHASE = 0
) (
    input CLKI, CLKFB, RST, STDBY, PHASESEL0, PHASESEL1, PHASEDIR, PHASESTEP, PHASELOADREG,
    PLLWAKESYNC, ENCLKOP,
    output CLKOP, CLKOS, CLKOS2, LOCK
);
  int cycles = 0;
  always @(posedge CLKI) cycles <= cycles + 1;
  assign CLKOS = CLKI && CLKOS_ENABLE == "ENABLED";
  assign CLKOS2 = 2 * cycles * CLKOS_DIV / CLKOS2_DIV % 2 && CLKOS2_ENABLE == "ENABLED";
  assign LOCK = cycles > 4 && !RST && !STDBY;
endmodule

// TRELLIS_IO, one direction at a time. An output that is switched off reads as 0.
module INPUT_PAD (input B, output O);
  assign O = B;
endmodule

module OUTPUT_PAD (output B, input I, T);
  assign B = I & ~T;
endmodule
