#include "core/graph/bulk.h"

#include "core/os/system.h"

#include <stdatomic.h>
#include <string.h>

enum { PIECE = 256 << 10 };

typedef struct pair {
    char *to;
    const char *one, *other;
    size_t size;
    atomic_bool differs;
} pair;

static void copy_pieces(void *context, size_t first, size_t end)
{
    const pair *p = context;
    size_t at = first * PIECE;
    memcpy(p->to + at, p->one + at, UF_MIN(end * PIECE, p->size) - at);
}

static void compare_pieces(void *context, size_t first, size_t end)
{
    pair *p = context;
    size_t at = first * PIECE;
    if (memcmp(p->one + at, p->other + at, UF_MIN(end * PIECE, p->size) - at) != 0)
        p->differs = true;
}

void uf_bulk_copy(void *to, const void *from, size_t size)
{
    uf_parallel_for((size + PIECE - 1) / PIECE, copy_pieces, &(pair){to, from, .size = size});
}

void *uf_bulk_clone(uf_arena *arena, const void *from, size_t size)
{
    void *copy = uf_arena_reserve(arena, size);
    uf_bulk_copy(copy, from, size);
    return copy;
}

bool uf_bulk_equal(const void *one, const void *other, size_t size)
{
    pair p = {.one = one, .other = other, .size = size};
    uf_parallel_for((size + PIECE - 1) / PIECE, compare_pieces, &p);
    return !p.differs;
}
