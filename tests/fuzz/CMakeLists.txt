add_executable(make_seed make_seed.c)
target_link_libraries(make_seed PRIVATE uf_core)

# Without UNFUSE_FUZZ the targets are only compiled, so that they keep up with what they call.
function(unfuse_fuzzer name)
  if(UNFUSE_FUZZ)
    add_executable(${name} ${name}.c ${ARGN})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${name}.c ${ARGN})
  endif()
  target_link_libraries(${name} PRIVATE uf_core)
endfunction()

unfuse_fuzzer(fuzz_gguf file.c)
if(UNFUSE_VIEWER)
  unfuse_fuzzer(fuzz_trace file.c mutate.c)
  target_link_libraries(fuzz_trace PRIVATE uf_scene)
endif()
