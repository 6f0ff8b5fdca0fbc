#include "core/graph/ggml_abi.h"

#include "core/os/isolate.h"

#include <string.h>

_Static_assert(offsetof(gg_tensor, src) == 152 && offsetof(gg_tensor, name) == 256, "tensor");
_Static_assert(offsetof(gg_graph, uses) == 48 && offsetof(gg_graph, uid) == 88, "graph");

// ggml_tensor_overhead() counts the header of the object that holds the tensor.
enum { OBJECT_HEADER = 32 };

#define REQUIRE(result, name, parameters)                                                          \
    if (!abi->name)                                                                                \
        return uf_fail(error, UF_CANNOT_RUN,                                                       \
                       "this ggml has no function ggml_%s; llama.cpp 6191 or later is needed",     \
                       #name);

// It follows the name, whose length a build may choose.
static size_t extra_offset(const gg_abi *abi)
{
    return offsetof(gg_tensor, name) + (abi->name_size + 7) / 8 * 8;
}

static const char *unknown(void)
{
    return "unknown";
}

bool gg_abi_find(gg_abi *abi, gg_finder find, void *context, uf_error *error)
{
#define X(result, name, parameters) abi->name = (result(*) parameters)find(context, "ggml_" #name);
    GG_BASE_FUNCTIONS(X)
    GG_LAYOUT_FUNCTIONS(X)
#undef X
    GG_BASE_FUNCTIONS(REQUIRE)
    abi->tensor_size = abi->tensor_overhead() - OBJECT_HEADER;
    // Ollama's builds give NULL.
    abi->version = abi->version() ? abi->version : unknown;
    abi->commit = abi->commit() ? abi->commit : unknown;
    return true;
}

static void ignore(void)
{
}

typedef struct experiment {
    const gg_abi *abi;
    void (*work)(void *state, gg_context *context);
} experiment;

static _Thread_local experiment current;

static void run_work(void *state)
{
    current.work(state, current.abi->init((gg_context_setup){.size = 1 << 20, .no_alloc = true}));
}

static void run_experiment(void *state)
{
    // The program's own log function may not work in a copy of its process.
    if (uf_isolation_copies)
        current.abi->log_set(ignore, NULL);
    uf_function before = current.abi->set_abort_callback(uf_abandon_step);
    uf_try_step(run_work, state);
    current.abi->set_abort_callback(before);
}

bool gg_experiment(const gg_abi *abi, void (*work)(void *state, gg_context *context), void *state,
                   size_t size, uf_error *error)
{
    current = (experiment){abi, work};
    return uf_run_isolated(run_experiment, state, size, error);
}

typedef struct layout_check {
    gg_abi abi;
    const char *unverified; // what is being checked; NULL when all has been
} layout_check;

// A wrong layout may also crash the check, so its subject is noted first.
#define EXPECT(what, condition)                                                                    \
    if (check->unverified = what, !(condition))                                                    \
    return

static void check_layouts(void *state, gg_context *context)
{
    enum { F16 = 1, OFFSET = 24 };
    static uintptr_t buffer[64]; // with no functions
    static char data[64], long_name[1024];
    layout_check *check = state;
    gg_abi *ggml = &check->abi;
    gg_tensor *leaf = ggml->new_tensor_2d(context, F16, 6, 5);
    gg_tensor *view = ggml->view_1d(context, leaf, 4, OFFSET),
              *sum = ggml->add(context, view, view);
    EXPECT("a tensor's type", leaf->type == F16);
    EXPECT("a tensor's shape and strides", leaf->ne[0] == 6 && leaf->ne[1] == 5 &&
                                               leaf->nb[0] == 2 && leaf->nb[1] == 12 &&
                                               leaf->nb[3] == 60);
    EXPECT("a tensor's op", strcmp(ggml->op_name(view->op), "VIEW") == 0);
    EXPECT("a tensor's op_params", view->params[0] == OFFSET);
    ggml->set_output(sum);
    EXPECT("a tensor's flags", sum->flags == UF_FLAG_OUTPUT);
    EXPECT("a tensor's sources", view->src[0] == leaf && sum->src[1] == view);
    EXPECT("a tensor's view_src and view_offs", view->root == leaf && view->root_offset == OFFSET);
    EXPECT("a tensor's name", ggml->get_name(leaf) == leaf->name);
    ggml->set_name(leaf, memset(long_name, 'x', sizeof long_name - 1));
    ggml->name_size = strlen(ggml->get_name(leaf)) + 1;
    EXPECT("a tensor's end", ggml->tensor_size >= UF_MAX(sizeof *leaf, extra_offset(ggml) + 8));
    leaf->buffer = (gg_buffer *)buffer;
    leaf->data = data;
    EXPECT("a tensor's buffer and data", ggml->backend_view_init(view) == 0 &&
                                             view->buffer == leaf->buffer &&
                                             view->data == data + OFFSET);

    gg_graph *graph = ggml->new_graph(context);
    ggml->build_forward_expand(graph, sum);
    EXPECT("a graph's nodes", graph->node_count == 2 && graph->nodes[1] == sum);
    EXPECT("a graph's leaves", graph->leaf_count == 1 && graph->leaves[0] == leaf);
    EXPECT("a graph's use counts",
           gg_graph_uses(graph, view) == 2 && gg_graph_uses(graph, leaf) == 1);
    ggml->has_compute_flag = sum->flags & UF_FLAG_COMPUTE;
    check->unverified = NULL;
}

bool gg_abi_load(gg_abi *abi, gg_finder find, void *context, uf_error *error)
{
    if (!gg_abi_find(abi, find, context, error))
        return false;
    GG_LAYOUT_FUNCTIONS(REQUIRE)
    layout_check check = {*abi, "a new tensor"};
    if (!gg_experiment(abi, check_layouts, &check, sizeof check, error))
        return false;
    *abi = check.abi;
    return !check.unverified ||
           uf_fail(error, UF_CANNOT_RUN, "this ggml does not keep %s where unfuse expects",
                   check.unverified);
}

void *gg_tensor_extra(const gg_abi *abi, const gg_tensor *tensor)
{
    return *(void *const *)((const char *)tensor + extra_offset(abi));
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
