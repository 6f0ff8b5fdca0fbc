// Counts memory without unfuse, from the addresses that ggml's allocator gave a seeded graph. It
// reserves for ROWS rows and runs with 4, and prints the counts for the compute buffer as JSON.
//
// usage: live_bytes SEED ROWS
#include "cases.h"

#include <string.h>

enum { N = 64, STEPS = 40, ROWS = 4 };

typedef struct ggml_tensor tensor;

// Branches of many widths, views of them, and results in place. All of it flows into the output.
static void build(rig *r, uint64_t seed, int rows)
{
    tensor *open[STEPS + 1] = {named(ggml_new_tensor_2d(r->work, GGML_TYPE_F32, N, rows), "x")};
    int count = 1;
    r->seed = seed;
    r->graph = ggml_new_graph(r->work);
    ggml_set_input(open[0]);
    ggml_backend_sched_set_tensor_backend(r->scheduler, open[0], r->gpu);
    for (int i = 0; i < STEPS; i++) {
        tensor *a = open[(int)((uniform(r) + 1) * 1000) % count];
        tensor *b = open[(int)((uniform(r) + 1) * 1000) % count];
        float choice = uniform(r);
        tensor *part = ggml_view_2d(r->work, a, N, rows, a->nb[1], 0);
        open[count++] = ggml_format_name(choice < -0.3  ? ggml_concat(r->work, part, b, 0)
                                         : choice < 0.3 ? ggml_sqr(r->work, a)
                                                        : ggml_add(r->work, b, part),
                                         "t%d", i);
    }
    tensor *sum = ggml_sum_rows(r->work, open[--count]);
    while (count > 1)
        sum = ggml_add(r->work, sum, ggml_sum_rows(r->work, open[--count]));
    add_output(r, sum);
}

static tensor *owner(tensor *t)
{
    return t->view_src ? t->view_src : t;
}

// Marks a tensor's bytes if node `now` or an earlier one made it, and `now` or a later one uses it.
static void mark(struct ggml_cgraph *graph, tensor *t, int made, int now, char *bytes)
{
    bool needed = made == now || t->flags & GGML_TENSOR_FLAG_OUTPUT;
    for (int i = now; i < ggml_graph_n_nodes(graph); i++)
        for (tensor **source = ggml_graph_node(graph, i)->src; *source; source++)
            needed |= owner(*source) == t;
    char *base = ggml_backend_buffer_get_base(t->buffer);
    if (needed && !t->view_src)
        memset(bytes + ((char *)t->data - base), 1, ggml_nbytes(t));
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    rig r = rig_open();
    uint64_t seed = strtoull(argv[1], NULL, 10);
    build(&r, seed, (int)strtol(argv[2], NULL, 10));
    ggml_backend_sched_reserve(r.scheduler, r.graph);
    ggml_reset(r.work);
    build(&r, seed, ROWS);
    ggml_backend_sched_alloc_graph(r.scheduler, r.graph);
    tensor *x = ggml_get_tensor(r.work, "x");
    ggml_backend_tensor_memset(x, 0, 0, ggml_nbytes(x));
    ggml_backend_sched_graph_compute(r.scheduler, r.graph);

    size_t size = ggml_backend_buffer_get_size(x->buffer), peak = 0, high = 0;
    int peak_node = 0;
    for (int now = 0; now < ggml_graph_n_nodes(r.graph); now++) {
        char *bytes = calloc(size, 1);
        size_t live = 0;
        mark(r.graph, x, 0, now, bytes);
        for (int made = 0; made <= now; made++)
            mark(r.graph, ggml_graph_node(r.graph, made), made, now, bytes);
        for (size_t i = 0; i < size; i++) {
            live += bytes[i];
            high = bytes[i] && i >= high ? i + 1 : high;
        }
        peak_node = live > peak ? now : peak_node;
        peak = live > peak ? live : peak;
        free(bytes);
    }
    printf("{\"size\": %zu, \"high_water\": %zu, \"peak_live\": %zu, \"node\": %d}\n", size, high,
           peak, peak_node);
    rig_close(&r);
    return 0;
}
