# Vulkan and ggml are opened at run time, and only by the worker.
unfuse_room(replay/protocol USES ${CORE})
unfuse_room(replay/engines USES ${CORE} kernels replay/protocol)
unfuse_room(replay/worker USES ${CORE} replay/protocol replay/engines EXCEPT main.c)
unfuse_room(replay/verdict USES ${CORE} capture/inject replay/protocol)
unfuse_room(replay/tools USES ${CORE} kernels capture/inject replay/protocol replay/verdict)

# The fixed part of an exported reproducer, as the bytes of an array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tools/export/repro.c.in)
file(READ tools/export/repro.c.in skeleton HEX)
string(REGEX REPLACE "(..)" "0x\\1," skeleton "${skeleton}")
file(CONFIGURE OUTPUT repro.inc CONTENT "${skeleton}\n")
target_include_directories(uf_replay_tools PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(unfuse-worker worker/main.c)
target_link_libraries(unfuse-worker PRIVATE uf_replay_worker)
set_target_properties(unfuse-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${UNFUSE_PRIVATE_BUILD_DIR})
install(TARGETS unfuse-worker DESTINATION ${UNFUSE_PRIVATE_DIR})
