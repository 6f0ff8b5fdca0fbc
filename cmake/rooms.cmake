# A room is a folder that is one library, and names the rooms that it may include.

# Sets VARIABLE to the files that match the patterns, leaving out those of other systems.
function(unfuse_sources variable)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  list(FILTER files EXCLUDE REGEX "/${UNFUSE_OTHER_SYSTEM}/[^/]*$")
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

# unfuse_room(core/trace USES core/base core/graph [LIBRARIES others...] [EXCEPT file...]) makes the
# library uf_core_trace. Files in EXCEPT are checked, but belong to another target.
function(unfuse_room room)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "OBJECT" "" "USES;LIBRARIES;EXCEPT")
  set(folder ${PROJECT_SOURCE_DIR}/${room})
  string(REPLACE "/" "_" target "uf_${room}")
  unfuse_sources(files ${folder}/*.[ch] ${folder}/*/*.[ch])

  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/${target}.checked)
  set(script ${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake)
  add_custom_command(
    OUTPUT ${stamp}
    COMMAND ${CMAKE_COMMAND} -DROOM=${room} "-DUSES=${ARG_USES}" "-DFILES=${files}" -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
    DEPENDS ${files} ${script}
    COMMENT "Checking the includes of ${room}" VERBATIM)

  list(TRANSFORM ARG_EXCEPT PREPEND ${folder}/)
  list(REMOVE_ITEM files "" ${ARG_EXCEPT})
  if(ARG_OBJECT)
    add_library(${target} OBJECT ${files})
  else()
    add_library(${target} STATIC ${files})
  endif()
  add_custom_target(${target}_includes DEPENDS ${stamp})
  add_dependencies(${target} ${target}_includes)
  list(TRANSFORM ARG_USES REPLACE "/" "_")
  list(TRANSFORM ARG_USES PREPEND uf_)
  target_link_libraries(${target} PUBLIC ${ARG_USES} ${ARG_LIBRARIES})
endfunction()
