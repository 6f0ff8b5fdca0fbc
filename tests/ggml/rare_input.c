// One graph, five times. Only the third gets an input so small that L2_NORM's epsilon matters,
// which release 8224 gets wrong, fused or not.
#include "cases.h"

enum { N = 256, ROUNDS = 5, RARE_ROUND = 2 };

int main(void)
{
    rig r = rig_open();
    struct ggml_tensor *x = new_input(&r, "x", GGML_TYPE_F32, N, r.gpu);
    struct ggml_tensor *y = add_output(&r, ggml_l2_norm(r.work, x, 1e-6F));
    ggml_backend_sched_alloc_graph(r.scheduler, r.graph);
    for (int round = 0; round < ROUNDS; round++) {
        float values[N];
        fill(&r, x, round == RARE_ROUND ? 1e-5F : 1, values);
        ggml_backend_sched_graph_compute(r.scheduler, r.graph);
        ggml_backend_tensor_get(y, values, 0, sizeof values);
    }
    rig_close(&r);
    return 0;
}
