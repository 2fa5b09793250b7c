# A Cortex-M4F on Arm's MPS2 AN386 board, which qemu emulates. Output goes through semihosting.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16")
set(CMAKE_EXE_LINKER_FLAGS_INIT
    "--specs=rdimon.specs -Wl,--gc-sections,--undefined=vectors,--section-start=.vectors=0")
set(EDGE_VERIFY_BOARD ${CMAKE_CURRENT_LIST_DIR}/startup.c)
