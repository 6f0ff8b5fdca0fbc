add_library(failing_allocator MODULE failing_allocator.c)
target_compile_options(failing_allocator PRIVATE -fno-sanitize=all)
target_link_options(failing_allocator PRIVATE -fno-sanitize=all)

add_executable(test_recorder test_recorder.c ${PROJECT_SOURCE_DIR}/capture/recorder/spans.c)
target_link_libraries(test_recorder PRIVATE uf_test_support unfuse_capture)
set_target_properties(test_recorder PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_test(NAME test_recorder COMMAND test_recorder)
set_tests_properties(test_recorder PROPERTIES LABELS "unit;tsan")
