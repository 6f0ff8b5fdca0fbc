// Linked to a release and named libggml.so, this is that release with a fault in a fusion. No
// release has these two. FAULT chooses:
//   'e' RMS_NORM+MUL takes a wrong epsilon;
//   'a' SILU+MUL fails an assertion in host code if its result lies on its input.
#include <dlfcn.h>
#include <ggml-backend.h>
#include <stdlib.h>
#include <string.h>

#ifndef FAULT
#define FAULT 'e'
#endif

typedef struct ggml_tensor tensor;

static bool starts_pair(struct ggml_cgraph *graph, int i, enum ggml_op op)
{
    tensor *first = ggml_graph_node(graph, i), *second = ggml_graph_node(graph, i + 1);
    return !getenv("GGML_VK_DISABLE_FUSION") && first->op == op && second->op == GGML_OP_MUL &&
           second->src[0] == first;
}

static void shift_epsilons(struct ggml_cgraph *graph, float by)
{
    for (int i = 0; FAULT == 'e' && i + 1 < ggml_graph_n_nodes(graph); i++) {
        float epsilon = 1e-6F + by;
        if (starts_pair(graph, i, GGML_OP_RMS_NORM))
            memcpy(ggml_graph_node(graph, i)->op_params, &epsilon, sizeof epsilon);
    }
}

__attribute__((noinline)) static void launch_gate(const tensor *in, const tensor *out)
{
    GGML_ASSERT(in->data != out->data);
}

enum ggml_status ggml_backend_graph_compute_async(ggml_backend_t backend, struct ggml_cgraph *graph)
{
    enum ggml_status (*real)(ggml_backend_t, struct ggml_cgraph *);
    *(void **)&real = dlsym(RTLD_NEXT, "ggml_backend_graph_compute_async");
    for (int i = 0; FAULT == 'a' && i + 1 < ggml_graph_n_nodes(graph); i++)
        if (starts_pair(graph, i, GGML_OP_UNARY))
            launch_gate(ggml_graph_node(graph, i)->src[0], ggml_graph_node(graph, i + 1));
    shift_epsilons(graph, 1e-3F);
    enum ggml_status status = real(backend, graph);
    shift_epsilons(graph, 0);
    return status;
}
