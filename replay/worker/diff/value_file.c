#include "replay/worker/diff/value_file.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/os/file.h"

#include <errno.h>
#include <string.h>
#include <zstd.h>

// Floats hardly compress, so only runs of equal bytes are worth looking for.
enum { FAST_LEVEL = -20 };

// Where a value's zstd frame lies. A new frame follows its record.
typedef struct record {
    uint64_t at, packed;
} record;

struct uf_value_file {
    const char *path;
    uint64_t position;
    uf_mapping mapping;
    FILE *out;
    struct {
        uint64_t key;
        record value;
    } * stored;
};

static bool cannot_write(const uf_value_file *file, uf_error *error)
{
    return uf_fail(error, UF_CANNOT_RUN,
                   "cannot keep the values of the nodes in %s: %s; TMPDIR chooses another folder",
                   file->path, strerror(errno));
}

uf_value_file *uf_value_file_open(const char *path, bool reading, uf_error *error)
{
    uf_value_file *file = uf_alloc(1, sizeof *file);
    file->path = path;
    if (reading ? uf_map_file(path, &file->mapping, error)
                : (file->out = fopen(path, "wb")) || cannot_write(file, error))
        return file;
    free(file);
    return NULL;
}

void uf_value_file_close(uf_value_file *file)
{
    if (!file)
        return;
    if (file->out)
        fclose(file->out);
    uf_unmap_file(&file->mapping);
    hmfree(file->stored);
    free(file);
}

bool uf_value_file_put(uf_value_file *file, const void *bytes, uint64_t size, uf_error *error)
{
    uint64_t hash = uf_hash(bytes, size), packed = 0;
    void *frame = NULL;
    file->position += sizeof(record);
    if (hmgeti(file->stored, hash) < 0) {
        frame = uf_realloc(NULL, ZSTD_compressBound(size));
        packed = ZSTD_compress(frame, ZSTD_compressBound(size), bytes, size, FAST_LEVEL);
        hmput(file->stored, hash, ((record){file->position, packed}));
        file->position += packed;
    }
    record place = hmget(file->stored, hash);
    bool ok = !ZSTD_isError(packed) && fwrite(&place, sizeof place, 1, file->out) &&
              (!frame || fwrite(frame, packed, 1, file->out)) && fflush(file->out) == 0;
    free(frame);
    return ok || cannot_write(file, error);
}

uint8_t *uf_value_file_next(uf_arena *arena, uf_value_file *file, uint64_t size, uf_error *error)
{
    const uf_mapping *all = &file->mapping;
    record place = {0};
    if (file->position + sizeof place <= all->size)
        memcpy(&place, all->data + file->position, sizeof place);
    file->position += sizeof place;
    file->position += place.at == file->position ? place.packed : 0;
    uint8_t *bytes = uf_arena_alloc(arena, 1, size);
    if (place.packed && place.at + place.packed <= all->size &&
        ZSTD_decompress(bytes, size, all->data + place.at, place.packed) == size) {
        uf_release_pages(all->data + place.at, place.packed);
        return bytes;
    }
    uf_error_set(error, UF_CANNOT_RUN, "%s lacks a value of the other side", file->path);
    return NULL;
}
