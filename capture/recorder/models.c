// Finds the bytes that the program uploads in its GGUF files, so that a trace need not hold them.
#include "capture/recorder/internal.h"
#include "core/base/hash.h"
#include "core/os/self.h"
#include "core/trace/gguf.h"

// How much of a model is resident on our account at one time.
enum { COMPARED_AT_ONCE = 4 << 20 };

typedef struct model {
    const char *path;
    uint64_t stamp;
    uf_gguf *gguf; // NULL if the file is something else, or has been replaced
    uint32_t id;
} model;

static model *models;
static uf_arena paths;
// The program's own mappings. Bytes from there need no comparing.
static const uf_mapped_file *mappings;
static uf_arena mappings_arena;
static bool mappings_current;

// Bytes are stored anyway under --data all, but a late trace still gets them from the file.
static bool wanted(void)
{
    return rec_options.data == UF_DATA_REFS ||
           (rec_options.data == UF_DATA_ALL && (rec_options.first || rec_options.last));
}

static void consider(const char *path)
{
    model found = {0};
    if (!uf_file_stamp(path, &found.stamp))
        return;
    for (size_t i = 0; i < arrlenu(models); i++) {
        if (models[i].stamp == found.stamp)
            return;
        // Its mapping stays, since remembered weights point into it.
        if (strcmp(models[i].path, path) == 0)
            models[i].gguf = NULL;
    }
    uf_error ignored;
    found.path = uf_arena_text(&paths, path);
    found.gguf = uf_gguf_open(path, &ignored);
    if (found.gguf) {
        rec_object *object = rec_object_new(REC_MODEL);
        object->model = (uf_model){object->id, found.path, uf_gguf_mapping(found.gguf).size};
        found.id = object->id;
    }
    arrput(models, found);
}

void rec_look_for_models(void)
{
    if (!wanted())
        return;
    uf_arena arena = {0};
    for (const char *const *path = uf_self_open_files(&arena, "GGUF"); *path; path++)
        consider(*path);
    uf_arena_free(&arena);
    mappings_current = false;
}

// A program may open or map its model only after it has allocated the buffers for it.
static void refresh_mappings(void)
{
    rec_look_for_models();
    uf_arena_free(&mappings_arena);
    mappings = uf_self_mapped_files(&mappings_arena);
    for (const uf_mapped_file *mapping = mappings; mapping->path; mapping++)
        consider(mapping->path);
    mappings_current = true;
}

static bool is_mapped(const model *file, uint64_t at, const void *bytes, uint64_t size)
{
    uintptr_t address = (uintptr_t)bytes;
    for (const uf_mapped_file *mapping = mappings; mapping->path; mapping++)
        if (address >= mapping->start && address + size <= mapping->end)
            return mapping->offset + (address - mapping->start) == at &&
                   strcmp(mapping->path, file->path) == 0;
    return false;
}

static bool same_bytes(const uint8_t *ours, const uint8_t *theirs, uint64_t size)
{
    bool same = true;
    for (uint64_t at = 0; same && at < size; at += COMPARED_AT_ONCE) {
        size_t part = UF_MIN(size - at, COMPARED_AT_ONCE);
        same = memcmp(ours + at, theirs + at, part) == 0;
        uf_release_pages(ours + at, part);
    }
    return same;
}

static uf_data as_recorded(uf_data data)
{
    return rec_options.data == UF_DATA_ALL ? (uf_data){.kind = UF_BYTES_STORED, .bytes = data.bytes}
                                           : data;
}

bool rec_find_weights(uf_event *event, uint64_t offset, const void *bytes)
{
    rec_buffer *buffer = rec_buffer_find(event->range.buffer);
    if (!wanted() || !buffer || buffer->info.usage == UF_USAGE_COMPUTE || !event->name)
        return false;
    if (!mappings_current)
        refresh_mappings();
    uint64_t size = event->range.size, start;
    for (size_t i = arrlenu(models); i-- > 0;) {
        if (!models[i].gguf || !uf_gguf_find(models[i].gguf, event->name, &start))
            continue;
        uf_mapping file = uf_gguf_mapping(models[i].gguf);
        uint64_t at = start + offset;
        if (!uf_range_holds((uf_range){0, 0, file.size}, (uf_range){0, at, size}) ||
            !(is_mapped(&models[i], at, bytes, size) || same_bytes(file.data + at, bytes, size)))
            continue;
        uf_data data = {.kind = UF_BYTES_MODEL,
                        .bytes = file.data + at,
                        .model = models[i].id,
                        .model_offset = offset,
                        .hash = uf_hash(bytes, size)};
        rec_forget_weights(buffer, event->range);
        arrput(buffer->weights, ((rec_weights){event->range.offset, size, data}));
        data.bytes = bytes;
        event->data = as_recorded(data);
        return true;
    }
    return false;
}

void rec_forget_weights(rec_buffer *buffer, uf_range range)
{
    for (size_t i = arrlenu(buffer->weights); i-- > 0;) {
        const rec_weights *old = &buffer->weights[i];
        if (old->offset < range.offset + range.size && range.offset < old->offset + old->size)
            arrdel(buffer->weights, i);
    }
}

static uf_range range_of(uint32_t buffer, const rec_weights *weights)
{
    return (uf_range){buffer, weights->offset, weights->size};
}

bool rec_recall_weights(rec_sink *sink, const uf_event *event)
{
    uf_range range = event->range;
    const rec_buffer *buffer = rec_buffer_find(range.buffer);
    uint64_t known = 0;
    for (size_t i = 0; buffer && i < arrlenu(buffer->weights); i++)
        if (uf_range_holds(range, range_of(range.buffer, &buffer->weights[i])))
            known += buffer->weights[i].size;
    if (!buffer || known < range.size)
        return false;
    for (size_t i = 0; i < arrlenu(buffer->weights); i++) {
        uf_event part = *event;
        part.range = range_of(range.buffer, &buffer->weights[i]);
        if (!uf_range_holds(range, part.range))
            continue;
        part.data = as_recorded(buffer->weights[i].data);
        rec_emit_to(sink, &part, (uf_blob){0});
        if (part.data.kind == UF_BYTES_STORED)
            uf_release_pages(part.data.bytes, part.range.size);
    }
    rec_spans_add(&rec_contents_of(sink, range.buffer)->covered, range.offset, range.size);
    return true;
}
