// What the Windows side shares. The rest of unfuse has UTF-8 text, and paths with either slash.
#ifndef UF_OS_WINDOWS_WIN32_H
#define UF_OS_WINDOWS_WIN32_H

#include "core/base/alloc.h"
#include "core/os/system.h"

#include <stdint.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

// Lets others rename or delete a file that we have open, as on POSIX.
enum { WIN_SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };

// text.c. None of these changes GetLastError().

wchar_t *win_wide(uf_arena *arena, const char *text);
char *win_narrow(uf_arena *arena, const wchar_t *text);
// Absolute, in the form that has no limit on its length.
wchar_t *win_path(uf_arena *arena, const char *path);
// The other way: in the usual form, with forward slashes.
char *win_plain_path(uf_arena *arena, const wchar_t *path);
// GetLastError() in words. Lasts until the thread's next call.
const char *win_reason(void);

// file.c

HANDLE win_open(const char *path, DWORD access, DWORD creation);
// A handle that reads a regular file, or NULL.
HANDLE win_open_regular(const char *path, uint64_t *size, uf_error *error);
// Of an open file, or NULL.
char *win_path_of(uf_arena *arena, HANDLE file);

// console.c

// Between these two, Ctrl-C is left to a child, which also has the console as we found it.
void win_lend_console(void);
void win_reclaim_console(void);
// Folders to remove if Ctrl-C ends the process.
void win_temporary_add(const char *folder);
void win_temporary_forget(const char *folder);

// library.c

// The module that holds an address, or NULL.
HMODULE win_module_at(const void *address);
const IMAGE_IMPORT_DESCRIPTOR *win_imports(HMODULE module);
// Fills `modules`, and returns their number.
enum { WIN_MOST_MODULES = 1024 };
size_t win_modules(HMODULE modules[WIN_MOST_MODULES]);
char *win_module_path(uf_arena *arena, HMODULE module);
// Has a process that was made suspended load a library before its own code runs.
bool win_inject(const PROCESS_INFORMATION *child, const char *library);

#endif
