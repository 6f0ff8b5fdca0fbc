// A series of values that one worker writes and another reads in the same order. Equal values are
// stored once, and compressed, since a cache is mostly zeros.
#ifndef UF_WORKER_VALUE_FILE_H
#define UF_WORKER_VALUE_FILE_H

#include "core/base/alloc.h"

#include <stdint.h>

typedef struct uf_value_file uf_value_file;

// NULL on failure.
uf_value_file *uf_value_file_open(const char *path, bool reading, uf_error *error);
void uf_value_file_close(uf_value_file *file);

bool uf_value_file_put(uf_value_file *file, const void *bytes, uint64_t size, uf_error *error);
// The next value, which must have this size. NULL on failure.
uint8_t *uf_value_file_next(uf_arena *arena, uf_value_file *file, uint64_t size, uf_error *error);

#endif
