INCLUDE machine.ld
ENTRY(reset)

/* QEMU loads each section where it belongs, so nothing is copied or cleared at the start. */
SECTIONS {
  .vectors : { KEEP(*(.vectors)) } > VECTORS
  .text : { *(.text*) *(.rodata*) *(.ARM.extab*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .init_array : { __init_array_start = .; KEEP(*(SORT(.init_array*))) __init_array_end = .; } > FLASH
  .data : { *(.data*) } > RAM
  .bss : { *(.bss*) *(COMMON) . = ALIGN(8); end = .; } > RAM
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
