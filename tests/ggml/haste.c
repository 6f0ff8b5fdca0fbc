// usage: haste device|pinned
// Sets the input of graph 2, which lies in that kind of memory, without waiting for graph 1.
#include "cases.h"

#include <string.h>

enum { N = 256, LAYERS = 4, ROUNDS = 4, HASTY_ROUND = 1 };

int main(int argc, char **argv)
{
    static float values[N * N];
    if (argc != 2)
        return 2;
    rig r = rig_open();
    ggml_backend_buffer_type_t types[] = {
        ggml_backend_get_default_buffer_type(r.gpu),
        ggml_backend_dev_host_buffer_type(ggml_backend_get_device(r.gpu))};
    ggml_backend_sched_free(r.scheduler);
    r.scheduler =
        ggml_backend_sched_new((ggml_backend_t[]){r.gpu, r.cpu}, types, 2, MAX_NODES, false, true);
    struct ggml_tensor *w = new_weight(&r, "W", N, N);
    place_weights(&r, r.gpu);
    fill(&r, w, 0.1F, values);

    bool pinned = strcmp(argv[1], "pinned") == 0;
    struct ggml_tensor *x = new_input(&r, "x", GGML_TYPE_F32, N, pinned ? r.cpu : r.gpu), *y = x;
    ggml_set_output(x);
    // The scheduler waits for its copy of an input, but not for that of a result.
    if (pinned)
        ggml_backend_sched_set_tensor_backend(r.scheduler, y = ggml_sqr(r.work, x), r.cpu);
    for (int i = 0; i < LAYERS; i++)
        y = ggml_sin(r.work, ggml_format_name(ggml_mul_mat(r.work, w, y), "y%d", i));
    add_output(&r, y);
    ggml_backend_sched_alloc_graph(r.scheduler, r.graph);
    for (int round = 0; round < ROUNDS; round++) {
        fill(&r, x, 1, values);
        ggml_backend_sched_graph_compute_async(r.scheduler, r.graph);
        if (round != HASTY_ROUND)
            ggml_backend_sched_synchronize(r.scheduler);
    }
    rig_close(&r);
    return 0;
}
