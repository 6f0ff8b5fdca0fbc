// The devices, backends, buffers and pipelines that exist in the process.
#include "capture/recorder/internal.h"
#include "core/base/hash.h"
#include "core/os/thunk.h"

static rec_table objects;
static uint32_t last_id[REC_KINDS];
static rec_buffer **host_buffers; // oldest first
static uint64_t buffers_freed;
static const char **observed;
static uf_build engine;
static uf_arena engine_arena;

static const void *key_of(rec_kind kind, uint32_t id)
{
    return (uf_word){.number = (uint64_t)id * REC_KINDS + kind}.pointer;
}

rec_object *rec_object_new(rec_kind kind)
{
    if (last_id[kind] == UINT32_MAX)
        rec_stop("the program has made more objects than a trace can number");
    uint32_t id = ++last_id[kind];
    rec_object *object = rec_table_take(&objects, key_of(kind, id), sizeof *object);
    *object = (rec_object){.entry = object->entry, .kind = kind, .id = id};
    return object;
}

rec_object *rec_object_find(rec_kind kind, uint32_t id)
{
    return rec_table_find(&objects, key_of(kind, id));
}

rec_buffer *rec_buffer_find(uint32_t id)
{
    rec_object *object = rec_object_find(REC_BUFFER, id);
    return object ? &object->buffer : NULL;
}

bool rec_buffer_exists(uint32_t id)
{
    return rec_buffer_find(id) != NULL;
}

// Objects are many and small, so an arena each would be mostly empty.
static void *keep(rec_object *object, const void *data, size_t size)
{
    void *copy = uf_alloc(1, size);
    arrput(object->owned, copy);
    return size ? memcpy(copy, data, size) : copy;
}

static const char *keep_text(rec_object *object, const char *text)
{
    return text && *text ? keep(object, text, strlen(text) + 1) : "";
}

void rec_declaration_clear(rec_declaration *declaration)
{
    rec_spans_free(&declaration->contents.covered);
    hmfree(declaration->contents.seen);
    *declaration = (rec_declaration){0};
}

static void object_free(rec_kind kind, uint32_t id)
{
    rec_object *object = rec_object_find(kind, id);
    if (!object)
        return;
    for (int i = 0; i < REC_SINKS; i++)
        rec_declaration_clear(&object->declarations[i]);
    for (size_t i = 0; i < arrlenu(object->owned); i++)
        free(object->owned[i]);
    arrfree(object->owned);
    rec_table_drop(object);
}

void rec_engine(const uf_build *build)
{
    if (engine.name)
        return;
    engine = (uf_build){
        uf_arena_text(&engine_arena, build->name), uf_arena_text(&engine_arena, build->version),
        uf_arena_text(&engine_arena, build->commit), uf_arena_text(&engine_arena, build->library)};
    rec_set_status(UF_STATUS_ENGINE);
}

const uf_build *rec_build(void)
{
    return engine.name ? &engine : NULL;
}

uint32_t rec_device_new(const uf_device *device)
{
    rec_object *object = rec_object_new(REC_DEVICE);
    const char **extensions =
        keep(object, device->extensions, device->extension_count * sizeof *extensions);
    uf_feature_block *features =
        keep(object, device->features, device->feature_count * sizeof *features);
    for (uint32_t i = 0; i < device->extension_count; i++)
        extensions[i] = keep_text(object, extensions[i]);
    for (uint32_t i = 0; i < device->feature_count; i++)
        features[i].values = keep(object, features[i].values, features[i].count * sizeof(uint32_t));
    object->device = *device;
    object->device.name = keep_text(object, device->name);
    object->device.driver = keep_text(object, device->driver);
    object->device.extensions = extensions;
    object->device.features = features;
    return object->device.id = object->id;
}

void rec_observe(const char *registry)
{
    if (!rec_observes(registry))
        arrput(observed, registry);
}

bool rec_observes(const char *registry)
{
    for (size_t i = 0; i < arrlenu(observed); i++)
        if (strcmp(observed[i], registry) == 0)
            return true;
    return false;
}

uint32_t rec_queue_new(void)
{
    static uint32_t count;
    return ++count;
}

uint32_t rec_backend_new(const uf_backend *backend)
{
    rec_object *object = rec_object_new(REC_BACKEND);
    object->backend = *backend;
    object->backend.name = keep_text(object, backend->name);
    object->backend.registry = keep_text(object, backend->registry);
    object->backend.description = keep_text(object, backend->description);
    return object->backend.id = object->id;
}

const uf_backend *rec_backend_find(uint32_t id)
{
    const rec_object *object = rec_object_find(REC_BACKEND, id);
    return object ? &object->backend : NULL;
}

void rec_backend_free(uint32_t id)
{
    rec_drop_reads(NULL, 0, id);
    object_free(REC_BACKEND, id);
}

uint32_t rec_pipeline_new(const uf_pipeline *pipeline, const void *code, size_t size)
{
    rec_object *object = rec_object_new(REC_PIPELINE);
    object->pipeline = *pipeline;
    object->pipeline.name = "";
    object->pipeline.entry = keep_text(object, pipeline->entry);
    object->pipeline.constants =
        keep(object, pipeline->constants, pipeline->constant_count * sizeof(uf_constant));
    object->pipeline.code_hash = uf_hash(code, size);
    object->code_size = rec_options.no_shaders ? 0 : size;
    object->code = keep(object, code, object->code_size);
    return object->pipeline.id = object->id;
}

void rec_pipeline_name(uint32_t id, const char *name)
{
    rec_object *object = rec_object_find(REC_PIPELINE, id);
    if (object)
        object->pipeline.name = keep_text(object, name);
}

void rec_pipeline_free(uint32_t id)
{
    object_free(REC_PIPELINE, id);
}

uint32_t rec_scratch_new(uint32_t device, uint64_t size)
{
    rec_object *object = rec_object_new(REC_BUFFER);
    object->buffer.info = (uf_buffer){.id = object->id,
                                      .size = size,
                                      .alignment = 1,
                                      .type = "",
                                      .device_name = "",
                                      .device = device,
                                      .scratch = true};
    return object->id;
}

// A buffer that a trace has declared as scratch has to stay scratch.
static rec_object *claimable(uint32_t scratch, uint64_t size)
{
    rec_object *object = rec_object_find(REC_BUFFER, scratch);
    if (!object || !object->buffer.info.scratch || object->buffer.info.size < size)
        return NULL;
    for (int i = 0; i < REC_SINKS && rec_sinks[i]; i++)
        if (rec_is_declared(rec_sinks[i], REC_BUFFER, scratch))
            return NULL;
    return object;
}

static rec_buffer *make_buffer(const uf_buffer *info, uint32_t scratch, const void *memory)
{
    rec_object *object = claimable(scratch, info->size);
    object = object ? object : rec_object_new(REC_BUFFER);
    rec_buffer *buffer = &object->buffer;
    buffer->info = (uf_buffer){.id = object->id,
                               .size = UF_MAX(info->size, buffer->info.size),
                               .alignment = UF_MAX(info->alignment, 1),
                               .type = keep_text(object, info->type),
                               .device_name = keep_text(object, info->device_name),
                               .device = buffer->info.device,
                               .host = memory != NULL,
                               .usage = info->usage};
    buffer->memory = memory;
    if (memory)
        arrput(host_buffers, buffer);
    return buffer;
}

static void free_host_buffers(const void *memory, uint64_t size, bool only_adopted)
{
    uf_range wanted = {0, (uintptr_t)memory, size};
    for (size_t i = arrlenu(host_buffers); i-- > 0;) {
        const rec_buffer *old = host_buffers[i];
        if ((old->adopted || !only_adopted) &&
            uf_ranges_meet(wanted, (uf_range){0, (uintptr_t)old->memory, old->info.size}))
            rec_buffer_free(old->info.id);
    }
}

uint32_t rec_buffer_new(const uf_buffer *buffer, uint32_t scratch, const void *memory,
                        rec_origin origin)
{
    rec_start_early();
    rec_look_for_models();
    // A buffer whose end was not seen has gone if its memory is handed out again.
    if (memory && origin == REC_ALLOCATED)
        free_host_buffers(memory, buffer->size, false);
    const uf_buffer *made = &make_buffer(buffer, scratch, memory)->info;
    REC_EACH_SINK(sink) {
        rec_contents *contents = rec_contents_of(sink, made->id);
        if (origin == REC_ALLOCATED && !memory)
            rec_spans_add(&contents->covered, 0, made->size);
    }
    return made->id;
}

// Traces take changes to a buffer that they know from any thread.
static void tell_sinks(uf_event event)
{
    for (int i = 0; i < REC_SINKS && rec_sinks[i]; i++)
        if (rec_is_declared(rec_sinks[i], REC_BUFFER, event.range.buffer))
            rec_emit_to(rec_sinks[i], &event, (uf_blob){0});
}

void rec_buffer_usage(uint32_t id, uf_usage usage)
{
    rec_buffer *buffer = rec_buffer_find(id);
    if (!buffer || buffer->info.usage == usage)
        return;
    buffer->info.usage = usage;
    tell_sinks((uf_event){.kind = UF_EVENT_USAGE, .range.buffer = id, .usage = usage});
}

void rec_buffer_on_free(uint32_t id, void (*callback)(void))
{
    rec_buffer_find(id)->on_free = callback;
}

void rec_buffer_free(uint32_t id)
{
    rec_buffer *buffer = rec_buffer_find(id);
    if (!buffer)
        return;
    if (buffer->on_free)
        buffer->on_free();
    tell_sinks((uf_event){.kind = UF_EVENT_FREE, .range.buffer = id});
    if (buffer->memory)
        rec_drop_reads(buffer->memory, buffer->info.size, 0);
    for (size_t i = arrlenu(host_buffers); i-- > 0;)
        if (host_buffers[i] == buffer)
            arrdel(host_buffers, i);
    buffers_freed += !buffer->info.scratch;
    rec_spans_free(&buffer->computed);
    arrfree(buffer->weights);
    object_free(REC_BUFFER, id);
}

uint64_t rec_buffers_freed(void)
{
    return buffers_freed;
}

uf_range rec_locate(const void *memory, uint64_t size)
{
    for (size_t i = arrlenu(host_buffers); i-- > 0;) {
        const rec_buffer *buffer = host_buffers[i];
        uf_range range = {buffer->info.id, (uintptr_t)memory - (uintptr_t)buffer->memory, size};
        if (uf_range_holds((uf_range){range.buffer, 0, buffer->info.size}, range))
            return range;
    }
    return (uf_range){0};
}

uf_range rec_adopt(const void *memory, uint64_t size)
{
    uf_range range = rec_locate(memory, size);
    if (range.buffer)
        return range;
    // Nothing tells us when such memory goes, except that another tensor turns up in it.
    free_host_buffers(memory, size, true);
    uf_buffer info = {.size = size, .alignment = 16, .type = "CPU", .device_name = "CPU"};
    rec_buffer *buffer = make_buffer(&info, 0, memory);
    buffer->adopted = true;
    return (uf_range){buffer->info.id, 0, size};
}
