# A Cortex-M under QEMU. CORE is cortex-m0plus, cortex-m4 or cortex-m55.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_CXX_COMPILER arm-none-eabi-g++)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CORE)

set(floats hard)
if(CORE STREQUAL cortex-m0plus)
  set(floats soft)
endif()
set(CMAKE_C_FLAGS_INIT "-O2 -DNDEBUG -mthumb -mcpu=${CORE} -mfloat-abi=${floats} -flax-vector-conversions")
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT} -Wno-psabi")
