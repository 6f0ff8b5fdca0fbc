#include "core/os/file.h"

#include "core/os/posix/descriptor.h"
#include "core/os/posix/temporary.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool uf_is_file(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

bool uf_is_dir(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool uf_is_special(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && !S_ISREG(info.st_mode);
}

bool uf_same_file(const char *a, const char *b)
{
    struct stat one, other;
    return stat(a, &one) == 0 && stat(b, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

char *uf_real_path(uf_arena *arena, const char *path)
{
    char real[PATH_MAX];
    return realpath(path, real) ? uf_arena_text(arena, real) : NULL;
}

char *uf_absolute_path(uf_arena *arena, const char *path)
{
    const char *here = path[0] == '/' ? NULL : uf_real_path(arena, ".");
    return here ? uf_arena_printf(arena, "%s/%s", here, path) : uf_arena_text(arena, path);
}

char *uf_dir_name(uf_arena *arena, const char *path)
{
    return uf_arena_text(arena, dirname(uf_arena_text(arena, path)));
}

const char *uf_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int is_entry(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

char **uf_list_dir(uf_arena *arena, const char *path)
{
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_entry, versionsort);
    char **names = UF_NEW(arena, char *, (size_t)UF_MAX(count, 0) + 1);
    for (int i = 0; i < count; i++) {
        names[i] = uf_arena_text(arena, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return names;
}

int uf_open_regular(const char *path, uint64_t *size, uf_error *error)
{
    // Asked before opening: opening a device or a pipe can block or have effects.
    if (uf_is_special(path)) {
        uf_error_set(error, UF_BAD_INPUT, "%s is %s", path,
                     uf_is_dir(path) ? "a folder, not a file" : "not a regular file");
        return -1;
    }
    struct stat info;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &info) == 0) {
        *size = (uint64_t)info.st_size;
        return fd;
    }
    uf_error_set(error, UF_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

bool uf_map_file(const char *path, uf_mapping *mapping, uf_error *error)
{
    *mapping = (uf_mapping){0};
    uint64_t size;
    int fd = uf_open_regular(path, &size, error);
    if (fd < 0)
        return false;
    void *data = size ? mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0) : NULL;
    if (data == MAP_FAILED)
        uf_error_set(error, UF_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    else
        *mapping = (uf_mapping){data, size};
    close(fd);
    return data != MAP_FAILED;
}

void uf_unmap_file(uf_mapping *mapping)
{
    if (mapping->data)
        munmap((void *)mapping->data, mapping->size);
    *mapping = (uf_mapping){0};
}

void uf_release_pages(const void *data, size_t size)
{
    size_t into_page = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)data - into_page, size + into_page, MADV_DONTNEED);
}

bool uf_print_file(const char *path, bool (*write)(FILE *out, void *context, uf_error *error),
                   void *context, uf_error *error)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    bool ok = out && write(out, context, error);
    if (!out || fclose(out) != 0)
        ok = uf_fail(error, UF_CANNOT_RUN, "out of memory");
    ok = ok && uf_write_file(path, text, size, error);
    free(text);
    return ok;
}

bool uf_make_dir(const char *path, uf_error *error)
{
    return uf_is_dir(path) || mkdir(path, 0777) == 0 ||
           uf_fail(error, UF_BAD_INPUT, "cannot make the folder %s: %s", path, strerror(errno));
}

char *uf_make_temp_dir(uf_arena *arena, uf_error *error)
{
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    char *path = uf_arena_printf(arena, "%s/unfuse-XXXXXX", parent);
    if (mkdtemp(path)) {
        path = uf_real_path(arena, path);
        uf_temporary_add(path);
        return path;
    }
    uf_error_set(error, UF_CANNOT_RUN, "cannot make a folder in %s: %s", parent, strerror(errno));
    return NULL;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    remove(path);
    return 0;
}

void uf_remove_tree(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    uf_temporary_forget(path);
}

char *uf_private_path(uf_arena *arena, const char *name)
{
    const char *self = uf_real_path(arena, "/proc/self/exe");
    const char *folder = uf_dir_name(arena, self ? self : ".");
    const char *above = uf_dir_name(arena, folder);
    bool is_helper =
        strcmp(uf_base_name(folder), "unfuse") == 0 && strcmp(uf_base_name(above), "lib") == 0;
    return is_helper ? uf_arena_printf(arena, "%s/%s", folder, name)
                     : uf_arena_printf(arena, "%s/lib/unfuse/%s", above, name);
}

bool uf_make_link(const char *target, const char *path, uf_error *error)
{
    unlink(path);
    return symlink(target, path) == 0 ||
           uf_fail(error, UF_CANNOT_RUN, "cannot create %s: %s", path, strerror(errno));
}
