#include <stdint.h>

#ifdef __cplusplus
extern "C"
#endif
/* The system clock's ticks so far. Under QEMU's -icount, each stands for a fixed number of instructions. */
uint64_t ticks(void);
