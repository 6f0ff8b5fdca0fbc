// The C library's functions that take a path or read the environment, for UTF-8 and for paths of
// any length. The linker's --wrap sends all of our calls here, and those of our libraries.
#include "core/os/file.h"
#include "core/os/windows/win32.h"

#include <errno.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
FILE *__wrap_fopen(const char *path, const char *mode);
FILE *__wrap_freopen(const char *path, const char *mode, FILE *stream);
int __wrap_remove(const char *path);
char *__wrap_getenv(const char *name);

FILE *__wrap_freopen(const char *path, const char *mode, FILE *stream)
{
    uf_arena arena = {0};
    // Always binary, and not inherited.
    wchar_t binary[] = {(wchar_t)mode[0], L'b', L'N', strchr(mode, '+') ? L'+' : L'\0', L'\0'};
    FILE *file = stream ? _wfreopen(win_path(&arena, path), binary, stream)
                        : _wfopen(win_path(&arena, path), binary);
    uf_arena_free(&arena);
    return file;
}

FILE *__wrap_fopen(const char *path, const char *mode)
{
    return __wrap_freopen(path, mode, NULL);
}

int __wrap_remove(const char *path)
{
    uf_arena arena = {0};
    bool gone = DeleteFileW(win_path(&arena, path)) || RemoveDirectoryW(win_path(&arena, path));
    uf_arena_free(&arena);
    return gone ? 0 : -1;
}

// Callers keep the result, so it is never freed. Each value is stored once.
char *__wrap_getenv(const char *name)
{
    static SRWLOCK lock;
    static uf_arena kept;
    static struct value {
        struct value *next;
        char *text;
    } * values;
    uf_arena arena = {0};
    DWORD room = GetEnvironmentVariableW(win_wide(&arena, name), NULL, 0);
    wchar_t *wide = UF_NEW(&arena, wchar_t, room + 1);
    GetEnvironmentVariableW(win_wide(&arena, name), wide, room);
    const char *text = win_narrow(&arena, wide);
    AcquireSRWLockExclusive(&lock);
    struct value *found = values;
    while (found && strcmp(found->text, text) != 0)
        found = found->next;
    if (!found)
        values = found = uf_arena_copy(&kept, &(struct value){values, uf_arena_text(&kept, text)},
                                       sizeof *found);
    ReleaseSRWLockExclusive(&lock);
    uf_arena_free(&arena);
    return room ? found->text : NULL;
}
// NOLINTEND(bugprone-reserved-identifier)
