#include "core/trace/cache.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/trace/catalog.h"
#include "core/trace/records.h"

enum { EVICT_AFTER = 32 << 20 };

static void free_cached(uf_cached *cached)
{
    uf_arena_free(&cached->arena);
    free(cached);
}

void uf_cache_free(uf_cache *cache)
{
    for (ptrdiff_t i = 0; i < hmlen(cache->entries); i++)
        free_cached(cache->entries[i].value);
    hmfree(cache->entries);
    arrfree(cache->content);
}

static void evict_unused(uf_cache *cache)
{
    struct uf_cache_entry *held = NULL;
    for (ptrdiff_t i = 0; i < hmlen(cache->entries); i++) {
        struct uf_cache_entry entry = cache->entries[i];
        if (entry.value->ref_count)
            hmputs(held, entry);
        else
            free_cached(entry.value);
    }
    hmfree(cache->entries);
    cache->entries = held;
    cache->added = 0;
}

static void require_buffer(uf_codec *codec, const uf_catalog *catalog, uint32_t id)
{
    uf_require_declared(codec, "buffer", id, uf_find_buffer(catalog, id));
}

static void decode_graph(uf_cached *cached, uf_codec *codec, const uf_catalog *catalog)
{
    uf_decode_graph(codec, &cached->graph);
    cached->graph.hash = cached->hash;
    for (int32_t i = 0; i < cached->graph.tensor_count && uf_codec_ok(codec); i++)
        require_buffer(codec, catalog, cached->graph.tensors[i].buffer);
}

static void decode_commands(uf_cached *cached, uf_codec *codec, const uf_catalog *catalog)
{
    cached->commands = uf_decode_commands(codec, &cached->command_count);
    for (int32_t i = 0; i < cached->command_count && uf_codec_ok(codec); i++) {
        const uf_command *command = &cached->commands[i];
        uf_require_declared(codec, "pipeline", command->pipeline,
                            uf_find_pipeline(catalog, command->pipeline));
        for (uint32_t r = 0; r < command->range_count; r++)
            require_buffer(codec, catalog, command->ranges[r].buffer);
    }
}

static bool load(uf_cached *cached, uf_cache *cache, uf_frames *frames, const uf_catalog *catalog,
                 uint64_t at, uf_error *error)
{
    uf_frame frame;
    uf_codec codec;
    if (!uf_frames_expect(frames, at, cached->kind, &frame, error) ||
        !uf_frames_records(frames, &frame, &cache->content, &cached->arena, &codec, error))
        return false;
    cached->hash = uf_hash(cache->content, frame.size);
    (cached->kind == UF_FRAME_GRAPH ? decode_graph : decode_commands)(cached, &codec, catalog);
    cached->memory = sizeof *cached + codec.memory;
    return uf_codec_ok(&codec) || uf_frames_refuse(frames, at, codec.problem, error);
}

uf_cached *uf_cache_get(uf_cache *cache, uf_frames *frames, const uf_catalog *catalog, uint64_t at,
                        uint32_t kind, uf_error *error)
{
    ptrdiff_t slot = hmgeti(cache->entries, at);
    if (slot >= 0 && cache->entries[slot].value->kind == kind)
        return cache->entries[slot].value;
    if (cache->added > EVICT_AFTER)
        evict_unused(cache);
    uf_cached *cached = uf_alloc(1, sizeof *cached);
    cached->kind = kind;
    if (!load(cached, cache, frames, catalog, at, error)) {
        free_cached(cached);
        return NULL;
    }
    cache->added += cached->memory;
    hmput(cache->entries, at, cached);
    return cached;
}
