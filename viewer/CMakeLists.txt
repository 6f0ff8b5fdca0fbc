pkg_check_modules(VIEWER_LIBRARIES REQUIRED IMPORTED_TARGET sdl2 SDL2_ttf fontconfig libpng)

unfuse_room(viewer/scene USES ${CORE})
unfuse_room(viewer/draw USES ${CORE} viewer/scene LIBRARIES PkgConfig::VIEWER_LIBRARIES)
unfuse_room(viewer/input USES ${CORE} viewer/scene viewer/draw)
# Blending a row of pixels is several times faster in vector instructions.
set_source_files_properties(draw/canvas.c draw/coverage.c PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

unfuse_room(viewer/app OBJECT USES ${BASE} viewer/scene viewer/draw viewer/input)
add_executable(unfuse-view)
target_link_libraries(unfuse-view PRIVATE uf_viewer_app)
set_target_properties(unfuse-view PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${UNFUSE_PRIVATE_BUILD_DIR})
install(TARGETS unfuse-view DESTINATION ${UNFUSE_PRIVATE_DIR})
