#include "core/os/stream.h"

#include "core/base/hash.h"
#include "core/os/file.h"
#include "core/os/windows/win32.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_AT_ONCE = 1 << 30 };

struct uf_input {
    HANDLE file;
    uint64_t size;
    char path[];
};

uf_input *uf_input_open(const char *path, uf_error *error)
{
    uint64_t size;
    HANDLE file = win_open_regular(path, &size, error);
    if (!file)
        return NULL;
    uf_input *input = uf_alloc(1, sizeof *input + strlen(path) + 1);
    *input = (uf_input){file, size};
    memcpy(input->path, path, strlen(path) + 1);
    return input;
}

void uf_input_close(uf_input *input)
{
    if (input)
        CloseHandle(input->file);
    free(input);
}

uint64_t uf_input_size(const uf_input *input)
{
    return input->size;
}

bool uf_input_read(uf_input *input, uint64_t at, void *bytes, size_t size, uf_error *error)
{
    DWORD got;
    for (size_t done = 0; done < size; done += got) {
        OVERLAPPED place = {.Offset = (DWORD)(at + done), .OffsetHigh = (DWORD)((at + done) >> 32)};
        if (!ReadFile(input->file, (char *)bytes + done,
                      (DWORD)UF_MIN(size - done, (size_t)MOST_AT_ONCE), &got, &place) ||
            !got)
            return uf_fail(error, UF_BAD_INPUT, "cannot read %s: %s", input->path, win_reason());
    }
    return true;
}

// The reservation is an object of the system, named after the path in capitals.
bool uf_reserve_path(const char *path)
{
    uf_arena arena = {0};
    const char *real = uf_real_path(&arena, path);
    wchar_t *whole = win_path(&arena, real ? real : path);
    uint64_t hash = uf_hash(_wcsupr(whole), wcslen(whole) * sizeof *whole);
    HANDLE mark =
        CreateEventA(NULL, FALSE, FALSE, uf_arena_printf(&arena, "unfuse-%" PRIx64, hash));
    bool taken = mark && GetLastError() == ERROR_ALREADY_EXISTS;
    if (taken)
        CloseHandle(mark);
    uf_arena_free(&arena);
    return !taken;
}

struct uf_output {
    uf_arena arena;
    HANDLE file;
    const char *shown;    // as the user typed it
    const char *name;     // what the file is called now; NULL for a device or a pipe
    const char *intended; // what it is to be called
};

// Absolute, since the process may change folder; and behind a link, which is to stay a link.
static const char *resolve(uf_arena *arena, const char *path)
{
    const char *real = uf_real_path(arena, path);
    return real ? real : uf_absolute_path(arena, path);
}

static bool cannot_write(const char *path, uf_error *error)
{
    return uf_fail(error, UF_BAD_INPUT, "cannot write %s: %s", path, win_reason());
}

static const char *temporary_name(uf_arena *arena, const char *beside, DWORD process, int attempt)
{
    return uf_arena_printf(arena, "%s/.unfuse-%lu-%d.part", uf_dir_name(arena, beside), process,
                           attempt);
}

uf_output *uf_output_open(const char *path, uf_error *error)
{
    uf_output *output = uf_alloc(1, sizeof *output);
    output->shown = uf_arena_text(&output->arena, path);
    output->intended = resolve(&output->arena, path);
    bool special = uf_is_special(path);
    int attempt = 0;
    do {
        const char *name = special ? NULL
                                   : temporary_name(&output->arena, output->intended,
                                                    GetCurrentProcessId(), attempt++);
        output->file =
            win_open(name ? name : path, GENERIC_WRITE, name ? CREATE_NEW : OPEN_EXISTING);
        output->name = name;
    } while (!output->file && !special && GetLastError() == ERROR_FILE_EXISTS);
    if (output->file)
        return output;
    cannot_write(path, error);
    uf_output_close(output, true);
    return NULL;
}

bool uf_output_append(uf_output *output, const void *bytes, size_t size, uf_error *error)
{
    DWORD put;
    for (size_t done = 0; done < size; done += put)
        if (!WriteFile(output->file, (const char *)bytes + done,
                       (DWORD)UF_MIN(size - done, (size_t)MOST_AT_ONCE), &put, NULL))
            return cannot_write(output->shown, error);
    return true;
}

// A file that is open cannot be replaced, but it can be moved aside and deleted.
static bool replace(uf_arena *arena, const char *from, const char *to)
{
    const wchar_t *source = win_path(arena, from), *target = win_path(arena, to);
    const wchar_t *aside = win_path(arena, uf_arena_printf(arena, "%s.old", from));
    if (MoveFileExW(source, target, MOVEFILE_REPLACE_EXISTING))
        return true;
    if (GetFileAttributesW(target) & FILE_ATTRIBUTE_READONLY || !MoveFileExW(target, aside, 0))
        return false;
    bool moved = MoveFileExW(source, target, 0);
    if (moved)
        DeleteFileW(aside);
    else
        MoveFileExW(aside, target, 0);
    return moved;
}

bool uf_output_publish(uf_output *output, const char *path, uf_error *error)
{
    if (!output->name || (!path && output->name == output->intended))
        return true;
    const char *target = path ? resolve(&output->arena, path) : output->intended;
    const char *shown = path ? uf_arena_text(&output->arena, path) : output->shown;
    if (uf_is_special(target))
        return uf_fail(error, UF_BAD_INPUT, "cannot write %s: it is not a regular file", shown);
    if (!replace(&output->arena, output->name, target))
        return cannot_write(shown, error);
    output->name = output->intended = target;
    output->shown = shown;
    return true;
}

void uf_output_close(uf_output *output, bool keep)
{
    if (!output)
        return;
    if (output->file)
        CloseHandle(output->file);
    if (!keep && output->name && output->name != output->intended)
        remove(output->name);
    uf_arena_free(&output->arena);
    free(output);
}

void uf_output_sweep(const char *path, int process, int most_open)
{
    HANDLE writer = OpenProcess(SYNCHRONIZE, FALSE, (DWORD)process);
    bool lives = writer && WaitForSingleObject(writer, 0) == WAIT_TIMEOUT;
    if (writer)
        CloseHandle(writer);
    uf_arena arena = {0};
    for (int attempt = 0; !lives && attempt < most_open; attempt++)
        remove(temporary_name(&arena, resolve(&arena, path), (DWORD)process, attempt));
    uf_arena_free(&arena);
}
