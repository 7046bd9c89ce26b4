# Builds TensorFlow Lite Micro from a checkout, for projects that do not have it yet.

set(TFLM_DIR "" CACHE PATH "A checkout of tensorflow/tflite-micro")
set(lite "${TFLM_DIR}/tensorflow/lite")
if(NOT EXISTS "${lite}/micro/micro_interpreter.h")
  message(FATAL_ERROR "Set TFLM_DIR to a checkout of tensorflow/tflite-micro, or TFLM_TARGET to your own build of it.")
endif()
set(downloads "${lite}/micro/tools/make/downloads")
set(FLATBUFFERS_DIR "${downloads}/flatbuffers" CACHE PATH "google/flatbuffers, at the version that Micro names")
set(GEMMLOWP_DIR "${downloads}/gemmlowp" CACHE PATH "google/gemmlowp")
set(RUY_DIR "${downloads}/ruy" CACHE PATH "google/ruy")
set(CMSIS_NN_DIR "" CACHE PATH "ARM-software/CMSIS-NN, for its fast kernels on a Cortex-M")
foreach(folder FLATBUFFERS_DIR GEMMLOWP_DIR RUY_DIR)
  if(NOT IS_DIRECTORY "${${folder}}")
    message(FATAL_ERROR "Set ${folder}, or run this in TFLM_DIR: make -f tensorflow/lite/micro/tools/make/Makefile third_party_downloads")
  endif()
endforeach()

file(GLOB sources
  "${lite}/micro/*.cc" "${lite}/micro/arena_allocator/*.cc" "${lite}/micro/kernels/*.cc"
  "${lite}/micro/memory_planner/*.cc" "${lite}/micro/tflite_bridge/*.cc"
  "${lite}/core/api/*.cc" "${lite}/core/c/*.cc" "${lite}/schema/*.cc"
  "${lite}/kernels/*.cc" "${lite}/kernels/internal/*.cc" "${lite}/kernels/internal/reference/*.cc")
file(GLOB_RECURSE shared_with_the_converter "${TFLM_DIR}/tensorflow/compiler/*.cc")
list(APPEND sources ${shared_with_the_converter})
list(FILTER sources EXCLUDE REGEX "/[^/]*(test|fake_|mock_|recording_|generated_data|kernel_runner)[^/]*$")

if(CMSIS_NN_DIR)
  file(GLOB fast_kernels "${lite}/micro/kernels/cmsis_nn/*.cc")
  foreach(kernel ${fast_kernels})
    get_filename_component(file "${kernel}" NAME)
    list(REMOVE_ITEM sources "${lite}/micro/kernels/${file}")
  endforeach()
  file(GLOB cmsis_sources "${CMSIS_NN_DIR}/Source/*/*.c")
  list(FILTER cmsis_sources EXCLUDE REGEX "_f(16|32)[^/]*$")
  list(APPEND sources ${fast_kernels} ${cmsis_sources})
endif()

add_library(${TFLM_TARGET} STATIC ${sources})
target_compile_features(${TFLM_TARGET} PUBLIC cxx_std_17)
target_compile_definitions(${TFLM_TARGET} PUBLIC TF_LITE_STATIC_MEMORY TF_LITE_DISABLE_X86_NEON KERNELS_OPTIMIZED_FOR_SPEED)
target_include_directories(${TFLM_TARGET} SYSTEM PUBLIC
  "${TFLM_DIR}" "${FLATBUFFERS_DIR}/include" "${GEMMLOWP_DIR}" "${RUY_DIR}")
target_compile_options(${TFLM_TARGET} PUBLIC -ffunction-sections -fdata-sections
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-rtti;-fno-exceptions;-fno-threadsafe-statics>")
# Nearly every file reads these, which takes longer than compiling the rest of it.
target_precompile_headers(${TFLM_TARGET} PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:${lite}/micro/kernels/kernel_util.h>"
  "$<$<COMPILE_LANGUAGE:CXX>:${lite}/schema/schema_generated.h>")
if(CMSIS_NN_DIR)
  target_compile_definitions(${TFLM_TARGET} PUBLIC CMSIS_NN)
  target_include_directories(${TFLM_TARGET} SYSTEM PUBLIC "${CMSIS_NN_DIR}" "${CMSIS_NN_DIR}/Include")
endif()
