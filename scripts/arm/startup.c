/* Just enough to run `main` on any Cortex-M under QEMU, with its output and exit status through semihosting. */
#include "startup.h"

#include <stdio.h>
#include <stdlib.h>

#define CPACR (*(volatile uint32_t *)0xE000ED88)
#define SYSTICK_CONTROL (*(volatile uint32_t *)0xE000E010)
#define SYSTICK_RELOAD (*(volatile uint32_t *)0xE000E014)
#define SYSTICK_VALUE (*(volatile uint32_t *)0xE000E018)
#define SYSTICK_PERIOD (1u << 24)

extern char stack_top[];
void initialise_monitor_handles(void);
void __libc_init_array(void);
int main(void);

void *__dso_handle;
void _init(void) {}
void _fini(void) {}

static volatile uint32_t periods;

static void on_period(void) { ++periods; }

uint64_t ticks(void) {
  uint32_t before, left;
  do {
    before = periods;
    left = SYSTICK_VALUE;
  } while (before != periods || left == 0);
  return (uint64_t)(before + 1) * SYSTICK_PERIOD - left;
}

static void on_fault(void) {
  puts("fault");
  exit(3);
}

void reset(void) {
  /* The floating-point unit and Helium start off. */
  CPACR = 0xFu << 20;
  __asm volatile("dsb; isb");
  SYSTICK_RELOAD = SYSTICK_PERIOD - 1;
  SYSTICK_CONTROL = 7;
  initialise_monitor_handles();
  __libc_init_array();
  exit(main());
}

__attribute__((used, section(".vectors"))) static void *const vectors[16] = {
    stack_top, reset, [2 ... 6] = on_fault, [15] = on_period};
