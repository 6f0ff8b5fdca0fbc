// usage: flood COUNT SIZE
// Two graphs, with COUNT uploads of SIZE bytes between them.
#include "cases.h"

int main(int argc, char **argv)
{
    enum { N = 256 };
    long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    size_t size = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    rig r = rig_open();
    struct ggml_tensor *x = ggml_new_tensor_1d(r.work, GGML_TYPE_F32, N);
    ggml_format_name(x, "%063d", 0);
    ggml_build_forward_expand(r.graph, ggml_sqr(r.work, x));
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(r.work, r.gpu);
    float values[N];
    fill(&r, x, 1, values);
    ggml_backend_graph_compute(r.gpu, r.graph);
    for (long i = 0; i < count; i++) {
        values[0] = (float)i;
        ggml_backend_tensor_set(x, values, 0, size);
    }
    ggml_backend_graph_compute(r.gpu, r.graph);
    ggml_backend_buffer_free(buffer);
    rig_close(&r);
    return 0;
}
