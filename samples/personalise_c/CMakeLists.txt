add_executable(personalise_c main.c)
set_target_properties(personalise_c PROPERTIES C_STANDARD 11)
target_link_libraries(personalise_c PRIVATE rondo::host)

add_test(NAME personalise_c
         COMMAND personalise_c ${CMAKE_CURRENT_SOURCE_DIR}/../personalise/data personal.circle)
set_tests_properties(
  personalise_c PROPERTIES PASS_REGULAR_EXPRESSION "before +91\\.4%.*after +(9[5-9]|100)\\..*Saved"
  FAIL_REGULAR_EXPRESSION "Sanitizer")
