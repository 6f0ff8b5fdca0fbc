#include "core/os/self.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/os/file.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void uf_self_lock(void)
{
    pthread_mutex_lock(&lock);
}

void uf_self_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void (*at_end)(void);

__attribute__((destructor)) static void on_unload(void)
{
    if (at_end)
        at_end();
}

void uf_self_on_end(void (*call)(void))
{
    at_end = call;
}

void uf_self_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    pthread_atfork(before, in_parent, in_child);
}

int uf_self_id(void)
{
    return getpid();
}

// A file of /proc, which has no size to ask for, cut at `separator`; NULL-terminated.
static char **read_parts(uf_arena *arena, const char *path, char separator)
{
    char **parts = NULL, *part = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "re");
    for (ssize_t length; file && (length = getdelim(&part, &capacity, separator, file)) > 0;) {
        if (part[length - 1] == separator)
            part[length - 1] = '\0';
        arrput(parts, uf_arena_text(arena, part));
    }
    if (file)
        fclose(file);
    free(part);
    arrput(parts, NULL);
    char **kept = uf_arena_copy(arena, parts, arrlenu(parts) * sizeof *parts);
    arrfree(parts);
    return kept;
}

const char *const *uf_self_arguments(uf_arena *arena)
{
    return (const char *const *)read_parts(arena, "/proc/self/cmdline", '\0');
}

const char *const *uf_self_environment(void)
{
    static const char *const empty[] = {NULL};
    return environ ? (const char *const *)environ : empty;
}

bool uf_file_stamp(const char *path, uint64_t *stamp)
{
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode))
        return false;
    uint64_t facts[] = {info.st_dev, info.st_ino, (uint64_t)info.st_size,
                        (uint64_t)info.st_mtim.tv_sec, (uint64_t)info.st_mtim.tv_nsec};
    *stamp = uf_hash(facts, sizeof facts);
    return true;
}

uf_claim uf_file_claim(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno == EEXIST ? UF_TAKEN : UF_UNCLAIMABLE;
    // A write beyond the limit on file sizes would end the process.
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    size_t size = UF_MIN(strlen(text), limit.rlim_cur);
    bool written = !size || write(fd, text, size) > 0;
    return close(fd) == 0 && written ? UF_CLAIMED : UF_UNCLAIMABLE;
}

const char *uf_self_alias(uf_arena *arena, const char *folder)
{
    static int opened[16];
    static size_t count;
    uf_self_lock();
    const char *alias = NULL;
    for (size_t i = 0; !alias && i < UF_COUNT(opened); i++) {
        if (i == count && (opened[count] = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
            break;
        count = UF_MAX(count, i + 1);
        const char *name = uf_arena_printf(arena, "/proc/%d/fd/%d", getpid(), opened[i]);
        alias = uf_same_file(name, folder) ? name : NULL;
    }
    uf_self_unlock();
    return alias ? alias : folder;
}

// Reads through the program's own descriptor: closing a second one would drop its record locks.
static bool begins_with(int fd, const char magic[4])
{
    struct stat info;
    char first[4];
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) != O_RDONLY || fstat(fd, &info) || !S_ISREG(info.st_mode))
        return false;
    // Direct I/O refuses so short a read. It is used for bulk data, which the caller will parse.
    return (flags & O_DIRECT) || (info.st_size > 4 && pread(fd, first, sizeof first, 0) == 4 &&
                                  memcmp(first, magic, sizeof first) == 0);
}

const char *const *uf_self_open_files(uf_arena *arena, const char magic[4])
{
    char **numbers = uf_list_dir(arena, "/proc/self/fd"), **kept = numbers;
    for (char **number = numbers; *number; number++) {
        if (!begins_with((int)strtol(*number, NULL, 10), magic))
            continue;
        char *path = uf_real_path(arena, uf_arena_printf(arena, "/proc/self/fd/%s", *number));
        if (path)
            *kept++ = path;
    }
    *kept = NULL;
    return (const char *const *)numbers;
}

const uf_mapped_file *uf_self_mapped_files(uf_arena *arena)
{
    char **lines = read_parts(arena, "/proc/self/maps", '\n');
    size_t count = 0;
    while (lines[count])
        count++;
    uf_mapped_file *files = UF_NEW(arena, uf_mapped_file, count + 1), *file = files;
    for (size_t i = 0; i < count; i++) {
        char *rest;
        uintptr_t start = strtoull(lines[i], &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (strncmp(rest, " r--s ", 6) == 0 && strchr(rest, '/'))
            *file++ = (uf_mapped_file){strchr(rest, '/'), start, end, strtoull(rest + 6, NULL, 16)};
    }
    return files;
}

bool uf_self_holds(const void *address)
{
    Dl_info ours, theirs;
    return dladdr(address, &theirs) && dladdr(&lock, &ours) && theirs.dli_fbase == ours.dli_fbase;
}

// The kernel fetches the set of signals before it rejects the request.
bool uf_self_can_read(const void *address)
{
    enum { NO_SUCH_REQUEST = -1, SET_SIZE = 8 };
    return address && syscall(SYS_rt_sigprocmask, NO_SUCH_REQUEST, address, NULL, SET_SIZE) != 0 &&
           errno != EFAULT;
}

// A handle on the library that holds `address`, unless that is ours.
static void *library_at(const void *address)
{
    Dl_info theirs;
    if (!address || uf_self_holds(address) || !dladdr(address, &theirs))
        return NULL;
    return dlopen(theirs.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

// Takes over `library`.
static void *definer_behind(void *library, const char *name)
{
    void *definer = library ? library_at(dlsym(library, name)) : NULL;
    if (library)
        dlclose(library);
    return definer;
}

typedef struct nth_library {
    size_t index;
    char path[PATH_MAX];
} nth_library;

static int copy_nth_path(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    nth_library *wanted = context;
    if (wanted->index-- > 0)
        return 0;
    snprintf(wanted->path, sizeof wanted->path, "%s", info->dlpi_name);
    return 1;
}

void *uf_self_find_library(const char *name, const void *caller)
{
    void *library = library_at(dlsym(RTLD_NEXT, name));
    if (!library)
        library = definer_behind(library_at(caller), name);
    // The list is locked while it is walked, so libraries are opened between walks.
    for (size_t index = 1; !library; index++) {
        nth_library next = {.index = index};
        if (!dl_iterate_phdr(copy_nth_path, &next))
            break;
        library = definer_behind(dlopen(next.path, RTLD_LAZY | RTLD_NOLOAD), name);
    }
    return library;
}

uf_function uf_self_function(const char *name)
{
    return uf_library_function(RTLD_DEFAULT, name);
}
