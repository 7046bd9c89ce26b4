MEMORY {
  VECTORS (rx) : ORIGIN = 0x00000000, LENGTH = 1K
  FLASH (rx) : ORIGIN = 0x60000000, LENGTH = 8M
  RAM (rw) : ORIGIN = 0x60800000, LENGTH = 8M
}
/* For `profile`, which is given its model and arena as it runs. */
spare_start = 0x61000000;
spare_end = 0x62000000;
