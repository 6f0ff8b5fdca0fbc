add_library(uf_launch STATIC launch.c)
target_link_libraries(uf_launch PUBLIC uf_core)

# The preloaded shim, the Vulkan layer and unfuse.h are one library. ggml's objects point into it
# and the Vulkan loader closes its layers, so it must never be unloaded.
unfuse_sources(sources api.c lookups.c recorder/*.c ggml/*.c layer/*.c)
add_library(unfuse_capture SHARED ${sources})
target_link_libraries(unfuse_capture PRIVATE uf_core)
target_link_options(unfuse_capture PRIVATE -Wl,--exclude-libs,ALL -Wl,-z,nodelete)
# Its few thread-local bytes fit in the reserve that the dynamic linker keeps for dlopen.
target_compile_options(unfuse_capture PRIVATE -ftls-model=initial-exec)
set_source_files_properties(lookups.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
# The layer packs structures into arrays of words.
target_compile_options(unfuse_capture PRIVATE -fno-strict-aliasing)
set_target_properties(unfuse_capture PROPERTIES OUTPUT_NAME unfuse
                      LIBRARY_OUTPUT_DIRECTORY ${UNFUSE_PRIVATE_BUILD_DIR})
configure_file(layer/manifest.json ${UNFUSE_PRIVATE_BUILD_DIR}/unfuse-layer.json COPYONLY)

# For programs with a static ggml: an archive, and a file of linker options for it.
add_library(unfuse_wrap STATIC static/wrap.c ../core/os/thunk.c)
target_include_directories(unfuse_wrap PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(unfuse_wrap PRIVATE -fno-sanitize=all)
set_target_properties(unfuse_wrap PROPERTIES OUTPUT_NAME unfuse-wrap
                      ARCHIVE_OUTPUT_DIRECTORY ${UNFUSE_PRIVATE_BUILD_DIR})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ggml/hooks.h)
file(READ ggml/hooks.h hooks)
string(REGEX REPLACE ".*#define GG_HOOKS(.*)#define GG_SHIM_FUNCTIONS.*" "\\1" hooks "${hooks}")
string(REGEX MATCHALL "X\\([a-z_]*," hooks "${hooks}")
list(TRANSFORM hooks REPLACE "X.(.*)," "-Wl,--wrap=ggml_\\1\n")
string(JOIN "" options "-Wl,--undefined=__wrap_ggml_backend_dev_init\n" ${hooks})
file(CONFIGURE OUTPUT ${UNFUSE_PRIVATE_BUILD_DIR}/wrap-options CONTENT "${options}")

install(TARGETS unfuse_capture unfuse_wrap DESTINATION ${UNFUSE_PRIVATE_DIR})
install(FILES ${UNFUSE_PRIVATE_BUILD_DIR}/unfuse-layer.json ${UNFUSE_PRIVATE_BUILD_DIR}/wrap-options
        DESTINATION ${UNFUSE_PRIVATE_DIR})
install(FILES unfuse.h DESTINATION include)
