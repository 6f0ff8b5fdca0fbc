// Graphs in flight behind each other, as in pipeline parallelism. The scheduler keeps several
// copies of each input, and before it uses one again waits only for an event, never for the whole
// device.
#include "cases.h"

enum { N = 256, ROUNDS = 10 };

static void submit(rig *r, struct ggml_tensor *w, float *result)
{
    ggml_backend_sched_reset(r->scheduler);
    ggml_reset(r->work);
    r->graph = ggml_new_graph_custom(r->work, MAX_NODES, false);
    struct ggml_tensor *x = new_input(r, "x", GGML_TYPE_F32, N, r->cpu);
    struct ggml_tensor *y = add_output(r, ggml_mul_mat(r->work, w, x));
    ggml_backend_sched_alloc_graph(r->scheduler, r->graph);
    float values[N];
    fill(r, x, 1, values);
    ggml_backend_sched_graph_compute_async(r->scheduler, r->graph);
    ggml_backend_tensor_get_async(r->gpu, y, result, 0, sizeof values);
}

int main(void)
{
    static float matrix[N * N];
    rig r = rig_open();
    ggml_backend_sched_free(r.scheduler);
    r.scheduler =
        ggml_backend_sched_new((ggml_backend_t[]){r.gpu, r.cpu}, NULL, 2, MAX_NODES, true, true);
    struct ggml_tensor *w = new_weight(&r, "W", N, N);
    place_weights(&r, r.gpu);
    fill(&r, w, 0.1F, matrix);
    // A read into any other memory would wait.
    ggml_backend_buffer_type_t pinned =
        ggml_backend_dev_host_buffer_type(ggml_backend_get_device(r.gpu));
    ggml_backend_buffer_t results =
        ggml_backend_buft_alloc_buffer(pinned, sizeof(float[ROUNDS][N]));
    float(*rows)[N] = ggml_backend_buffer_get_base(results);
    for (int round = 0; round < ROUNDS; round++)
        submit(&r, w, rows[round]);
    ggml_backend_sched_synchronize(r.scheduler);
    ggml_backend_buffer_free(results);
    rig_close(&r);
    return 0;
}
