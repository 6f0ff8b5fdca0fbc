set_source_files_properties(inject/posix/lookups.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
set_source_files_properties(inject/posix/imports.c inject/posix/lookups.c inject/posix/wrap.c
                            PROPERTIES COMPILE_DEFINITIONS _GNU_SOURCE)

# The preloaded shim, the Vulkan layer and unfuse.h are one library. ggml's objects point into it
# and the Vulkan loader closes its layers, so it must never be unloaded.
add_library(unfuse_capture SHARED inject/posix/lookups.c)
target_link_libraries(unfuse_capture PRIVATE ${parts})
target_link_options(unfuse_capture PRIVATE -Wl,--exclude-libs,ALL -Wl,-z,nodelete)
set_target_properties(unfuse_capture PROPERTIES OUTPUT_NAME unfuse
                      LIBRARY_OUTPUT_DIRECTORY ${UNFUSE_PRIVATE_BUILD_DIR})
configure_file(vulkan/manifest.json ${UNFUSE_PRIVATE_BUILD_DIR}/unfuse-layer.json COPYONLY)

# For programs with a static ggml: an archive, and a file of linker options for it.
add_library(unfuse_wrap STATIC inject/posix/wrap.c ../core/os/thunk.c
            ../core/os/posix/thunk_entry.c)
target_compile_options(unfuse_wrap PRIVATE -fno-sanitize=all)
set_target_properties(unfuse_wrap PROPERTIES OUTPUT_NAME unfuse-wrap
                      ARCHIVE_OUTPUT_DIRECTORY ${UNFUSE_PRIVATE_BUILD_DIR})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ../core/graph/ggml_hooks.h)
file(READ ../core/graph/ggml_hooks.h hooks)
string(REGEX REPLACE ".*#define GG_HOOKS(.*)#define GG_SHIM_FUNCTIONS.*" "\\1" hooks "${hooks}")
string(REGEX MATCHALL "X\\([a-z_]*," hooks "${hooks}")
list(TRANSFORM hooks REPLACE "X.(.*)," "-Wl,--wrap=ggml_\\1\n")
string(JOIN "" options "-Wl,--undefined=__wrap_ggml_backend_dev_init\n" ${hooks})
file(CONFIGURE OUTPUT ${UNFUSE_PRIVATE_BUILD_DIR}/wrap-options CONTENT "${options}")

install(TARGETS unfuse_capture unfuse_wrap DESTINATION ${UNFUSE_PRIVATE_DIR})
install(FILES ${UNFUSE_PRIVATE_BUILD_DIR}/unfuse-layer.json ${UNFUSE_PRIVATE_BUILD_DIR}/wrap-options
        DESTINATION ${UNFUSE_PRIVATE_DIR})
