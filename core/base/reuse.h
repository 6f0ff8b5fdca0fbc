// For an arena that holds megabytes again and again. Fresh pages cost more than filling them.
#ifndef UF_REUSE_H
#define UF_REUSE_H

#include "core/base/alloc.h"

// Like uf_arena_free, but the arena keeps room for as much as it held. It still has to be freed.
void uf_arena_reuse(uf_arena *arena);
// Like uf_arena_alloc, but the bytes may hold anything.
void *uf_arena_reserve(uf_arena *arena, size_t size) UF_NEVER_NULL;

#endif
