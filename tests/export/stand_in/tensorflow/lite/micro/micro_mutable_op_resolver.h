#pragma once
#include "tensorflow/lite/micro/micro_interpreter.h"

namespace tflite {

template <unsigned kCount>
class MicroMutableOpResolver {
 public:
// The test writes it, from the table of Micro's own methods.
#include "methods.inc"

 private:
  TfLiteStatus Add() { return ++added_ <= kCount ? kTfLiteOk : kTfLiteError; }
  unsigned added_ = 0;
};

}  // namespace tflite
