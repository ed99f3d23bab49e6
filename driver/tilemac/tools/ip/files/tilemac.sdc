# tilemac's timing, for synthesis of the block on its own.
# It has one clock and a synchronous reset, and no false or multicycle path.

# In the library's unit of time, which is usually nanoseconds.
set period 10.0
create_clock -name clk -period $period [get_ports clk]

# The logic outside may take this much of a cycle, on each side.
set outside [expr {0.2 * $period}]
set_input_delay -clock clk $outside [get_ports {
@INPUTS@
}]
set_output_delay -clock clk $outside [all_outputs]
