// Frees the weights of a graph that is still running. On CUDA that is safe, since cudaFree waits.
#include "cases.h"

enum { N = 256 };

int main(void)
{
    static float values[N * N];
    rig r = rig_open();
    struct ggml_tensor *w = new_weight(&r, "W", N, N);
    place_weights(&r, r.gpu);
    fill(&r, w, 0.1F, values);
    struct ggml_tensor *x = new_input(&r, "x", GGML_TYPE_F32, N, r.gpu);
    add_output(&r, ggml_mul_mat(r.work, w, x));
    ggml_backend_sched_alloc_graph(r.scheduler, r.graph);
    fill(&r, x, 1, values);
    ggml_backend_sched_graph_compute_async(r.scheduler, r.graph);
    rig_close(&r);
    return 0;
}
