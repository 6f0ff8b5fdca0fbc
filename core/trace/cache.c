#include "core/trace/cache.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/trace/catalog.h"
#include "core/trace/records.h"

enum { SWEEP_AFTER = 32 << 20 };

static void free_shared(uf_cached *shared)
{
    uf_arena_free(&shared->arena);
    free(shared);
}

void uf_cache_free(uf_cache *cache)
{
    for (ptrdiff_t i = 0; i < hmlen(cache->entries); i++)
        free_shared(cache->entries[i].value);
    hmfree(cache->entries);
    arrfree(cache->content);
}

static void sweep(uf_cache *cache)
{
    struct uf_cache_entry *held = NULL;
    for (ptrdiff_t i = 0; i < hmlen(cache->entries); i++) {
        struct uf_cache_entry entry = cache->entries[i];
        if (entry.value->holders)
            hmputs(held, entry);
        else
            free_shared(entry.value);
    }
    hmfree(cache->entries);
    cache->entries = held;
    cache->added = 0;
}

static void require_buffer(uf_codec *codec, const uf_catalog *catalog, uint32_t id)
{
    uf_require_declared(codec, "buffer", id, uf_find_buffer(catalog, id));
}

static void decode_graph(uf_cached *shared, uf_codec *codec, const uf_catalog *catalog)
{
    uf_decode_graph(codec, &shared->graph);
    shared->graph.hash = shared->hash;
    for (int32_t i = 0; i < shared->graph.tensor_count && uf_codec_ok(codec); i++)
        require_buffer(codec, catalog, shared->graph.tensors[i].buffer);
}

static void decode_commands(uf_cached *shared, uf_codec *codec, const uf_catalog *catalog)
{
    shared->commands = uf_decode_commands(codec, &shared->command_count);
    for (int32_t i = 0; i < shared->command_count && uf_codec_ok(codec); i++) {
        const uf_command *command = &shared->commands[i];
        uf_require_declared(codec, "pipeline", command->pipeline,
                            uf_find_pipeline(catalog, command->pipeline));
        for (uint32_t r = 0; r < command->range_count; r++)
            require_buffer(codec, catalog, command->ranges[r].buffer);
    }
}

static bool load(uf_cached *shared, uf_cache *cache, uf_frames *frames, const uf_catalog *catalog,
                 uint64_t at, uf_error *error)
{
    uf_frame frame;
    uf_codec codec;
    if (!uf_frames_expect(frames, at, shared->kind, &frame, error) ||
        !uf_frames_records(frames, &frame, &cache->content, &shared->arena, &codec, error))
        return false;
    shared->hash = uf_hash(cache->content, frame.size);
    (shared->kind == UF_FRAME_GRAPH ? decode_graph : decode_commands)(shared, &codec, catalog);
    shared->memory = sizeof *shared + codec.memory;
    return uf_codec_ok(&codec) || uf_frames_refuse(frames, at, codec.problem, error);
}

uf_cached *uf_cache_get(uf_cache *cache, uf_frames *frames, const uf_catalog *catalog, uint64_t at,
                        uint32_t kind, uf_error *error)
{
    ptrdiff_t slot = hmgeti(cache->entries, at);
    if (slot >= 0 && cache->entries[slot].value->kind == kind)
        return cache->entries[slot].value;
    if (cache->added > SWEEP_AFTER)
        sweep(cache);
    uf_cached *shared = uf_alloc(1, sizeof *shared);
    shared->kind = kind;
    if (!load(shared, cache, frames, catalog, at, error)) {
        free_shared(shared);
        return NULL;
    }
    cache->added += shared->memory;
    hmput(cache->entries, at, shared);
    return shared;
}
