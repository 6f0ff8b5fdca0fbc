// Heap and arena allocation. Nothing here returns NULL: see uf_on_out_of_memory.
#ifndef UF_ALLOC_H
#define UF_ALLOC_H

#include "core/base/error.h"

#include <stdarg.h>
#include <stddef.h>

#define UF_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define UF_MIN(a, b) ((a) < (b) ? (a) : (b))
#define UF_MAX(a, b) ((a) > (b) ? (a) : (b))
#define UF_NEVER_NULL __attribute__((returns_nonnull))

// A failed allocation ends the process with a message and UF_CANNOT_RUN, unless a handler leaves
// first, by longjmp. One handler serves the whole process (or shared library).
void uf_on_out_of_memory(void (*handler)(void));

// Zeroed. Release with free().
void *uf_alloc(size_t count, size_t size) UF_NEVER_NULL;
void *uf_realloc(void *memory, size_t size) UF_NEVER_NULL;

// Memory that is released all at once. The zero value is an empty arena. Not thread safe.
typedef struct uf_arena {
    struct uf_arena_block *top;
} uf_arena;

// Zeroed, and aligned for any type.
void *uf_arena_alloc(uf_arena *arena, size_t count, size_t size) UF_NEVER_NULL;
void *uf_arena_copy(uf_arena *arena, const void *data, size_t size) UF_NEVER_NULL;
char *uf_arena_text(uf_arena *arena, const char *text) UF_NEVER_NULL;
char *uf_arena_printf(uf_arena *arena, const char *format, ...) UF_PRINTF(2, 3) UF_NEVER_NULL;
char *uf_arena_vprintf(uf_arena *arena, const char *format, va_list args)
    UF_PRINTF(2, 0) UF_NEVER_NULL;
// Leaves the arena empty and usable.
void uf_arena_free(uf_arena *arena);

#define UF_NEW(arena, type, count) ((type *)uf_arena_alloc(arena, count, sizeof(type)))

#endif
