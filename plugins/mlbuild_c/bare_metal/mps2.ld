/* The memory of Arm's MPS2 boards, as qemu has it. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 4M
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}
ENTRY(reset)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : { *(.data*) } > RAM /* qemu loads it in place, and all other RAM starts as zeros */
    .bss : { *(.bss*) *(COMMON) } > RAM
    end = ALIGN(8);
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
    ASSERT(stack_top - end >= 64K, "region RAM overflowed: no room is left for a stack")
}
