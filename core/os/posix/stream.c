#include "core/os/stream.h"

#include "core/base/hash.h"
#include "core/os/file.h"
#include "core/os/posix/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

struct uf_input {
    int fd;
    uint64_t size;
    char path[];
};

uf_input *uf_input_open(const char *path, uf_error *error)
{
    uint64_t size;
    int fd = uf_open_regular(path, &size, error);
    if (fd < 0)
        return NULL;
    size_t path_size = strlen(path) + 1;
    uf_input *input = uf_alloc(1, sizeof *input + path_size);
    input->fd = fd;
    input->size = size;
    memcpy(input->path, path, path_size);
    return input;
}

void uf_input_close(uf_input *input)
{
    if (input)
        close(input->fd);
    free(input);
}

uint64_t uf_input_size(const uf_input *input)
{
    return input->size;
}

bool uf_input_read(uf_input *input, uint64_t at, void *bytes, size_t size, uf_error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(input->fd, (char *)bytes + done, size - done, (off_t)(at + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EINTR)
            return uf_fail(error, UF_BAD_INPUT, "cannot read %s: %s", input->path,
                           got ? strerror(errno) : "it has become shorter");
    }
    return true;
}

struct uf_output {
    uf_arena arena;
    int fd;
    const char *shown;    // as the user typed it
    const char *name;     // what the file is called now; NULL also for a device or a pipe
    const char *intended; // what it is to be called
    bool nameless;        // so that a process that is killed leaves nothing behind
    bool special;         // a device or a pipe
    uint64_t room;        // under RLIMIT_FSIZE, whose signal would end the process
};

// Absolute, since the process may change folder; and behind a link, which is to stay a link.
static const char *resolve(uf_arena *arena, const char *path)
{
    const char *real = uf_real_path(arena, path);
    return real ? real : uf_absolute_path(arena, path);
}

// A folder takes only shared locks, so each process sets its own and then looks for another's.
static bool is_only_holder(int folder, off_t byte)
{
    struct flock lock = {.l_type = F_RDLCK, .l_start = byte, .l_len = 1}, other = lock;
    other.l_type = F_WRLCK;
    if (fcntl(folder, F_OFD_SETLK, &lock) != 0 || fcntl(folder, F_OFD_GETLK, &other) != 0 ||
        other.l_type == F_UNLCK)
        return true;
    lock.l_type = F_UNLCK;
    fcntl(folder, F_OFD_SETLK, &lock);
    return false;
}

// The lock is on one byte of the folder, picked by the name.
bool uf_reserve_path(const char *path)
{
    uf_arena arena = {0};
    const char *whole = resolve(&arena, path), *name = basename(uf_arena_text(&arena, whole));
    int folder = open(uf_dir_name(&arena, whole), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    off_t byte = (off_t)(uf_hash(name, strlen(name)) >> 2);
    uf_arena_free(&arena);
    // Two that start together see each other, and both step back.
    for (int attempt = 0; attempt < 4; attempt++) {
        if (folder < 0 || is_only_holder(folder, byte))
            return true;
        usleep(500 * (1 + (unsigned)getpid() % 13));
    }
    close(folder);
    return false;
}

static bool cannot_write(const char *path, int cause, uf_error *error)
{
    return uf_fail(error, UF_BAD_INPUT, "cannot write %s: %s", path, strerror(cause));
}

static const char *temporary_name(uf_arena *arena, const char *folder, int process, int attempt)
{
    return uf_arena_printf(arena, "%s/.unfuse-%d-%d.part", folder, process, attempt);
}

// Makes the file under a temporary name, or gives that to the nameless one.
static bool take_temporary_name(uf_output *output)
{
    const char *folder = uf_dir_name(&output->arena, output->intended), *name;
    const char *self = uf_arena_printf(&output->arena, "/proc/self/fd/%d", output->fd);
    int attempt = 0, result;
    do {
        name = temporary_name(&output->arena, folder, getpid(), attempt++);
        if (output->nameless)
            result = linkat(AT_FDCWD, self, AT_FDCWD, name, AT_SYMLINK_FOLLOW);
        else
            result = output->fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (result < 0 && errno == EEXIST);
    if (result < 0)
        return false;
    output->name = name;
    output->nameless = false;
    return true;
}

// Either step fails on a file system without owners or modes, where there is nothing to keep.
static void keep_permissions(const uf_output *output, const char *replaced)
{
    struct stat old;
    if (output->fd < 0 || stat(replaced, &old) != 0)
        return;
    bool same_group = fchown(output->fd, old.st_uid, old.st_gid) == 0 ||
                      fchown(output->fd, (uid_t)-1, old.st_gid) == 0;
    fchmod(output->fd, old.st_mode & (same_group ? 0777 : 0707));
}

static void create_temporary(uf_output *output)
{
    const char *folder = uf_dir_name(&output->arena, output->intended);
    // Network file systems have no nameless files.
    output->fd =
        uf_is_dir("/proc/self/fd") ? open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666) : -1;
    output->nameless = output->fd >= 0;
    struct rlimit limit;
    if ((output->nameless || take_temporary_name(output)) && getrlimit(RLIMIT_FSIZE, &limit) == 0)
        output->room = limit.rlim_cur;
    keep_permissions(output, output->intended);
}

uf_output *uf_output_open(const char *path, uf_error *error)
{
    uf_output *output = uf_alloc(1, sizeof *output);
    output->shown = uf_arena_text(&output->arena, path);
    output->intended = resolve(&output->arena, path);
    output->room = UINT64_MAX;
    output->special = uf_is_special(path);
    if (output->special)
        output->fd = open(path, O_WRONLY | O_CLOEXEC);
    else
        create_temporary(output);
    if (output->fd >= 0)
        return output;
    cannot_write(path, errno, error);
    uf_output_close(output, true);
    return NULL;
}

// The signal for a pipe that has lost its reader would end the process.
static ssize_t write_special(int fd, const void *bytes, size_t size)
{
    sigset_t broken, before;
    sigemptyset(&broken);
    sigaddset(&broken, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken, &before);
    ssize_t put = write(fd, bytes, size);
    int cause = errno;
    // A write that the reader left halfway has a count, and raises the signal too.
    if (put != (ssize_t)size)
        sigtimedwait(&broken, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    return put;
}

bool uf_output_append(uf_output *output, const void *bytes, size_t size, uf_error *error)
{
    if (size > output->room)
        return cannot_write(output->shown, EFBIG, error);
    output->room -= size;
    for (size_t done = 0; done < size;) {
        ssize_t put = (output->special ? write_special : write)(
            output->fd, (const char *)bytes + done, size - done);
        if (put >= 0)
            done += (size_t)put;
        else if (errno != EINTR)
            return cannot_write(output->shown, errno, error);
    }
    return true;
}

bool uf_output_publish(uf_output *output, const char *path, uf_error *error)
{
    if (output->nameless && !take_temporary_name(output))
        return cannot_write(output->shown, errno, error);
    if (!output->name || (!path && output->name == output->intended))
        return true;
    const char *target = path ? resolve(&output->arena, path) : output->intended;
    const char *shown = path ? uf_arena_text(&output->arena, path) : output->shown;
    if (uf_is_special(target))
        return uf_fail(error, UF_BAD_INPUT, "cannot write %s: it is not a regular file", shown);
    keep_permissions(output, target);
    if (rename(output->name, target) != 0)
        return cannot_write(shown, errno, error);
    output->name = output->intended = target;
    output->shown = shown;
    return true;
}

void uf_output_close(uf_output *output, bool keep)
{
    if (!output)
        return;
    if (output->fd >= 0)
        close(output->fd);
    if (!keep && output->name && output->name != output->intended)
        unlink(output->name);
    uf_arena_free(&output->arena);
    free(output);
}

void uf_output_sweep(const char *path, int process, int most_open)
{
    if (kill(process, 0) == 0 || errno != ESRCH)
        return;
    uf_arena arena = {0};
    const char *folder = uf_dir_name(&arena, resolve(&arena, path));
    for (int attempt = 0; attempt < most_open; attempt++)
        unlink(temporary_name(&arena, folder, process, attempt));
    uf_arena_free(&arena);
}
