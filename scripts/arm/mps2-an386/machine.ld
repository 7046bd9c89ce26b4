MEMORY {
  VECTORS (rx) : ORIGIN = 0x00000000, LENGTH = 1K
  FLASH (rx) : ORIGIN = 0x00000400, LENGTH = 4M - 1K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}
/* For `profile`, which is given its model and arena as it runs. */
spare_start = 0x21000000;
spare_end = 0x22000000;
