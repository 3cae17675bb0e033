/* QEMU's mps2-an386, cut down to a board's flash and RAM, which building.py gives. */
MEMORY
{
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = flash_bytes
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = ram_bytes
}

ENTRY(reset)

SECTIONS
{
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : ALIGN(4) { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
    .slots (NOLOAD) : ALIGN(32) { *(.slots) } > FLASH
    .bss (NOLOAD) : ALIGN(4) { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(4); bss_end = .; } > RAM

    data_image = LOADADDR(.data);
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
    ASSERT(stack_top - bss_end >= 768, "too little RAM is left for the stack")
}
