// Spoils a result in memory before it reads it, which no replay can reproduce or explain.
#include "cases.h"

int main(void)
{
    enum { N = 256 };
    rig r = rig_open();
    struct ggml_tensor *x = ggml_new_tensor_1d(r.work, GGML_TYPE_F32, N), *y = ggml_sqr(r.work, x);
    ggml_build_forward_expand(r.graph, y);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(r.work, r.cpu);
    float values[N];
    fill(&r, x, 1, values);
    ggml_backend_graph_compute(r.cpu, r.graph);
    for (int i = 0; i < N; i++)
        ((float *)y->data)[i] += 1;
    ggml_backend_tensor_get(y, values, 0, sizeof values);
    ggml_backend_buffer_free(buffer);
    rig_close(&r);
    return 0;
}
