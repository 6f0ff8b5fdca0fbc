# It is loaded into programs that are built without sanitizers.
set_directory_properties(PROPERTIES LINK_OPTIONS "")
add_library(patience MODULE entry.c fragile.c hardware.c patience.c witness.c)
target_compile_options(patience PRIVATE -fno-sanitize=all -fvisibility=hidden)
configure_file(patience.json patience.json COPYONLY)

# The drivers of the first and the second GPU that the layer stands in for.
add_library(twin MODULE twin.c)
target_compile_options(twin PRIVATE -fno-sanitize=all -fvisibility=default)
target_link_libraries(twin PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(patience twin)
set(library libvulkan_lvp.so)
configure_file(driver.json drivers/0.json @ONLY)
set(library ../libtwin.so)
configure_file(driver.json drivers/1.json @ONLY)
