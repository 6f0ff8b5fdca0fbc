#include "core/memory/models.h"

#include "core/base/containers.h"
#include "core/base/hash.h"

#include <string.h>

enum { USUAL_MODELS = 8, MAX_MODELS = 64 };

// Covers all that a model is built from. The numbers of submissions count only through
// uf_transfer.done, which no check reads.
static uint64_t model_key(const uf_step *step)
{
    uint64_t key = uf_step_key(step);
    for (const uf_event *e = step->events; e < step->events + step->event_count; e++) {
        uint64_t words[] = {e->kind,         e->backend,
                            e->queue,        e->async,
                            e->direct,       e->scheduled,
                            e->failed,       e->range.size,
                            e->range.buffer, e->range.offset,
                            e->other.buffer, e->other.offset,
                            e->other.size,   e->name ? uf_hash(e->name, strlen(e->name)) : 0};
        key = uf_hash_more(key, words, sizeof words);
    }
    return key;
}

// An untrusted trace can forge a hash, so whatever serves as an index is compared as well.
static bool same_indices(const uf_step *a, const uf_step *b)
{
    if (a->event_count != b->event_count || a->command_count != b->command_count)
        return false;
    for (int32_t i = 0; i < a->event_count; i++) {
        const uf_event *x = &a->events[i], *y = &b->events[i];
        if (x->kind != y->kind || x->first != y->first || x->count != y->count ||
            x->range.size != y->range.size)
            return false;
    }
    return true;
}

static const uf_step *copy_step(uf_arena *arena, const uf_step *step)
{
    uf_step *copy = UF_NEW(arena, uf_step, 1);
    *copy = (uf_step){.number = step->number,
                      .graph = uf_graph_copy(arena, step->graph),
                      .event_count = step->event_count,
                      .command_count = step->command_count,
                      .finished = step->finished};
    copy->events = uf_arena_copy(arena, step->events, (size_t)step->event_count * sizeof(uf_event));
    for (uf_event *e = copy->events; e < copy->events + copy->event_count; e++) {
        e->name = uf_arena_text(arena, e->name ? e->name : "");
        e->type.name = "";
        e->data = (uf_data){0};
        e->after_count = e->sample_count = e->top_count = 0;
    }
    copy->commands =
        uf_arena_copy(arena, step->commands, (size_t)step->command_count * sizeof(uf_command));
    for (uf_command *c = copy->commands; c < copy->commands + copy->command_count; c++) {
        c->ranges = uf_arena_copy(arena, c->ranges, c->range_count * sizeof(uf_range));
        c->push = uf_arena_copy(arena, c->push, c->push_size);
        c->addresses = uf_arena_copy(arena, c->addresses, c->address_count * sizeof(uf_address));
    }
    return copy;
}

static void make_room(uf_models *models, uf_in_flight *in_flight)
{
    while (arrlen(models->kept) >= USUAL_MODELS) {
        ptrdiff_t oldest = 0;
        for (ptrdiff_t i = 1; i < arrlen(models->kept); i++)
            if (models->kept[i].last_graph < models->kept[oldest].last_graph)
                oldest = i;
        if (models->kept[oldest].last_graph >= uf_in_flight_oldest(in_flight)) {
            if (arrlen(models->kept) < MAX_MODELS)
                return;
            uf_in_flight_forget(in_flight);
            models->forgot = true;
        }
        uf_arena_free(&models->kept[oldest].arena);
        arrdelswap(models->kept, oldest);
    }
}

uf_kept_model *uf_models_get(uf_models *models, const uf_catalog *catalog, const uf_step *step,
                             uf_in_flight *in_flight)
{
    uint64_t key = step->graph->hash ? model_key(step) : 0;
    for (ptrdiff_t i = 0; key && i < arrlen(models->kept); i++) {
        uf_kept_model *model = &models->kept[i];
        if (model->key == key && same_indices(model->memory->step, step)) {
            model->last_graph = UF_MAX(model->last_graph, step->number);
            return model;
        }
    }
    make_room(models, in_flight);
    uf_kept_model model = {.key = key, .last_graph = step->number};
    model.memory = uf_memory_build(&model.arena, catalog, copy_step(&model.arena, step));
    arrput(models->kept, model);
    return &arrlast(models->kept);
}

void uf_models_free(uf_models *models)
{
    for (ptrdiff_t i = 0; i < arrlen(models->kept); i++)
        uf_arena_free(&models->kept[i].arena);
    arrfree(models->kept);
}
