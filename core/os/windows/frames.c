// The stack of a thread that crashes. Names are in separate files here, so frames have only
// offsets.
#include "core/os/frames.h"

#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

enum { MOST_FRAMES = 40, MOST_PATH = 32768 };

static wchar_t output[MOST_PATH];

static void write_frame(HANDLE file, const char *address)
{
    HMODULE module;
    char path[MAX_PATH], line[MAX_PATH + 32];
    DWORD flags =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    if (!GetModuleHandleExA(flags, address, &module) ||
        !GetModuleFileNameA(module, path, sizeof path))
        return;
    const char *slash = strrchr(path, '\\');
    int size = snprintf(line, sizeof line, "%s\t%#x\t\n", slash ? slash + 1 : path,
                        (unsigned)(address - (const char *)module));
    WriteFile(file, line, (DWORD)size, &(DWORD){0}, NULL);
}

// Leaves out the frames of the handlers: those before `start`, or else our own.
static void write_frames(const void *start)
{
    void *frames[MOST_FRAMES];
    int count = CaptureStackBackTrace(0, MOST_FRAMES, frames, NULL), first = 0;
    HANDLE file = CreateFileW(output, GENERIC_WRITE, 0, NULL, CREATE_NEW, 0, NULL);
    if (file == INVALID_HANDLE_VALUE)
        return;
    while (first < count && frames[first] != start)
        first++;
    for (int i = first < count ? first : 0; i < count; i++)
        write_frame(file, frames[i]);
    CloseHandle(file);
}

static LONG WINAPI on_exception(EXCEPTION_POINTERS *exception)
{
    write_frames(exception->ExceptionRecord->ExceptionAddress);
    return EXCEPTION_EXECUTE_HANDLER;
}

static void on_abort(int number)
{
    (void)number;
    write_frames(__builtin_return_address(0));
}

void uf_write_frames_on_crash(const char *path)
{
    MultiByteToWideChar(CP_UTF8, 0, path, -1, output, MOST_PATH);
    SetUnhandledExceptionFilter(on_exception);
    signal(SIGABRT, on_abort);
}
