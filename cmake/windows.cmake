# Building for Windows with MinGW-w64. scripts/build-windows supplies the libraries.
set(UNFUSE_SYSTEM windows)
set(UNFUSE_OTHER_SYSTEM posix)
set(UNFUSE_PRIVATE_DIR bin)
unset(CMAKE_C_VISIBILITY_PRESET)

# C99's printf, and not that of Microsoft's old runtime.
add_compile_definitions(__USE_MINGW_ANSI_STDIO=1 _WIN32_WINNT=0x0A00)
add_compile_options(-Wno-format) # it would check against Microsoft's rules; the Linux build checks
add_link_options(-static)
# See core/os/windows/crt.c and start.c. The stack is as large as on Linux.
add_link_options(LINKER:-u,__wrap_fopen,--wrap=fopen,--wrap=freopen,--wrap=remove,--wrap=getenv)
string(APPEND CMAKE_EXE_LINKER_FLAGS " -Wl,--wrap=main,--stack,8388608")
