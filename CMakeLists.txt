cmake_minimum_required(VERSION 3.20)
project(unfuse VERSION 0.1.0 DESCRIPTION "Record/replay debugger for GPU compute graphs" LANGUAGES C)

option(UNFUSE_WERROR "Treat compiler warnings as errors" OFF)
option(UNFUSE_VIEWER "Build the SDL viewer" ON)
option(UNFUSE_TESTS "Build the tests and benchmarks; needs cmocka and pytest" OFF)
option(UNFUSE_FUZZ "Build the libFuzzer targets among the tests; needs clang" OFF)
set(UNFUSE_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include_directories(.)
# Outside core/os and capture/inject, only ISO C is declared.
add_compile_definitions(UF_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -Wformat=2 -Wvla -Wundef -Wwrite-strings -Werror=implicit-function-declaration
                    -ffunction-sections -fdata-sections
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(UNFUSE_WERROR)
  add_compile_options(-Werror)
endif()
if(UNFUSE_FUZZ)
  set(UNFUSE_SANITIZE address,undefined,fuzzer-no-link)
endif()
if(UNFUSE_SANITIZE)
  add_compile_options(-fsanitize=${UNFUSE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${UNFUSE_SANITIZE})
  add_compile_definitions(UF_SANITIZED)
endif()
if(UNFUSE_FUZZ)
  # Tracing comparisons takes half of the time, and cannot find its numbers in LEB128 anyway.
  # The depth of the stack varies with its address, and would make a seeded run vary.
  add_compile_options(-fno-sanitize-coverage=trace-cmp,stack-depth)
  add_compile_definitions(UF_FUZZING)
endif()

# The build tree has the shape of an installed one, so that programs find each other the same way
# in both: bin/unfuse, and everything that it starts or loads in lib/unfuse/.
if(WIN32)
  include(cmake/windows.cmake)
else()
  set(UNFUSE_SYSTEM posix)
  set(UNFUSE_OTHER_SYSTEM windows)
  set(UNFUSE_PRIVATE_DIR lib/unfuse)
  add_link_options(-Wl,--gc-sections -Wl,--as-needed)
endif()
set(UNFUSE_PRIVATE_BUILD_DIR ${PROJECT_BINARY_DIR}/${UNFUSE_PRIVATE_DIR})

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

include(cmake/rooms.cmake)
set(BASE core/base core/os)
set(FORMATS ${BASE} core/graph core/trace core/report)
set(CORE ${FORMATS} core/backends core/attribution core/memory core/check core/random)

add_subdirectory(core)
add_subdirectory(capture)
add_subdirectory(kernels)
add_subdirectory(replay)
add_subdirectory(cli)
if(UNFUSE_VIEWER)
  add_subdirectory(viewer)
endif()
add_subdirectory(packaging)
if(UNFUSE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
