// Runs model.tflite on input.bin. It writes output.bin, and prints each operator's ticks and then the arena's bytes.
#include <cstdio>

#include "startup.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"
#include "tensorflow/lite/micro/micro_profiler_interface.h"
#include "tensorflow/lite/micro/micro_resource_variable.h"

extern uint8_t spare_start[], spare_end[];

namespace {

constexpr int kMostVariables = 16;

class Printer : public tflite::MicroProfilerInterface {
 public:
  uint32_t BeginEvent(const char *) override {
    if (depth_++ == 0) start_ = ticks();
    return 0;
  }

  void EndEvent(uint32_t) override {
    if (--depth_ == 0) printf("%lu\n", static_cast<unsigned long>(ticks() - start_));
  }

 private:
  // Operators that another calls count as its own.
  int depth_ = 0;
  uint64_t start_ = 0;
};

}  // namespace

int main() {
  FILE *file = fopen("model.tflite", "rb");
  uint8_t *arena = spare_start + (fread(spare_start, 1, spare_end - spare_start, file) + 15) / 16 * 16;
  static tflite::MicroMutableOpResolver<160> resolver;
#include "operators.inc"
  static Printer printer;
  tflite::MicroAllocator *allocator = tflite::MicroAllocator::Create(arena, spare_end - arena);
  tflite::MicroResourceVariables *variables = tflite::MicroResourceVariables::Create(allocator, kMostVariables);
  static tflite::MicroInterpreter interpreter(tflite::GetModel(spare_start), resolver, allocator, variables, &printer);
  if (interpreter.AllocateTensors() != kTfLiteOk) return 1;

  file = fopen("input.bin", "rb");
  for (size_t index = 0; index < interpreter.inputs_size(); ++index) {
    fread(interpreter.input(index)->data.data, 1, interpreter.input(index)->bytes, file);
  }
  if (interpreter.Invoke() != kTfLiteOk) return 1;
  file = fopen("output.bin", "wb");
  for (size_t index = 0; index < interpreter.outputs_size(); ++index) {
    fwrite(interpreter.output(index)->data.data, 1, interpreter.output(index)->bytes, file);
  }
  fclose(file);
  printf("%u\n", static_cast<unsigned>(interpreter.arena_used_bytes()));
  return 0;
}
