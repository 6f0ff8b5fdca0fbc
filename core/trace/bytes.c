#include "core/trace/bytes.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/os/system.h"
#include "core/trace/gguf.h"

#include <string.h>

// A file that may hold a model's weights. Whether it does is decided write by write, by hash.
typedef struct candidate {
    const char *path;
    uf_gguf *gguf;
} candidate;

// Looking further would read a model that is larger than the memory from disk twice.
enum { BYTES_AHEAD = 1 << 30, WRITES_AHEAD = 256 };

typedef struct hashed {
    uf_mapping part;
    uint64_t hash;
} hashed;

struct uf_bytes {
    uf_arena arena;
    uf_trace *trace;
    const char *given;
    candidate *opened;      // every file that was tried
    candidate **candidates; // for each model of the catalog, once it is needed
    uint8_t *stored;
    uf_mapping mapped; // the part of a model that the caller has now
    hashed *ahead;
};

uf_bytes *uf_bytes_open(uf_trace *trace, const char *model)
{
    uf_bytes *bytes = uf_alloc(1, sizeof *bytes);
    bytes->trace = trace;
    bytes->given = model && *model ? uf_arena_text(&bytes->arena, model) : NULL;
    bytes->candidates = UF_NEW(&bytes->arena, candidate *, uf_trace_catalog(trace)->model_count);
    return bytes;
}

void uf_bytes_close(uf_bytes *bytes)
{
    if (!bytes)
        return;
    for (uint32_t i = 0; i < uf_trace_catalog(bytes->trace)->model_count; i++)
        arrfree(bytes->candidates[i]);
    for (ptrdiff_t i = 0; i < arrlen(bytes->opened); i++)
        uf_gguf_close(bytes->opened[i].gguf);
    arrfree(bytes->opened);
    arrfree(bytes->stored);
    arrfree(bytes->ahead);
    uf_arena_free(&bytes->arena);
    free(bytes);
}

static bool add_candidate(uf_bytes *bytes, candidate **list, const char *path, uf_error *error)
{
    candidate found = {path, NULL};
    for (ptrdiff_t i = 0; i < arrlen(bytes->opened) && !found.gguf; i++)
        if (uf_same_file(bytes->opened[i].path, path))
            found.gguf = bytes->opened[i].gguf;
    if (!found.gguf) {
        found.gguf = uf_gguf_open(path, error);
        if (!found.gguf)
            return false;
        arrput(bytes->opened, found);
    }
    arrput(*list, found);
    return true;
}

// The "-00002-of-00003.gguf" that ends the name of one part of a split model, or NULL.
static const char *part_suffix(const char *path)
{
    static const char pattern[] = "-00000-of-00000.gguf";
    size_t length = strlen(path), size = sizeof pattern - 1;
    if (length < size)
        return NULL;
    const char *suffix = path + length - size;
    for (size_t i = 0; i < size; i++)
        if (pattern[i] == '0' ? suffix[i] < '0' || suffix[i] > '9' : suffix[i] != pattern[i])
            return NULL;
    return suffix;
}

static const char *in_folder(uf_bytes *bytes, const char *folder, const uf_model *model)
{
    return uf_arena_printf(&bytes->arena, "%s/%s", folder, uf_base_name(model->path));
}

// The file that the user names may be one of several: a part of a split model, or one of two
// models. The others are then looked for beside it.
static bool add_given(uf_bytes *bytes, candidate **list, const uf_model *model, uf_error *error)
{
    uf_error ignored;
    const char *given = bytes->given;
    if (uf_is_dir(given)) {
        add_candidate(bytes, list, in_folder(bytes, given, model), &ignored);
        return true;
    }
    const char *ours = part_suffix(given), *wanted = part_suffix(model->path);
    if (ours && wanted)
        add_candidate(bytes, list,
                      uf_arena_printf(&bytes->arena, "%.*s%s", (int)(ours - given), given, wanted),
                      &ignored);
    if (!add_candidate(bytes, list, given, error))
        return false;
    if (uf_trace_catalog(bytes->trace)->model_count > 1)
        add_candidate(bytes, list, in_folder(bytes, uf_dir_name(&bytes->arena, given), model),
                      &ignored);
    return true;
}

static bool find_candidates(uf_bytes *bytes, candidate **list, const uf_model *model,
                            uf_error *error)
{
    const uf_catalog *catalog = uf_trace_catalog(bytes->trace);
    if (bytes->given && !add_given(bytes, list, model, error)) {
        arrfree(*list);
        return false;
    }
    // If the user has named the only model, no other file may stand in for it.
    if (*list && catalog->model_count == 1)
        return true;
    const char *beside = in_folder(bytes, uf_dir_name(&bytes->arena, catalog->path), model);
    uf_error recorded_path, ignored;
    add_candidate(bytes, list, model->path, &recorded_path);
    add_candidate(bytes, list, beside, &ignored);
    if (*list)
        return true;
    if (uf_is_file(model->path))
        return uf_fail(error, UF_BAD_INPUT,
                       "%s; name the recorded model with --model, or use --random-weights",
                       uf_text_clean(&bytes->arena, recorded_path.message));
    return uf_fail(error, UF_BAD_INPUT,
                   "the trace takes its weights from %s (%s), which is missing; say where it is "
                   "with --model, or replay without it with --random-weights",
                   uf_text_clean(&bytes->arena, model->path),
                   uf_text_size(&bytes->arena, model->size));
}

static void release_mapped(uf_bytes *bytes)
{
    if (bytes->mapped.size)
        uf_release_pages(bytes->mapped.data, bytes->mapped.size);
    bytes->mapped = (uf_mapping){0};
}

// Finds the write's bytes, or says what is wrong with its tensor in this file.
static const char *locate(uf_gguf *gguf, const uf_event *write, uf_mapping *part, bool *present)
{
    uint64_t start;
    *present = uf_gguf_find(gguf, write->name, &start);
    if (!*present)
        return "is missing";
    uf_mapping file = uf_gguf_mapping(gguf);
    start += write->data.model_offset;
    if (start > file.size || write->range.size > file.size - start)
        return "is cut short";
    *part = (uf_mapping){file.data + start, write->range.size};
    return NULL;
}

static const hashed *find_hashed(const uf_bytes *bytes, uf_mapping part)
{
    for (size_t i = 0; i < arrlenu(bytes->ahead); i++)
        if (bytes->ahead[i].part.data == part.data && bytes->ahead[i].part.size == part.size)
            return &bytes->ahead[i];
    return NULL;
}

// Points `mapped` at the write's bytes, or says what is wrong with its tensor in this file.
static const char *map_tensor(uf_bytes *bytes, uf_gguf *gguf, const uf_event *write, bool *present)
{
    const char *wrong = locate(gguf, write, &bytes->mapped, present);
    if (wrong)
        return wrong;
    const hashed *known = find_hashed(bytes, bytes->mapped);
    if ((known ? known->hash : uf_hash(bytes->mapped.data, bytes->mapped.size)) == write->data.hash)
        return NULL;
    release_mapped(bytes);
    return "has changed";
}

static bool get_weights(uf_bytes *bytes, const uf_event *write, uf_error *error)
{
    const uf_catalog *catalog = uf_trace_catalog(bytes->trace);
    const uf_model *model = uf_find_model(catalog, write->data.model);
    candidate **list = &bytes->candidates[model - catalog->models];
    if (!*list && !find_candidates(bytes, list, model, error))
        return false;
    // The first file that has the tensor at all is the one to complain about.
    const char *path = "", *problem = "";
    bool seen = false;
    for (ptrdiff_t i = 0; i < arrlen(*list); i++) {
        bool present;
        const char *wrong = map_tensor(bytes, (*list)[i].gguf, write, &present);
        if (!wrong)
            return true;
        if (i == 0 || (present && !seen)) {
            path = (*list)[i].path;
            problem = wrong;
        }
        seen |= present;
    }
    return uf_fail(error, UF_BAD_INPUT,
                   "%s is not the recorded model: tensor %s %s; name the right file with --model, "
                   "or use --random-weights",
                   uf_text_clean(&bytes->arena, path), write->name, problem);
}

const void *uf_bytes_get(uf_bytes *bytes, const uf_event *write, uf_error *error)
{
    release_mapped(bytes);
    const uf_data *data = &write->data;
    if (data->kind == UF_BYTES_MODEL)
        return get_weights(bytes, write, error) ? bytes->mapped.data : NULL;
    if (data->kind != UF_BYTES_STORED) {
        uf_error_set(error, UF_BAD_INPUT,
                     "the trace does not hold the bytes of %s; --random-weights makes them up",
                     write->name && *write->name ? write->name : "a write");
        return NULL;
    }
    if (data->bytes)
        return data->bytes;
    arrsetlen(bytes->stored, data->blob.size + 1);
    return uf_trace_read_blob(bytes->trace, data->blob, bytes->stored, error) ? bytes->stored
                                                                              : NULL;
}

// Where a write's bytes are most likely to be, in the files that are open by now; or nowhere.
static uf_mapping likely_part(const uf_bytes *bytes, const uf_event *write)
{
    uf_mapping part = {0};
    if (write->kind != UF_EVENT_WRITE || write->data.kind != UF_BYTES_MODEL)
        return part;
    const uf_catalog *catalog = uf_trace_catalog(bytes->trace);
    const candidate *list =
        bytes->candidates[uf_find_model(catalog, write->data.model) - catalog->models];
    bool present = false;
    for (ptrdiff_t i = 0; !present && i < arrlen(list); i++)
        locate(list[i].gguf, write, &part, &present);
    return part;
}

static void hash_parts(void *context, size_t first, size_t end)
{
    for (hashed *h = (hashed *)context + first; h < (hashed *)context + end; h++)
        h->hash = uf_hash_once(h->part.data, h->part.size, uf_release_pages);
}

void uf_bytes_look_ahead(uf_bytes *bytes, const uf_event *events, size_t count)
{
    uf_mapping next = likely_part(bytes, events);
    if (!next.size || find_hashed(bytes, next))
        return;
    arrclear(bytes->ahead);
    for (size_t i = 0, total = 0; i < UF_MIN(count, (size_t)WRITES_AHEAD) && total < BYTES_AHEAD;
         i++) {
        uf_mapping part = likely_part(bytes, &events[i]);
        total += part.size;
        if (part.size)
            arrput(bytes->ahead, ((hashed){part, 0}));
    }
    uf_parallel_for(arrlenu(bytes->ahead), hash_parts, bytes->ahead);
}
