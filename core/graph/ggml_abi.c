#include "core/graph/ggml_abi.h"

_Static_assert(offsetof(gg_tensor, src) == 152 && offsetof(gg_tensor, name) == 256, "tensor");
_Static_assert(offsetof(gg_graph, uses) == 48 && offsetof(gg_graph, uid) == 88, "graph");

// ggml_tensor_overhead() counts the header of the object that holds the tensor.
enum { OBJECT_HEADER = 32 };

// v0.10.0 inserted the strided transfers and kept the API version.
static const gg_offsets before_2d = {
    .backend = {16, 24, 32, 0, 0, 40, 48, 88, 96, 104, 112, 128},
    .buffer = {24, 32, 40, 0, 0, 48, 56},
    .buffer_type = {8},
    .device = {40, 48, 56, 64, 112},
};
static const gg_offsets since_2d = {
    .backend = {16, 24, 32, 40, 48, 56, 64, 104, 112, 120, 128, 144},
    .buffer = {24, 32, 40, 48, 56, 64, 72},
    .buffer_type = {8},
    .device = {40, 48, 56, 64, 112},
};

bool gg_abi_load(gg_abi *abi, uf_function (*find)(void *context, const char *name), void *context,
                 uf_error *error)
{
    const char *missing = NULL;
#define X(result, name, parameters)                                                                \
    abi->name = (result(*) parameters)find(context, "ggml_" #name);                                \
    missing = abi->name ? missing : "ggml_" #name;
    GG_BASE_FUNCTIONS(X)
#undef X
    if (missing)
        return uf_fail(error, UF_CANNOT_RUN, "this ggml has no %s; v0.9.4 or later is needed",
                       missing);
    abi->offsets = find(context, "ggml_backend_tensor_set_2d") ? since_2d : before_2d;
    abi->has_compute_flag = find(context, "ggml_build_forward_select") != NULL;
    abi->tensor_size = abi->tensor_overhead() - OBJECT_HEADER;
    if (abi->tensor_size < sizeof(gg_tensor))
        return uf_fail(error, UF_CANNOT_RUN, "this ggml's tensors have an unknown layout");
    return true;
}

uf_function *gg_slot(void *object, size_t offset)
{
    return (uf_function *)((char *)object + offset);
}

void *gg_tensor_extra(const gg_abi *abi, const gg_tensor *tensor)
{
    // It follows the name, whose length a build may choose, and only padding follows it.
    enum { FROM_END = 16 };
    return *(void *const *)((const char *)tensor + abi->tensor_size - FROM_END);
}

static bool is_taken(const gg_graph *graph, size_t slot)
{
    return graph->slot_taken[slot / 32] >> slot % 32 & 1;
}

// The tensor's slot, or the free one where it would go, or slot_count if the table is full.
static size_t probe(const gg_graph *graph, const gg_tensor *tensor)
{
    for (size_t step = 0; step < graph->slot_count; step++) {
        size_t slot = (((uintptr_t)tensor >> 4) + step) % graph->slot_count;
        if (!is_taken(graph, slot) || graph->slot_keys[slot] == tensor)
            return slot;
    }
    return graph->slot_count;
}

int32_t gg_graph_uses(const gg_graph *graph, const gg_tensor *tensor)
{
    size_t slot = probe(graph, tensor);
    return graph->uses && slot < graph->slot_count && is_taken(graph, slot) ? graph->uses[slot] : 0;
}

void gg_graph_set_uses(gg_graph *graph, gg_tensor *tensor, int32_t uses)
{
    size_t slot = probe(graph, tensor);
    graph->slot_taken[slot / 32] |= 1U << slot % 32;
    graph->slot_keys[slot] = tensor;
    graph->uses[slot] = uses;
}
