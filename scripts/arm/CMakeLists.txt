# The self-test of each library in LIBRARIES, and `profile`, which runs any .tflite. Each is a program for QEMU.
cmake_minimum_required(VERSION 3.18)
project(arm C CXX)

set(TFLM_TARGET tflite_micro)
add_library(startup OBJECT startup.c)
target_link_options(startup PUBLIC -nostartfiles --specs=rdimon.specs -Wl,--gc-sections
  "-T${CMAKE_CURRENT_SOURCE_DIR}/memory.ld" "-L${CMAKE_CURRENT_SOURCE_DIR}/${MACHINE}")

# Each library holds a copy of this. Included from here, other libraries later need no new build of Micro.
include(../../resources/templates/firmware/tflite_micro.cmake)

foreach(library ${LIBRARIES})
  get_filename_component(name "${library}" NAME)
  add_subdirectory("${library}" "libraries/${name}")
  add_executable(${name}_counted counted.c)
  target_compile_definitions(${name}_counted PRIVATE MODEL=${name} "MODEL_HEADER=\"${name}.h\"")
  target_link_libraries(${name}_counted PRIVATE ${name} startup)
endforeach()

add_executable(profile profile.cc)
target_include_directories(profile PRIVATE "${CMAKE_BINARY_DIR}")
target_link_libraries(profile PRIVATE tflite_micro startup)

# GCC 12 writes a conditional instruction here that its own assembler refuses under Helium.
set_source_files_properties("${TFLM_DIR}/tensorflow/lite/micro/kernels/resize_nearest_neighbor.cc"
  TARGET_DIRECTORY tflite_micro PROPERTIES COMPILE_OPTIONS "-fno-if-conversion;-fno-if-conversion2")
