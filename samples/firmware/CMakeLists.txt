# The library's own settings are not for its users. A compiled model has others.
set_property(DIRECTORY PROPERTY COMPILE_DEFINITIONS "")

# The model's bytes, as the elements of an array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS gesture.circle)
file(READ gesture.circle model HEX)
string(REGEX REPLACE "(..)" "0x\\1," model ${model})
file(CONFIGURE OUTPUT gesture.inc CONTENT ${model})

add_library(firmware_assets OBJECT assets.cc)
target_include_directories(firmware_assets PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_features(firmware_assets PUBLIC cxx_std_20)

add_library(firmware_board OBJECT)
target_include_directories(firmware_board INTERFACE .)
target_compile_features(firmware_board PUBLIC cxx_std_20)
if(CMAKE_SYSTEM_NAME STREQUAL Generic)
  set(memory_map ${CMAKE_CURRENT_SOURCE_DIR}/mps.ld)
  target_sources(firmware_board PRIVATE board_mps.cc)
  target_link_options(firmware_board INTERFACE -nostartfiles -T${memory_map}
                      LINKER:-Map=$<TARGET_PROPERTY:NAME>.map)
  set_property(TARGET firmware_board PROPERTY INTERFACE_LINK_DEPENDS ${memory_map})
else()
  target_sources(firmware_board PRIVATE board_host.cc)
endif()

# firmware(<name> <infer or train> <KiB of flash> <KiB of RAM>): the program, and a test that
# compares what it prints with expected_*.txt.
function(firmware name task flash ram)
  add_executable(firmware_${name} ${name}.cc)
  target_link_libraries(firmware_${name} PRIVATE firmware_board firmware_assets)
  add_test(NAME firmware_${name}
           COMMAND ${CMAKE_COMMAND} -DSYSTEM=${CMAKE_SYSTEM_NAME} -DFLASH_KIB=${flash} -DRAM_KIB=${ram}
                   "-DCOMMAND=${CMAKE_CROSSCOMPILING_EMULATOR};$<TARGET_FILE:firmware_${name}>"
                   -DEXPECTED=${CMAKE_CURRENT_SOURCE_DIR}/expected_${task}.txt
                   -DPRINTED=${CMAKE_CURRENT_BINARY_DIR}/printed_${name}.txt
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/check.cmake)
endfunction()

# The compiled way. It takes the workstation's command, and nothing of the library.
if(TARGET rondo)
  set(RONDO_COMMAND rondo)
else()
  find_program(RONDO_COMMAND rondo DOC "The workstation's rondo command")
endif()
set(core portable)
if(CMAKE_CXX_FLAGS MATCHES "-mcpu=(cortex-m4|cortex-m55)")
  set(core ${CMAKE_MATCH_1})
endif()

# compiled_firmware(<infer or train> <KiB of flash> <KiB of RAM> <flag of rondo compile>...)
function(compiled_firmware task flash ram)
  set(model ${CMAKE_CURRENT_SOURCE_DIR}/gesture.circle)
  add_custom_command(
    OUTPUT ${task}/gesture.cc ${task}/gesture.h DEPENDS ${RONDO_COMMAND} ${model}
    COMMAND ${RONDO_COMMAND} compile ${model} --output=${task} --name=gesture --target=${core} ${ARGN})
  firmware(compiled_${task} ${task} ${flash} ${ram})
  set(program firmware_compiled_${task})
  target_sources(${program} PRIVATE ${task}/gesture.cc)
  target_include_directories(${program} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${task})
  target_compile_options(${program} PRIVATE -O2)
  target_link_options(${program} PRIVATE LINKER:--gc-sections)
  # Tools that read the sources before a build would miss gesture.h.
  set_target_properties(${program} PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF
                                              INTERPROCEDURAL_OPTIMIZATION OFF)
endfunction()

if(RONDO_COMMAND)
  # Of the flash, 15 KiB are weights and 1 KiB is the board's.
  compiled_firmware(infer 26 4)
  compiled_firmware(train 40 72 --train --learning_rate=0.01 --batch_size=8 --memory_budget=72KiB)
endif()

# The loading way.
if(NOT DEFINED RONDO_TRAINING OR RONDO_TRAINING)
  firmware(train train 128 128)
  target_link_libraries(firmware_train PRIVATE rondo::rondo)
  firmware(infer infer 128 128) # Loading then finds the model's parameters too.
else()
  firmware(infer infer 64 128)
endif()
target_link_libraries(firmware_infer PRIVATE rondo::rondo)
