// What the POSIX side shares.
#ifndef UF_OS_POSIX_DESCRIPTOR_H
#define UF_OS_POSIX_DESCRIPTOR_H

#include "core/base/error.h"

#include <stdint.h>

// A descriptor that reads a regular file, or -1.
int uf_open_regular(const char *path, uint64_t *size, uf_error *error);

#endif
