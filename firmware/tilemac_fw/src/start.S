/* From reset to main. The core starts at address 0, with nothing set up. */
#include "tilemac.h"

    .globl __mailbox_start
    .set __mailbox_start, TM_MAILBOX_START

    .section .text.start, "ax"
    .globl _start
_start:
    la sp, __stack_top
    la t0, trap_entry
    csrw mtvec, t0

    /* Initialised variables get their first values from a copy that the core cannot write. */
    la t0, __data_image
    la t1, __data_start
    la t2, __data_end
1:  beq t1, t2, 2f
    lw a0, 0(t0)
    sw a0, 0(t1)
    addi t0, t0, 4
    addi t1, t1, 4
    j 1b

    /* C promises that all other variables start as zero. */
2:  la t1, __bss_start
    la t2, __bss_end
3:  beq t1, t2, 4f
    sw zero, 0(t1)
    addi t1, t1, 4
    j 3b

4:  call main
    ebreak /* main returned, which it must never do */

    /* No trap returns, so there is nothing to save, and the old stack need not be trusted. */
trap_entry:
    la sp, __stack_top
    csrr a0, mcause
    csrr a1, mepc
    j trap
