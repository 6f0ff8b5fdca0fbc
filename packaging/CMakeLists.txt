# What is installed beside the programs, and the packages. Folders are fixed below the prefix,
# because the programs find each other by relative paths.
set(docs share/doc/unfuse)

install(FILES ../LICENSE DESTINATION ${docs} RENAME copyright)
install(FILES ../README.md DESTINATION ${docs} OPTIONAL)
install(DIRECTORY ../docs ../traces DESTINATION ${docs} OPTIONAL)
# These are linked statically, so their notices go with the programs.
foreach(library zstd xxhash jansson stb)
  install(FILES /usr/share/doc/lib${library}-dev/copyright DESTINATION ${docs}/licenses
          RENAME ${library} OPTIONAL)
endforeach()

if(WIN32)
  return()
endif()

add_custom_command(
  OUTPUT unfuse.1
  COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/manpage $<TARGET_FILE:unfuse>
          ${CMAKE_CURRENT_SOURCE_DIR}/unfuse.1.in unfuse.1
  DEPENDS unfuse manpage unfuse.1.in
  VERBATIM)
add_custom_target(manpage ALL DEPENDS unfuse.1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/unfuse.1 DESTINATION share/man/man1)
install(FILES unfuse.bash DESTINATION share/bash-completion/completions RENAME unfuse)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(unfuse-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES unfuse-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/unfuse-config-version.cmake
        DESTINATION lib/cmake/unfuse)
configure_file(unfuse.pc.in unfuse.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/unfuse.pc DESTINATION lib/pkgconfig)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME unfuse-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The unfuse project")
set(CPACK_PACKAGE_DESCRIPTION "Records an unmodified ggml program, replays its graphs fused and unfused,
and names the fusion, kernel or byte range behind a wrong result.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
# Stated here because dpkg-shlibdeps would require the viewer's libraries on a headless host.
execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE libc)
string(REGEX MATCH "[0-9.]+" libc "${libc}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${libc})")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libvulkan1, vulkan-validationlayers")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libsdl2-2.0-0, libsdl2-ttf-2.0-0, libfontconfig1, libpng16-16, \
fonts-dejavu-core, mesa-vulkan-drivers, glslang-tools, spirv-tools")
include(CPack)
