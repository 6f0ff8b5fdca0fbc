# Vulkan and ggml are opened at run time, and only by the worker.
unfuse_sources(sources *.c */*.c)
list(FILTER sources EXCLUDE REGEX "/worker/main\\.c$")
add_library(uf_replay STATIC ${sources})
target_link_libraries(uf_replay PUBLIC uf_core uf_kernels uf_launch)

# The fixed part of an exported reproducer, as the bytes of an array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS export/repro.c.in)
file(READ export/repro.c.in skeleton HEX)
string(REGEX REPLACE "(..)" "0x\\1," skeleton "${skeleton}")
file(CONFIGURE OUTPUT repro.inc CONTENT "${skeleton}\n")
target_include_directories(uf_replay PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(unfuse-worker worker/main.c)
target_link_libraries(unfuse-worker PRIVATE uf_replay)
set_target_properties(unfuse-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${UNFUSE_PRIVATE_BUILD_DIR})
install(TARGETS unfuse-worker DESTINATION ${UNFUSE_PRIVATE_DIR})
