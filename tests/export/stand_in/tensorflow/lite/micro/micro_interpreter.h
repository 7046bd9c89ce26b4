// Stands in for Micro where its source is not at hand. A call writes input.bin, and takes its outputs from output.bin.
// It logs each start, reset and call on the standard error.
// `make test-arm` builds the same libraries against the real one.
#pragma once
#include <stdint.h>
#include <stdio.h>

enum TfLiteStatus { kTfLiteOk, kTfLiteError };

struct TfLiteTensor {
  struct {
    void *data;
  } data;
};

namespace tflite {

struct Model;
inline const Model *GetModel(const void *data) { return static_cast<const Model *>(data); }

struct MicroAllocator {
  static MicroAllocator *Create(uint8_t *, size_t) { return nullptr; }
};

struct MicroResourceVariables {
  static MicroResourceVariables *Create(MicroAllocator *, int) { return nullptr; }
};

class MicroInterpreter {
 public:
  // In both files, each tensor has a slot of this size.
  static constexpr size_t kSlot = 1 << 16, kMostTensors = 4;

  template <typename Resolver>
  MicroInterpreter(const Model *, const Resolver &, uint8_t *, size_t) {}
  template <typename Resolver>
  MicroInterpreter(const Model *, const Resolver &, MicroAllocator *, MicroResourceVariables *) {}

  TfLiteStatus AllocateTensors() { return Log("start "); }
  TfLiteStatus Reset() { return Log("reset "); }
  size_t arena_used_bytes() const { return 0; }
  TfLiteTensor *input(size_t index) { return &(tensor_ = {{inputs_[index]}}); }
  TfLiteTensor *output(size_t index) { return &(tensor_ = {{outputs_[index]}}); }

  TfLiteStatus Invoke() {
    Log("call ");
    FILE *inputs = fopen("input.bin", "wb"), *outputs = fopen("output.bin", "rb");
    fwrite(inputs_, 1, sizeof inputs_, inputs);
    fclose(inputs);
    return fread(outputs_, 1, sizeof outputs_, outputs) ? kTfLiteOk : kTfLiteError;
  }

 private:
  static TfLiteStatus Log(const char *word) { return fputs(word, stderr) < 0 ? kTfLiteError : kTfLiteOk; }

  alignas(16) uint8_t inputs_[kMostTensors][kSlot] = {}, outputs_[kMostTensors][kSlot] = {};
  TfLiteTensor tensor_ = {};
};

}  // namespace tflite
