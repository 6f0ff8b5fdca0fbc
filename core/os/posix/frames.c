// The stack of a thread that crashes. The heap may be broken by then, so nothing here allocates.
#include "core/os/frames.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_FRAMES = 40, OWN_FRAMES = 2, MOST_NAME = 200 };

static const int fatal[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};
static struct sigaction earlier[sizeof fatal / sizeof *fatal];
static char output[PATH_MAX];

static const char *search_symbols(const char *file, size_t size, uintptr_t offset)
{
    const ElfW(Ehdr) *header = (const void *)file;
    if (size < sizeof *header || header->e_shoff + header->e_shnum * sizeof(ElfW(Shdr)) > size)
        return NULL;
    const ElfW(Shdr) *sections = (const void *)(file + header->e_shoff);
    for (const ElfW(Shdr) *table = sections; table < sections + header->e_shnum; table++) {
        if (table->sh_type != SHT_SYMTAB || table->sh_offset + table->sh_size > size ||
            table->sh_link >= header->e_shnum)
            continue;
        const ElfW(Sym) *symbols = (const void *)(file + table->sh_offset);
        size_t names = sections[table->sh_link].sh_offset;
        for (const ElfW(Sym) *s = symbols; s < symbols + table->sh_size / sizeof *s; s++)
            if (ELF64_ST_TYPE(s->st_info) == STT_FUNC && offset - s->st_value < s->st_size &&
                names + s->st_name < size)
                return file + names + s->st_name;
    }
    return NULL;
}

// The loader knows only exported functions, and most of a backend's are static. NULL if the library
// is stripped.
static const char *local_function(const char *library, uintptr_t offset)
{
    struct stat status;
    int fd = open(library, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    void *file = fstat(fd, &status) == 0
                     ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                     : MAP_FAILED;
    close(fd);
    return file == MAP_FAILED ? NULL : search_symbols(file, (size_t)status.st_size, offset);
}

static void write_frame(int fd, const char *address)
{
    Dl_info place;
    if (!dladdr(address, &place) || !place.dli_fname)
        return;
    uintptr_t offset = (uintptr_t)(address - (const char *)place.dli_fbase);
    const char *name = place.dli_sname ? place.dli_sname : local_function(place.dli_fname, offset);
    const char *slash = strrchr(place.dli_fname, '/');
    char line[2 * MOST_NAME + 32];
    int size =
        snprintf(line, sizeof line, "%.*s\t%#zx\t%.*s\n", MOST_NAME,
                 slash ? slash + 1 : place.dli_fname, (size_t)offset, MOST_NAME, name ? name : "");
    if (write(fd, line, (size_t)size) < 0)
        return;
}

static void on_crash(int number)
{
    static char taken;
    // Several threads may crash at once. The first ends the process.
    if (__atomic_test_and_set(&taken, __ATOMIC_SEQ_CST))
        sleep(2);
    void *frames[MOST_FRAMES];
    int count = backtrace(frames, MOST_FRAMES);
    int fd = open(output, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    // A return address may lie past the end of a function that never returns.
    for (int i = OWN_FRAMES; fd >= 0 && i < count; i++)
        write_frame(fd, (const char *)frames[i] - (i > OWN_FRAMES));
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
        sigaction(fatal[i], &earlier[i], NULL);
    raise(number);
}

void uf_write_frames_on_crash(const char *path)
{
    snprintf(output, sizeof output, "%s", path);
    // The first call loads the unwinder.
    backtrace((void *[1]){0}, 1);
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
        sigaction(fatal[i], &(struct sigaction){.sa_handler = on_crash}, &earlier[i]);
}
