// A program for made_up.c. Its result depends on every kind of transfer that buffers have.
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <stdio.h>

typedef struct ggml_tensor tensor;

// Newer than the headers.
void ggml_backend_tensor_set_n(tensor *const *tensors, const void *data, const size_t *offsets,
                               const size_t *sizes, const size_t *data_offsets, size_t count);
void ggml_backend_tensor_get_n(tensor *const *tensors, void *data, const size_t *offsets,
                               const size_t *sizes, const size_t *data_offsets, size_t count);

int main(void)
{
    ggml_backend_t backend =
        ggml_backend_dev_init(ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0), NULL);
    struct ggml_context *context = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    tensor *a = ggml_new_tensor_2d(context, GGML_TYPE_F32, 8, 1);
    tensor *b = ggml_new_tensor_2d(context, GGML_TYPE_F32, 8, 1);
    tensor *sum = ggml_add(context, ggml_add(context, a, b), a);
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_set_name(sum, "sum");
    ggml_build_forward_expand(graph, sum);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);
    ggml_backend_sched_t scheduler = ggml_backend_sched_new(&backend, NULL, 1, 16, false, false);

    float values[8] = {1, 2, 3, 4, 5, 6, 7, 8}, result[8];
    const size_t sizes[] = {8, 8}, apart[] = {0, 8};
    ggml_backend_buffer_clear(buffer, 0);
    ggml_backend_tensor_set(a, values, 4, 28);
    ggml_backend_tensor_copy(a, b);
    ggml_backend_tensor_memset(b, 0, 24, 4);
    ggml_backend_tensor_set_n((tensor *[]){a, b}, values + 4, apart, sizes, apart, 2);
    ggml_backend_sched_graph_compute(scheduler, graph);
    ggml_backend_tensor_get(sum, result, 0, sizeof result);
    ggml_backend_tensor_copy(sum, a);
    ggml_backend_graph_compute(backend, graph);
    ggml_backend_tensor_get_n((tensor *[]){sum, sum}, result, apart, sizes, apart, 2);
    for (int i = 0; i < 8; i++)
        printf("%g\n", result[i]);
    ggml_backend_buffer_free(buffer);
    return 0;
}
