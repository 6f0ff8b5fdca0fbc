// Files and folders. With the rest of core/os, the only code that calls the operating system.
#ifndef UF_OS_FILE_H
#define UF_OS_FILE_H

#include "core/base/alloc.h"

#include <stdint.h>
#include <stdio.h>

bool uf_is_file(const char *path);
bool uf_is_dir(const char *path);
// It exists and is no regular file: a folder, a device or a pipe.
bool uf_is_special(const char *path);
// Whether two paths name one existing file.
bool uf_same_file(const char *a, const char *b);
// Absolute and without links, or NULL if there is no such file.
char *uf_real_path(uf_arena *arena, const char *path);
// Absolute, whether or not there is such a file.
char *uf_absolute_path(uf_arena *arena, const char *path);
char *uf_dir_name(uf_arena *arena, const char *path);
const char *uf_base_name(const char *path);
// The names in a folder, sorted, NULL-terminated; an empty list if it cannot be read.
char **uf_list_dir(uf_arena *arena, const char *path);

// A read-only view of a whole regular file. The zero value is empty.
typedef struct uf_mapping {
    const uint8_t *data;
    size_t size;
} uf_mapping;

bool uf_map_file(const char *path, uf_mapping *mapping, uf_error *error);
void uf_unmap_file(uf_mapping *mapping);
// Gives the pages of a part that has been read back to the system. They stay readable.
void uf_release_pages(const void *data, size_t size);

// The whole file and a NUL after it, or NULL. `size` may be NULL.
char *uf_read_file(uf_arena *arena, const char *path, size_t *size, uf_error *error);
// Replaces the file only once all of the new one is written.
bool uf_write_file(const char *path, const void *data, size_t size, uf_error *error);

// Writes a file through `write`, with the same care. Nothing is replaced if that fails.
bool uf_print_file(const char *path, bool (*write)(FILE *out, void *context, uf_error *error),
                   void *context, uf_error *error);

// Succeeds if the folder exists already.
bool uf_make_dir(const char *path, uf_error *error);
// A new private folder for temporary files, or NULL. Ctrl-C removes it.
char *uf_make_temp_dir(uf_arena *arena, uf_error *error);
void uf_remove_tree(const char *path);
// Makes `path` a symbolic link to `target`.
bool uf_make_link(const char *target, const char *path, uf_error *error);

// The path of one of our own helper programs or libraries, which lie in lib/unfuse beside bin,
// or on Windows in bin.
char *uf_private_path(uf_arena *arena, const char *name);

#endif
