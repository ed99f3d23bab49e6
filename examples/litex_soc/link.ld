INCLUDE regions.ld
ENTRY(_start)

SECTIONS {
    .text : { KEEP(*(.start)) *(.text .text.*) } > rom
    .data : { *(.rodata .rodata.* .srodata .srodata.* .data .data.* .sdata .sdata.*) } > main_ram
    .bss : { *(.sbss .sbss.* .bss .bss.*) } > main_ram
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr) }
}

_stack_top = ORIGIN(sram) + LENGTH(sram);
