#include "core/os/system.h"

#include "core/os/threads.h"
#include "core/os/windows/win32.h"

#include <stdatomic.h>
#include <string.h>

const uf_platform_names uf_platform = {
    .library_prefix = "",
    .library_suffix = ".dll",
    .list_separator = ";",
    .library_path_variable = "PATH",
    .vulkan_loader = "vulkan-1.dll",
    .validation_source = "it comes with the Vulkan SDK, from https://vulkan.lunarg.com",
    .viewer_source = "there is none for Windows, but the trace opens in unfuse on Linux",
};

double uf_now(void)
{
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / (double)rate.QuadPart;
}

int uf_cpu_count(void)
{
    DWORD_PTR allowed = 0, all;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
    return UF_MAX(__builtin_popcountll(allowed), 1);
}

typedef struct loop {
    void (*work)(void *context, size_t first, size_t end);
    void *context;
    size_t count, parts;
    atomic_size_t next;
} loop;

static DWORD WINAPI take_parts(void *argument)
{
    loop *l = argument;
    for (size_t part; (part = l->next++) < l->parts;)
        l->work(l->context, l->count * part / l->parts, l->count * (part + 1) / l->parts);
    return 0;
}

void uf_parallel_for(size_t count, void (*work)(void *context, size_t first, size_t end),
                     void *context)
{
    HANDLE threads[MAXIMUM_WAIT_OBJECTS];
    DWORD started = 0;
    loop l = {work, context, count, .parts = UF_MIN(count, (size_t)uf_cpu_count())};
    while (started + 1 < l.parts &&
           (threads[started] = CreateThread(NULL, 0, take_parts, &l, 0, NULL)))
        started++;
    take_parts(&l);
    if (started)
        WaitForMultipleObjects(started, threads, TRUE, INFINITE);
    while (started)
        CloseHandle(threads[--started]);
}

// Threads are made for each loop here.
void uf_keep_threads(void)
{
}

uint64_t uf_available_memory(void)
{
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    return GlobalMemoryStatusEx(&status) ? status.ullAvailPhys : 0;
}

// ggml reads the copy of the environment that Microsoft's newer C runtime keeps.
void uf_set_variable(const char *name, const char *value)
{
    uf_arena arena = {0};
    HMODULE runtime = GetModuleHandleW(L"ucrtbase.dll");
    uf_function set = runtime ? (uf_function)GetProcAddress(runtime, "_putenv_s") : NULL;
    if (set)
        ((int (*)(const char *, const char *))set)(name, value);
    SetEnvironmentVariableW(win_wide(&arena, name), win_wide(&arena, value));
    uf_arena_free(&arena);
}

const void *uf_find_bytes(const void *bytes, size_t size, const void *wanted, size_t wanted_size)
{
    const char *at = bytes, *end = at + size;
    for (; size && (at = memchr(at, *(const char *)wanted, (size_t)(end - at))) &&
           (size_t)(end - at) >= wanted_size;
         at++)
        if (memcmp(at, wanted, wanted_size) == 0)
            return at;
    return NULL;
}
