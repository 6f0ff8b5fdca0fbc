# Linked statically: core also goes into the capture library, which must bring no shared library of
# its own into the user's process; and the unpacked archive then needs only the C library.
find_library(JANSSON_ARCHIVE libjansson.a REQUIRED)
find_library(ZSTD_ARCHIVE libzstd.a REQUIRED)
find_library(XXHASH_ARCHIVE libxxhash.a REQUIRED)

unfuse_room(core/base LIBRARIES ${XXHASH_ARCHIVE} m)
unfuse_room(core/os USES core/base LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})
unfuse_room(core/graph USES ${BASE})
unfuse_room(core/trace USES ${BASE} core/graph LIBRARIES ${ZSTD_ARCHIVE})
unfuse_room(core/report USES ${BASE} core/graph LIBRARIES ${JANSSON_ARCHIVE})
unfuse_room(core/backends USES ${BASE} core/graph core/trace)
unfuse_room(core/attribution USES ${FORMATS} core/backends)
unfuse_room(core/memory USES ${FORMATS} core/backends core/attribution)
unfuse_room(core/check USES ${FORMATS} core/backends core/attribution core/memory)
unfuse_room(core/random USES ${FORMATS} core/backends core/attribution)

target_compile_definitions(uf_core_os PRIVATE _GNU_SOURCE)
# stb_ds shifts bytes into the sign bit while hashing.
set_source_files_properties(base/containers.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=shift)
set_source_files_properties(os/thunk.c os/posix/thunk_entry.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
# The reference spends its time decoding weights, and GCC vectorises these loops only at -O3.
set_source_files_properties(graph/values.c graph/quants.c PROPERTIES COMPILE_OPTIONS -O3)
# This one runs in the recorded program, and takes ten times as long unless it is vectorised.
set_source_files_properties(trace/top.c PROPERTIES COMPILE_OPTIONS -O3)
