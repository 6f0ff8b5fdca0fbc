// The trace library alone, on graphs of the size of a 28-layer model: what writing costs, and how
// memory and the time to open grow with the number of graphs. Times are processor time.
#include "core/base/hash.h"
#include "core/trace/top.h"
#include "core/trace/writer.h"
#include "tests/support/scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

enum { NODES = 1243, TENSORS = 1600, SUBMITS = 12, PER_SUBMIT = 50 };

static uf_error error;
static uf_tensor tensors[TENSORS];
static int32_t order[NODES];
static uf_command commands[SUBMITS][PER_SUBMIT];

static double seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static double peak_mib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss / 1024;
}

static void make_workload(uf_arena *arena)
{
    for (int i = 0; i < TENSORS; i++) {
        tensors[i] = uf_tensor_make(i < NODES ? UF_OP_MUL : UF_OP_NONE, UF_TYPE_F32, 1024, 1, 1, 1);
        tensors[i].name = uf_arena_printf(arena, "attn_norm-%d", i / 44);
        tensors[i].src[0] = i - 1;
        tensors[i].src[1] = NODES + i % (TENSORS - NODES);
        tensors[i].buffer = 1;
        tensors[i].offset = (uint64_t)(i % 97) << 12;
        order[i % NODES] = i % NODES;
    }
    static const uint8_t push[116];
    for (size_t i = 0; i < (size_t)SUBMITS * PER_SUBMIT; i++) {
        uf_range *ranges = UF_NEW(arena, uf_range, 4);
        for (size_t r = 0; r < 4; r++)
            ranges[r] = uf_tensor_range(&tensors[2 * i + r]);
        commands[i / PER_SUBMIT][i % PER_SUBMIT] = (uf_command){
            UF_COMMAND_DISPATCH, ranges, 4, 1, {4, 1, 1}, push, sizeof push, .fill = 0};
    }
}

static uf_writer *start(const char *path)
{
    uf_writer *writer = uf_writer_open(path, &(uf_header){0}, &error);
    assert_ok(writer, &error);
    uf_write_buffer(writer, &(uf_buffer){.id = 1});
    uf_write_pipeline(writer, &(uf_pipeline){.id = 1});
    return writer;
}

static void write_graph(uf_writer *writer, uint64_t number)
{
    uf_event event = {.kind = UF_EVENT_WRITE, .range = {1, 0, sizeof number}, .graph = number};
    event.data = (uf_data){.kind = UF_BYTES_STORED, .bytes = &number};
    uf_write_event(writer, &event, (uf_blob){0});
    event = (uf_event){.kind = UF_EVENT_BEGIN, .in_graph = true, .graph = number};
    tensors[0].ne[1] = (int64_t)number / 256;
    uf_write_event(writer, &event,
                   uf_write_graph(writer, &(uf_graph){tensors, TENSORS, NODES, order, 0}));
    uf_writer_flush(writer, &error);
    event.kind = UF_EVENT_SUBMIT;
    for (int i = 0; i < SUBMITS; i++) {
        event.serial = number * SUBMITS + i;
        uf_write_event(writer, &event, uf_write_commands(writer, commands[i], PER_SUBMIT));
        if (i == 0)
            uf_writer_flush(writer, &error);
    }
    event.kind = UF_EVENT_END;
    uf_write_event(writer, &event, (uf_blob){0});
    uf_writer_flush(writer, &error);
}

// Returns the time to open the trace and read its middle step.
static double measure(uint64_t graphs)
{
    uf_writer *writer = start("t.uft");
    double began = seconds();
    for (uint64_t i = 0; i < graphs; i++)
        write_graph(writer, i);
    assert_ok(uf_writer_finish(writer, &error), &error);
    uf_writer_close(writer);
    double writing = (seconds() - began) / (double)graphs;

    enum { ROUNDS = 200 };
    began = seconds();
    for (int i = 0; i < ROUNDS; i++) {
        uf_trace *trace = uf_trace_open("t.uft", UF_OPEN_QUICK, &error);
        uf_step step = {0};
        assert_ok(trace && uf_trace_step(trace, graphs / 2, &step, &error), &error);
        uf_step_free(&step);
        uf_trace_close(trace);
    }
    double opening = (seconds() - began) / ROUNDS;
    struct stat file;
    stat("t.uft", &file);
    printf("%6llu graphs: %.0f us and %.0f bytes each, %.2f ms to open, peak memory %.1f MiB\n",
           (unsigned long long)graphs, writing * 1e6, (double)file.st_size / (double)graphs,
           opening * 1e3, peak_mib());
    return opening;
}

static void measure_weights(void)
{
    enum { SIZE = 64 << 20 };
    uint64_t *weights = uf_alloc(SIZE, 1), seed = 0;
    for (size_t i = 0; i < SIZE / sizeof *weights; i++)
        weights[i] = uf_random(&seed);
    uf_event write = {.kind = UF_EVENT_WRITE, .range = {1, 0, SIZE}};
    write.data = (uf_data){.kind = UF_BYTES_STORED, .bytes = weights};
    uf_writer *writer = start("/dev/null");
    double began = seconds();
    uf_write_event(writer, &write, (uf_blob){0});
    assert_ok(uf_writer_finish(writer, &error), &error);
    printf("incompressible data, without the disk: %.2f GB/s\n", SIZE / (seconds() - began) / 1e9);
    uf_writer_close(writer);
    free(weights);
}

// What recording does with a token's logits.
static void measure_logits(void)
{
    enum { VOCABULARY = 151936, ROUNDS = 2000 };
    static float logits[VOCABULARY];
    uf_top_entry top[UF_MAX_TOP];
    uint64_t seed = 0;
    for (size_t i = 0; i < VOCABULARY; i++)
        logits[i] = (float)(5 * (uf_random_unit(&seed) + uf_random_unit(&seed)));
    double began = seconds();
    for (int i = 0; i < ROUNDS; i++)
        uf_hash(logits, sizeof logits);
    double hashed = seconds();
    for (int i = 0; i < ROUNDS; i++)
        uf_find_top(logits, sizeof logits, VOCABULARY, top);
    double found = seconds() - hashed;
    printf("the top of %d logits: %.1f us, %.2fx the time to hash them\n", VOCABULARY,
           found / ROUNDS * 1e6, found / (hashed - began));
}

int main(void)
{
    uf_arena arena = {0};
    assert_int_equal(scratch_enter(NULL), 0);
    make_workload(&arena);
    double small = measure(100), large = measure(10000);
    measure(100000);
    printf("opening 10000 graphs against 100: %.2fx\n", large / small);
    measure_weights();
    measure_logits();
    uf_arena_free(&arena);
    return scratch_leave(NULL);
}
