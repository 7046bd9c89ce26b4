/* A library's self-test, and then the ticks of one more call. */
#include <stdio.h>

#include MODEL_HEADER
#include "startup.h"

#define JOINED(model, function) model##_##function
#define OF(model, function) JOINED(model, function)

int main(void) {
  const bool passes = OF(MODEL, init)() && OF(MODEL, self_test)();
  const uint64_t start = ticks();
  OF(MODEL, self_test)();
  printf("%u %lu\n", (unsigned)OF(MODEL, arena_used)(), (unsigned long)(ticks() - start));
  return !passes;
}
