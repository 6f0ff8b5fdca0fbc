#include "replay/protocol/run_output.h"

#include "core/base/hash.h"
#include "core/trace/top.h"

#include <stdio.h>
#include <string.h>

bool uf_is_output(const uf_event *read)
{
    return !read->in_graph || read->type.id != UF_TYPE_I32;
}

// Of the last node whose memory holds the range, or 0.
static int64_t row_length_at(const uf_graph *graph, uf_range range)
{
    for (int32_t i = graph->node_count; i-- > 0;)
        if (graph->tensors[i].buffer == range.buffer &&
            uf_range_holds(uf_tensor_range(&graph->tensors[i]), range))
            return graph->tensors[i].ne[0];
    return 0;
}

// Logits have a column for each row of the table in which the graph looks up its tokens.
static uint64_t vocabulary_of(const uf_graph *graph, const uf_event *read)
{
    int64_t length = read->type.id == UF_TYPE_F32 ? row_length_at(graph, read->range) : 0;
    for (int32_t i = 0; length >= UF_TOP_PER_ROW && i < graph->node_count; i++) {
        const uf_tensor *node = &graph->tensors[i];
        if (node->op == UF_OP_GET_ROWS && node->src[0] >= graph->node_count &&
            graph->tensors[node->src[0]].ne[1] == length)
            return (uint64_t)length;
    }
    return 0;
}

uf_output uf_output_of(const uf_step *step, const uf_event *read)
{
    uf_output output = {.type = read->type.id,
                        .size = read->range.size,
                        .vocabulary = vocabulary_of(step->graph, read),
                        .sketch = {.graph = step->number}};
    for (int32_t i = 0; i < step->graph->node_count; i++)
        output.routed |= step->graph->tensors[i].op == UF_OP_MUL_MAT_ID;
    snprintf(output.name, sizeof output.name, "%s", read->name);
    return output;
}

// Integers are right or wrong, so only floats get a sketch.
static void add_values(uf_output *output, const void *bytes, uint64_t size)
{
    if (output->type != UF_TYPE_F32 && output->type != UF_TYPE_F16 && output->type != UF_TYPE_BF16)
        return;
    uf_type type = uf_type_of(output->type);
    uf_sketch_add(&output->sketch, type, bytes, size);
    output->sketched = size / type.size;
}

void uf_output_set_bytes(uf_output *output, const void *bytes)
{
    output->sketch.hash = uf_hash(bytes, output->size);
    add_values(output, bytes, output->size);
    output->top_count = uf_find_top(bytes, output->size, output->vocabulary, output->top);
}

void uf_output_set_result(uf_output *output, const uf_event *result)
{
    output->sketch.hash = result->hash;
    add_values(output, result->samples, result->sample_count * sizeof(uint32_t));
    output->top_count = result->top_count;
    if (output->top_count)
        memcpy(output->top, result->top, output->top_count * sizeof *output->top);
}
