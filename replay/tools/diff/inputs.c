#include "replay/tools/diff/inputs.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/graph/compare.h"
#include "core/graph/values.h"
#include "replay/tools/diff/outputs.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct write_pair {
    uf_input_comparison *comparison;
    uf_diff *diff;
    uint64_t graph;
    const uf_event *writes[2];
    const uint8_t *bytes[2]; // NULL for a write of a model's bytes
    uf_arena arena;
} write_pair;

typedef struct keyed_write {
    uint64_t key;
    const uf_event *value;
} keyed_write;

// A map of the step's named writes, by their name and how often that has come before.
static keyed_write *list_writes(const uf_step *step, bool same_program)
{
    keyed_write *writes = NULL;
    struct {
        uint64_t key, value;
    } *seen = NULL;
    for (const uf_event *event = step->events; event < step->events + step->event_count; event++) {
        // ggml numbers the tensors without a name, and in another graph a number means another one.
        if (event->kind != UF_EVENT_WRITE || event->data.kind == UF_BYTES_ABSENT || !*event->name ||
            (!same_program && uf_starts_with(event->name, "leaf_")))
            continue;
        uint64_t name = uf_hash(event->name, strlen(event->name)), times = hmget(seen, name);
        hmput(seen, name, times + 1);
        hmput(writes, name + times, event);
    }
    hmfree(seen);
    return writes;
}

static bool load(write_pair *p, int side, uf_error *error)
{
    const uf_event *write = p->writes[side];
    if (write->data.kind == UF_BYTES_FILL)
        p->bytes[side] = memset(uf_arena_alloc(&p->arena, 1, write->range.size), write->data.fill,
                                write->range.size);
    else if (write->data.kind == UF_BYTES_STORED)
        return (p->bytes[side] = uf_bytes_get(p->comparison->bytes[side], write, error));
    return true;
}

static uint64_t hash_of(const write_pair *p, int side)
{
    return p->bytes[side] ? uf_hash(p->bytes[side], p->writes[side]->range.size)
                          : p->writes[side]->data.hash;
}

static bool is_integer(uf_type type)
{
    return type.id == UF_TYPE_I32 || type.id == UF_TYPE_I64;
}

// In words, or NULL for what rounding explains: a program may feed one graph's output to the next.
static const char *describe_values(write_pair *p)
{
    uf_type type = p->writes[0]->type;
    if (!p->bytes[0] || !p->bytes[1] || type.id == UF_TYPE_UNKNOWN || type.block > 1)
        return "holds other values";
    uint64_t count = p->writes[0]->range.size / type.size;
    uf_tensor flat = uf_tensor_make(UF_OP_NONE, type.id, (int64_t)count, 1, 1, 1);
    uf_difference d = uf_compare(&flat, p->bytes[0], p->bytes[1], NULL, (uf_tolerance){0});
    uf_difference reverse = uf_compare(&flat, p->bytes[1], p->bytes[0], NULL, (uf_tolerance){0});
    if (!d.wrong && !reverse.wrong)
        return NULL;
    if (!is_integer(type) && fmax(d.nmse, reverse.nmse) <= UF_ROUNDING_NMSE)
        return NULL;
    uint64_t at = d.wrong ? d.first_wrong : reverse.first_wrong;
    double values[2];
    for (int side = 0; side < 2; side++)
        uf_decode(type.id, p->bytes[side] + at * type.size, 1, &values[side]);
    p->comparison->token_count = is_integer(type) ? count : 0;
    return uf_arena_printf(&p->arena, "has %.9g in A and %.9g in B at index %" PRIu64, values[0],
                           values[1], at);
}

// Sets `how` if the writes are known to differ.
static bool compare_writes(write_pair *p, bool weights, const char **how, uf_error *error)
{
    const uf_event *a = p->writes[0], *b = p->writes[1];
    if (strcmp(a->type.name, b->type.name) != 0) {
        if (weights)
            *how = uf_arena_printf(&p->arena, "is %s in A and %s in B", a->type.name, b->type.name);
        return true;
    }
    // Masks are padded to suit the backend, and weights uploaded in pieces that suit it.
    if (a->range.size != b->range.size || a->data.model_offset != b->data.model_offset) {
        if (!weights && is_integer(a->type))
            *how = uf_arena_printf(&p->arena, "has %" PRIu64 " elements in A and %" PRIu64 " in B",
                                   a->range.size / a->type.size, b->range.size / b->type.size);
        return true;
    }
    if (a->data.kind != UF_BYTES_STORED && b->data.kind != UF_BYTES_STORED) {
        if (a->data.kind == b->data.kind &&
            (a->data.fill != b->data.fill || a->data.hash != b->data.hash))
            *how = "holds other values";
        return true;
    }
    // The stored side first: the other's size is only a claim.
    int stored = a->data.kind != UF_BYTES_STORED;
    if (!load(p, stored, error) || !load(p, !stored, error))
        return false;
    if (hash_of(p, 0) != hash_of(p, 1))
        *how = weights ? "holds other values" : describe_values(p);
    return true;
}

static bool are_weights(const uf_step_pairs *pairs, int side, const uf_event *write)
{
    return write->data.kind == UF_BYTES_MODEL ||
           uf_find_buffer(uf_trace_catalog(pairs->traces[side]), write->range.buffer)->usage ==
               UF_USAGE_WEIGHTS;
}

// A program leaves the inputs of skipped nodes unset, so they hold whatever was there. Addresses
// are reused, so this goes by the name, which the scheduler's copy of an input has within its own.
static bool is_unset(const uf_graph *graph, const uf_event *write)
{
    for (const uf_tensor *node = graph->tensors; node < graph->tensors + graph->node_count; node++)
        for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
            if (node->src[slot] != UF_NO_TENSOR && uf_does_work(node) &&
                strstr(graph->tensors[uf_owner(graph, node->src[slot])].name, write->name))
                return false;
    return write->direct;
}

static void keep(write_pair *p, bool weights, const char *how)
{
    uf_input_comparison *c = p->comparison;
    if (weights && c->weights++)
        return;
    const char *text = uf_arena_printf(&p->diff->report.arena, "'%s' %s", p->writes[0]->name, how);
    if (weights)
        c->first_weight = text;
    else
        p->diff->input = (uf_parting){text, p->graph, 0};
}

bool uf_compare_inputs(uf_input_comparison *c, const uf_step_pairs *pairs, uf_error *error)
{
    if (pairs->diff->input.text)
        return true;
    keyed_write *a = list_writes(&pairs->steps[0], pairs->same_program);
    keyed_write *b = list_writes(&pairs->steps[1], pairs->same_program);
    bool ok = true;
    for (size_t i = 0; ok && i < hmlenu(a); i++) {
        write_pair p = {c, pairs->diff, pairs->steps[0].number,
                        .writes = {a[i].value, hmget(b, a[i].key)}};
        bool weights = are_weights(pairs, 0, p.writes[0]);
        const char *how = NULL;
        if (p.writes[1] && (weights || !pairs->diff->input.text))
            ok = compare_writes(&p, weights, &how, error);
        if (how && (weights || !is_unset(pairs->steps[0].graph, p.writes[0])))
            keep(&p, weights, how);
        uf_arena_free(&p.arena);
    }
    hmfree(a);
    hmfree(b);
    return ok;
}
