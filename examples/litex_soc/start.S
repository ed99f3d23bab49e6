/* The simulator loads both memories whole, so there is no data to copy and none to clear. */
    .section .start, "ax"
    .global _start
_start:
    la sp, _stack_top
    la t0, trapped
    csrw mtvec, t0
    call main
end:
    call finish
1:  j 1b

trapped:
    li a0, 2
    j end
