/* For both boards. A program gets what a small microcontroller has, unless it asks for more with
   -Wl,--defsym=ram_bytes=4M before this script. Both have 512K of flash and 4M of RAM here. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 512K
  RAM (rw) : ORIGIN = 0x21000000, LENGTH = DEFINED(ram_bytes) ? ram_bytes : 128K
}

ENTRY(OnReset)

SECTIONS {
  .text : {
    code_start = .;
    LONG(stack_top)
    KEEP(*(.vectors))
    *(.text .text.*)
    *(.rodata .rodata.*)
    code_end = ALIGN(4);
  } > FLASH

  /* The model and the recordings, which do not count as code. */
  .assets : { *(.assets .assets.*) } > FLASH

  /* The stack comes first, so that an overflow cannot run into data. */
  .stack (NOLOAD) : {
    stack_limit = .;
    . += 12K;
    stack_top = .;
  } > RAM

  .data : ALIGN(4) {
    data_start = .;
    *(.data .data.*)
    . = ALIGN(4);
    data_end = .;
  } > RAM AT > FLASH
  data_image = LOADADDR(.data);

  .bss (NOLOAD) : {
    *(.bss .bss.* COMMON)
    . = ALIGN(8);
    bss_end = .;
  } > RAM
  heap_end = ORIGIN(RAM) + LENGTH(RAM);

  .init_array : { KEEP(*(.init_array .init_array.*)) } > FLASH
  ASSERT(SIZEOF(.init_array) == 0, "OnReset runs no static constructors")

  /DISCARD/ : { *(.ARM.exidx* .ARM.extab*) }
}
