// Finds the bytes that the program uploads in its GGUF files, so that a trace need not hold them.
#include "capture/recorder/internal.h"
#include "core/base/hash.h"
#include "core/os/self.h"
#include "core/trace/gguf.h"

#include <stdatomic.h>

// How much of a model is resident on our account at one time.
enum { COMPARED_AT_ONCE = 4 << 20 };
// One thread hashes about as fast as a program uploads. A long write is recorded in pieces, which
// are hashed side by side.
enum { MAX_PIECES = 4, MIN_PIECE = 1 << 20 };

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

typedef struct examination {
    const uint8_t *bytes, *in_file;
    bool mapped;
    uint64_t size, piece_size;
    uint64_t hashes[MAX_PIECES];
    atomic_bool differs;
} examination;

static void examine(void *context, size_t first, size_t end)
{
    examination *exam = context;
    for (size_t i = first; i < end; i++) {
        uint64_t at = i * exam->piece_size, size = UF_MIN(exam->size - at, exam->piece_size);
        if (exam->mapped || same_bytes(exam->in_file + at, exam->bytes + at, size))
            exam->hashes[i] = uf_hash(exam->bytes + at, size);
        else
            exam->differs = true;
    }
}

static bool match(const model *file, rec_buffer *buffer, const uf_event *event, uint64_t offset,
                  const void *bytes)
{
    uint64_t size = event->range.size, start;
    if (!file->gguf || !uf_gguf_find(file->gguf, event->name, &start))
        return false;
    uf_mapping whole = uf_gguf_mapping(file->gguf);
    if (!uf_range_holds((uf_range){0, 0, whole.size}, (uf_range){0, start + offset, size}))
        return false;
    // Whole blocks of the type, and whole words for the sake of Vulkan's copies.
    uint64_t unit = 4 * (uint64_t)UF_MAX(event->type.size, 1);
    uint64_t piece_size = (UF_MAX(size / MAX_PIECES, MIN_PIECE) / unit + 1) * unit;
    examination exam = {.bytes = bytes,
                        .in_file = whole.data + start + offset,
                        .mapped = is_mapped(file, start + offset, bytes, size),
                        .size = size,
                        .piece_size = piece_size};
    uf_parallel_for((size + piece_size - 1) / piece_size, examine, &exam);
    if (exam.differs)
        return false;
    rec_forget_weights(buffer, event->range);
    for (uint64_t at = 0; at < size; at += piece_size) {
        uf_data data = {.kind = UF_BYTES_MODEL,
                        .bytes = exam.in_file + at,
                        .model = file->id,
                        .model_offset = offset + at,
                        .hash = exam.hashes[at / piece_size]};
        rec_weights piece = {event->range.offset + at, UF_MIN(size - at, piece_size), data};
        arrput(buffer->weights, piece);
    }
    return true;
}

bool rec_find_weights(const uf_event *event, uint64_t offset, const void *bytes)
{
    rec_buffer *buffer = rec_buffer_find(event->range.buffer);
    if (!wanted() || !bytes || !buffer || buffer->info.usage == UF_USAGE_COMPUTE || !event->name)
        return false;
    if (!mappings_current)
        refresh_mappings();
    for (size_t i = arrlenu(models); i-- > 0;)
        if (match(&models[i], buffer, event, offset, bytes))
            return true;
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

bool rec_write_known_weights(rec_sink *sink, const uf_event *event)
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
        part.kind = UF_EVENT_WRITE;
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
