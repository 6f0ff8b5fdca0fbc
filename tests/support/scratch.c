#include "tests/support/scratch.h"

#include <string.h>
#include <unistd.h>

static uf_arena arena;
static const char *folder;

int scratch_enter(void **state)
{
    (void)state;
    uf_error error;
    folder = uf_make_temp_dir(&arena, &error);
    return folder ? chdir(folder) : -1;
}

int scratch_leave(void **state)
{
    (void)state;
    uf_remove_tree(folder);
    uf_arena_free(&arena);
    return 0;
}

uint8_t *scratch_read(const char *path, size_t *size)
{
    uf_error error;
    char *bytes = uf_read_file(&arena, path, size, &error);
    assert_ok(bytes, &error);
    return (uint8_t *)bytes;
}

void scratch_write(const char *path, const void *bytes, size_t size)
{
    // Renaming over a file would make ext4 flush it, thousands of times in some tests.
    unlink(path);
    uf_error error;
    assert_ok(uf_write_file(path, bytes, size, &error), &error);
}

void check_contains(const char *text, const char *part, const char *file, int line)
{
    if (strstr(text, part))
        return;
    uf_error error;
    uf_error_set(&error, UF_FOUND, "'%s' is not in '%s'", part, text);
    test_fail(&error, file, line);
}
