// Copying and comparing the bytes of large tensors, on all processors.
#ifndef UF_BULK_H
#define UF_BULK_H

#include "core/base/reuse.h"

void uf_bulk_copy(void *to, const void *from, size_t size);
void *uf_bulk_clone(uf_arena *arena, const void *from, size_t size) UF_NEVER_NULL;
bool uf_bulk_equal(const void *one, const void *other, size_t size);

#endif
