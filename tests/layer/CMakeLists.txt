# It is loaded into programs that are built without sanitizers.
set_directory_properties(PROPERTIES LINK_OPTIONS "")
add_library(patience MODULE patience.c)
target_compile_options(patience PRIVATE -fno-sanitize=all -fvisibility=default)
configure_file(patience.json patience.json COPYONLY)
