#include "core/base/alloc.h"

#include "core/base/reuse.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// To the sanitizer a block is one allocation, so the fuzzers need a fence after each part of it.
#ifdef UF_FUZZING
#include <sanitizer/asan_interface.h>
enum { FENCE = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
enum { FENCE = 0 };
#endif

// Blocks double up to the full size, so that thousands of nearly empty arenas cost little.
enum { FIRST_BLOCK_SIZE = 256, BLOCK_SIZE = 32 * 1024 };

struct uf_arena_block {
    struct uf_arena_block *below;
    size_t used, size;
    bool reused; // so its free part is not zeros
    alignas(max_align_t) unsigned char bytes[];
};

static void (*out_of_memory_handler)(void);

void uf_on_out_of_memory(void (*handler)(void))
{
    out_of_memory_handler = handler;
}

static _Noreturn void out_of_memory(void)
{
    if (out_of_memory_handler)
        out_of_memory_handler();
    fputs("unfuse: out of memory\n", stderr);
    _Exit(UF_CANNOT_RUN);
}

void *uf_alloc(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        out_of_memory();
    return memory;
}

void *uf_realloc(void *memory, size_t size)
{
    memory = realloc(memory, size ? size : 1);
    if (!memory)
        out_of_memory();
    return memory;
}

static void *take(uf_arena *arena, size_t count, size_t size, bool zeroed)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > (size_t)-1 / 2)
        out_of_memory();
    bytes = (bytes + FENCE + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);

    struct uf_arena_block *block = arena->top;
    if (!block || block->size - block->used < bytes) {
        size_t usual = block ? UF_MIN(2 * block->size, (size_t)BLOCK_SIZE) : FIRST_BLOCK_SIZE;
        size_t capacity = UF_MAX(bytes, usual);
        block = uf_alloc(1, sizeof *block + capacity);
        block->size = capacity;
        // A large block is full at once; the one on top keeps serving small requests.
        struct uf_arena_block **link =
            arena->top && bytes >= BLOCK_SIZE ? &arena->top->below : &arena->top;
        block->below = *link;
        *link = block;
    }
    unsigned char *start = block->bytes + block->used;
    block->used += bytes;
    ASAN_POISON_MEMORY_REGION(start + count * size, bytes - count * size);
    return zeroed && block->reused ? memset(start, 0, count * size) : start;
}

void *uf_arena_alloc(uf_arena *arena, size_t count, size_t size)
{
    return take(arena, count, size, true);
}

void *uf_arena_reserve(uf_arena *arena, size_t size)
{
    return take(arena, 1, size, false);
}

void *uf_arena_copy(uf_arena *arena, const void *data, size_t size)
{
    void *copy = uf_arena_reserve(arena, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *uf_arena_text(uf_arena *arena, const char *text)
{
    return uf_arena_copy(arena, text, strlen(text) + 1);
}

char *uf_arena_vprintf(uf_arena *arena, const char *format, va_list args)
{
    va_list again;
    va_copy(again, args);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    size_t size = (size_t)UF_MAX(length, 0) + 1;
    char *text = uf_arena_alloc(arena, 1, size);
    vsnprintf(text, size, format, args);
    return text;
}

char *uf_arena_printf(uf_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = uf_arena_vprintf(arena, format, args);
    va_end(args);
    return text;
}

void uf_arena_free(uf_arena *arena)
{
    while (arena->top) {
        struct uf_arena_block *block = arena->top;
        arena->top = block->below;
        free(block);
    }
}

void uf_arena_reuse(uf_arena *arena)
{
    size_t used = 0;
    for (const struct uf_arena_block *block = arena->top; block; block = block->below)
        used += block->used;
    // Fences stay poisoned until their block is freed.
    if (!arena->top || arena->top->below || FENCE) {
        uf_arena_free(arena);
        uf_arena_reserve(arena, used + used / 8);
        ASAN_UNPOISON_MEMORY_REGION(arena->top->bytes, arena->top->size);
    }
    arena->top->used = 0;
    arena->top->reused = true;
}
