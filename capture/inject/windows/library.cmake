# The hooks export themselves; the functions of unfuse.h are listed.
file(STRINGS unfuse.h names REGEX "^UNFUSE_API")
list(TRANSFORM names REPLACE ".*[ *](unfuse_[a-z_]*)\\(.*" "\\1\n")
string(JOIN "" names ${names})
file(CONFIGURE OUTPUT exports.def CONTENT "EXPORTS\n${names}")

add_library(unfuse_capture SHARED inject/windows/imports.c inject/windows/vulkan.c
            ${CMAKE_CURRENT_BINARY_DIR}/exports.def)
target_link_libraries(unfuse_capture PRIVATE ${parts})
set_target_properties(unfuse_capture PROPERTIES OUTPUT_NAME unfuse
                      RUNTIME_OUTPUT_DIRECTORY ${UNFUSE_PRIVATE_BUILD_DIR})
install(TARGETS unfuse_capture RUNTIME DESTINATION bin)
