// What programs on ggml's API share: backends, seeded data, and a graph through the scheduler.
#ifndef UF_TESTS_GGML_CASES_H
#define UF_TESTS_GGML_CASES_H

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

// The folder of the backends, for a release that does not keep them where ggml looks.
#ifndef MODULES
#define MODULES NULL
#endif

enum { MAX_NODES = 4096 };

typedef struct rig {
    ggml_backend_t gpu, cpu;
    ggml_backend_sched_t scheduler;
    struct ggml_context *weights, *work;
    ggml_backend_buffer_t weight_buffer;
    struct ggml_cgraph *graph;
    uint64_t seed;
} rig;

static inline struct ggml_context *new_context(void)
{
    size_t size = ggml_tensor_overhead() * MAX_NODES + ggml_graph_overhead_custom(MAX_NODES, false);
    return ggml_init((struct ggml_init_params){size, NULL, true});
}

static inline ggml_backend_sched_t new_scheduler(const rig *r)
{
    return ggml_backend_sched_new((ggml_backend_t[]){r->gpu, r->cpu}, NULL, 2, MAX_NODES, false,
                                  true);
}

// TEST_DEVICE names the GPU, as ggml does: "CUDA0".
static inline rig rig_open(void)
{
    const char *device = getenv("TEST_DEVICE") ? getenv("TEST_DEVICE") : "Vulkan0";
    if (ggml_backend_reg_count() == 0)
        ggml_backend_load_all_from_path(MODULES);
    rig r = {.gpu = ggml_backend_init_by_name(device, NULL),
             .cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL),
             .weights = new_context(),
             .work = new_context(),
             .seed = 1};
    if (!r.gpu || !r.cpu) {
        fprintf(stderr, "no %s or no CPU backend\n", device);
        exit(1);
    }
    r.scheduler = new_scheduler(&r);
    r.graph = ggml_new_graph_custom(r.work, MAX_NODES, false);
    return r;
}

static inline void rig_close(rig *r)
{
    ggml_backend_sched_free(r->scheduler);
    ggml_backend_buffer_free(r->weight_buffer);
    ggml_free(r->work);
    ggml_free(r->weights);
    ggml_backend_free(r->cpu);
    ggml_backend_free(r->gpu);
}

static inline struct ggml_tensor *named(struct ggml_tensor *tensor, const char *name)
{
    return ggml_set_name(tensor, name);
}

static inline struct ggml_tensor *new_weight(rig *r, const char *name, int width, int rows)
{
    return named(ggml_new_tensor_2d(r->weights, GGML_TYPE_F32, width, rows), name);
}

static inline void place_weights(rig *r, ggml_backend_t backend)
{
    r->weight_buffer = ggml_backend_alloc_ctx_tensors(r->weights, backend);
    ggml_backend_buffer_set_usage(r->weight_buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
}

static inline struct ggml_tensor *new_input(rig *r, const char *name, enum ggml_type type,
                                            int width, ggml_backend_t backend)
{
    struct ggml_tensor *tensor = named(ggml_new_tensor_1d(r->work, type, width), name);
    ggml_set_input(tensor);
    ggml_backend_sched_set_tensor_backend(r->scheduler, tensor, backend);
    return tensor;
}

// Adds a tensor to the graph as an output.
static inline struct ggml_tensor *add_output(rig *r, struct ggml_tensor *tensor)
{
    ggml_set_output(tensor);
    ggml_build_forward_expand(r->graph, tensor);
    return tensor;
}

// In [-1, 1].
static inline float uniform(rig *r)
{
    r->seed = r->seed * 6364136223846793005U + 1442695040888963407U;
    return (float)(r->seed >> 40) / (float)(1 << 23) - 1;
}

// Uploads uniform values in [-limit, limit], and leaves them in `values`.
static inline void fill(rig *r, struct ggml_tensor *tensor, float limit, float *values)
{
    for (int64_t i = 0; i < ggml_nelements(tensor); i++)
        values[i] = limit * uniform(r);
    ggml_backend_tensor_set(tensor, values, 0, ggml_nbytes(tensor));
}

static inline double nmse(const struct ggml_tensor *tensor, const double *expected)
{
    float *got = malloc(ggml_nbytes(tensor));
    double error = 0, total = 0;
    ggml_backend_tensor_get(tensor, got, 0, ggml_nbytes(tensor));
    for (int64_t i = 0; i < ggml_nelements(tensor); i++) {
        error += (got[i] - expected[i]) * (got[i] - expected[i]);
        total += expected[i] * expected[i];
    }
    free(got);
    return error / total;
}

#endif
