#include "replay/engines/reference/reference.h"

#include "core/graph/bulk.h"
#include "core/report/report.h"
#include "replay/engines/reference/op.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const ref_op *const families[] = {
    ref_pointwise_ops, ref_rowwise_ops,   ref_rope_ops,      ref_layout_ops,
    ref_product_ops,   ref_attention_ops, ref_recurrent_ops,
};

static const ref_op *find_op(uf_op id)
{
    for (size_t i = 0; i < UF_COUNT(families); i++)
        for (const ref_op *op = families[i]; op->id != UF_OP_NONE; op++)
            if (op->id == id)
                return op;
    return NULL;
}

static bool refuse(const uf_graph *graph, int32_t node, uf_error *error, const char *format, ...)
    UF_PRINTF(4, 5);

static bool refuse(const uf_graph *graph, int32_t node, uf_error *error, const char *format, ...)
{
    uf_arena arena = {0};
    va_list args;
    va_start(args, format);
    const char *reason = uf_arena_vprintf(&arena, format, args);
    va_end(args);
    uf_error_set(error, UF_CANNOT_RUN, "cannot compute %s: %s",
                 uf_tensor_label(&arena, graph, node), reason);
    uf_arena_free(&arena);
    return false;
}

static bool type_fits(char letter, uf_type_id type)
{
    switch (tolower(letter)) {
    case 's':
        return type == UF_TYPE_F32;
    case 'f':
        return type == UF_TYPE_F32 || type == UF_TYPE_F16 || type == UF_TYPE_BF16;
    case 'i':
        return type == UF_TYPE_I32;
    case 'l':
        return type == UF_TYPE_I32 || type == UF_TYPE_I64;
    case 'n':
        return type != UF_TYPE_UNKNOWN;
    default:
        return true;
    }
}

// Within these limits no op's index arithmetic overflows.
static bool is_sane(const uf_tensor *tensor)
{
    double elements = 1;
    for (int d = 0; d < UF_MAX_DIMS; d++) {
        if (tensor->ne[d] < 0 || tensor->ne[d] > INT32_MAX)
            return false;
        elements *= (double)UF_MAX(tensor->ne[d], 1);
    }
    return elements <= 0x1p40 && tensor->ne[0] % tensor->type.block == 0;
}

static char source_letter(const ref_op *op, int slot)
{
    return (size_t)slot + 1 < strlen(op->types) ? op->types[slot + 1] : '\0';
}

static bool check_sources(const uf_graph *graph, int32_t index, ref_call *call, uf_error *error)
{
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        const uf_tensor *source = call->src[slot] = uf_source(graph, call->node, slot);
        char letter = source_letter(call->op, slot);
        if (!source && islower(letter))
            return refuse(graph, index, error, "source %d is missing", slot);
        if (!source)
            continue;
        if (!letter)
            return refuse(graph, index, error, "a source %d is not implemented", slot);
        if (!type_fits(letter, source->type.id))
            return refuse(graph, index, error, "type %s is not implemented for source %d",
                          source->type.name, slot);
        if (!is_sane(source))
            return refuse(graph, index, error, "source %d has an impossible shape", slot);
    }
    return true;
}

// Leaves call->op NULL for a node with nothing to do.
static bool prepare(const uf_graph *graph, int32_t index, ref_call *call, uf_error *error)
{
    const uf_tensor *node = &graph->tensors[index];
    *call = (ref_call){.node = node};
    if (!uf_does_work(node))
        return true;
    call->op = find_op(node->op);
    if (!call->op)
        return refuse(graph, index, error, "op %s is not implemented", node->op_name);
    if (!type_fits(call->op->types[0], node->type.id) ||
        (call->op->types[0] == 'n' && !uf_can_encode(node->type.id)))
        return refuse(graph, index, error, "a result of type %s is not implemented",
                      node->type.name);
    if (!is_sane(node))
        return refuse(graph, index, error, "it has an impossible shape");
    for (int i = 0; i < UF_MAX_PARAMS; i++)
        if (node->params[i] && !(call->op->params >> i & 1))
            return refuse(graph, index, error, "its parameter %d is not implemented", i);
    if (!check_sources(graph, index, call, error))
        return false;
    const char *reason = call->op->check(call);
    return !reason || refuse(graph, index, error, "%s", reason);
}

bool uf_reference_supports(const uf_graph *graph, int32_t node, uf_error *error)
{
    ref_call call;
    return prepare(graph, node, &call, error);
}

bool uf_reference_supports_all(const uf_graph *graph, int32_t first, int32_t count, uf_error *error)
{
    for (int32_t i = first; i < first + count; i++)
        if (!uf_reference_supports(graph, i, error))
            return false;
    return true;
}

static bool check_indices(const uf_graph *graph, int32_t index, const ref_call *call,
                          uf_error *error)
{
    int slot = (int)strcspn(call->op->types + 1, "il");
    const uf_tensor *indices = call->src[slot];
    int64_t bound = call->op->bound(call);
    for (uint64_t row = 0; indices->ne[0] && row < uf_rows(indices); row++)
        for (int64_t i = 0; i < indices->ne[0]; i++) {
            double value = ref_element(call, slot, i, ref_coord_of(indices, row));
            if (value < 0 || value >= (double)bound)
                return refuse(graph, index, error, "index %.0f is outside its %" PRId64 " entries",
                              value, bound);
        }
    return true;
}

static void run_row(ref_worker *worker, uint64_t row)
{
    const ref_call *call = worker->call;
    ref_coord at = ref_coord_of(call->node, row);
    double *y = worker->scratch + call->src[0]->ne[0];
    call->op->row(worker, at, y);
    ref_store(call, 0, at, y, call->node->ne[0]);
}

static void run(const ref_call *call)
{
    if (call->op->whole) {
        call->op->whole(call);
        return;
    }
    uint64_t width = (uint64_t)(call->src[0]->ne[0] + call->node->ne[0]);
    ref_run_parallel(
        call, (ref_work){run_row, uf_rows(call->node), 8.0 * (double)width, .scratch = width});
}

static bool compute(const uf_graph *graph, int32_t node, bool rounds,
                    const void *const sources[UF_MAX_SOURCES], void *output, uf_error *error)
{
    ref_call call;
    if (!prepare(graph, node, &call, error))
        return false;
    if (!call.op)
        return true;
    call.out = output;
    call.rounds = rounds;
    uf_range written = {0, (uintptr_t)output, uf_span(call.node)};
    uf_arena copies = {0};
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        if (!call.src[slot] || tolower(source_letter(call.op, slot)) == 'x')
            continue;
        uf_range read = {0, (uintptr_t)sources[slot], uf_span(call.src[slot])};
        call.in[slot] = uf_ranges_meet(read, written)
                            ? uf_bulk_clone(&copies, sources[slot], read.size)
                            : sources[slot];
    }
    bool ok = !call.op->bound || check_indices(graph, node, &call, error);
    const char *broken = ok && call.op->check_values ? call.op->check_values(&call) : NULL;
    ok = ok && (!broken || refuse(graph, node, error, "%s", broken));
    if (ok)
        run(&call);
    uf_arena_free(&copies);
    return ok;
}

bool uf_reference_compute(const uf_graph *graph, int32_t node,
                          const void *const sources[UF_MAX_SOURCES], void *output, uf_error *error)
{
    return compute(graph, node, false, sources, output, error);
}

bool uf_reference_compute_at(const uf_graph *graph, int32_t node, bool rounds,
                             void *(*locate)(void *context, int32_t tensor), void *context,
                             uf_error *error)
{
    const void *sources[UF_MAX_SOURCES] = {0};
    void *output = locate(context, node);
    bool located = output != NULL;
    for (int slot = 0; slot < UF_MAX_SOURCES; slot++) {
        int32_t source = graph->tensors[node].src[slot];
        if (source == UF_NO_TENSOR)
            continue;
        sources[slot] = locate(context, source);
        located &= sources[slot] || !uf_span(&graph->tensors[source]);
    }
    return located ? compute(graph, node, rounds, sources, output, error)
                   : refuse(graph, node, error, "it or one of its sources is not in CPU memory");
}
