find_library(CMOCKA cmocka REQUIRED)

add_compile_definitions(_GNU_SOURCE)

unfuse_sources(support support/*.c)
add_library(uf_test_support STATIC ${support})
target_link_libraries(uf_test_support PUBLIC uf_replay_tools uf_replay_worker ${CMOCKA})
target_compile_definitions(uf_test_support PUBLIC UF_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# One executable per file, in build/tests/. Programs serve the end-to-end tests; benchmarks print
# ratios and never run as tests.
unfuse_sources(mains unit/*.c programs/*.c bench/*.c)
if(WIN32)
  # These use threads, signals, limits or descriptors as POSIX has them, or start a GLSL compiler.
  list(FILTER mains INCLUDE REGEX "/unit/")
  list(FILTER mains EXCLUDE REGEX "/test_(trace|trace_damage|trace_limits|weights|gpu|recorded)\\.c$")
endif()
foreach(main ${mains})
  get_filename_component(name ${main} NAME_WE)
  add_executable(${name} ${main})
  target_link_libraries(${name} PRIVATE uf_test_support)
  if(main MATCHES "/unit/[^/]*$")
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES LABELS unit SKIP_RETURN_CODE 77)
  endif()
endforeach()

if(WIN32)
  return()
endif()

find_program(PYTEST NAMES pytest-3 pytest REQUIRED)
add_subdirectory(capture)
add_subdirectory(cuda)
add_subdirectory(fuzz)
add_subdirectory(layer)
if(UNFUSE_VIEWER)
  add_subdirectory(viewer)
endif()

unfuse_sources(suites e2e/test_*.py)
foreach(suite ${suites})
  get_filename_component(name ${suite} NAME_WE)
  string(REPLACE "test_" "e2e_" name ${name})
  add_test(NAME ${name} COMMAND ${PYTEST} -q -rs --tb=short -p no:cacheprovider ${suite})
  set_tests_properties(${name} PROPERTIES LABELS e2e SKIP_RETURN_CODE 77
                       ENVIRONMENT "UNFUSE_BUILD=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1")
endforeach()
