# Commands register themselves, so their objects must all be linked.
unfuse_room(cli OBJECT USES ${CORE} capture/inject replay/protocol replay/verdict replay/tools)
add_executable(unfuse)
target_link_libraries(unfuse PRIVATE uf_cli)
add_dependencies(unfuse unfuse_capture)
set_target_properties(unfuse PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS unfuse DESTINATION bin)
