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

# firmware(<name> <KiB of flash>): the program, and a test that compares it with expected_<name>.txt.
function(firmware name flash)
  add_executable(firmware_${name} ${name}.cc)
  target_link_libraries(firmware_${name} PRIVATE firmware_board firmware_assets rondo::rondo)
  add_test(NAME firmware_${name}
           COMMAND ${CMAKE_COMMAND} -DSYSTEM=${CMAKE_SYSTEM_NAME} -DFLASH_KIB=${flash} -DRAM_KIB=128
                   "-DCOMMAND=${CMAKE_CROSSCOMPILING_EMULATOR};$<TARGET_FILE:firmware_${name}>"
                   -DEXPECTED=${CMAKE_CURRENT_SOURCE_DIR}/expected_${name}.txt
                   -DPRINTED=${CMAKE_CURRENT_BINARY_DIR}/printed_${name}.txt
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/check.cmake)
endfunction()

if(NOT DEFINED RONDO_TRAINING OR RONDO_TRAINING)
  firmware(train 132)
  firmware(infer 132) # Loading then finds the model's parameters too.
else()
  firmware(infer 66)
endif()
