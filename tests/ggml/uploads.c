// usage: uploads [ROUND]
// A double-buffered upload from pinned memory. Each half has an event, for which the host waits
// before it refills that half, except in the given round, counted from 1.
#include "cases.h"

enum { N = 256, ROUNDS = 8 };

typedef struct half {
    struct ggml_tensor *staged, *x;
    struct ggml_cgraph *graph;
    ggml_backend_event_t done;
} half;

int main(int argc, char **argv)
{
    long hasty_round = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    rig r = rig_open();
    ggml_backend_dev_t device = ggml_backend_get_device(r.gpu);
    half halves[2];
    for (int i = 0; i < 2; i++) {
        half *h = &halves[i];
        h->staged = ggml_format_name(new_weight(&r, "", N, 1), "staged%d", i);
        h->x = ggml_format_name(ggml_new_tensor_1d(r.work, GGML_TYPE_F32, N), "x%d", i);
        h->graph = ggml_new_graph_custom(r.work, 8, false);
        ggml_build_forward_expand(h->graph, ggml_format_name(ggml_sqr(r.work, h->x), "y%d", i));
        h->done = ggml_backend_event_new(device);
    }
    r.weight_buffer = ggml_backend_alloc_ctx_tensors_from_buft(
        r.weights, ggml_backend_dev_host_buffer_type(device));
    ggml_backend_buffer_t on_device = ggml_backend_alloc_ctx_tensors(r.work, r.gpu);

    for (int round = 1; round <= ROUNDS; round++) {
        const half *h = &halves[round % 2];
        float values[N];
        if (round != hasty_round)
            ggml_backend_event_synchronize(h->done);
        fill(&r, h->staged, 1, values);
        ggml_backend_tensor_set_async(r.gpu, h->x, h->staged->data, 0, sizeof values);
        ggml_backend_graph_compute_async(r.gpu, h->graph);
        ggml_backend_event_record(h->done, r.gpu);
    }
    ggml_backend_synchronize(r.gpu);
    for (int i = 0; i < 2; i++)
        ggml_backend_event_free(halves[i].done);
    ggml_backend_buffer_free(on_device);
    rig_close(&r);
    return 0;
}
