#include "core/os/file.h"

#include "core/base/containers.h"
#include "core/os/windows/win32.h"

#include <stdatomic.h>
#include <string.h>

HANDLE win_open(const char *path, DWORD access, DWORD creation)
{
    uf_arena arena = {0};
    HANDLE file = CreateFileW(win_path(&arena, path), access, WIN_SHARE_ALL, NULL, creation,
                              access ? FILE_ATTRIBUTE_NORMAL : FILE_FLAG_BACKUP_SEMANTICS, NULL);
    DWORD last = GetLastError();
    uf_arena_free(&arena);
    SetLastError(last);
    return file == INVALID_HANDLE_VALUE ? NULL : file;
}

typedef enum file_kind { MISSING, REGULAR, FOLDER, DEVICE } file_kind;

// Opens nothing, since that would use up a pipe.
static file_kind kind_of(const char *path)
{
    uf_arena arena = {0};
    const wchar_t *full = win_path(&arena, path);
    bool device = wcsncmp(full, L"\\\\.\\", 4) == 0;
    DWORD attributes = device ? 0 : GetFileAttributesW(full);
    uf_arena_free(&arena);
    return device                                  ? DEVICE
           : attributes == INVALID_FILE_ATTRIBUTES ? MISSING
           : attributes & FILE_ATTRIBUTE_DIRECTORY ? FOLDER
                                                   : REGULAR;
}

bool uf_is_file(const char *path)
{
    return kind_of(path) == REGULAR;
}

bool uf_is_dir(const char *path)
{
    return kind_of(path) == FOLDER;
}

bool uf_is_special(const char *path)
{
    return kind_of(path) >= FOLDER;
}

static bool describe(const char *path, BY_HANDLE_FILE_INFORMATION *info)
{
    HANDLE file = kind_of(path) == DEVICE ? NULL : win_open(path, 0, OPEN_EXISTING);
    bool ok = file && GetFileInformationByHandle(file, info);
    if (file)
        CloseHandle(file);
    return ok;
}

bool uf_same_file(const char *a, const char *b)
{
    BY_HANDLE_FILE_INFORMATION one, other;
    return describe(a, &one) && describe(b, &other) &&
           one.dwVolumeSerialNumber == other.dwVolumeSerialNumber &&
           one.nFileIndexHigh == other.nFileIndexHigh && one.nFileIndexLow == other.nFileIndexLow;
}

char *win_path_of(uf_arena *arena, HANDLE file)
{
    DWORD room = GetFinalPathNameByHandleW(file, NULL, 0, 0);
    wchar_t *path = UF_NEW(arena, wchar_t, room + 2);
    return room && GetFinalPathNameByHandleW(file, path, room + 1, 0) ? win_plain_path(arena, path)
                                                                      : NULL;
}

char *uf_absolute_path(uf_arena *arena, const char *path)
{
    return win_plain_path(arena, win_path(arena, path));
}

char *uf_real_path(uf_arena *arena, const char *path)
{
    HANDLE file = kind_of(path) == DEVICE ? NULL : win_open(path, 0, OPEN_EXISTING);
    if (!file)
        return NULL;
    char *real = win_path_of(arena, file);
    CloseHandle(file);
    // Some drivers of virtual disks cannot say.
    return real ? real : uf_absolute_path(arena, path);
}

const char *uf_base_name(const char *path)
{
    const char *name = *path && path[1] == ':' ? path + 2 : path;
    for (const char *c = name; *c; c++)
        name = *c == '/' || *c == '\\' ? c + 1 : name;
    return name;
}

char *uf_dir_name(uf_arena *arena, const char *path)
{
    char *folder = uf_arena_text(arena, path);
    size_t root = (*path && path[1] == ':' ? 2 : 0), end = strlen(path);
    root += path[root] == '/' || path[root] == '\\';
    for (int pass = 0; pass < 3; pass++) // slashes, the name, slashes
        while (end > root && (strchr("/\\", path[end - 1]) != NULL) == (pass != 1))
            end--;
    folder[end] = '\0';
    return end ? folder : uf_arena_text(arena, ".");
}

// Numbers in names go by their value, as they do on POSIX.
static int by_name(const void *one, const void *other)
{
    const char *a = *(char *const *)one, *b = *(char *const *)other;
    size_t same = 0;
    while (a[same] && a[same] == b[same])
        same++;
    size_t digits_a = strspn(a + same, "0123456789"), digits_b = strspn(b + same, "0123456789");
    bool in_number = (digits_a && digits_b) || (same && strchr("0123456789", a[same - 1]));
    return in_number && digits_a != digits_b ? (digits_a < digits_b ? -1 : 1) : strcmp(a, b);
}

char **uf_list_dir(uf_arena *arena, const char *path)
{
    char **names = NULL;
    WIN32_FIND_DATAW entry;
    HANDLE search = FindFirstFileW(win_path(arena, uf_arena_printf(arena, "%s/*", path)), &entry);
    for (bool more = search != INVALID_HANDLE_VALUE; more; more = FindNextFileW(search, &entry))
        if (wcscmp(entry.cFileName, L".") != 0 && wcscmp(entry.cFileName, L"..") != 0)
            arrput(names, win_narrow(arena, entry.cFileName));
    FindClose(search);
    arrput(names, NULL);
    qsort(names, arrlenu(names) - 1, sizeof *names, by_name);
    char **list = uf_arena_copy(arena, names, arrlenu(names) * sizeof *names);
    arrfree(names);
    return list;
}

HANDLE win_open_regular(const char *path, uint64_t *size, uf_error *error)
{
    if (uf_is_special(path)) {
        uf_error_set(error, UF_BAD_INPUT, "%s is %s", path,
                     uf_is_dir(path) ? "a folder, not a file" : "not a regular file");
        return NULL;
    }
    LARGE_INTEGER length;
    HANDLE file = win_open(path, GENERIC_READ, OPEN_EXISTING);
    if (file && GetFileSizeEx(file, &length)) {
        *size = (uint64_t)length.QuadPart;
        return file;
    }
    uf_error_set(error, UF_BAD_INPUT, "cannot read %s: %s", path, win_reason());
    if (file)
        CloseHandle(file);
    return NULL;
}

bool uf_map_file(const char *path, uf_mapping *mapping, uf_error *error)
{
    *mapping = (uf_mapping){0};
    uint64_t size;
    HANDLE file = win_open_regular(path, &size, error);
    if (!file)
        return false;
    HANDLE section = size ? CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL) : NULL;
    void *data = section ? MapViewOfFile(section, FILE_MAP_READ, 0, 0, size) : NULL;
    bool ok =
        data || !size || uf_fail(error, UF_BAD_INPUT, "cannot read %s: %s", path, win_reason());
    if (data)
        *mapping = (uf_mapping){data, size};
    if (section)
        CloseHandle(section);
    CloseHandle(file);
    return ok;
}

void uf_unmap_file(uf_mapping *mapping)
{
    if (mapping->data)
        UnmapViewOfFile(mapping->data);
    *mapping = (uf_mapping){0};
}

// Unlocking pages that are not locked takes them out of the working set.
void uf_release_pages(const void *data, size_t size)
{
    VirtualUnlock((void *)data, size);
}

bool uf_print_file(const char *path, bool (*write)(FILE *out, void *context, uf_error *error),
                   void *context, uf_error *error)
{
    uf_arena arena = {0};
    const char *folder = uf_make_temp_dir(&arena, error);
    const char *draft = uf_arena_printf(&arena, "%s/draft", folder ? folder : "");
    FILE *out = folder ? fopen(draft, "w") : NULL;
    bool ok = out && write(out, context, error);
    if (folder && (!out || fclose(out) != 0))
        ok = uf_fail(error, UF_CANNOT_RUN, "cannot write %s", draft);
    size_t size;
    const char *text = ok ? uf_read_file(&arena, draft, &size, error) : NULL;
    ok = text && uf_write_file(path, text, size, error);
    if (folder)
        uf_remove_tree(folder);
    uf_arena_free(&arena);
    return ok;
}

bool uf_make_dir(const char *path, uf_error *error)
{
    uf_arena arena = {0};
    bool ok = uf_is_dir(path) || CreateDirectoryW(win_path(&arena, path), NULL) ||
              uf_fail(error, UF_BAD_INPUT, "cannot make the folder %s: %s", path, win_reason());
    uf_arena_free(&arena);
    return ok;
}

// The user's folder for temporary files is private already.
char *uf_make_temp_dir(uf_arena *arena, uf_error *error)
{
    static atomic_uint made;
    wchar_t wide[MAX_PATH + 2] = L"";
    GetTempPathW(UF_COUNT(wide), wide);
    const char *parent = win_plain_path(arena, wide);
    for (;;) {
        char *path =
            uf_arena_printf(arena, "%sunfuse-%lu-%u", parent, GetCurrentProcessId(), made++);
        if (CreateDirectoryW(win_path(arena, path), NULL)) {
            win_temporary_add(path);
            return path;
        }
        if (GetLastError() != ERROR_ALREADY_EXISTS)
            break;
    }
    uf_error_set(error, UF_CANNOT_RUN, "cannot make a folder in %s: %s", parent, win_reason());
    return NULL;
}

// A link to a folder goes at the first attempt, so it is never followed.
void uf_remove_tree(const char *path) // NOLINT(misc-no-recursion)
{
    uf_arena arena = {0};
    if (remove(path) != 0) {
        for (char **name = uf_list_dir(&arena, path); *name; name++)
            uf_remove_tree(uf_arena_printf(&arena, "%s/%s", path, *name));
        remove(path);
    }
    uf_arena_free(&arena);
    win_temporary_forget(path);
}

char *uf_private_path(uf_arena *arena, const char *name)
{
    const char *folder = uf_dir_name(arena, win_module_path(arena, NULL));
    char *program = uf_arena_printf(arena, "%s/%s.exe", folder, name);
    return uf_is_file(program) ? program : uf_arena_printf(arena, "%s/%s", folder, name);
}

// Links need a privilege that users lack.
bool uf_make_link(const char *target, const char *path, uf_error *error)
{
    uf_arena arena = {0};
    bool ok = CopyFileW(win_path(&arena, target), win_path(&arena, path), FALSE) ||
              uf_fail(error, UF_CANNOT_RUN, "cannot create %s: %s", path, win_reason());
    uf_arena_free(&arena);
    return ok;
}
