unfuse_room(capture/inject USES ${BASE} core/graph core/trace 
            EXCEPT posix/lookups.c posix/wrap.c windows/imports.c windows/vulkan.c)
unfuse_room(capture/recorder OBJECT USES ${BASE} core/graph core/trace capture/inject)
unfuse_room(capture/ggml OBJECT USES ${BASE} core/graph capture/inject capture/recorder)
unfuse_room(capture/vulkan OBJECT USES ${BASE} core/trace capture/inject capture/recorder)
unfuse_room(capture/cuda OBJECT USES ${BASE} core/trace capture/inject capture/recorder)
unfuse_room(capture/api OBJECT USES ${BASE} core/trace capture/recorder capture/vulkan)
set(parts uf_capture_recorder uf_capture_ggml uf_capture_vulkan uf_capture_cuda uf_capture_api)
foreach(part ${parts})
  # Its few thread-local bytes fit in the reserve that the dynamic linker keeps for dlopen. The
  # layer packs structures into arrays of words.
  target_compile_options(${part} PRIVATE -ftls-model=initial-exec -fno-strict-aliasing)
endforeach()
# A load that spans several recent stores waits until all earlier ones are done, and a driver's
# stores to its device are slow. Vector loads in the layer would do that for every command.
target_compile_options(uf_capture_vulkan PRIVATE -fno-tree-vectorize -fno-tree-slp-vectorize)

# The observers and unfuse.h are one library. Each system has its own way into a program.
include(inject/${UNFUSE_SYSTEM}/library.cmake)
install(FILES unfuse.h DESTINATION include)
