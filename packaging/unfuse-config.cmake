# Defines unfuse::unfuse, the library behind unfuse.h. Relative to this file, so that the tree can
# be moved.
if(NOT TARGET unfuse::unfuse)
  get_filename_component(_unfuse_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." REALPATH)
  add_library(unfuse::unfuse SHARED IMPORTED)
  set_target_properties(unfuse::unfuse PROPERTIES
    IMPORTED_LOCATION "${_unfuse_prefix}/lib/unfuse/libunfuse.so"
    IMPORTED_SONAME libunfuse.so
    INTERFACE_INCLUDE_DIRECTORIES "${_unfuse_prefix}/include")
  unset(_unfuse_prefix)
endif()
