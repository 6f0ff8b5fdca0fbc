find_program(GLSLANG NAMES glslangValidator glslang REQUIRED)

file(GLOB shaders CONFIGURE_DEPENDS *.comp)
file(GLOB includes CONFIGURE_DEPENDS *.glsl codes.h)

# Each NAME.comp becomes the array NAME_spirv, and a line in the list that kernels.c includes.
set(list "")
foreach(shader ${shaders})
  get_filename_component(name ${shader} NAME_WE)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${name}.inc)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${GLSLANG} --quiet --target-env vulkan1.1 --vn ${name}_spirv -o ${output} ${shader}
    DEPENDS ${shader} ${includes}
    COMMENT "Compiling kernel ${name}")
  list(APPEND embedded ${output})
  string(APPEND list "#include \"${name}.inc\"\n")
endforeach()
file(CONFIGURE OUTPUT all.inc CONTENT "${list}")

unfuse_room(kernels USES core/base core/os core/trace)
target_sources(uf_kernels PRIVATE ${embedded})
target_include_directories(uf_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# The sources go with the product: --kernel starts from a copy of one, and needs its includes.
foreach(source ${shaders} ${includes})
  get_filename_component(name ${source} NAME)
  configure_file(${source} ${UNFUSE_PRIVATE_BUILD_DIR}/kernels/${name} COPYONLY)
endforeach()
install(FILES ${shaders} ${includes} DESTINATION ${UNFUSE_PRIVATE_DIR}/kernels)
