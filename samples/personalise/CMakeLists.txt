add_executable(personalise main.cc)
target_link_libraries(personalise PRIVATE rondo::host)

add_test(NAME personalise COMMAND personalise ${CMAKE_CURRENT_SOURCE_DIR}/data personal.circle)
# Keras also gives 91.4% before fine-tuning.
set_tests_properties(
  personalise PROPERTIES PASS_REGULAR_EXPRESSION "before +91\\.4%.*after +(9[5-9]|100)\\..*Saved"
  FAIL_REGULAR_EXPRESSION "Sanitizer")
