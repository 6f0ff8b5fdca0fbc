# Vulkan and ggml are opened at run time, and only by the worker.
unfuse_sources(sources *.c */*.c)
list(FILTER sources EXCLUDE REGEX "/worker/main\\.c$")
add_library(uf_replay STATIC ${sources})
target_link_libraries(uf_replay PUBLIC uf_core)
