pkg_check_modules(VIEWER_LIBRARIES REQUIRED IMPORTED_TARGET sdl2 SDL2_ttf fontconfig libpng)

unfuse_sources(sources scene/*.c)
add_library(uf_scene STATIC ${sources})
target_link_libraries(uf_scene PUBLIC uf_core)

unfuse_sources(sources draw/*.c input/*.c)
add_library(uf_viewer STATIC ${sources})
target_link_libraries(uf_viewer PUBLIC uf_scene PkgConfig::VIEWER_LIBRARIES)
# Blending a row of pixels is several times faster in vector instructions.
set_source_files_properties(draw/canvas.c draw/coverage.c PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

add_executable(unfuse-view main.c)
target_link_libraries(unfuse-view PRIVATE uf_viewer)
set_target_properties(unfuse-view PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${UNFUSE_PRIVATE_BUILD_DIR})
install(TARGETS unfuse-view DESTINATION ${UNFUSE_PRIVATE_DIR})
