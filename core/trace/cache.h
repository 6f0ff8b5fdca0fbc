// Decoded graphs and command lists, which many steps share. Entries that no step refers to are
// evicted in batches.
#ifndef UF_TRACE_CACHE_H
#define UF_TRACE_CACHE_H

#include "core/trace/frame.h"
#include "core/trace/reader.h"

typedef struct uf_cached {
    uint32_t kind; // UF_FRAME_GRAPH or UF_FRAME_COMMANDS
    uint64_t hash;
    size_t ref_count, memory;
    uf_arena arena;
    uf_graph graph;
    const uf_command *commands;
    int32_t command_count;
} uf_cached;

// The zero value is empty.
typedef struct uf_cache {
    struct uf_cache_entry {
        uint64_t key;
        uf_cached *value;
    } * entries;
    size_t added; // bytes since the last eviction
    uint8_t *content;
} uf_cache;

// The frame at `at`, decoded and checked against the catalog, or NULL. It lasts until the next
// call, or for as long as the caller has raised its ref_count.
uf_cached *uf_cache_get(uf_cache *cache, uf_frames *frames, const uf_catalog *catalog, uint64_t at,
                        uint32_t kind, uf_error *error);
void uf_cache_free(uf_cache *cache);

#endif
