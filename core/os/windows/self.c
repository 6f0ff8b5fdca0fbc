#include "core/os/self.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/os/file.h"
#include "core/os/windows/win32.h"

#include <string.h>

static SRWLOCK lock;

static void (*at_end)(void);

// Windows ends a process's other threads first, and one of them may have held the lock.
static void NTAPI on_detach(void *module, DWORD reason, void *reserved)
{
    (void)module, (void)reserved;
    if (reason != DLL_PROCESS_DETACH || !at_end || !TryAcquireSRWLockExclusive(&lock))
        return;
    ReleaseSRWLockExclusive(&lock);
    at_end();
}

// A destructor would come too late: MinGW frees thread-local variables before it, in the callback
// of .CRT$XLD. Callbacks run in the order of their sections' names.
__attribute__((section(".CRT$XLB"), used)) static const PIMAGE_TLS_CALLBACK callback = on_detach;

void uf_self_on_end(void (*call)(void))
{
    at_end = call;
}

void uf_self_lock(void)
{
    AcquireSRWLockExclusive(&lock);
}

void uf_self_unlock(void)
{
    ReleaseSRWLockExclusive(&lock);
}

void uf_self_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    (void)before, (void)in_parent, (void)in_child;
}

int uf_self_id(void)
{
    return (int)GetCurrentProcessId();
}

// Takes over an stb_ds array.
static const char *const *finish_list(uf_arena *arena, const char **items)
{
    arrput(items, NULL);
    const char *const *list = uf_arena_copy(arena, items, arrlenu(items) * sizeof *items);
    arrfree(items);
    return list;
}

// The C runtime's own parser, which unlike the shell's needs no further DLL.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
int __wgetmainargs(int *count, wchar_t ***words, wchar_t ***environment, int expand, int *mode);

const char *const *uf_self_arguments(uf_arena *arena)
{
    int count = 0;
    wchar_t **words, **environment;
    const char **arguments = NULL;
    __wgetmainargs(&count, &words, &environment, 0, &(int){0});
    for (int i = 0; i < count; i++)
        arrput(arguments, i ? win_narrow(arena, words[i]) : win_plain_path(arena, words[i]));
    return finish_list(arena, arguments);
}

// Never freed, like the original on POSIX.
const char *const *uf_self_environment(void)
{
    uf_arena arena = {0};
    const char **settings = NULL;
    wchar_t *block = GetEnvironmentStringsW();
    for (const wchar_t *setting = block; setting && *setting; setting += wcslen(setting) + 1)
        arrput(settings, win_narrow(&arena, setting));
    FreeEnvironmentStringsW(block);
    return finish_list(&arena, settings);
}

bool uf_file_stamp(const char *path, uint64_t *stamp)
{
    BY_HANDLE_FILE_INFORMATION info;
    HANDLE file = uf_is_file(path) ? win_open(path, 0, OPEN_EXISTING) : NULL;
    if (!file)
        return false;
    bool ok = GetFileInformationByHandle(file, &info);
    CloseHandle(file);
    info.ftLastAccessTime = (FILETIME){0};
    *stamp = uf_hash(&info, sizeof info);
    return ok;
}

uf_claim uf_file_claim(const char *path, const char *text)
{
    HANDLE file = win_open(path, GENERIC_WRITE, CREATE_NEW);
    if (!file)
        return GetLastError() == ERROR_FILE_EXISTS ? UF_TAKEN : UF_UNCLAIMABLE;
    bool written = WriteFile(file, text, (DWORD)strlen(text), &(DWORD){0}, NULL);
    return CloseHandle(file) && written ? UF_CLAIMED : UF_UNCLAIMABLE;
}

// Lists of paths are split only at a semicolon, which no short name has.
const char *uf_self_alias(uf_arena *arena, const char *folder)
{
    wchar_t alias[MAX_PATH];
    DWORD length = GetShortPathNameW(win_path(arena, folder), alias, MAX_PATH);
    return length && length < MAX_PATH ? win_plain_path(arena, alias) : folder;
}

// Reads through a handle of our own, since the program's has a position.
static bool begins_with(const char *path, const char magic[4])
{
    char first[4];
    DWORD got = 0;
    HANDLE file = win_open(path, GENERIC_READ, OPEN_EXISTING);
    if (file) {
        ReadFile(file, first, sizeof first, &got, NULL);
        CloseHandle(file);
    }
    return got == sizeof first && memcmp(first, magic, sizeof first) == 0;
}

// Handles are small multiples of four, and free ones are used again.
const char *const *uf_self_open_files(uf_arena *arena, const char magic[4])
{
    enum { LONGEST_GAP = 256 };
    const char **paths = NULL;
    for (ULONG number = 4, gap = 0; gap < LONGEST_GAP; number += 4) {
        HANDLE handle = ULongToHandle(number); // NOLINT(performance-no-int-to-ptr)
        gap = GetHandleInformation(handle, &(DWORD){0}) ? 0 : gap + 1;
        const char *path =
            gap == 0 && GetFileType(handle) == FILE_TYPE_DISK ? win_path_of(arena, handle) : NULL;
        if (path && begins_with(path, magic))
            arrput(paths, path);
    }
    return finish_list(arena, paths);
}

// Windows does not tell where in its file a view starts. Callers then compare the bytes.
const uf_mapped_file *uf_self_mapped_files(uf_arena *arena)
{
    return UF_NEW(arena, uf_mapped_file, 1);
}

bool uf_self_can_read(const void *address)
{
    uint64_t word;
    return ReadProcessMemory(GetCurrentProcess(), address, &word, sizeof word, NULL);
}
