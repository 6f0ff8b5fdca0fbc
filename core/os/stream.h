// Files that are too long to hold: one that is read at offsets, and one that only grows.
#ifndef UF_OS_STREAM_H
#define UF_OS_STREAM_H

#include "core/base/error.h"

#include <stddef.h>
#include <stdint.h>

typedef struct uf_input uf_input;

// Only a regular file opens.
uf_input *uf_input_open(const char *path, uf_error *error);
void uf_input_close(uf_input *input);
// As it was when the file was opened.
uint64_t uf_input_size(const uf_input *input);
// All of the bytes, or a failure.
bool uf_input_read(uf_input *input, uint64_t at, void *bytes, size_t size, uf_error *error);

// Reserves the name of a file or folder until this process ends, and leaves nothing on the disk.
// False only if another process has reserved it. Call it once for a name.
bool uf_reserve_path(const char *path);

typedef struct uf_output uf_output;

// Starts under a temporary name beside `path`. A device or a pipe is written to directly.
// The file gets the permissions of the one that it replaces.
uf_output *uf_output_open(const char *path, uf_error *error);
bool uf_output_append(uf_output *output, const void *bytes, size_t size, uf_error *error);
// Renames the file to `path`, or with NULL to the name that it last had or was opened with.
bool uf_output_publish(uf_output *output, const char *path, uf_error *error);
// A file that was never published is removed, unless `keep`. Accepts NULL.
void uf_output_close(uf_output *output, bool keep);
// If `process` has ended, removes the temporary files that it left beside `path`. Even a nameless
// file has such a name for a moment, since only a rename can replace another.
void uf_output_sweep(const char *path, int process, int most_open);

#endif
