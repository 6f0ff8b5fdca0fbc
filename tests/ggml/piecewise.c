// Compares Vulkan with the CPU node by node, as ggml's own tests do. Each node is then a graph of
// its own, whose sources are views and results of earlier graphs.
#include "cases.h"

enum { N = 256, ROWS = 4 };

static bool go_on(int index, struct ggml_tensor *one, struct ggml_tensor *other, void *context)
{
    (void)index, (void)one, (void)other, (void)context;
    return true;
}

int main(void)
{
    rig r = rig_open();
    struct ggml_tensor *x = named(ggml_new_tensor_2d(r.work, GGML_TYPE_F32, N, ROWS), "x");
    struct ggml_tensor *part = ggml_view_1d(r.work, ggml_sqr(r.work, x), N, x->nb[1]);
    add_output(&r, ggml_add(r.work, ggml_reshape_2d(r.work, x, N, ROWS), part));
    r.weight_buffer = ggml_backend_alloc_ctx_tensors(r.work, r.gpu);
    float values[N * ROWS];
    fill(&r, x, 1, values);
    bool compared = ggml_backend_compare_graph_backend(r.gpu, r.cpu, r.graph, go_on, NULL, NULL, 0);
    rig_close(&r);
    return !compared;
}
