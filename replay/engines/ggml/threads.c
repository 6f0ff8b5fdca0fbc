// How many threads compute on the CPU. ggml's spin while they wait for each other, so a recording
// from a larger machine gets its own number only for nodes whose rounding depends on it.
#include "core/os/system.h"
#include "replay/engines/ggml/internal.h"

enum { MOST_THREADS = 512 };
// From this many keys on, ggml divides the attention of a single query among its threads.
enum { DIVIDED_KEYS = 512 };

static bool sums_across_threads(const uf_graph *graph, int32_t index)
{
    const uf_tensor *node = &graph->tensors[index];
    const uf_tensor *queries = uf_source(graph, node, 0), *keys = uf_source(graph, node, 1);
    if (node->op == UF_OP_FLASH_ATTN_EXT && queries && keys)
        return queries->ne[1] == 1 && keys->ne[1] >= DIVIDED_KEYS;
    return node->op == UF_OP_CROSS_ENTROPY_LOSS;
}

static int32_t first_sum(const uf_slice *slice)
{
    int32_t count = 0;
    while (count < slice->count && !sums_across_threads(slice->graph, slice->first + count))
        count++;
    return count;
}

int32_t uf_ggml_nodes_at_once(const uf_ggml_engine *engine, const uf_ggml_instance *instance,
                              const uf_slice *slice)
{
    if (instance->device != engine->cpu || slice->threads <= uf_cpu_count() || !slice->count)
        return slice->count;
    int32_t before = first_sum(slice);
    return before ? before : 1;
}

void uf_ggml_set_threads(uf_ggml_engine *engine, const uf_ggml_instance *instance,
                         const uf_slice *slice)
{
    uf_function set = uf_ggml_extension(engine, instance->device, "ggml_backend_set_n_threads");
    if (!set)
        return;
    int processors = uf_cpu_count();
    int most = first_sum(slice) < slice->count ? MOST_THREADS : processors;
    ((void (*)(gg_backend *, int))set)(
        instance->backend, slice->threads > 0 ? UF_MIN(slice->threads, most) : processors);
}
