#include "core/trace/catalog.h"

#include "core/base/containers.h"
#include "core/trace/records.h"

static const struct {
    const char *plural;
    uint32_t limit;
} declarations[] = {
    [UF_RECORD_HEADER] = {"headers", 1},
    [UF_RECORD_BUILD] = {"builds", UF_MAX_ENTRIES},
    [UF_RECORD_DEVICE] = {"devices", UF_MAX_DEVICES},
    [UF_RECORD_BACKEND] = {"backends", UF_MAX_BACKENDS},
    [UF_RECORD_BUFFER] = {"buffers", UF_MAX_BUFFERS},
    [UF_RECORD_MODEL] = {"models", UF_MAX_MODELS},
    [UF_RECORD_PIPELINE] = {"pipelines", UF_MAX_PIPELINES},
    [UF_RECORD_REMARK] = {"remarks", UF_MAX_REMARKS},
};

void uf_quota_add(uf_quota *quota, uf_codec *codec, uf_record_type type, size_t size)
{
    quota->bytes += size;
    if (++quota->counts[type] > declarations[type].limit)
        uf_codec_fail(codec, "the limit on %s is %u, and it has more", declarations[type].plural,
                      declarations[type].limit);
    if (quota->bytes > UF_MAX_DECLARED_BYTES)
        uf_codec_fail(codec, "the limit on bytes of declarations is %d, and it has more",
                      UF_MAX_DECLARED_BYTES);
}

#define ADD(array, type, code)                                                                     \
    do {                                                                                           \
        type item = {0};                                                                           \
        code(codec, &item);                                                                        \
        arrput(array, item);                                                                       \
    } while (0)

void uf_declared_add(uf_declared *declared, uf_codec *codec, uint64_t type)
{
    if (type < UF_RECORD_HEADER || type > UF_RECORD_REMARK) {
        uf_record_skip(codec, type);
        return;
    }
    uf_quota_add(&declared->quota, codec, type, (size_t)(codec->end - codec->at));
    uf_catalog *catalog = &declared->catalog;
    if (type == UF_RECORD_HEADER)
        uf_code_header(codec, &catalog->header, &catalog->format_version);
    else if (type == UF_RECORD_BUILD)
        uf_code_build(codec, &catalog->build);
    else if (type == UF_RECORD_DEVICE)
        ADD(declared->devices, uf_device, uf_code_device);
    else if (type == UF_RECORD_BACKEND)
        ADD(declared->backends, uf_backend, uf_code_backend);
    else if (type == UF_RECORD_BUFFER)
        ADD(declared->buffers, uf_buffer, uf_code_buffer);
    else if (type == UF_RECORD_MODEL)
        ADD(declared->models, uf_model, uf_code_model);
    else if (type == UF_RECORD_PIPELINE)
        ADD(declared->pipelines, uf_pipeline, uf_code_pipeline);
    else
        arrput(declared->remarks, uf_code_text(codec, NULL, UF_MAX_TEXT));
}

void uf_declared_set_usage(uf_declared *declared, uf_codec *codec, uint32_t buffer, uf_usage usage)
{
    hmput(declared->usages, buffer, usage);
    uf_codec_require(codec, hmlen(declared->usages) <= arrlen(declared->buffers),
                     "an event refers to a buffer that is not declared");
}

// Every declaration starts with its id.
static int by_id(const void *a, const void *b)
{
    uint32_t one = *(const uint32_t *)a, other = *(const uint32_t *)b;
    return (one > other) - (one < other);
}

static uint32_t sort_by_id(void *items, size_t count, size_t size, uf_codec *codec)
{
    if (count)
        qsort(items, count, size, by_id);
    for (size_t i = 1; i < count; i++)
        uf_codec_require(codec, by_id((char *)items + (i - 1) * size, (char *)items + i * size),
                         "an id is declared twice");
    return (uint32_t)count;
}

static const void *find_by_id(const void *items, uint32_t count, size_t size, uint32_t id)
{
    // Ids mostly count from 1, and this runs for every binding of every command.
    if (id && id <= count && by_id(&id, (const char *)items + (id - 1) * size) == 0)
        return (const char *)items + (id - 1) * size;
    return id && count ? bsearch(&id, items, count, size, by_id) : NULL;
}

#define DEFINE_FIND(name)                                                                          \
    const uf_##name *uf_find_##name(const uf_catalog *catalog, uint32_t id)                        \
    {                                                                                              \
        return find_by_id(catalog->name##s, catalog->name##_count, sizeof(uf_##name), id);         \
    }
DEFINE_FIND(device)
DEFINE_FIND(backend)
DEFINE_FIND(buffer)
DEFINE_FIND(pipeline)
DEFINE_FIND(model)

void uf_require_declared(uf_codec *codec, const char *what, uint32_t id, const void *found)
{
    if (id && !found)
        uf_codec_fail(codec, "it refers to %s %u, which is not declared", what, id);
}

#define PUBLISH(name)                                                                              \
    (catalog->name##s = declared->name##s,                                                         \
     catalog->name##_count =                                                                       \
         sort_by_id(declared->name##s, arrlenu(declared->name##s), sizeof(uf_##name), codec))

void uf_declared_close(uf_declared *declared, uf_codec *codec)
{
    uf_catalog *catalog = &declared->catalog;
    uf_codec_require(codec, declared->quota.counts[UF_RECORD_HEADER], "it has no header");
    if (!catalog->build.name)
        catalog->build = (uf_build){"", "", "", ""};
    PUBLISH(device);
    PUBLISH(backend);
    PUBLISH(buffer);
    PUBLISH(pipeline);
    PUBLISH(model);
    catalog->remarks = declared->remarks;
    catalog->remark_count = (uint32_t)arrlenu(declared->remarks);

    for (uint32_t i = 0; i < catalog->buffer_count; i++) {
        uf_buffer *buffer = &declared->buffers[i];
        ptrdiff_t last = hmgeti(declared->usages, buffer->id);
        if (last >= 0)
            buffer->usage = declared->usages[last].value;
        uf_require_declared(codec, "device", buffer->device,
                            uf_find_device(catalog, buffer->device));
    }
    for (uint32_t i = 0; i < catalog->pipeline_count; i++) {
        uint32_t device = catalog->pipelines[i].device;
        uf_require_declared(codec, "device", device, uf_find_device(catalog, device));
    }
}

void uf_declared_free(uf_declared *declared)
{
    arrfree(declared->devices);
    arrfree(declared->backends);
    arrfree(declared->buffers);
    arrfree(declared->pipelines);
    arrfree(declared->models);
    arrfree(declared->remarks);
    hmfree(declared->usages);
    uf_arena_free(&declared->arena);
    *declared = (uf_declared){0};
}
