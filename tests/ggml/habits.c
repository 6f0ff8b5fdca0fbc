// Ways in which programs use ggml that a recorder has to follow. All are healthy.
#include "cases.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { N = 256, CHAIN = 600 };

typedef struct ggml_tensor tensor;

static void show(const tensor *result)
{
    float first;
    ggml_backend_tensor_get(result, &first, 0, sizeof first);
    printf("%a\n", first);
    fflush(stdout);
}

// Each graph adds a new input to state that stays on the device.
static void accumulate(rig *r, long rounds, bool announce)
{
    float values[N];
    tensor *state = new_weight(r, "state", N, 1);
    r->weight_buffer = ggml_backend_alloc_ctx_tensors(r->weights, r->gpu);
    fill(r, state, 1, values);
    tensor *x = new_input(r, "x", GGML_TYPE_F32, N, r->cpu);
    tensor *y = add_output(r, ggml_sqr(r->work, ggml_add_inplace(r->work, state, x)));
    ggml_backend_sched_alloc_graph(r->scheduler, r->graph);
    for (long round = 0; round < rounds; round++) {
        fill(r, x, 1, values);
        ggml_backend_sched_graph_compute_async(r->scheduler, r->graph);
        if (announce && write(STDOUT_FILENO, ".", 1) != 1)
            exit(1);
        ggml_backend_sched_synchronize(r->scheduler);
        if (announce)
            ggml_backend_tensor_get(y, values, 0, sizeof values);
        else
            show(y);
    }
}

static void state(rig *r, long rounds)
{
    accumulate(r, rounds, false);
}

// Writes a dot for each graph that has been handed to the driver.
static void dots(rig *r, long rounds)
{
    accumulate(r, rounds, true);
}

// Changes a parameter of a long graph from round `first` on, behind the scheduler's back.
static void edits(rig *r, long first)
{
    float values[N];
    tensor *x = new_input(r, "x", GGML_TYPE_F32, N, r->gpu), *y = x;
    for (int i = 0; i < CHAIN; i++)
        y = ggml_reshape_1d(r->work, y, N);
    y = add_output(r, ggml_scale(r->work, y, 1));
    ggml_backend_sched_alloc_graph(r->scheduler, r->graph);
    for (long round = 0; round < first + 3; round++) {
        if (round >= first)
            memcpy(y->op_params, &(float){(float)round + 1}, sizeof(float));
        fill(r, x, 1, values);
        ggml_backend_sched_graph_compute(r->scheduler, r->graph);
        show(y);
    }
}

// State in a CPU buffer, which is cleared, then stored to through a pointer in every `period`th
// round, and squared by each graph.
static void store_to_state(rig *r, int rows, long period)
{
    tensor *state = new_weight(r, "state", N, rows);
    r->weight_buffer = ggml_backend_alloc_ctx_tensors(r->weights, r->cpu);
    ggml_backend_buffer_clear(r->weight_buffer, 0);
    tensor *y = add_output(r, ggml_cpy(r->work, ggml_sqr(r->work, state), state));
    for (long round = 0; round < 4; round++) {
        if (round % period == 0)
            *(float *)state->data = 1.25F;
        ggml_backend_sched_graph_compute(r->scheduler, r->graph);
        show(y);
    }
}

static void small_state(rig *r, long period)
{
    store_to_state(r, 1, period);
}

static void large_state(rig *r, long period)
{
    store_to_state(r, 1024, period);
}

// Tensors in a context's own memory, written and read through pointers with no call at all.
static void pointers(rig *r, long rounds)
{
    struct ggml_context *context = ggml_init((struct ggml_init_params){1 << 20, NULL, false});
    tensor *a = named(ggml_new_tensor_1d(context, GGML_TYPE_F32, N), "a");
    tensor *b = named(ggml_new_tensor_1d(context, GGML_TYPE_F32, N), "b");
    tensor *y = ggml_mul(context, a, b);
    ggml_build_forward_expand(r->graph, y);
    // OpenMP's threads do not survive a fork.
    ggml_backend_reg_t cpu = ggml_backend_dev_backend_reg(ggml_backend_get_device(r->cpu));
    ((ggml_backend_set_n_threads_t)ggml_backend_reg_get_proc_address(
        cpu, "ggml_backend_set_n_threads"))(r->cpu, 1);
    for (long round = 0; round < rounds; round++) {
        for (int i = 0; i < N; i++) {
            ((float *)a->data)[i] = (float)(i + round + 1);
            ((float *)b->data)[i] = (float)i + 0.5F;
        }
        ggml_backend_graph_compute(r->cpu, r->graph);
        printf("%a\n", *(float *)y->data);
    }
    fflush(stdout);
    ggml_free(context);
}

// One graph, then `rounds` in a forked child, then one more.
static void forks(rig *r, long rounds)
{
    pointers(r, 1);
    ggml_graph_clear(r->graph);
    pid_t child = fork();
    if (child == 0) {
        pointers(r, rounds);
        exit(0);
    }
    waitpid(child, NULL, 0);
    pointers(r, 1);
}

// Tensors `gibibytes` into a buffer whose other pages are never touched.
static void far(rig *r, long gibibytes)
{
    float values[N];
    size_t offset = (size_t)gibibytes << 30;
    tensor *x = new_weight(r, "x", N, 1), *y = add_output(r, ggml_sqr(r->work, x));
    char *memory = mmap(NULL, offset + 2 * sizeof values, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    r->weight_buffer = ggml_backend_cpu_buffer_from_ptr(memory, offset + 2 * sizeof values);
    ggml_backend_tensor_alloc(r->weight_buffer, x, memory + offset);
    ggml_backend_tensor_alloc(r->weight_buffer, y, memory + offset + sizeof values);
    fill(r, x, 1, values);
    ggml_backend_graph_compute(r->cpu, r->graph);
    show(y);
}

// Every kind of transfer, around a graph that has its result depend on all of them.
static void transfers(rig *r, long rounds)
{
    float values[N * 4], back[N * 4];
    tensor *a = new_weight(r, "a", N, 4), *b = new_weight(r, "b", N, 4);
    tensor *c = new_weight(r, "c", N, 4);
    r->weight_buffer = ggml_backend_alloc_ctx_tensors(r->weights, r->gpu);
    tensor *y = add_output(r, ggml_add(r->work, ggml_mul(r->work, a, b), c));
    ggml_backend_event_t event = ggml_backend_event_new(ggml_backend_get_device(r->gpu));
    ggml_backend_buffer_clear(r->weight_buffer, 0);
    for (long round = 0; round < rounds; round++) {
        fill(r, a, 1, values);
        ggml_backend_tensor_copy(a, b);
        ggml_backend_tensor_memset(a, 0x3c, 64, 128);
        ggml_backend_tensor_set_2d(c, values, 32, 16, 3, c->nb[1], 16);
        ggml_backend_tensor_set_async(r->gpu, b, values + 8, 0, 256);
        ggml_backend_event_record(event, r->gpu);
        ggml_backend_event_synchronize(event);
        ggml_backend_sched_graph_compute(r->scheduler, r->graph);
        ggml_backend_tensor_get_async(r->gpu, y, back, 0, sizeof back);
        ggml_backend_tensor_copy_async(r->gpu, r->gpu, y, c);
        ggml_backend_synchronize(r->gpu);
        ggml_backend_tensor_get_2d(c, back, 0, 64, 2, c->nb[1], 64);
        show(c);
    }
    ggml_backend_event_free(event);
}

static struct ggml_backend_meta_split_state mirrored(const tensor *leaf, void *context)
{
    (void)leaf, (void)context;
    return (struct ggml_backend_meta_split_state){.axis = GGML_BACKEND_SPLIT_AXIS_MIRRORED,
                                                  .n_segments = 1};
}

// Tensor parallelism, over the one device taken twice.
static void parallel(rig *r, long rounds)
{
    float values[N];
    ggml_backend_dev_t device = ggml_backend_get_device(r->gpu);
    ggml_backend_sched_free(r->scheduler);
    ggml_backend_free(r->gpu);
    r->gpu = ggml_backend_dev_init(
        ggml_backend_meta_device((ggml_backend_dev_t[]){device, device}, 2, mirrored, NULL), NULL);
    r->scheduler =
        ggml_backend_sched_new((ggml_backend_t[]){r->gpu, r->cpu}, NULL, 2, MAX_NODES, false, true);
    tensor *w = new_weight(r, "w", N, 1);
    place_weights(r, r->gpu);
    fill(r, w, 1, values);
    tensor *x = new_input(r, "x", GGML_TYPE_F32, N, r->cpu);
    tensor *y = add_output(r, ggml_mul(r->work, x, w));
    ggml_backend_sched_alloc_graph(r->scheduler, r->graph);
    for (long round = 0; round < rounds; round++) {
        fill(r, x, 1, values);
        ggml_backend_sched_graph_compute(r->scheduler, r->graph);
        show(y);
    }
}

static const struct {
    const char *name;
    void (*run)(rig *r, long number);
} habits[] = {{"state", state},
              {"dots", dots},
              {"edits", edits},
              {"pointers", pointers},
              {"forks", forks},
              {"transfers", transfers},
              {"far", far},
              {"small-state", small_state},
              {"large-state", large_state},
              {"parallel", parallel}};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 3 && i < sizeof habits / sizeof *habits; i++) {
        if (strcmp(argv[1], habits[i].name) == 0) {
            rig r = rig_open();
            habits[i].run(&r, strtol(argv[2], NULL, 10));
            rig_close(&r);
            return 0;
        }
    }
    fputs("usage: habits NAME NUMBER\n", stderr);
    return 2;
}
