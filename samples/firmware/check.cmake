# Runs COMMAND and compares its numbers with the file EXPECTED. The host and the board are each held
# to that file within 1e-4, and so to each other. The board must also fit FLASH_KIB and RAM_KIB.
# The output is kept in the file PRINTED.

execute_process(COMMAND ${COMMAND} INPUT_FILE /dev/null OUTPUT_VARIABLE output
                ECHO_OUTPUT_VARIABLE TIMEOUT 300 COMMAND_ERROR_IS_FATAL ANY)
file(WRITE ${PRINTED} "${output}")
file(READ ${EXPECTED} expected)

string(REGEX MATCHALL "[0-9]+\\.[0-9]+" found "${output}")
string(REGEX MATCHALL "[0-9]+\\.[0-9]+" wanted "${expected}")
foreach(pair IN ZIP_LISTS found wanted)
  # All have six decimals, so without the point they count millionths.
  string(REPLACE "." "" difference "0${pair_0} - 0${pair_1}")
  math(EXPR difference ${difference})
  if(NOT pair_0 OR NOT pair_1 OR difference GREATER 100 OR difference LESS -100)
    message(SEND_ERROR "Got '${pair_0}', expected '${pair_1}'")
  endif()
endforeach()

if(SYSTEM STREQUAL Generic)
  foreach(memory flash ram)
    string(TOUPPER ${memory}_KIB kib)
    math(EXPR limit "${${kib}} * 1024")
    if(NOT output MATCHES "${memory} ([0-9]+)" OR CMAKE_MATCH_1 GREATER limit)
      message(SEND_ERROR "Took '${CMAKE_MATCH_1}' bytes of ${memory}, expected at most ${limit}")
    endif()
  endforeach()
endif()
