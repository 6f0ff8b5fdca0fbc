#include "replay/worker/compare/node_runner.h"

#include "core/base/hash.h"
#include "core/graph/bulk.h"
#include "core/graph/values.h"
#include "core/os/system.h"
#include "replay/engines/reference/reference.h"
#include "replay/worker/phases.h"

#include <stdlib.h>
#include <string.h>

// Tensors keep their offset modulo this, and with it the kernel that their alignment selects.
enum { ALIGNMENT = 256 };
// Below this many multiplications a product is computed in full.
#define CHEAP_PRODUCT 2e8

static bool make_room(uf_node_runner *runner, uint64_t size, uf_error *error)
{
    uf_engine *engine = runner->engine;
    if (size <= runner->size)
        return true;
    if (runner->size)
        engine->calls->release(engine, runner->buffer);
    runner->size = 0;
    uf_buffer buffer = {
        .id = runner->buffer,
        .size = UF_MAX(size + size / 4, (uint64_t)1 << 20) / ALIGNMENT * ALIGNMENT,
        .alignment = ALIGNMENT,
        .type = "",
        .device_name = "",
        .host = runner->host,
        .usage = UF_USAGE_COMPUTE,
    };
    if (!engine->calls->alloc(engine, &buffer, error))
        return false;
    runner->size = buffer.size;
    return true;
}

// Moves the tensors into the runner's buffer, and returns how much of it they need. Tensors with
// the same bytes, such as a copy and its target, stay together.
static uint64_t lay_out(const uf_node_runner *runner, uf_isolated_node *s)
{
    uint64_t end = 0;
    for (int32_t i = 0; i < s->graph.tensor_count; i++) {
        uf_tensor *tensor = &s->tensors[i];
        if (s->resident[i] && runner->under_test)
            continue;
        int32_t twin = 0;
        while (s->data[twin] != s->data[i])
            twin++;
        uint64_t span = 0;
        for (int32_t other = i; other < s->graph.tensor_count; other++)
            if (s->data[other] == s->data[i])
                span = UF_MAX(span, uf_span(&s->tensors[other]) +
                                        uf_spare_bytes(&s->graph, &s->tensors[other]));
        tensor->buffer = runner->buffer;
        tensor->offset = twin < i ? s->tensors[twin].offset : end + tensor->offset % ALIGNMENT;
        if (twin == i)
            end = (tensor->offset + span) / ALIGNMENT * ALIGNMENT + ALIGNMENT;
    }
    return end;
}

uint8_t *uf_node_runner_run(uf_arena *arena, uf_node_runner *runner,
                            const uf_isolated_node *isolated, uint32_t backend, int32_t threads,
                            uf_error *error)
{
    uf_engine *engine = runner->engine;
    uf_isolated_node *s = uf_isolated_node_copy(arena, isolated);
    uint64_t size = lay_out(runner, s);
    uf_slice slice = {&s->graph, 0, 1, backend, threads, NULL};
    if (!engine->calls->supports(engine, &slice, error) || !make_room(runner, size, error))
        return NULL;
    for (int32_t i = 0; i < s->graph.tensor_count; i++) {
        uf_range range = uf_tensor_range(&s->tensors[i]);
        if (range.buffer == runner->buffer && range.size &&
            !engine->calls->write(engine, range, s->data[i], error))
            return NULL;
    }
    uf_range range = uf_tensor_range(&s->tensors[0]);
    uint8_t *output = uf_arena_reserve(arena, range.size);
    return uf_engine_run(engine, &slice, error) && engine->calls->read(engine, range, output, error)
               ? output
               : NULL;
}

const uf_graph *uf_node_runner_run_apart(uf_arena *arena, uf_node_runner *runner,
                                         const uf_slice *nodes, const uf_snapshot *before,
                                         uf_error *error)
{
    uf_graph *graph = uf_graph_copy(arena, nodes->graph);
    graph->hash = 0;
    uf_range *places = UF_NEW(arena, uf_range, before->count);
    uint64_t end = 0;
    for (size_t k = 0; k < before->count; k++) {
        const uf_host_copy *copy = &before->copies[k];
        if (!uf_is_own_result(nodes, copy))
            continue;
        places[k] =
            (uf_range){runner->buffer, end + copy->range.offset % ALIGNMENT, copy->range.size};
        end = (places[k].offset + places[k].size) / ALIGNMENT * ALIGNMENT + ALIGNMENT;
        for (int32_t i = 0; i < graph->tensor_count; i++) {
            if (uf_owner(graph, i) == copy->owner) {
                graph->tensors[i].buffer = runner->buffer;
                graph->tensors[i].offset += places[k].offset - copy->range.offset;
            }
        }
    }
    uf_engine *engine = runner->engine;
    bool ok = make_room(runner, end, error);
    for (size_t k = 0; ok && k < before->count; k++)
        ok = !places[k].size ||
             engine->calls->write(engine, places[k], before->copies[k].bytes, error);
    uf_slice moved = *nodes;
    moved.graph = graph;
    return ok && uf_engine_run(engine, &moved, error) ? graph : NULL;
}

uint8_t *uf_node_runner_reference(uf_arena *arena, uf_node_runner *ggml,
                                  const uf_isolated_node *isolated, uf_error *error)
{
    const uf_tensor *node = &isolated->tensors[0];
    if (ggml->engine && !uf_reference_supports(&isolated->graph, 0, error))
        return uf_node_runner_run(arena, ggml, isolated, UF_BACKEND_REFERENCE, 0, error);

    const void *sources[UF_MAX_SOURCES] = {0};
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++)
        if (node->src[slot] != UF_NO_TENSOR)
            sources[slot] = isolated->data[node->src[slot]];
    uint8_t *output = uf_bulk_clone(arena, isolated->data[0], uf_span(node));
    double since = uf_now();
    bool ok = uf_reference_compute(&isolated->graph, 0, sources, output, error);
    uf_phase_add(UF_PHASE_REFERENCE, since);
    if (ok)
        return output;
    error->status = UF_CANNOT_RUN;
    return NULL;
}

typedef struct folding {
    const uf_tensor *wide;
    const uint8_t *data;
    uint64_t columns; // of the folded form, in each batch
    float *sums;
} folding;

static void fold_blocks(void *context, size_t first, size_t end)
{
    const folding *f = context;
    uint64_t width = (uint64_t)f->wide->ne[0], columns = (uint64_t)f->wide->ne[1];
    double *row = uf_alloc(width, sizeof *row);
    for (uint64_t block = first; block < end; block++) {
        uint64_t start = block % f->columns * UF_FOLDED_COLUMNS, batch = block / f->columns;
        float *sum = f->sums + block * width;
        for (uint64_t c = start; c < UF_MIN(start + UF_FOLDED_COLUMNS, columns); c++) {
            double sign = uf_random(&(uint64_t){c}) & 1 ? 1 : -1;
            uf_decode_row(f->wide, f->data, batch * columns + c, row);
            for (uint64_t i = 0; i < width; i++)
                sum[i] += (float)(sign * row[i]);
        }
    }
    free(row);
}

// Replaces `tensor` by its folded form, and returns that form's data.
static const uint8_t *fold_columns(uf_arena *arena, uf_tensor *tensor, const uint8_t *data)
{
    const uf_tensor wide = *tensor;
    int64_t width = wide.ne[0], columns = (wide.ne[1] - 1) / UF_FOLDED_COLUMNS + 1;
    uf_tensor shape =
        uf_tensor_make(UF_OP_NONE, UF_TYPE_F32, width, columns, wide.ne[2], wide.ne[3]);
    memcpy(tensor->ne, shape.ne, sizeof shape.ne);
    memcpy(tensor->nb, shape.nb, sizeof shape.nb);
    folding f = {&wide, data, (uint64_t)columns, UF_NEW(arena, float, uf_elements(tensor))};
    uf_parallel_for(uf_rows(tensor), fold_blocks, &f);
    return (const uint8_t *)f.sums;
}

uf_isolated_node *uf_fold_product(uf_arena *arena, const uf_isolated_node *isolated,
                                  const uint8_t **result)
{
    const uf_tensor *node = &isolated->tensors[0], *input = uf_source(&isolated->graph, node, 1);
    if (node->op != UF_OP_MUL_MAT || !input || input->type.id != UF_TYPE_F32 ||
        node->type.id != UF_TYPE_F32 || node->ne[1] != input->ne[1] ||
        node->ne[1] < UF_FOLDED_COLUMNS ||
        (double)uf_elements(node) * (double)input->ne[0] < CHEAP_PRODUCT)
        return NULL;
    uf_isolated_node *folded = uf_isolated_node_copy(arena, isolated);
    int32_t at = node->src[1];
    folded->data[at] = fold_columns(arena, &folded->tensors[at], folded->data[at]);
    folded->resident[at] = false;
    *result = fold_columns(arena, &folded->tensors[0], *result);
    folded->data[0] = uf_arena_alloc(arena, 1, uf_span(&folded->tensors[0]));
    return folded;
}
