// Memory for buffers of which little may ever be touched.
#ifndef UF_OS_PAGES_H
#define UF_OS_PAGES_H

#include "core/base/error.h"

#include <stdint.h>

// Zeros that cost nothing until they are written, so `size` may exceed the machine's memory.
// NULL on failure.
void *uf_pages_alloc(uint64_t size, uf_error *error);
// Accepts NULL.
void uf_pages_free(void *pages, uint64_t size);

#endif
