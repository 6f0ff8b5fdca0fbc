# The stand-in for CUDA. It is loaded into programs that are built without sanitizers.
set_directory_properties(PROPERTIES LINK_OPTIONS "")
function(stand_in name version)
  add_library(stand_in_${name} SHARED ${ARGN})
  set_target_properties(stand_in_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(stand_in_${name} PRIVATE -fno-sanitize=all -fvisibility=default
                         -Wno-missing-prototypes -Wno-unused-parameter)
  target_link_options(stand_in_${name} PRIVATE -Wl,--default-symver -Wl,-Bsymbolic)
endfunction()

stand_in(cuda 1 driver.c ptx.c)
stand_in(cudart 13 launches.c runtime.c)
stand_in(cublas 13 blas.c)
target_link_libraries(stand_in_cuda PRIVATE zstd)
target_link_libraries(stand_in_cudart PRIVATE stand_in_cuda)
target_link_libraries(stand_in_cublas PRIVATE stand_in_cuda)
