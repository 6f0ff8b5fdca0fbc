// Preloaded by tests. Fails the allocations that libunfuse makes, from number $FAIL_FROM on.
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);

static uintptr_t start, end;
static atomic_long remaining;

static int find_code(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size, (void)context;
    for (int i = 0; strstr(library->dlpi_name, "libunfuse.so") && i < library->dlpi_phnum; i++) {
        if (library->dlpi_phdr[i].p_type == PT_LOAD && (library->dlpi_phdr[i].p_flags & PF_X)) {
            start = library->dlpi_addr + library->dlpi_phdr[i].p_vaddr;
            end = start + library->dlpi_phdr[i].p_memsz;
        }
    }
    return 0;
}

static bool fails(const void *caller)
{
    // Allocations begin before any constructor runs, and getenv makes none.
    static atomic_flag asked = ATOMIC_FLAG_INIT;
    const char *first = getenv("FAIL_FROM");
    if (first && !atomic_flag_test_and_set(&asked)) {
        remaining = strtol(first, NULL, 10);
        dl_iterate_phdr(find_code, NULL);
    }
    return (uintptr_t)caller >= start && (uintptr_t)caller < end && remaining-- <= 0;
}

__attribute__((visibility("default"))) void *malloc(size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

__attribute__((visibility("default"))) void *calloc(size_t count, size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_calloc(count, size);
}

__attribute__((visibility("default"))) void *realloc(void *memory, size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_realloc(memory, size);
}
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
