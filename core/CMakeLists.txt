# Linked statically: core also goes into the capture library, which must bring no shared library of
# its own into the user's process; and the unpacked archive then needs only the C library.
find_library(JANSSON_ARCHIVE libjansson.a REQUIRED)
find_library(ZSTD_ARCHIVE libzstd.a REQUIRED)
find_library(XXHASH_ARCHIVE libxxhash.a REQUIRED)

unfuse_sources(sources *.c */*.c)
add_library(uf_core STATIC ${sources})
target_include_directories(uf_core PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(uf_core PUBLIC ${ZSTD_ARCHIVE} ${XXHASH_ARCHIVE} ${JANSSON_ARCHIVE}
                                     Threads::Threads ${CMAKE_DL_LIBS} m)
# stb_ds shifts bytes into the sign bit while hashing.
set_source_files_properties(base/containers.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=shift)
set_source_files_properties(os/thunk.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
# The reference spends its time decoding weights, and GCC vectorises these loops only at -O3.
set_source_files_properties(graph/values.c graph/quants.c PROPERTIES COMPILE_OPTIONS -O3)
