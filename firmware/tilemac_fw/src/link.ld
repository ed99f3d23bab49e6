/* The core's RAM, from address 0:
 *
 *   code and constants | first values of .data | stack | .data | .bss | ... | mailbox
 *
 * The stack grows down towards the code, which the hardware keeps the core from writing. So an
 * overflow stops the core at the instruction that did it, before anything is damaged.
 */
ENTRY(_start)

STACK_BYTES = 512;

SECTIONS
{
    .text 0 : {
        KEEP(*(.text.start))
        *(.text .text.*)
    }
    .rodata : {
        *(.rodata .rodata.* .srodata .srodata.*)
        . = ALIGN(4);
    }
    __data_image = .;

    .stack ALIGN(__data_image + SIZEOF(.data), 16) (NOLOAD) : {
        . += STACK_BYTES;
        __stack_top = .;
    }
    .data : AT(__data_image) {
        __data_start = .;
        *(.data .data.* .sdata .sdata.*)
        . = ALIGN(4);
        __data_end = .;
    }
    .bss (NOLOAD) : AT(ADDR(.bss)) {
        __bss_start = .;
        *(.bss .bss.* .sbss .sbss.* COMMON)
        . = ALIGN(4);
        __bss_end = .;
    }

    /DISCARD/ : { *(.eh_frame .eh_frame_hdr) }
}

ASSERT(__bss_end <= __mailbox_start, "the firmware outgrows its RAM: code, stack and data must end below the mailbox")
