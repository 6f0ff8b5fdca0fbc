# Vulkan and ggml are opened at run time, and only by the worker.
unfuse_sources(sources *.c */*.c)
list(FILTER sources EXCLUDE REGEX "/worker/main\\.c$")
add_library(uf_replay STATIC ${sources})
target_link_libraries(uf_replay PUBLIC uf_core uf_kernels uf_launch)

add_executable(unfuse-worker worker/main.c)
target_link_libraries(unfuse-worker PRIVATE uf_replay)
set_target_properties(unfuse-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${UNFUSE_PRIVATE_BUILD_DIR})
install(TARGETS unfuse-worker DESTINATION ${UNFUSE_PRIVATE_DIR})
